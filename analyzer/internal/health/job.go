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

// splitJobs tells runs apart, since the inputs may be a file for each rank or a file for each run.
// Processes are of one run if communicators join them. Where a log names none, they
// are of one run until a rank comes again.
func splitJobs(logs []*nccllog.Log) []*job {
	runs := unionFind{}
	byCommID := map[string]*nccllog.Process{}
	byRanks := map[int]*unnamedRun{}
	for _, log := range logs {
		for _, p := range log.Processes {
			for _, id := range p.CommIDs.Distinct() {
				if byCommID[id] == nil {
					byCommID[id] = p
				}
				runs.join(p, byCommID[id])
			}
		}
	}
	for _, log := range logs {
		named := namesCommunicators(log)
		for i, p := range log.Processes {
			switch {
			case len(p.CommIDs) > 0:
			case named || p.World().Ranks == 0:
				runs.join(p, neighbour(log.Processes, i))
			default:
				runs.join(p, placeByRank(byRanks, p))
			}
		}
	}
	return gather(logs, runs)
}

// addEnvironments gives the files that only name variables to the one job. Among several, they are of none.
func addEnvironments(jobs []*job, environments []*nccllog.Log) []*job {
	switch {
	case len(environments) == 0:
	case len(jobs) == 1:
		jobs[0].logs = append(jobs[0].logs, environments...)
	default:
		jobs = append(jobs, &job{logs: environments})
	}
	return jobs
}

func namesCommunicators(log *nccllog.Log) bool {
	return slices.ContainsFunc(log.Processes, func(p *nccllog.Process) bool { return len(p.CommIDs) > 0 })
}

// neighbour is the process that began just before the one at i. For the first, it is
// the first that is in a communicator.
func neighbour(processes []*nccllog.Process, i int) *nccllog.Process {
	if i > 0 {
		return processes[i-1]
	}
	for _, p := range processes[1:] {
		if len(p.Memberships) > 0 {
			return p
		}
	}
	return processes[0]
}

// An unnamedRun is the latest run of some size whose communicators have no id in the log.
type unnamedRun struct {
	first *nccllog.Process
	taken map[int]bool
}

// placeByRank returns the first process of the run that p belongs to.
func placeByRank(byRanks map[int]*unnamedRun, p *nccllog.Process) *nccllog.Process {
	world := p.World()
	run := byRanks[world.Ranks]
	if run == nil || run.taken[world.Rank] {
		run = &unnamedRun{first: p, taken: map[int]bool{}}
		byRanks[world.Ranks] = run
	}
	run.taken[world.Rank] = true
	return run.first
}

// A unionFind leads from each process towards the one that stands for its run.
type unionFind map[*nccllog.Process]*nccllog.Process

func (u unionFind) root(p *nccllog.Process) *nccllog.Process {
	root := p
	for u[root] != nil {
		root = u[root]
	}
	for p != root {
		next := u[p]
		u[p] = root
		p = next
	}
	return root
}

func (u unionFind) join(p, q *nccllog.Process) {
	if u.root(p) != u.root(q) {
		u[u.root(p)] = u.root(q)
	}
}

func gather(logs []*nccllog.Log, runs unionFind) []*job {
	var jobs []*job
	byRoot := map[*nccllog.Process]*job{}
	for _, log := range logs {
		if len(log.Processes) == 0 {
			jobs = append(jobs, &job{logs: []*nccllog.Log{log}})
		}
		for _, p := range log.Processes {
			j := byRoot[runs.root(p)]
			if j == nil {
				j = &job{}
				byRoot[runs.root(p)] = j
				jobs = append(jobs, j)
			}
			j.processes = append(j.processes, p)
			if len(j.logs) == 0 || j.logs[len(j.logs)-1] != log {
				j.logs = append(j.logs, log)
			}
		}
	}
	for _, j := range jobs {
		j.summarize()
	}
	return jobs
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
			ranks := j.extent(s.processes()).RankCount
			f.Evidence = append(f.Evidence, Evidence{File: s[0].process.File, Line: s[0].line, Text: s[0].text, Ranks: ranks})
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
