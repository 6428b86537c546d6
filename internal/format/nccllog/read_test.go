package nccllog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/nccl"
)

const head = "gpu-7:41:42 [3] NCCL INFO "

func readText(t *testing.T, text string) *Log {
	t.Helper()
	log, err := Read("job.log", strings.NewReader(text))
	require.NoError(t, err)
	return log
}

// said is the process that printed the messages.
func said(t *testing.T, messages ...string) *Process {
	t.Helper()
	log := readText(t, head+strings.Join(messages, "\n"+head)+"\n")
	require.Len(t, log.Processes, 1)
	return log.Processes[0]
}

func TestConnectionsOfEveryRelease(t *testing.T) {
	const ends = "Channel 00/0 : 0[0] -> 8[0] "
	for route, want := range map[string][]Connection{
		"via P2P/IPC":                 {{Transport: P2P}},
		"via P2P/CUMEM/read":          {{Transport: P2P, Read: true}},
		"via P2P/direct pointer/read": {{Transport: P2P, Read: true}},
		"via P2P/indirect/1[1a000]":   {{Transport: P2P}},
		"via P2P/MNNVL":               {{Transport: MNNVL}},
		"via P2P/IPC comm 0x5 nRanks": {{Transport: P2P}},
		"via direct shared memory":    {{Transport: SHM}},
		"via SHM/direct/direct":       {{Transport: SHM}},
		"via SHM/direct":              {{Transport: SHM}},

		"[send] via NET/Socket/1":                       {{Transport: Net, Network: "Socket", NIC: 1}},
		"[send] via NET/IB/5(1)/GDRDMA(PCI)/Shared":     {{Transport: Net, Network: "IB", NIC: 5, PXN: true, GDR: true}},
		"[receive] via NET/AWS Libfabric/3/Shared":      {{Transport: Net, Network: "AWS Libfabric", NIC: 3, Receive: true}},
		"[receive] via NET/IB/0/GDRDMA/flush=None":      {{Transport: Net, Network: "IB", Receive: true, GDR: true}},
		"[receive] via COLLNET/SHARP/2/GDRDMA":          {{Transport: CollNet, Network: "SHARP", NIC: 2, Receive: true, GDR: true}},
		"[receive] via NET/IBext/6/GDSetting up a step": nil,
		"[receive] via NET/IBext/6Setting up a step":    nil,
		"via P2P/CUMEM/reSetting up a step":             nil,
	} {
		assert.Equal(t, want, said(t, ends+route).Connections.Distinct(), route)
	}
}

func TestNICsOfEveryRelease(t *testing.T) {
	want := []NIC{{0, "mlx5_0", "IB"}, {1, "mlx5_2", "RoCE"}}
	for _, list := range []string{
		"[0]mlx5_0:1/IB [1]mlx5_2:1/RoCE ; OOB eth0:10.0.0.1<0>",
		"[0]mlx5_0:1/IB/SHARP [1]mlx5_2:1/RoCE [RO]; OOB eth0:10.0.0.1<0>",
		"[0]={[0] mlx5_0:1/IB, [1] mlx5_1:1/IB} [1]={[2] mlx5_2:1/RoCE, [3] mlx5_3:1/RoCE} [RO]; OOB eth0:10.0.0.1<0>",
	} {
		p := said(t, "NET/IB : Using "+list)
		assert.Equal(t, want, p.NICs.Distinct(), list)
		assert.Equal(t, []int{2}, p.NICCounts.Distinct(), list)
	}
	assert.Empty(t, said(t, "NET/IB : Using [0]mlx5_0:1/IB [1]mlx").NICCounts)
	assert.Equal(t, 32, said(t, "NET/OFI Selected Provider is efa (found 32 nics)").NICCounts.Usual())
	assert.Equal(t, []string{"bond0", "hsn1"},
		said(t, "NET/Socket : Using [0]bond0:10.0.0.1<0> [1]hsn1:10.1.0.1<0>").Interfaces.Distinct())
}

func TestAffinitiesOfEveryRelease(t *testing.T) {
	const since28 = "ncclTopoGetCpuAffinity: Affinity for GPU 3 is "
	for _, c := range []struct {
		release, message string
		cpus             int
	}{
		{"2.19.3", "Setting affinity for GPU 3 to ff00,00000000", 8},
		{"2.19.3", "Setting affinity for GPU 3 to 03", 2},
		{"2.26.2", "Setting affinity for GPU 3 to 10,00000000", 1},
		{"2.27.7", "Setting affinity for GPU 3 to 0,2,4", 3},
		{"2.27.7", "Setting affinity for GPU 3 to 37", 1},
		{"2.27.7", "Setting affinity for GPU 3 to 0-15,64-79", 32},
		{"2.28.3", since28 + "0-1. (GPU affinity = 0-31 ; CPU affinity = 0-1).", 2},
		{"2.28.3", since28 + "empty, ignoring. (GPU affinity = 32-63 ; CPU affinity = 0-1).", 0},
	} {
		p := said(t, "NCCL version "+c.release+"+cuda12.4", c.message)
		assert.Equal(t, []Affinity{{GPU: 3, CPUs: c.cpus}}, p.Affinities.Distinct(), c.message)
	}
	assert.Empty(t, said(t, since28+"empty, ignoring. (GPU affinity =  ; CPU affinity = 0-1).").Affinities,
		"a GPU with no CPUs of its own says nothing of the binding")
}

func TestEventsOfEveryRelease(t *testing.T) {
	for message, want := range map[string][]Event{
		"NET/Plugin : No plugin found (libnccl-net.so), using internal implementation": {{Kind: NoNetPlugin}},
		"NET/Plugin: Could not find: libnccl-net.so. ":                                 {{Kind: NoNetPlugin}},
		"TUNER/Plugin: Could not find: libmine.so. Using internal tuner plugin.":       {{NoTunerPlugin, "libmine.so"}},
		"Failed to open libibverbs.so[.1]":                                             {{Kind: NoVerbsLibrary}},
		"Count not open libibverbs.so.1":                                               {{Kind: NoVerbsLibrary}},
		"Count not open libibverbs.so":                                                 nil,
		"Failed to initialize NET plugin Libfabric":                                    {{Kind: NetPluginFailed}},
		"Failed to initialize NET plugin IB":                                           nil,
		"Invalid value 1e99 for NCCL_BUFFSIZE, using default -2.":                      {{InvalidValue, "NCCL_BUFFSIZE"}},
		"GPU Direct RDMA Disabled for GPU 81000 / HCA 0 (distance 6 > 4)":              {{Kind: NICTooFar}},
		"NET/IB : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'":                         {{Kind: NICWithoutGDR}},
		"P2P is disabled between connected GPUs 0 and 1. You can repress this message": nil,
	} {
		assert.Equal(t, want, said(t, message).Events.Distinct(), message)
	}
}

const start = "NCCL version 2.19.3+cuda12.3\n" +
	head + "NCCL_IB_HCA set to mlx5\n" +
	head + "NCCL_CROSS_NIC set by environment to 1.\n" +
	head + "NET/Plugin: Loaded net plugin NCCL RDMA Plugin v8 (v8)\n" +
	head + "Using network IBext_v8\n" +
	head + "comm 0x55 rank 11 nranks 16 cudaDev 3 nvmlDev 3 busId 8d000 commId 0x753d - Init START\n" +
	head + "              + PCI[24.0] - GPU/0-17000 (0)\n" +
	head + "                            + NVL[240.0] - NVS/0-0\n" +
	head + "Pattern 4, crossNic 0, nChannels 8, bw 20.000000/24.000000, type NVL/PXN, sameChannels 0\n" +
	head + "comm 0x55 rank 11 nRanks 16 nNodes 2 localRanks 8 localRank 3 MNNVL 0\n" +
	head + "P2P Chunksize set to 131072\n" +
	head + "Channel 00/0 : 3[3] -> 11[3] [receive] via NET/IBext_v8/3/GDRDMA\n" +
	head + "Channel 00/0 : 11[3] -> 12[4] via P2P/CUMEM\n" +
	head + "16 coll channels, 16 collnet channels, 8 nvls channels, 32 p2p channels, 2 p2p channels per peer\n" +
	head + "TUNER/Plugin: Using nccl_ofi_tuner (v3)\n" +
	"#  Rank  0 Group  0 Pid 41 on gpu-7 device  0 [0000:1b:00] NVIDIA H100 80GB HBM3\n"

func TestSetup(t *testing.T) {
	log := readText(t, start)
	assert.Equal(t, Setup{
		Release: "2.19.3", Shape: nccl.Shape{Nodes: 2, Ranks: 16}, Hosts: []string{"gpu-7"}, GPU: "NVIDIA H100 80GB HBM3",
		Network: "IBext_v8", Transports: []Transport{P2P, Net}, NVLink: true, GDR: true, NVLS: true,
		Channels: Channels{Collective: 16, NVLS: 8, P2P: 32, P2PPerPeer: 2}, P2PChunk: 131072,
		NetPlugin: "NCCL RDMA Plugin v8", Tuner: "nccl_ofi_tuner",
		Variables: map[string]string{"NCCL_IB_HCA": "mlx5", "NCCL_CROSS_NIC": "1"},
	}, log.Setup())
	p := log.Processes[0]
	assert.Equal(t, []int{11}, p.Ranks())
	assert.Equal(t, []Link{{Kind: "NVL", From: "GPU/0-17000", To: "NVS/0-0", GBps: 240}}, p.Links.Distinct())
	assert.Equal(t, []Ring{{Channels: 8, IntraGBps: 20, InterGBps: 24, IntraPath: "NVL"}}, p.Rings.Distinct())
	assert.Equal(t, Seen[string]{Value: "IBext_v8", Line: 5, Text: "Using network IBext_v8", Count: 1}, p.Networks[0])
}

func TestPrefixesAndSuffixesChangeNothing(t *testing.T) {
	plain, _, _ := strings.Cut(start, "#")
	want := readText(t, plain).Setup()
	for launcher, around := range map[string][2]string{
		"Open MPI 4": {"[1,11]<stdout>:", ""},
		"Open MPI 5": {"[prterun-gpu-7-42@1,11]<stdout>: ", ""},
		"srun -l":    {" 11: ", ""},
		"torchrun":   {"[default3]:", ""},
		"PyTorch":    {"[rank11]: ", "\r"},
		"Ray":        {"\x1b[36m(RayTrainWorker pid=41, ip=10.0.0.7)\x1b[0m ", "\x1b[32m [repeated 7x across cluster]\x1b[0m"},
		"Kubernetes": {"2026-01-02T03:04:05.678901234Z ", ""},
		"containerd": {"2026-01-02T03:04:05.678901234Z stdout F ", ""},
		"BuildKit":   {"#12 3.456 ", ""},
		"Docker":     {`{"log":"`, `\n","stream":"stdout","time":"2026-01-02T03:04:05Z"}`},
		"a terminal": {`{"log":"`, `\r\n","stream":"stdout"}`},
		"JSON":       {`{"time": 1767323045, "message": "`, `", "pod": "worker-0"}`},
		"a JSON key": {`    "textPayload": "`, `",`},
		"CSV":        {`1767323045,"`, `",worker-0`},
		"a colour":   {"\x1b[0m", ""},
		"NCCL's own": {"[2026-01-02 03:04:05] ", ""},
		"a job":      {"NCCL test run 3: ", ""},
	} {
		var text strings.Builder
		for line := range strings.Lines(plain) {
			text.WriteString(around[0] + strings.TrimSuffix(line, "\n") + around[1] + "\n")
		}
		log := readText(t, text.String())
		assert.Equal(t, want, log.Setup(), launcher)
		assert.Len(t, log.Processes, 1, launcher)
		assert.Equal(t, launcher == "Ray", log.Deduplicated, launcher)
	}
}

func TestNodesOfOldReleasesAreUnknownIfAHostMayBeMissing(t *testing.T) {
	for ranksInLog, nodes := range map[int]int{1: 0, 4: 0, 7: 2, 8: 2} {
		var text strings.Builder
		for rank := range ranksInLog {
			const line = "n%d:%d:1 [0] NCCL INFO comm 0x55 rank %[2]d nranks 8 cudaDev 0 busId 8d000 - Init COMPLETE\n"
			fmt.Fprintf(&text, line, rank/4, rank)
		}
		assert.Equal(t, nccl.Shape{Nodes: nodes, Ranks: 8}, readText(t, text.String()).Setup().Shape, ranksInLog)
	}
}

func TestTornLines(t *testing.T) {
	log := readText(t, start+
		head+"Channel 01/0 : 3[3] -> 11[3] [receive] via NET/IBext_v8/3"+head+"NCCL_A set by environment to 1.\n"+
		"  8  2 float sum -1"+head+"NCCL_B set by environment to 2.\n"+
		head[2:]+"NCCL_C set by environment to 3.\n")
	require.Len(t, log.Processes, 1)
	assert.Equal(t, 1, log.Torn)
	assert.Len(t, log.Processes[0].Connections, 2)
	assert.Subset(t, log.Setup().Variables, map[string]string{"NCCL_A": "1", "NCCL_B": "2", "NCCL_C": "3"})

	twins := readText(t, start+strings.ReplaceAll(start, "gpu-7", "big-gpu-7"))
	assert.Equal(t, []string{"big-gpu-7", "gpu-7"}, twins.Setup().Hosts)
}

func TestOtherProgramsLines(t *testing.T) {
	log := readText(t, "+ export NCCL_ALGO='Ring' CCL_NET_GDR_LEVEL=PHB TORCH_NCCL_X=1\n"+
		"RuntimeError: unhandled system error, NCCL version 2.14.3\n")
	assert.Equal(t, []Variable{{"NCCL_ALGO", "Ring"}, {"CCL_NET_GDR_LEVEL", "PHB"}}, log.Assignments.Distinct())
	assert.Empty(t, log.Processes)
}

// FuzzRead also holds that nothing in a log points into the buffer of lines, which other text then overwrites.
func FuzzRead(f *testing.F) {
	f.Add(start)
	f.Add(head + "NET/IB : Using [0]={[0] a:1/IB, [1] b:1/IB} [1]c:1/RoCE [RO]; OOB x\nNCCL_A=1\n" +
		"n:1:1 [0] a.cc:1 NCCL WARN 1\n" + head + "+ NET[50.0] - NET/0-1 (0)\n" + head + "MNNVL busId 1 fabric UUID 1.2 cliqueId 0x1 state 3 x")
	f.Fuzz(func(t *testing.T, text string) {
		if slices.ContainsFunc([]byte(text), func(b byte) bool { return b == 0 || b >= 0xfe }) || len(text) < 4 {
			return
		}
		want := readText(t, text)
		overwritten, err := Read("job.log", iotest.HalfReader(strings.NewReader(text+"\n"+filler)))
		require.NoError(t, err)
		require.Equal(t, want, overwritten)
		require.GreaterOrEqual(t, want.Setup().Ranks, want.Setup().Nodes)
	})
}

var filler = strings.Repeat(strings.Repeat(".", 999)+"\n", 140)
