package paired

import (
	"math"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/internal/nccl"
)

// launchNoise is how much a comparison differs from one launch to the next,
// beyond the noise of its timings. No number of repeats within a launch removes it.
// A launch may favour a pair, so a change of pair has its own estimate.
type launchNoise struct{ otherPair, samePair estimate }

// An estimate is of a variance.
type estimate struct{ variance, degreesOfFreedom float64 }

func (n launchNoise) of(p *place, c *candidate) estimate {
	if c.ran.Pair == p.baseline().ran.Pair {
		return n.samePair
	}
	return n.otherPair
}

// A shift is how far the comparisons of one pair with another moved between two launches.
type shift struct {
	// Each size adds its change to sum, weighted by the inverse of its variance.
	sum, weight float64
	samePair    bool
}

// estimateLaunchNoise uses the method of moments on the shifts between successive launches.
func (s *search) estimateLaunchNoise() launchNoise {
	var other, same []shift
	for _, series := range s.series {
		for launch := 1; launch < len(s.launches); launch++ {
			for _, one := range series.shifts(launch) {
				if one.samePair {
					same = append(same, one)
				} else {
					other = append(other, one)
				}
			}
		}
	}
	const enough = 4
	noise := launchNoise{excessVariance(other), excessVariance(same)}
	if len(same) < enough {
		noise.samePair = noise.otherPair
	}
	if len(other) == 0 {
		noise.otherPair.variance = max(noise.samePair.variance, leastLaunchDeviation*leastLaunchDeviation)
	}
	return noise
}

// shifts compares a launch with the one before.
func (s *series) shifts(launch int) (all []shift) {
	type pairs struct{ candidate, baseline nccl.Pair }
	index := map[pairs]int{}
	for _, p := range s.places {
		for _, c := range p.candidates[1:] {
			if c.launches < 2 {
				continue
			}
			before := p.differences(c, launch-1)
			after := p.differences(c, launch)
			if len(before) == 0 || len(after) == 0 {
				continue
			}
			key := pairs{c.ran.Pair, p.baseline().ran.Pair}
			if _, found := index[key]; !found {
				index[key] = len(all)
				all = append(all, shift{samePair: key.candidate == key.baseline})
			}
			weight := 1 / (2 * p.deviation * p.deviation * (1/float64(len(before)) + 1/float64(len(after))))
			all[index[key]].sum += weight * (p.mean(after) - p.mean(before))
			all[index[key]].weight += weight
		}
	}
	return all
}

// excessVariance is that of one launch. Shifts that rest on few timings count for less.
func excessVariance(shifts []shift) estimate {
	const passes = 4
	const leastDegrees = 4
	variance := unknownDeviation * unknownDeviation
	degrees := 0.0
	for pass := 0; pass < passes && len(shifts) > 0; pass++ {
		var sum, weights, squares float64
		for _, one := range shifts {
			mean := one.sum / one.weight
			expected := 2*variance + 1/one.weight
			weight := 1 / (expected * expected)
			sum += weight * (mean*mean - 1/one.weight) / 2
			weights += weight
			squares += weight * weight
		}
		variance = max(sum/weights, leastLaunchDeviation*leastLaunchDeviation)
		degrees = weights * weights / squares
	}
	return estimate{variance, max(degrees, leastDegrees)}
}

// mean is that of some differences at this place, with spikes clipped.
func (p *place) mean(differences stats.Paired) (mean float64) {
	middle := stats.Median(differences)
	limit := spikeDeviations * math.Sqrt2 * p.deviation
	for _, d := range differences {
		mean += min(max(d, middle-limit), middle+limit) / float64(len(differences))
	}
	return mean
}

// slowness has, for each launch that compared anything, how much slower than
// usual its baseline was, in logarithms.
func (s *search) slowness() map[int]float64 {
	excess := map[int][]float64{}
	for _, series := range s.series {
		for _, p := range series.where((*place).isOnLadder) {
			var launches []int
			var logs []float64
			for _, b := range p.blocks {
				if log, found := b.log(p.baseline()); found {
					launches = append(launches, b.launch)
					logs = append(logs, log)
				}
			}
			usual := stats.Mean(logs)
			for i, launch := range launches {
				excess[launch] = append(excess[launch], logs[i]-usual)
			}
		}
	}
	slowness := map[int]float64{}
	for launch, all := range excess {
		slowness[launch] = stats.Median(all)
	}
	return slowness
}
