package machine

import (
	"math"
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A Medium is what a connection runs over.
type Medium string

// The media, by their names in a machine file.
const (
	NVLink             Medium = "nvlink"
	PCIeSwitch         Medium = "pcie"
	SharedMemory       Medium = "shm"
	Network            Medium = "net"
	NetworkThroughHost Medium = "net_without_gdr"
	Socket             Medium = "socket"
)

type link struct {
	LatencyUS   float64 `toml:"latency_us"`
	GBps        float64 `toml:"gbps"`
	ChannelGBps float64 `toml:"channel_gbps"`
}

type links struct {
	NVLink             link `toml:"nvlink"`
	PCIe               link `toml:"pcie"`
	SharedMemory       link `toml:"shm"`
	Network            link `toml:"net"`
	NetworkThroughHost link `toml:"net_without_gdr"`
	Socket             link `toml:"socket"`
}

func (l links) byMedium() map[Medium]link {
	return map[Medium]link{
		NVLink: l.NVLink, PCIeSwitch: l.PCIe, SharedMemory: l.SharedMemory,
		Network: l.Network, NetworkThroughHost: l.NetworkThroughHost, Socket: l.Socket,
	}
}

// A method scales the latency and the bandwidth of the links.
type method struct {
	Latency    float64 `toml:"latency"`
	Efficiency float64 `toml:"efficiency"`
}

type algorithms struct {
	Tree     method `toml:"tree"`
	Ring     method `toml:"ring"`
	CollNet  method `toml:"collnet"`
	NVLS     method `toml:"nvls"`
	NVLSTree method `toml:"nvls_tree"`
	PAT      method `toml:"pat"`
}

func (a algorithms) inOrder() []method {
	return []method{a.Tree, a.Ring, a.CollNet, a.CollNet, a.NVLS, a.NVLSTree, a.PAT}
}

type protocols struct {
	LL     method `toml:"ll"`
	LL128  method `toml:"ll128"`
	Simple method `toml:"simple"`
}

func (p protocols) inOrder() []method { return []method{p.LL, p.LL128, p.Simple} }

func (m *Machine) hasBandwidth() bool {
	for _, l := range m.Links.byMedium() {
		if !(l.GBps > 0 && l.ChannelGBps > 0) {
			return false
		}
	}
	methods := append(m.Algorithms.inOrder(), m.Protocols.inOrder()...)
	return m.SendEfficiency > 0 && !slices.ContainsFunc(methods, func(m method) bool { return !(m.Efficiency > 0) })
}

// An Operation is what NCCL set up for a collective, or for a send.
type Operation struct {
	Collective nccl.Collective
	nccl.Setting
	Bytes uint64
	Nodes int      // NCCL's count
	Hosts []string // of each rank that takes part
	Hops  []Hop
	Share float64 // of the links, which the collectives of one kernel divide
}

// A Hop is a connection between the ranks of two hosts, or of one.
type Hop struct {
	From, To string
	Medium   Medium
}

// PeerToPeer is the medium between two GPUs that reach each other directly.
func (m *Machine) PeerToPeer() Medium {
	if m.Interconnect == NVSwitch {
		return NVLink
	}
	return PCIeSwitch
}

// Duration returns the microseconds that an operation takes once all its ranks
// are there, without noise, and the medium that limits it.
func (m *Machine) Duration(o Operation) (float64, Medium) {
	links := m.Links.byMedium()
	limit := m.PeerToPeer()
	gbps := math.Inf(1)
	nearUS := math.Inf(1)
	farUS := 0.0
	channels := float64(o.Channels)
	if o.Collective == nccl.Send {
		channels *= m.SendEfficiency
	}
	for _, hop := range o.Hops {
		l := links[hop.Medium]
		nearUS = min(nearUS, l.LatencyUS)
		farUS = max(farUS, l.LatencyUS)
		reach := min(l.GBps*m.lanes(o, hop.Medium)*o.Share, l.ChannelGBps*channels)
		if reach < gbps {
			gbps = reach
			limit = hop.Medium
		}
	}
	latencyUS := nearUS*o.steps(len(o.Hosts)) + (farUS-nearUS)*o.steps(o.Nodes)
	if o.Exact() {
		for _, factor := range []method{m.Algorithms.inOrder()[o.Algorithm], m.Protocols.inOrder()[o.Protocol]} {
			latencyUS *= factor.Latency
			gbps *= factor.Efficiency
		}
	}
	transferUS := float64(o.Bytes) * o.Collective.BusFactor(len(o.Hosts)) / gbps / 1e3
	us := m.LaunchUS + m.ChannelUS*float64(o.Channels) + latencyUS + transferUS
	return us * m.slowdown(o), limit
}

// lanes is how many NICs of a node can carry an operation. Any other link is one lane.
func (m *Machine) lanes(o Operation, medium Medium) float64 {
	if medium != Network && medium != NetworkThroughHost {
		return 1
	}
	return float64(max(min(len(o.Hosts)/o.Nodes, m.NICs), 1))
}

// steps is how many connections the data crosses in a row among so many members.
func (o Operation) steps(members int) float64 {
	passes := 1.0
	if o.Collective == nccl.AllReduce {
		passes = 2
	}
	if o.Algorithm == nccl.Ring {
		return passes * float64(members-1)
	}
	return passes * math.Ceil(math.Log2(float64(members)))
}
