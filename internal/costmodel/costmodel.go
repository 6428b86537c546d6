// Package costmodel is NCCL's own model of how long a collective takes, as of
// 2.30, for Hopper GPUs on NVSwitch with Intel CPUs and no CollNet. nccl-sim
// offers a tuner its tables; `make test-nccl` holds it to real NCCL's choices.
package costmodel

import (
	"math/bits"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A Machine is the shape of a communicator.
type Machine struct{ Nodes, PerNode int }

// A Curve is a pair's time at one size: Latency + bytes / Bandwidth.
type Curve struct {
	Latency   float64 // microseconds
	Bandwidth float64 // GB/s
}

// Micros is the time of a call.
func (c Curve) Micros(bytes uint64) float64 { return c.Latency + float64(bytes)/(1000*c.Bandwidth) }

type byProtocol [nccl.NumProtocols]float64

var (
	// Latencies in microseconds, of Tree and of Ring.
	baseLatency = [...]byProtocol{{6.8, 14, 8.4}, {6.6, 14, 8.4}}
	nvlinkHop   = [...]byProtocol{{0.6, 1.25, 4}, {0.6, 1.9, 3.4}}
	networkHop  = [...]byProtocol{{5, 8.5, 14}, {2.7, 4, 14}}

	// Ceilings in GB/s, on one node, on two and on more; all but LL's for each channel.
	llCeiling        = [...]float64{141, 39, 20.4}
	treeLL128Ceiling = [...]float64{36.7, 36.7, 29}
	treeCeiling      = [...]float64{38.7, 41.4, 36}
	nvlsTreeCeiling  = [...]float64{0, 57.7, 45.5}

	// treeTenths is the share of its bandwidth that Tree reaches, from 64 B up by doublings.
	treeTenths = [nccl.NumProtocols][23]float64{
		{10, 10, 10, 10, 9, 8, 7, 7, 7, 7, 6, 5, 4, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10},
		{10, 10, 10, 10, 10, 9, 8, 8, 8, 7, 6, 6, 6, 6, 6, 6, 8, 9, 9, 9, 9, 10, 10},
		{9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9},
	}
)

const (
	ringLL128Ceiling = 36.7
	nvlsLatency      = 25
	nvlsChannels     = 16
)

// Ranks is the size of the communicator.
func (m Machine) Ranks() int { return m.Nodes * m.PerNode }

// search is what NCCL's topology search finds for Ring and Tree: eight 400G
// NICs on each node, where there are several.
func (m Machine) search() (channels, bandwidth float64) {
	if m.Nodes == 1 {
		return 12, 30
	}
	return 8, 48
}

// MaxChannels is the communicator's count.
func (m Machine) MaxChannels() int {
	channels, _ := m.search()
	return 2 * int(channels)
}

func (m Machine) scale() int { return min(m.Nodes, 3) - 1 }

func (m Machine) log2Nodes() float64 { return float64(bits.Len(uint(m.Nodes)) - 1) }

func (m Machine) steps(c nccl.Collective) float64 {
	switch ranks := float64(m.Ranks()); c {
	case nccl.AllReduce:
		return 2 * (ranks - 1)
	case nccl.AllGather, nccl.ReduceScatter:
		return ranks - 1
	default:
		return ranks
	}
}

// Curve is false for a pair that NCCL does not offer here.
func (m Machine) Curve(c nccl.Collective, p nccl.Pair, bytes uint64) (_ Curve, offered bool) {
	if !c.CanRun(p) || m.Ranks() < 2 {
		return Curve{}, false
	}
	channels, bandwidth := m.search()
	switch p.Algorithm {
	case nccl.Ring:
		return m.ring(c, p.Protocol, bytes), true
	case nccl.Tree:
		return m.tree(p.Protocol, bytes), true
	case nccl.PAT:
		return Curve{8 + m.log2Nodes()*14/3.5 + 2.8*float64(m.Ranks()), 0.75 * channels * bandwidth}, m.PerNode == 1
	case nccl.NVLS, nccl.NVLSTree:
		return m.nvls(c), m.PerNode > 2 && (p.Algorithm == nccl.NVLS) == (m.Nodes == 1)
	default:
		return Curve{}, false
	}
}

func (m Machine) ring(c nccl.Collective, p nccl.Protocol, bytes uint64) Curve {
	channels, bandwidth := m.search()
	total := channels * bandwidth
	steps := m.steps(c)
	bus := byProtocol{min(llCeiling[m.scale()], total/2), min(0.92*total, channels*ringLL128Ceiling), total}[p]
	curve := Curve{baseLatency[nccl.Ring][p], bus * float64(m.Ranks()) / steps}
	inside := nvlinkHop[nccl.Ring][p]
	across := networkHop[nccl.Ring][p]
	switch {
	case c <= nccl.Reduce && m.Nodes == 1:
		curve.Latency += inside
	case c <= nccl.Reduce:
		curve.Latency += steps * across
	default:
		if m.PerNode == 1 {
			across = networkHop[nccl.Tree][p]
		}
		if m.Nodes > 1 {
			inside = max(inside, byProtocol{1, 1, 3}[p])
		}
		crossings := float64(m.Nodes-1) * steps / float64(m.Ranks()-1)
		curve.Latency += (steps-crossings)*inside + crossings*across
		if c == nccl.AllReduce && p == nccl.Simple && m.Nodes > 1 && bytes/uint64(m.MaxChannels()*m.Ranks()) >= 64 {
			curve.Latency *= 1.4
		}
	}
	return curve
}

func (m Machine) tree(p nccl.Protocol, bytes uint64) Curve {
	channels, bandwidth := m.search()
	total := min(0.92*channels*bandwidth, channels*treeCeiling[m.scale()])
	payload := 120.0 / 128
	if m.Nodes == 1 {
		payload = 7.0 / 9
	}
	ll := min(total/3.8, llCeiling[m.scale()])
	ll128 := min(payload*total, channels*treeLL128Ceiling[m.scale()])
	bus := byProtocol{ll, ll128, total}[p]
	if i := bits.Len64(bytes/64) - 1; i >= 0 && i < len(treeTenths[p]) {
		bus *= treeTenths[p][i] / 10
	}
	oneWay := float64(m.PerNode-1)*nvlinkHop[nccl.Tree][p] + m.log2Nodes()*networkHop[nccl.Tree][p]
	return Curve{baseLatency[nccl.Tree][p] + 2*oneWay, bus / 2}
}

func (m Machine) nvls(c nccl.Collective) Curve {
	const heads, perHead = 8, 40 * 0.85 * 7 / 8
	if c != nccl.AllReduce {
		return Curve{nvlsLatency, heads * perHead * float64(m.PerNode-1) / float64(m.PerNode)}
	}
	curve := Curve{nvlsLatency, 2 * perHead}
	if m.Nodes > 1 {
		_, network := m.search()
		if m.Nodes == 2 {
			network *= 2
		}
		curve = Curve{nvlsLatency + 2*m.log2Nodes()*20.9, min(curve.Bandwidth, network, nvlsTreeCeiling[m.scale()])}
	}
	curve.Bandwidth *= heads * float64(m.Ranks()) / m.steps(c)
	return curve
}

// Costs is the table that NCCL shows a tuner.
func (m Machine) Costs(c nccl.Collective, bytes uint64) nccl.Costs {
	costs := nccl.Offer()
	for _, p := range c.Pairs() {
		if curve, offered := m.Curve(c, p, bytes); offered {
			costs[p.Algorithm][p.Protocol] = float32(curve.Micros(bytes))
		}
	}
	return costs
}

// Channels is how many NCCL uses for a pair, left to itself.
func (m Machine) Channels(p nccl.Pair, bytes uint64) int {
	if p.Algorithm == nccl.NVLS || p.Algorithm == nccl.NVLSTree {
		return nvlsChannels
	}
	perChannel := [...]uint64{512 * 8, 640 * 8, 512 * 64}[p.Protocol]
	if p == (nccl.Pair{Algorithm: nccl.Ring, Protocol: nccl.LL}) {
		perChannel *= uint64(m.Ranks())
	}
	return int(min(max(bytes/perChannel, 1), uint64(m.MaxChannels())))
}
