package paired

import (
	"math"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/internal/nccl"
)

const (
	// No spread is not certainty. These are the least standard deviations of one
	// timing, and of what a launch adds to a comparison.
	leastDeviation       = 0.005
	leastLaunchDeviation = 0.005
	// unknownDeviation stands in for either where there are no repeats.
	unknownDeviation = 0.03
	// A timing counts as at most this many standard deviations from its fit, so a spike does not decide.
	spikeDeviations = 3
)

// fit brings every estimate up to date.
func (s *search) fit() {
	for _, series := range s.series {
		series.fit()
	}
	s.noise = s.estimateLaunchNoise()
	for _, series := range s.series {
		for _, p := range series.places {
			for _, c := range p.candidates[1:] {
				if c.timings > 0 {
					c.stdErr = math.Sqrt(p.samplingVariance(c) + s.noise.of(p, c).variance/float64(c.launches))
				}
			}
		}
	}
}

func (p *place) samplingVariance(c *candidate) float64 {
	return p.deviation * p.deviation * (1/float64(c.timings) + 1/float64(max(p.baseline().timings, 1)))
}

// fit pools the noise of the sizes within a factor of four, and then fits again without the spikes.
func (s *series) fit() {
	const reach = 4
	timed := s.where((*place).isTimed)
	spreads := make([]spread, len(timed))
	for i, p := range timed {
		p.findTwins()
		p.count()
		spreads[i] = p.fit(math.Inf(1))
	}
	for i, p := range timed {
		var near spread
		for j, other := range timed {
			if other.bytes <= reach*p.bytes && p.bytes <= reach*other.bytes {
				near.absolute += spreads[j].absolute
				near.count += spreads[j].count
			}
		}
		p.deviation = near.deviation()
		if own := spreads[i]; own.count >= 30 { // pooling must not hide a size that is noisier than the rest
			p.deviation = max(p.deviation, own.deviation())
		}
		p.fit(spikeDeviations * p.deviation)
	}
}

// A spread sums absolute residuals, which a spike moves less than it would their squares.
type spread struct{ absolute, count float64 }

func (sp spread) deviation() float64 {
	if sp.count == 0 {
		return unknownDeviation
	}
	return max(sp.absolute/sp.count*math.Sqrt(math.Pi/2), leastDeviation)
}

// count goes by the blocks that hold a comparison.
func (p *place) count() {
	lastLaunch := map[*candidate]int{}
	for _, c := range p.candidates {
		c.timings = 0
		c.launches = 0
	}
	for _, b := range p.blocks {
		for _, t := range b.timings {
			c := t.original()
			if len(b.timings) == 1 && c != p.baseline() {
				continue
			}
			c.timings++
			if last, seen := lastLaunch[c]; !seen || last != b.launch {
				c.launches++
			}
			lastLaunch[c] = b.launch
		}
	}
}

// fit is a two-way analysis of variance, by backfitting: a timing is the level
// of its block less the advantage of its candidate. Residuals are clipped at limit.
func (p *place) fit(limit float64) spread {
	const passes = 12
	levels := make([]float64, len(p.blocks))
	for i, b := range p.blocks {
		for _, t := range b.timings {
			levels[i] += (t.log + t.original().advantage) / float64(len(b.timings))
		}
	}
	residual := func(i int, t timing) float64 { return min(max(t.log+t.original().advantage-levels[i], -limit), limit) }
	sums := map[*candidate]float64{}
	for range passes {
		clear(sums)
		for i, b := range p.blocks {
			for _, t := range b.timings {
				sums[t.original()] += residual(i, t)
			}
		}
		for c, sum := range sums {
			c.advantage -= sum / float64(max(c.timings, 1))
		}
		for i, b := range p.blocks {
			sum := 0.0
			for _, t := range b.timings {
				sum += residual(i, t)
			}
			levels[i] += sum / float64(len(b.timings))
		}
	}
	var sp spread
	for i, b := range p.blocks {
		for _, t := range b.timings {
			sp.absolute += math.Abs(residual(i, t))
			// This much of a timing's error is left in its residual.
			sp.count += math.Sqrt((1 - 1/float64(len(b.timings))) * (1 - 1/float64(max(t.original().timings, 1))))
		}
	}
	zero := p.baseline().advantage
	for _, c := range p.candidates {
		c.advantage -= zero
	}
	return sp
}

// differences has the baseline's logarithmic time less a candidate's, for each block of a launch that has both.
func (p *place) differences(c *candidate, launch int) (all stats.Paired) {
	for _, b := range p.blocks {
		if b.launch != launch {
			continue
		}
		base, hasBase := b.log(p.baseline())
		own, hasOwn := b.log(c)
		if hasBase && hasOwn {
			all = append(all, base-own)
		}
	}
	return all
}

// log prefers a candidate's own timing to that of a twin.
func (b block) log(c *candidate) (log float64, found bool) {
	for _, t := range b.timings {
		if t.candidate == c {
			return t.log, true
		}
		if t.twin == c && c.Setting != nccl.DefaultSetting {
			log = t.log
			found = true
		}
	}
	return log, found
}
