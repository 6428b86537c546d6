package process

import (
	"os"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/format/nccllog"
)

// ReadNCCLLog gives what NCCL says in a launch's output before anything that cannot be
// read: its set-up comes first, whatever the job prints later. A missing file gives an empty log.
func ReadNCCLLog(path string) *nccllog.Log {
	file, err := os.Open(path)
	if err != nil {
		return &nccllog.Log{}
	}
	defer file.Close()
	log, _ := nccllog.Read(path, file)
	return log
}

// readSetup is empty for a log in which NCCL says nothing.
func readSetup(path string) runner.Setup {
	log := ReadNCCLLog(path)
	found := log.Setup()
	setup := runner.Setup{
		Release: found.Release, Nodes: found.Nodes, Ranks: found.Ranks,
		Features: featuresOf(found), Figures: figuresOf(found), Read: map[string][]string{},
	}
	variables := func(p *nccllog.Process) nccllog.Values[nccllog.Variable] { return p.Variables }
	for _, v := range nccllog.Pool(log.Processes, variables).Distinct() {
		const mostValues = 4 // of one that differs from rank to rank
		if len(setup.Read[v.Name]) < mostValues && !strings.HasPrefix(v.Name, "NCCL_DEBUG") {
			setup.Read[v.Name] = append(setup.Read[v.Name], v.Value)
		}
	}
	return setup
}

func featuresOf(s nccllog.Setup) (features []runner.Feature) {
	add := func(f runner.Feature, holds bool) {
		if holds {
			features = append(features, f)
		}
	}
	add(runner.OneNode, s.Nodes == 1)
	add(runner.SeveralNodes, s.Nodes > 1)
	add(runner.SeveralGPUs, s.Ranks > s.Nodes)
	add(runner.NVLink, s.NVLink)
	add(runner.PCIe, s.Ranks > s.Nodes && (s.PCIe || !s.NVLink))
	add(runner.NVLS, s.NVLS)
	if s.Nodes < 2 || s.Network == "" {
		return features
	}
	if nccllog.IsTCP(s.Network) {
		return append(features, runner.Sockets)
	}
	isVerbs := strings.HasPrefix(s.Network, "IB") // HPC-X's plugin, IBext, reads the same variables
	add(runner.RDMA, true)
	add(runner.Verbs, isVerbs)
	add(runner.RoCE, isVerbs && slices.ContainsFunc(s.NICs, func(nic nccllog.NIC) bool { return nic.Link == "RoCE" }))
	add(runner.Plugin, s.Network != "IB")
	add(runner.NoGPUDirect, !s.GDR && slices.Contains(s.Transports, nccllog.Net))
	return features
}

func figuresOf(s nccllog.Setup) map[runner.Figure]int {
	figures := map[runner.Figure]int{}
	if s.Channels.Collective > 0 {
		figures[runner.Channels] = s.Channels.Collective
		figures[runner.NVLSChannels] = s.Channels.NVLS
		figures[runner.P2PChannels] = s.Channels.P2P
		figures[runner.ChannelsPerPeer] = s.Channels.P2PPerPeer
	}
	if s.P2PChunk > 0 {
		figures[runner.P2PChunk] = s.P2PChunk
	}
	if s.GDR {
		figures[runner.GPUDirectUsed] = 1
	} else if slices.Contains(s.Transports, nccllog.Net) {
		figures[runner.GPUDirectUsed] = 0
	}
	return figures
}
