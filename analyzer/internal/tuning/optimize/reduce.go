package optimize

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

const (
	// neighbours is how many sizes on each side share a noise level.
	neighbours = 2
	// A spike stands this many deviations, and at least this far, above its cell.
	spikeDeviations = 3.5
	leastSpike      = 0.05
	// medianGap is the median distance between two normal values, in deviations.
	medianGap = 0.954
)

// near is the sizes within reach of size i, as bounds.
func (s *sweep) near(i, reach int) (from, to int) {
	return max(i-reach, 0), min(i+reach+1, len(s.sizes))
}

// Median sorts the values, and is 0 for none.
func Median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// reduce makes the run the unit: one cost for each run and size, the mean of
// its samples less any spike.
//
// A spike is measured from its cell's lower quartile, so that even a majority
// of them neither inflates the noise nor makes the default look slow. But a
// candidate that is mostly slow is slow: its cost is measured from the median.
func (s *sweep) reduce() {
	scatter := s.scatter(neighbours, func(_, _ point) bool { return true })
	for _, c := range s.curves() {
		for i, runs := range s.despiked(c, scatter, func(sorted []float64) float64 { return sorted[(len(sorted)-1)/4] }) {
			c.cells[i].runs, c.cells[i].cost = runs, meanCost(runs)
		}
		if c != s.baseline {
			for i, runs := range s.despiked(c, scatter, Median) {
				c.cells[i].cost = meanCost(runs)
			}
		}
	}
}

func meanCost(runs []runCost) (mean float64) {
	for _, r := range runs {
		mean += r.cost / float64(len(runs))
	}
	return mean
}

// despiked gives the runs of each cell, without the samples that stand far above usual.
func (s *sweep) despiked(c *curve, scatter []float64, usual func(sorted []float64) float64) [][]runCost {
	excess := make([]map[int][]float64, len(c.cells))
	for i := range c.cells {
		excess[i] = c.cells[i].excess(usual)
	}
	runs := make([][]runCost, len(c.cells))
	for i := range c.cells {
		from, to := s.near(i, neighbours)
		limit := max(spikeDeviations*scatter[i], leastSpike)
		runs[i] = c.cells[i].average(func(run, k int) bool {
			return excess[i][run][k] > limit && excess[i][run][k]-slowness(excess[from:to], run) > limit
		})
	}
	return runs
}

// excess lists, for each run, how far its samples lie above what is usual for their datatype.
func (c *cell) excess(usual func(sorted []float64) float64) map[int][]float64 {
	costs := map[string][]float64{}
	for _, p := range c.points {
		costs[p.datatype] = append(costs[p.datatype], p.cost)
	}
	level := map[string]float64{}
	for datatype, all := range costs {
		slices.Sort(all)
		level[datatype] = usual(all)
	}
	byRun := map[int][]float64{}
	for _, p := range c.points {
		byRun[p.run] = append(byRun[p.run], p.cost-level[p.datatype])
	}
	return byRun
}

// slowness is how slow a whole run was around a size. That is no spike but the
// very noise that must be measured.
func slowness(excess []map[int][]float64, run int) float64 {
	var all []float64
	for _, byRun := range excess {
		all = append(all, byRun[run]...)
	}
	return max(Median(all), 0)
}

func (c *cell) average(isSpike func(run, k int) bool) (runs []runCost) {
	var order []int
	seen, kept := map[int]int{}, map[int][]float64{}
	for _, p := range c.points {
		if seen[p.run]++; !isSpike(p.run, seen[p.run]-1) {
			if kept[p.run] == nil {
				order = append(order, p.run)
			}
			kept[p.run] = append(kept[p.run], p.cost)
		}
	}
	for _, run := range order {
		runs = append(runs, runCost{run, stat.Mean(kept[run], nil)})
	}
	return runs
}

// scatter is, for each size, a deviation of single samples that spikes do not
// sway. It compares nearby samples of a cell, those pairs that counts accepts.
func (s *sweep) scatter(reach int, counts func(a, b point) bool) []float64 {
	const partners = 5
	gaps := make([][]float64, len(s.sizes))
	for _, c := range s.curves() {
		for i := range c.cells {
			points := c.cells[i].points
			for j, a := range points {
				for _, b := range points[j+1 : min(j+1+partners, len(points))] {
					if a.datatype == b.datatype && counts(a, b) {
						gaps[i] = append(gaps[i], math.Abs(a.cost-b.cost))
					}
				}
			}
		}
	}
	scatter := make([]float64, len(s.sizes))
	for i := range scatter {
		from, to := s.near(i, reach)
		scatter[i] = Median(slices.Concat(gaps[from:to]...)) / medianGap
	}
	return scatter
}
