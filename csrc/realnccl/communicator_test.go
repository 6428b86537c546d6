//go:build realnccl

package realnccl

import (
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A machine is what NCCL's topology search would have found.
type machine struct {
	nodes, perNode      int
	capability          int
	channels, bandwidth int
	nvlink              bool
}

var (
	h100x8   = machine{1, 8, 90, 12, 30, true}
	h100x16  = machine{2, 8, 90, 8, 48, true}
	t4x2     = machine{1, 2, 75, 1, 6, false}
	machines = []machine{h100x8, h100x16, t4x2, {4, 8, 90, 8, 48, true}, {2, 1, 90, 8, 48, true}, {8, 1, 90, 8, 48, true}, {2, 4, 80, 2, 12, false}}
)

const commID = 0xabcdef

type communicator struct {
	object
	machine
	task object
}

func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (m machine) nvls() int { return flag(m.nvlink && m.perNode > 2) }

// layOut fills in what the tuning code reads of a communicator.
func (p *process) layOut(m machine) object {
	const pathNVLink, pathPCISwitch, pathHostBridge = 1, 4, 8
	comm, ranks := p.create("ncclComm"), m.nodes*m.perNode
	comm.setAll(map[string]int{
		"commHash": commID, "nRanks": ranks, "nNodes": m.nodes, "localRanks": m.perNode, "minLocalRanks": m.perNode, "maxLocalRanks": m.perNode,
		"compCap": m.capability, "minCompCap": m.capability, "maxCompCap": m.capability, "cudaArch": 10 * m.capability, "cpuArch": 1, "cpuVendor": 1,
		"nChannels": 2 * m.channels, "nvlsChannels": 16, "nvlsSupport": m.nvls(), "maxTreePattern": 1, "isOneRPN": flag(m.perNode == 1),
		"config.minCTAs": 1, "config.maxCTAs": 64, "planner.capturingGraph.graphId": -1,
	})
	comm.field("topo").pointee(1)
	for protocol, size := range []uint64{524288, 4915200, 4194304} {
		comm.field("buffSizes").index(protocol).set(size)
	}
	rankToNode, nodeRanks := comm.field("rankToNode").pointee(ranks), comm.field("nodeRanks").pointee(m.nodes)
	for rank := range ranks {
		rankToNode.index(rank).set(uint64(rank / m.perNode))
		nodeRanks.index(rank / m.perNode).field("localRanks").set(uint64(m.perNode))
	}
	for a := range nccl.Algorithm(nccl.NumAlgorithms) {
		graph := map[string]int{"nChannels": m.channels, "bwIntra": m.bandwidth, "bwInter": m.bandwidth, "typeIntra": pathNVLink, "typeInter": pathPCISwitch, "sameChannels": flag(m.nodes == 1)}
		if a == nccl.NVLS || a == nccl.NVLSTree {
			graph["nChannels"], graph["bwIntra"] = 8*m.nvls(), 40
			if m.nodes == 1 {
				graph["bwInter"] = 60
			}
		}
		if !m.nvlink {
			graph["typeIntra"], graph["typeInter"] = pathHostBridge, pathHostBridge
		}
		comm.field("graphs").index(int(a)).setAll(graph)
	}
	return comm
}

// tune does the tuning part of creating a communicator, and returns NCCL's result.
func (p *process) tune(comm object, m machine) int {
	if p.symbols["ncclTuningInit"] != 0 {
		return p.call(p.address("ncclTuningInit"), comm.address)
	}
	p.must("ncclTopoInitTunerConstants", comm.address)
	p.must("ncclTunerPluginLoad", comm.address)
	if comm.field("tuner").get() != 0 {
		init := comm.field("tuner").pointee(0).index(0).field("init").get()
		if result := p.call(init, comm.field("tunerContext").address, commID, uint64(m.nodes*m.perNode), uint64(m.nodes),
			p.address("ncclDebugLog"), comm.field("nvlDomainInfo").address, comm.field("tunerConstants").address); result != 0 {
			return result
		}
	}
	graphs := p.alloc(8 * nccl.NumAlgorithms)
	for a := range nccl.NumAlgorithms {
		object{p, graphs + 8*uint64(a), comm.field("topo").typ}.set(comm.field("graphs").index(a).address)
	}
	return p.call(p.address("ncclTopoTuneModel"), comm.address, uint64(m.capability), uint64(m.capability), graphs)
}

func (p *process) communicator(m machine) communicator {
	comm := p.layOut(m)
	require.Zero(p.t, p.tune(comm, m))
	task := p.create("ncclTaskColl")
	if task.has("maxCTAs") {
		task.setAll(map[string]int{"minCTAs": 1, "maxCTAs": 64, "nvlsCTAs": 64})
	}
	return communicator{comm, m, task}
}

// NCCL's datatypes of one byte.
const (
	int8Type = 0
	fp8Type  = 10
)

// choose is NCCL's final choice for a call of that many bytes, as a tuner counts them.
func (c communicator) choose(collective nccl.Collective, bytes uint64, datatype int) nccl.Setting {
	count := bytes / collective.TunerBytes(1, c.nodes*c.perNode)
	c.task.setAll(map[string]int{"func": int(collective), "count": int(count), "datatype": datatype, "nMaxChannels": 0})
	c.p.must("ncclGetAlgoInfo", c.address, c.task.address, 0, uint64(c.nvls()), 1, 0)
	return nccl.Setting{
		Pair:     nccl.Pair{Algorithm: nccl.Algorithm(c.task.field("algorithm").get()), Protocol: nccl.Protocol(c.task.field("protocol").get())},
		Channels: int(c.task.field("nMaxChannels").get()),
	}
}
