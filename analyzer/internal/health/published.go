package health

import (
	"regexp"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A figure is a bus bandwidth at large sizes that somebody published. None was measured here.
type figure struct {
	gpu         *regexp.Regexp
	collective  nccl.Collective
	gpusPerNode int
	// leastNodes is 0 for a figure of one node.
	leastNodes int
	// nicGBps is the speed of the NIC that each GPU had, and network NCCL's name for a network that is no verbs.
	nicGBps float64
	network string
	gbps    float64
	// hardware and source are for people.
	hardware, source string
}

// The names are the driver's. The PCIe and NVL cards of each family have others.
var (
	a100   = regexp.MustCompile(`^(?:NVIDIA )?A100-SXM`)
	h100   = regexp.MustCompile(`^NVIDIA H100 80GB HBM3`)
	h200   = regexp.MustCompile(`^NVIDIA H200$`)
	hopper = regexp.MustCompile(`^NVIDIA (?:H100 80GB HBM3|H200$)`)
	gh200  = regexp.MustCompile(`^(?:NVIDIA )?GH200`)
	b200   = regexp.MustCompile(`^NVIDIA B200`)
	gb200  = regexp.MustCompile(`^NVIDIA GB200`)
	gb300  = regexp.MustCompile(`^NVIDIA GB300`)
	rtxPro = regexp.MustCompile(`^NVIDIA RTX PRO 6000`)
)

const (
	mlEngineering = "stas00/ml-engineering"
	testsCluster  = "xxrjun/nccl-tests-cluster"
	libfabric     = "Libfabric"
	// rackRanks is the fewest ranks for which a whole rack's figure is taken to hold.
	rackRanks = 32
)

var oneNodeFigures = []figure{
	{gpu: a100, collective: nccl.AllReduce, gpusPerNode: 8, gbps: 235, hardware: "8 A100s", source: mlEngineering},
	{gpu: h100, collective: nccl.AllReduce, gpusPerNode: 8, gbps: 481, hardware: "8 H100s", source: testsCluster},
	{gpu: h100, collective: nccl.AllGather, gpusPerNode: 8, gbps: 366, hardware: "8 H100s", source: testsCluster},
	{gpu: h100, collective: nccl.AllToAll, gpusPerNode: 8, gbps: 348, hardware: "8 H100s", source: testsCluster},
	{gpu: h200, collective: nccl.AllReduce, gpusPerNode: 8, gbps: 473, hardware: "8 H200s", source: mlEngineering},
	{gpu: b200, collective: nccl.AllReduce, gpusPerNode: 8, gbps: 838, hardware: "8 B200s", source: mlEngineering},
	{
		gpu: rtxPro, collective: nccl.AllReduce, gpusPerNode: 8, gbps: 22,
		hardware: "8 RTX PRO 6000s", source: "local-inference-lab/rtx6kpro",
	},
}

// rackFigures are for all-reduce within one NVLink domain.
var rackFigures = []figure{
	{gpu: gb200, gbps: 835, hardware: "a GB200 NVL72", source: "coreweave/nccl-tests"},
	{gpu: gb300, gbps: 937, hardware: "a GB300 rack", source: "Azure/ai-infrastructure-on-azure"},
}

var networkFigures = []figure{
	hoppersOn400G(nccl.AllReduce, 1, 2, 49),
	hoppersOn400G(nccl.AllReduce, 2, 2, 98),
	hoppersOn400G(nccl.AllReduce, 4, 2, 196),
	hoppersOn400G(nccl.AllReduce, 8, 2, 364),
	// With fewer nodes, more of an all-to-all stays on NVLink.
	hoppersOn400G(nccl.AllToAll, 8, 8, 51),
	{
		gpu: b200, collective: nccl.AllReduce, gpusPerNode: 8, leastNodes: 2, nicGBps: 50, gbps: 385,
		hardware: "B200s with a 400 Gbit/s NIC each", source: "togethercomputer/together-nccl-tests",
	},
	{
		gpu: a100, collective: nccl.AllReduce, gpusPerNode: 8, leastNodes: 2, network: libfabric, gbps: 78,
		hardware: "two p4de nodes on EFA", source: "awslabs/awsome-distributed-ai",
	},
	{
		gpu: gh200, collective: nccl.AllReduce, gpusPerNode: 4, leastNodes: 2, nicGBps: 25, gbps: 92,
		hardware: "GH200s on Slingshot", source: "boeschf/nccl-benchmark-on-alps-2025",
	},
}

func hoppersOn400G(c nccl.Collective, gpusPerNode, leastNodes int, gbps float64) figure {
	return figure{
		gpu: hopper, collective: c, gpusPerNode: gpusPerNode, leastNodes: leastNodes, nicGBps: 50, gbps: gbps,
		hardware: "H100s with a 400 Gbit/s NIC each", source: testsCluster,
	}
}
