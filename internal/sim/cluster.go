package sim

import (
	"math"
	"math/rand/v2"

	"github.com/nccltune/nccltune/internal/costmodel"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A truth is what calls really take, which is not what NCCL believes.
type truth interface {
	// costs is what NCCL believes.
	costs(c nccl.Collective, bytes uint64) nccl.Costs
	// channels is how many run when a tuner asks for some, or for 0.
	channels(p nccl.Pair, bytes uint64, asked int) int
	// sample is one measurement. untouched says that no tuner changed anything.
	sample(c nccl.Collective, bytes uint64, s nccl.Setting, untouched bool) float64
}

// A Cluster departs from NCCL's model: each pair's true latency and bandwidth
// are the model's times a factor from 0.6 to 1.6, and each has a best channel
// count of its own. Below that count the bandwidth is in proportion to the
// channels; each doubling above it adds a tenth to the transfer time.
type Cluster struct {
	costmodel.Machine
	// Seed picks the factors. With 0 the model is the truth, and nothing can be gained.
	Seed uint64
}

const contention = 0.1

type departure struct {
	latency, bandwidth float64
	bestChannels       int
}

func (c Cluster) departure(collective nccl.Collective, p nccl.Pair) departure {
	r := rand.New(rand.NewPCG(c.Seed, uint64(collective)<<16|uint64(p.Algorithm)<<8|uint64(p.Protocol)))
	return departure{0.6 + r.Float64(), 0.6 + r.Float64(), min(2<<r.IntN(5), c.Channels(p, math.MaxUint64))}
}

// Micros is the true time of a call, with no noise. The pair must be on offer.
func (c Cluster) Micros(collective nccl.Collective, bytes uint64, s nccl.Setting) float64 {
	curve, _ := c.Curve(collective, s.Pair, bytes)
	channels := float64(c.channels(s.Pair, bytes, s.Channels))
	if c.Seed == 0 {
		curve.Bandwidth *= channels / float64(c.Channels(s.Pair, bytes))
		return curve.Micros(bytes)
	}
	d := c.departure(collective, s.Pair)
	curve.Latency *= d.latency
	if share := channels / float64(d.bestChannels); share < 1 {
		curve.Bandwidth *= d.bandwidth * share
	} else {
		curve.Bandwidth *= d.bandwidth / (1 + contention*math.Log2(share))
	}
	return curve.Micros(bytes)
}

// As in NCCL 2.32, a tuner can only lower the count.
func (c Cluster) channels(p nccl.Pair, bytes uint64, asked int) int {
	if own := c.Channels(p, bytes); asked < 1 || asked > own {
		return own
	}
	return asked
}

// noisy is one run on a cluster.
type noisy struct {
	Cluster
	random      *rand.Rand
	slowness    float64
	sampleNoise float64
}

func (n noisy) costs(c nccl.Collective, bytes uint64) nccl.Costs { return n.Costs(c, bytes) }

func (n noisy) sample(c nccl.Collective, bytes uint64, s nccl.Setting, _ bool) float64 {
	return n.Micros(c, bytes, s) * math.Exp(n.slowness+n.sampleNoise*n.random.NormFloat64())
}
