package health

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/lists"
)

// A job is the processes of one run. Only they are compared with each other.
type job struct {
	processes []*nccllog.Process
	logs      []*nccllog.Log
	setup     nccllog.Setup
	// hosts have the processes that are in a communicator, or all if none is.
	hosts []host
	// whole is the extent of all the processes.
	whole Extent

	findings []Finding
	notes    []string
}

type host struct {
	name      string
	processes []*nccllog.Process
}

func (j *job) summarize() {
	j.setup = nccllog.Summarize(j.processes)
	for _, log := range j.logs {
		if j.setup.GPU == "" {
			j.setup.GPU = log.GPUs.Usual()
		}
	}
	j.whole = j.extent(j.processes)
	j.hosts = make([]host, len(j.setup.Hosts))
	for _, p := range j.processes {
		i, known := slices.BinarySearch(j.setup.Hosts, p.Host)
		if known && (len(p.Memberships) > 0 || j.setup.Ranks == 0) {
			j.hosts[i] = host{p.Host, append(j.hosts[i].processes, p)}
		}
	}
}

// variable is the value that NCCL says it read, or empty.
func (j *job) variable(name string) string { return j.setup.Variables[name] }

// uses reports whether any connection has the transport.
func (j *job) uses(transport nccllog.Transport) bool {
	return slices.Contains(j.setup.Transports, transport)
}

// needsNetwork holds from start-up on, though NCCL connects only at a first call.
func (j *job) needsNetwork() bool {
	severalNodes := j.setup.Nodes > 1 || j.setup.Nodes == 0 && j.setup.Ranks > 1 && len(j.hosts) > 1
	return j.uses(nccllog.Net) || severalNodes && !j.usesMNNVL()
}

func (j *job) usesMNNVL() bool {
	inDomain := func(p *nccllog.Process) bool { return p.World().MNNVL }
	return j.uses(nccllog.MNNVL) || slices.ContainsFunc(j.processes, inDomain)
}

// showsTopology reports whether the log has the subsystem GRAPH.
func (j *job) showsTopology() bool {
	return slices.ContainsFunc(j.processes, func(p *nccllog.Process) bool { return len(p.Rings)+len(p.Links) > 0 })
}

// complete reports whether the log has every rank.
func (j *job) complete() bool { return j.whole.RankCount >= j.setup.Ranks }

// localRanks is the most ranks that a communicator has on one node.
func (j *job) localRanks() int {
	most := 0
	for _, p := range j.processes {
		most = max(most, p.World().LocalRanks)
	}
	if most == 0 && j.setup.Nodes > 0 {
		return j.setup.Ranks / j.setup.Nodes
	}
	return most
}

func (j *job) has(kind Kind) bool {
	return slices.ContainsFunc(j.findings, func(f Finding) bool { return f.Kind == kind })
}

// report adds a finding. It concerns the processes of the first evidence that has any.
func (j *job) report(f Finding, evidence ...sightings) {
	f.Extent = j.extent(firstOf(evidence...).processes())
	for _, s := range evidence {
		if len(s) > 0 {
			first := Evidence{File: s[0].process.File, Line: s[0].line, Text: s[0].text}
			first.Ranks = j.extent(s.processes()).RankCount
			f.Evidence = append(f.Evidence, first)
		}
	}
	j.findings = append(j.findings, f)
}

func (j *job) note(sentences string) { j.notes = append(j.notes, sentences) }

func (j *job) extent(processes []*nccllog.Process) Extent {
	if len(processes) == len(j.processes) && j.whole.Runs > 0 {
		return j.whole
	}
	e := Extent{Runs: 1}
	for _, p := range processes {
		ranks := p.Ranks()
		switch {
		case j.setup.Ranks == 0:
			e.RankCount++
		case p.World().Ranks == j.setup.Ranks:
			e.Ranks = append(e.Ranks, ranks...)
		default:
			e.RankCount += len(ranks)
		}
		if _, known := slices.BinarySearch(j.setup.Hosts, p.Host); known {
			e.Hosts = append(e.Hosts, p.Host)
		}
	}
	e.Ranks = rankset.Of(e.Ranks...)
	e.RankCount = max(e.RankCount+len(e.Ranks), 1)
	e.Hosts = lists.Distinct(e.Hosts)
	return e
}

func (j *job) torn() bool {
	return slices.ContainsFunc(j.logs, func(log *nccllog.Log) bool { return log.Torn > 0 })
}
