package optimize

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// A spread sums up how runs differ from their cell's mean.
type spread struct {
	squares, dof float64
	// The rest measures how much of that a run shares across sizes.
	products, norms float64
	sizes           int
}

func (sp *spread) variance() float64 {
	if sp.dof == 0 {
		return 0
	}
	return sp.squares / sp.dof
}

// correlation is between one run's deviations at two sizes; 1 if it is unknown.
func (sp *spread) correlation() float64 {
	if sp.norms == 0 {
		return 1
	}
	return min(max(sp.products/sp.norms, 0), 1)
}

// effectiveDOF counts a run that is slow at every size once, not once for each.
func (sp *spread) effectiveDOF() float64 {
	rho := sp.correlation()
	return sp.dof / (1 + float64(max(sp.sizes-1, 0))*rho*rho)
}

// spreadOf pools some curves over the sizes from from to to.
func spreadOf(curves []*curve, from, to int) (sp spread) {
	for _, c := range curves {
		type sums struct{ n, total, squares float64 }
		var (
			order []int
			byRun = map[int]sums{}
			sizes int
		)
		for _, cell := range c.cells[from:to] {
			if len(cell.runs) < 2 {
				continue
			}
			sizes++
			mean := meanCost(cell.runs)
			sp.dof += float64(len(cell.runs) - 1)
			for _, r := range cell.runs {
				e, before := r.cost-mean, byRun[r.run]
				if before.n == 0 {
					order = append(order, r.run)
				}
				byRun[r.run] = sums{before.n + 1, before.total + e, before.squares + e*e}
			}
		}
		for _, run := range order {
			r := byRun[run]
			sp.squares += r.squares
			sp.products += r.total*r.total - r.squares
			sp.norms += (r.n - 1) * r.squares
		}
		sp.sizes = max(sp.sizes, sizes)
	}
	return sp
}

// noise is what is known of the variation between runs, for each size.
type noise struct {
	nearby, here []spread // pooled over all settings
	withinRun    []float64
}

func (s *sweep) estimateNoise() (n noise) {
	for i := range s.sizes {
		from, to := s.near(i, neighbours)
		n.nearby = append(n.nearby, spreadOf(s.curves(), from, to))
		n.here = append(n.here, spreadOf(s.curves(), i, i+1))
	}
	n.withinRun = s.scatter(neighbours, func(a, b point) bool { return a.run == b.run })
	return n
}

// variance is that of one run of a curve at size i. Pooling settings and sizes
// steadies the estimate, but must not hide one that is noisier than the rest.
func (s *sweep) variance(n noise, c *curve, i int) float64 {
	from, to := s.near(i, neighbours)
	own := spreadOf([]*curve{c}, from, to)
	return max(n.nearby[i].variance(), n.here[i].variance(), own.variance())
}

// zigzag estimates noise with no repeats at all. A candidate's true advantage
// changes smoothly with size, so a point that lies outside both its neighbours
// is noise, but for one real peak.
func zigzag(c *curve, at int) (deviation float64, known bool) {
	const (
		reach    = 5
		meanKink = 0.564 // of independent normal values, in deviations
	)
	var all []float64
	centre := 0
	for i := range c.cells {
		if i == at {
			centre = len(all)
		}
		if c.cells[i].compared {
			all = append(all, c.cells[i].advantage)
		}
	}
	from := max(min(centre-reach, len(all)-2*reach-1), 0)
	all = all[from:min(from+2*reach+1, len(all))]
	var kinks []float64
	for i := 1; i+1 < len(all); i++ {
		kinks = append(kinks, math.Abs(all[i]-Median([]float64{all[i-1], all[i], all[i+1]})))
	}
	if len(kinks) < 3 {
		return 0, false
	}
	slices.Sort(kinks)
	return stat.Mean(kinks[:len(kinks)-1], nil) / meanKink, true
}
