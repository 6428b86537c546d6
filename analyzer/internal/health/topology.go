package health

import (
	"fmt"

	"github.com/nccltune/nccltune/internal/format/nccllog"
)

// checkTopology finds signs that NCCL's picture of a node is not the node.
func checkTopology(j *job) {
	file := firstOf(j.setTo("NCCL_TOPO_FILE"), j.setTo("NCCL_GRAPH_FILE"))
	f := Finding{
		Kind: WrongTopology,
		Cost: "NCCL plans too few channels, or takes slow paths: a sixth of the bandwidth was left in one case.",
		Cure: likeliest(
			cause{file, "Run without NCCL_TOPO_FILE and NCCL_GRAPH_FILE, or with the file for this kind of node."},
			cause{nil, "Check nvidia-smi nvlink -s and nvidia-smi topo -m. A virtual machine may need NCCL_TOPO_FILE."},
		).cure,
	}
	unequal, summary := unequalLinks(j)
	few := fewChannels(j)
	switch absent := j.events(nccllog.NoTopologyFile); {
	case len(unequal) > 0:
		f.Summary = summary
		j.report(f, unequal, few, file)
	case len(few) > 0:
		f.Summary = "NCCL made only one ring over NVLink."
		j.report(f, few, file)
	case len(absent) > 0 && len(file) > 0:
		f.Summary = "The file that NCCL_TOPO_FILE names could not be opened."
		f.Cure = "Correct the path, or mount the file into the container."
		j.report(f, absent, file)
	case len(j.events(nccllog.NoPath)) > 0:
		f.Summary = "NCCL found no ring through the topology, and uses the order of the ranks."
		j.report(f, j.events(nccllog.NoPath), file)
	}
}

// fewChannels finds the two channels of a single ring on one node whose GPUs all have many NVLinks.
func fewChannels(j *job) sightings {
	const oneRing = 2
	limited := j.variable("NCCL_MAX_NCHANNELS")+j.variable("NCCL_MAX_CTAS")+j.variable("NCCL_MAX_NRINGS") != "" ||
		len(j.events(nccllog.ProgramLimitsChannels)) > 0
	notRead := findSightings(j.processes, connections, func(c nccllog.Connection) bool { return !c.Read })
	ampere := j.uses(nccllog.P2P) && len(notRead) == 0 && j.variable("NCCL_P2P_READ_ENABLE") == ""
	alone := j.setup.Nodes == 1 && j.setup.Ranks > 1 && !j.uses(nccllog.SHM) && !j.uses(nccllog.Net)
	disabled := j.variable("NCCL_P2P_DISABLE")+j.variable("NCCL_P2P_LEVEL") != ""
	hasManyLinks := ampere || len(j.multicastFound()) > 0
	if limited || disabled || !alone || !hasManyLinks || j.setup.Channels.Collective > oneRing {
		return nil
	}
	return findSightings(j.processes, channels, anything)
}

// unequalLinks finds an NVLink that is slower one way than the other, or a GPU
// with less bandwidth to the switches than its neighbours.
func unequalLinks(j *job) (slower sightings, summary string) {
	for _, p := range j.processes {
		link, fastest, found := slowLink(p.Links.Distinct())
		if !found {
			continue
		}
		slower = append(slower, findSightings([]*nccllog.Process{p}, links, equals(link))...)
		if summary == "" {
			summary = fmt.Sprintf("NCCL gives the NVLink from %s %.0f GB/s, where %.0f is due.", link.From, link.GBps, fastest)
		}
	}
	return slower, summary
}

// slowLink passes over ends that have two bandwidths: a lost line lists one GPU's links under another.
func slowLink(all []nccllog.Link) (slow nccllog.Link, due float64, found bool) {
	type ends struct{ from, to string }
	bandwidths := map[ends][]float64{}
	toSwitches := 0.0
	for _, l := range all {
		if l.Kind == "NVL" {
			bandwidths[ends{l.From, l.To}] = append(bandwidths[ends{l.From, l.To}], l.GBps)
		}
		if toSwitch(l) {
			toSwitches = max(toSwitches, l.GBps)
		}
	}
	for _, l := range all {
		if l.Kind != "NVL" || l.From == "" || len(bandwidths[ends{l.From, l.To}]) > 1 {
			continue
		}
		if back := bandwidths[ends{l.To, l.From}]; len(back) == 1 && back[0] > l.GBps {
			return l, back[0], true
		}
		if toSwitch(l) && l.GBps < toSwitches {
			return l, toSwitches, true
		}
	}
	return slow, 0, false
}
