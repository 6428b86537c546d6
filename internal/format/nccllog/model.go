package nccllog

import (
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A Log is what one file says about how NCCL set itself up.
type Log struct {
	File string
	// Processes are in the order of their first lines.
	Processes []*Process
	// GPUs are from the rank lines of nccl-tests. NCCL itself names no GPU.
	GPUs Values[string]
	// Assignments are the NCCL_X=V in other programs' lines, as when a script
	// prints its environment. NCCL need not have read them, and a name may
	// have a slip in its NCCL_.
	Assignments Values[Variable]
	// Lines counts NCCL's own, and Torn those of them that another of its lines cut short.
	Lines, Torn int
	// Deduplicated says that Ray left out lines that were like others.
	Deduplicated bool
}

// A Process is what one process printed. It may drive several GPUs, and be in
// many communicators. What its log does not show is empty.
type Process struct {
	File, Host       string
	PID              int
	FirstLine, Lines int

	// Releases are such as "2.27.7".
	Releases Values[string]
	// Banners are releases from lines that name no process, which older NCCL
	// prints. Each is given to the process that printed just before it.
	Banners Values[string]
	// Drivers are the CUDA versions of the driver: 12030 is 12.3.
	Drivers     Values[int]
	Memberships Values[Membership]
	// CommIDs are the same for all the ranks of a communicator, from NCCL 2.17.
	CommIDs Values[string]
	// Variables are those that NCCL says it read, under their whole names.
	Variables Values[Variable]

	// Networks are such as "IB", "Socket" or "AWS Libfabric".
	Networks Values[string]
	// NICs are the RDMA devices, as NCCL lists them.
	NICs Values[NIC]
	// NICCounts come from that list, or from what a plugin says.
	NICCounts Values[int]
	// Interfaces are those that sockets may use.
	Interfaces  Values[string]
	Connections Values[Connection]
	NetPlugins  Values[string]
	Tuners      Values[string]
	// Digests are those of the rules that nccltune's plugin says it loaded.
	Digests Values[string]

	// NVLS says whether multicast is available. Nothing is printed if it is turned off.
	NVLS     Values[bool]
	Channels Values[Channels]
	// P2PChunks are the chunk sizes of send and receive, in bytes.
	P2PChunks  Values[int]
	Affinities Values[Affinity]
	// Fabrics name the multi-node NVLink domains that the GPUs are in.
	Fabrics Values[string]

	// Links and Rings need the subsystem GRAPH.
	Links Values[Link]
	Rings Values[Ring]

	Events Values[Event]
	// Warnings are the texts of WARN lines, with # for every number.
	Warnings Values[string]

	printing map[int]string // for each device, the GPU whose links its topology is listing
}

// A Membership is a rank's place in a communicator.
type Membership struct {
	Rank int
	// Shape has no nodes before NCCL 2.20. A multi-node NVLink domain is one node.
	nccl.Shape
	LocalRanks int
	MNNVL      bool
}

// A Variable is one of the environment's.
type Variable struct{ Name, Value string }

// A NIC is one port of an RDMA device.
type NIC struct {
	// Index is what a Connection calls it.
	Index int
	Name  string
	// Link is "IB" or "RoCE".
	Link string
}

// A Transport is a way from one GPU to another.
type Transport string

// The transports. A connection's line does not say whether P2P is over NVLink or PCIe.
const (
	P2P     Transport = "P2P"
	MNNVL   Transport = "MNNVL"
	SHM     Transport = "SHM"
	Net     Transport = "NET"
	CollNet Transport = "COLLNET"
)

// The networks over TCP: NCCL's own, and that of Google's plugin.
const (
	SocketNetwork     = "Socket"
	FastSocketNetwork = "FastSocket"
)

// IsTCP reports whether a network sends over sockets.
func IsTCP(network string) bool { return network == SocketNetwork || network == FastSocketNetwork }

// A Connection is one end of one channel between two ranks.
type Connection struct {
	Transport Transport
	// Read says that a P2P receiver pulls the data. Unless it is told to, NCCL
	// does that only between GPUs of the A100's generation that NVLink joins.
	Read bool

	// The rest is for Net and CollNet.
	Network string
	NIC     int
	Receive bool
	// GDR is GPUDirect RDMA: the NIC reaches the GPU's memory itself.
	GDR bool
	// PXN says that the data leaves through another GPU's NIC.
	PXN bool
}

// Channels are a communicator's counts. NVLS is 0 before NCCL 2.17.
type Channels struct{ Collective, NVLS, P2P, P2PPerPeer int }

// An Affinity is the CPUs on which NCCL runs its threads for a GPU: those near
// the GPU that the launcher's binding allows. Before NCCL 2.28, none prints no line.
type Affinity struct{ GPU, CPUs int }

// A Link is an edge of the topology that NCCL believes.
type Link struct {
	// Kind is "NVL" or "NET". Only NVL has From.
	Kind string
	// From and To are such as "GPU/0-17000", "NVS/0-0" or "NET/0-1".
	From, To string
	GBps     float64
}

// A Ring is the result of NCCL's search for rings.
type Ring struct {
	Channels int
	// IntraGBps and InterGBps are each channel's, within a node and between nodes.
	IntraGBps, InterGBps float64
	// IntraPath is the worst path between GPUs of a node: "NVL", "PIX", "PHB", "SYS" and so on.
	IntraPath string
}

// An Event is a line that tells of something that NCCL could not do.
type Event struct {
	Kind EventKind
	// Subject is the variable or the file concerned, if there is one.
	Subject string
}

// An EventKind says what an Event tells of.
type EventKind int

// The kinds of event. Many are harmless alone.
const (
	NoRDMADevice EventKind = iota
	NoVerbsLibrary
	NoNetPlugin
	NetPluginFailed
	PluginOverTCP
	NoTunerPlugin
	NICCountsDiffer
	NICTooFar
	NICWithoutGDR
	NVLinkP2PDisabled
	MNNVLBroken
	InvalidValue
	ReleasesDiffer
	NoTopologyFile
	NoPath
	ProgramLimitsChannels
)

// World is the process's place in the largest communicator that it is in.
func (p *Process) World() Membership {
	var world Membership
	for _, seen := range p.Memberships {
		m := seen.Value
		if m.Ranks > world.Ranks || m.Ranks == world.Ranks && m.Nodes > world.Nodes {
			world = m
		}
	}
	return world
}

// Ranks are those that the process has in its largest communicator.
func (p *Process) Ranks() []int {
	size := p.World().Ranks
	var ranks []int
	for _, seen := range p.Memberships {
		if seen.Value.Ranks == size {
			ranks = append(ranks, seen.Value.Rank)
		}
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}

func (p *Process) merge(other *Process) {
	p.FirstLine = min(p.FirstLine, other.FirstLine)
	p.Lines += other.Lines
	p.Releases.merge(other.Releases)
	p.Banners.merge(other.Banners)
	p.Drivers.merge(other.Drivers)
	p.Memberships.merge(other.Memberships)
	p.CommIDs.merge(other.CommIDs)
	p.Variables.merge(other.Variables)
	p.Networks.merge(other.Networks)
	p.NICs.merge(other.NICs)
	p.NICCounts.merge(other.NICCounts)
	p.Interfaces.merge(other.Interfaces)
	p.Connections.merge(other.Connections)
	p.NetPlugins.merge(other.NetPlugins)
	p.Tuners.merge(other.Tuners)
	p.Digests.merge(other.Digests)
	p.NVLS.merge(other.NVLS)
	p.Channels.merge(other.Channels)
	p.P2PChunks.merge(other.P2PChunks)
	p.Affinities.merge(other.Affinities)
	p.Fabrics.merge(other.Fabrics)
	p.Links.merge(other.Links)
	p.Rings.merge(other.Rings)
	p.Events.merge(other.Events)
	p.Warnings.merge(other.Warnings)
}
