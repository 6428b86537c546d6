package curves

import (
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
)

const (
	// neighbours is how many sizes on each side share a noise level.
	neighbours = 2
	// A spike stands this many standard deviations, and at least this far, above its point.
	spikeDeviations = 3.5
	leastSpike      = 0.05
	// medianGap is the median distance between two normal values, in standard deviations.
	medianGap = 0.954
)

// around is the part of a list, parallel to the sizes, that is for size i and its neighbours.
func around[T any](bySize []T, i int) []T {
	return bySize[max(i-neighbours, 0):min(i+neighbours+1, len(bySize))]
}

// averageRuns makes the run the unit: one cost for each run and size, the mean
// of its samples less any spike.
//
// A spike is measured from the lower quartile, so that even a majority of spikes
// neither inflates the noise nor makes the default look slow. But a candidate
// that is mostly slow is slow: for its cost, spikes are measured from the median.
func (s *Set) averageRuns() {
	lowerQuartile := func(costs []float64) float64 { return stats.Quantile(costs, 0.25) }
	scatter := s.scatter(false)
	for _, c := range s.All() {
		runs := c.runsWithoutSpikes(scatter, lowerQuartile)
		forCost := runs
		if c != s.Default {
			forCost = c.runsWithoutSpikes(scatter, stats.Median)
		}
		for i := range c.Points {
			point := &c.Points[i]
			point.runs = runs[i]
			point.Runs = len(runs[i])
			point.Launches = len(meanOfEachRun(point.samples))
			point.Cost = meanCost(forCost[i])
		}
	}
}

func (c *Curve) runsWithoutSpikes(scatter []float64, usual func([]float64) float64) [][]sample {
	levels := make([]map[string]float64, len(c.Points)) // what is usual for each size and datatype
	excess := make([]map[int][]float64, len(c.Points))  // how far above it the samples of each run lie
	for i := range c.Points {
		levels[i] = usualByDatatype(c.Points[i].samples, usual)
	}
	// A run that is slow all around a size has no spike: that is the very noise to be measured.
	slowness := func(i, run int) float64 {
		var all []float64
		for j := max(i-neighbours, 0); j <= min(i+neighbours, len(c.Points)-1); j++ {
			if excess[j] == nil {
				excess[j] = excessByRun(c.Points[j].samples, levels[j])
			}
			all = append(all, excess[j][run]...)
		}
		return max(stats.Median(all), 0)
	}
	runs := make([][]sample, len(c.Points))
	for i := range c.Points {
		limit := max(spikeDeviations*scatter[i], leastSpike)
		isSpike := func(one sample) bool {
			above := one.cost - levels[i][one.datatype]
			return above > limit && above-slowness(i, one.run) > limit
		}
		runs[i] = meanOfEachRun(slices.DeleteFunc(slices.Clone(c.Points[i].samples), isSpike))
	}
	return runs
}

func usualByDatatype(samples []sample, usual func([]float64) float64) map[string]float64 {
	costs := map[string][]float64{}
	for _, one := range samples {
		costs[one.datatype] = append(costs[one.datatype], one.cost)
	}
	levels := map[string]float64{}
	for datatype, all := range costs {
		levels[datatype] = usual(all)
	}
	return levels
}

func excessByRun(samples []sample, levels map[string]float64) map[int][]float64 {
	excess := map[int][]float64{}
	for _, one := range samples {
		excess[one.run] = append(excess[one.run], one.cost-levels[one.datatype])
	}
	return excess
}

// meanOfEachRun lists the runs in the order of their first samples.
func meanOfEachRun(samples []sample) (runs []sample) {
	counts := map[int]float64{}
	totals := map[int]float64{}
	for _, one := range samples {
		if counts[one.run] == 0 {
			runs = append(runs, sample{run: one.run})
		}
		counts[one.run]++
		totals[one.run] += one.cost
	}
	for k, run := range runs {
		runs[k].cost = totals[run.run] / counts[run.run]
	}
	return runs
}

func meanCost(runs []sample) (mean float64) {
	for _, run := range runs {
		mean += run.cost / float64(len(runs))
	}
	return mean
}

// scatter is, for each size, a robust standard deviation of single samples: the
// median absolute difference of nearby samples of one point, or only of one run.
func (s *Set) scatter(withinRun bool) []float64 {
	const partners = 5
	gaps := make([][]float64, len(s.Sizes))
	for _, c := range s.All() {
		for i := range c.Points {
			samples := c.Points[i].samples
			for k, a := range samples {
				for _, b := range samples[k+1 : min(k+1+partners, len(samples))] {
					if a.datatype == b.datatype && (!withinRun || a.run == b.run) {
						gaps[i] = append(gaps[i], math.Abs(a.cost-b.cost))
					}
				}
			}
		}
	}
	scatter := make([]float64, len(s.Sizes))
	for i := range scatter {
		scatter[i] = stats.Median(slices.Concat(around(gaps, i)...)) / medianGap
	}
	return scatter
}
