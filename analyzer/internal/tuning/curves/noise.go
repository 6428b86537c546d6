package curves

import (
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
)

// A spread pools how runs differ from their point's mean.
type spread struct {
	squares, degreesOfFreedom float64
	// The rest is for the intraclass correlation of one run's deviations at different sizes.
	products, norms float64
	sizes           int
}

// add pools some neighbouring points of one curve.
func (sp *spread) add(points []Point) {
	type sums struct{ count, total, squares float64 }
	var runs []sums
	index := map[int]int{}
	sizes := 0
	for i := range points {
		point := &points[i]
		if point.Runs < 2 {
			continue
		}
		sizes++
		sp.degreesOfFreedom += float64(point.Runs - 1)
		mean := meanCost(point.runs)
		for _, run := range point.runs {
			k, seen := index[run.run]
			if !seen {
				k = len(runs)
				index[run.run] = k
				runs = append(runs, sums{})
			}
			deviation := run.cost - mean
			runs[k].count++
			runs[k].total += deviation
			runs[k].squares += deviation * deviation
		}
	}
	for _, run := range runs {
		sp.squares += run.squares
		sp.products += run.total*run.total - run.squares
		sp.norms += (run.count - 1) * run.squares
	}
	sp.sizes = max(sp.sizes, sizes)
}

func (sp *spread) variance() float64 {
	if sp.degreesOfFreedom == 0 {
		return 0
	}
	return sp.squares / sp.degreesOfFreedom
}

// correlation is 1 if it is unknown.
func (sp *spread) correlation() float64 {
	if sp.norms == 0 {
		return 1
	}
	return min(max(sp.products/sp.norms, 0), 1)
}

// effectiveDegrees counts a run that is slow at every size once, not once for each.
func (sp *spread) effectiveDegrees() float64 {
	rho := sp.correlation()
	return sp.degreesOfFreedom / (1 + float64(max(sp.sizes-1, 0))*rho*rho)
}

// noise is what is known of the variation at one size.
type noise struct {
	nearby, here spread // pooled over all settings, with the neighbouring sizes and without
	withinRun    float64
	// variance is that of one run of each curve. Pooling steadies the estimate,
	// but must not hide a setting or a size that is noisier than the rest.
	variance map[*Curve]float64
}

func (n *noise) hasFewRepeats() bool { return n.nearby.degreesOfFreedom < leastDegrees }

// estimateNoise also gives each point its standard error.
func (s *Set) estimateNoise() []noise {
	all := make([]noise, len(s.Sizes))
	for i, withinRun := range s.scatter(true) {
		n := noise{withinRun: withinRun, variance: map[*Curve]float64{}}
		for _, c := range s.All() {
			n.nearby.add(around(c.Points, i))
			n.here.add(c.Points[i : i+1])
		}
		deviation := math.Sqrt(n.nearby.variance())
		s.Info[i].Deviation = deviation
		s.Info[i].Correlation = n.nearby.correlation()
		if n.hasFewRepeats() {
			deviation = max(deviation, singleRunNoise, 1.5*withinRun)
		}
		for _, c := range s.All() {
			if point := &c.Points[i]; point.Measured() {
				var own spread
				own.add(around(c.Points, i))
				n.variance[c] = max(n.nearby.variance(), n.here.variance(), own.variance())
				point.StdErr = deviation / math.Sqrt(float64(point.Runs))
			}
		}
		all[i] = n
	}
	return all
}

// zigzag estimates the noise around size i with no repeats at all. A candidate's
// true advantage changes smoothly with size, so a point that lies outside both
// its neighbours is noise, but for one real peak.
func (c *Curve) zigzag(i int) (deviation float64, known bool) {
	const (
		reach    = 5
		meanKink = 0.564 // of independent normal values, in standard deviations
	)
	var advantages []float64
	centre := 0
	for j := range c.Points {
		if j == i {
			centre = len(advantages)
		}
		if c.Points[j].Compared {
			advantages = append(advantages, c.Points[j].Advantage)
		}
	}
	from := max(min(centre-reach, len(advantages)-2*reach-1), 0)
	advantages = advantages[from:min(from+2*reach+1, len(advantages))]
	var kinks []float64
	for j := 1; j+1 < len(advantages); j++ {
		kinks = append(kinks, math.Abs(advantages[j]-stats.Median(advantages[j-1:j+2])))
	}
	if len(kinks) < 3 {
		return 0, false
	}
	slices.Sort(kinks)
	return stats.Mean(kinks[:len(kinks)-1]) / meanKink, true
}
