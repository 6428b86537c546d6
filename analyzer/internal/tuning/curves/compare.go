package curves

import (
	"math"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
)

// LeastStdErr is the floor under the error of every comparison, which makes no
// 95% interval narrower than half a percent each way. Runs that agree exactly
// show a coarse clock or a quiet hour, and not that the next will agree too.
const LeastStdErr = 0.0025

const (
	// singleRunNoise is the least by which runs are taken to differ when a
	// setting was run only once.
	singleRunNoise = 0.01
	// blindNoise takes its place when the measurements give no estimate at all:
	// no repeats, one placement, and too few sizes to zigzag.
	blindNoise = 0.03
	// leastDegrees of freedom keep two or three runs from making every gain
	// unprovable. With so few, the sizes move together, and counting each as a
	// comparison overcorrects by more than this undercorrects.
	leastDegrees = 4
	// widestGap is the greatest ratio of two sizes between which the default is interpolated.
	widestGap = 4
)

// A Comparison sets a candidate against the default, by Student's t.
type Comparison struct {
	// Compared is false where either was not measured.
	Compared bool
	// Advantage is the default's cost less the candidate's.
	Advantage float64
	// Provisional says that one of the two was run only once.
	Provisional bool

	stdErr, degreesOfFreedom float64
	assumedErr               float64 // not estimated, so it has no degrees of freedom
	rounding                 float64 // the most of the advantage that rounding could give
}

// Margin is the advantage that noise alone exceeds with probability alpha.
func (c *Comparison) Margin(alpha float64) float64 {
	estimated := stats.CriticalT(alpha, c.degreesOfFreedom) * c.stdErr
	return max(estimated, stats.CriticalZ(alpha)*max(c.assumedErr, LeastStdErr), c.rounding)
}

// HasRepeats reports whether the point rests on more than one sample.
func (p *Point) HasRepeats() bool { return len(p.samples) > 1 }

// A reference is the default at one size. It has no runs where it is unknown.
type reference struct {
	cost, variance float64
	runs, launches int
}

func (s *Set) compare(noises []noise) {
	references := make([]reference, len(s.Sizes))
	for i := range references {
		references[i] = s.defaultAt(i, noises)
		for _, c := range s.Candidates {
			point := &c.Points[i]
			point.Provisional = point.Launches == 1 && s.Default == nil
			if point.Measured() && references[i].runs > 0 {
				point.Compared = true
				point.Advantage = references[i].cost - point.Cost
			}
		}
	}
	for _, c := range s.Candidates { // the errors of single runs need all the advantages
		for i := range c.Points {
			if c.Points[i].Compared {
				s.setError(c, i, references[i], &noises[i])
			}
		}
	}
}

// defaultAt interpolates where the default was measured on either side only,
// in whichever way makes it the faster.
func (s *Set) defaultAt(i int, noises []noise) reference {
	if s.Default == nil {
		return reference{}
	}
	low, high, ok := s.Default.Bracket(i)
	if !ok || s.Sizes[high]/s.Sizes[low] > widestGap {
		return reference{}
	}
	below := &s.Default.Points[low]
	above := &s.Default.Points[high]
	r := reference{
		cost:     below.Cost,
		variance: max(noises[low].variance[s.Default], noises[high].variance[s.Default]),
		runs:     min(below.Runs, above.Runs),
		launches: min(below.Launches, above.Launches),
	}
	if low != high {
		share := float64(s.Sizes[i]-s.Sizes[low]) / float64(s.Sizes[high]-s.Sizes[low])
		linear := math.Log((1-share)*math.Exp(below.Cost) + share*math.Exp(above.Cost))
		logarithmic, _ := s.CostAt(s.Default, s.Sizes[i])
		r.cost = min(logarithmic, linear)
	}
	return r
}

func (s *Set) setError(c *Curve, i int, base reference, n *noise) {
	point := &c.Points[i]
	point.degreesOfFreedom = max(n.nearby.effectiveDegrees(), leastDegrees)
	point.stdErr = math.Sqrt(n.variance[c]/float64(point.Runs) + base.variance/float64(base.runs))
	point.rounding = s.rounding(i, point.Cost) + s.rounding(i, base.cost)
	point.Provisional = point.Launches == 1 || base.launches == 1
	if !point.Provisional {
		return
	}
	assumed := singleRunNoise
	if n.hasFewRepeats() {
		zigzag, known := c.zigzag(i)
		point.stdErr = max(point.stdErr, zigzag, s.medianZigzag(i))
		if !known && n.withinRun == 0 {
			assumed = blindNoise
		}
	}
	if point.degreesOfFreedom == leastDegrees { // runs differ by more than the samples within one
		assumed = max(assumed, 2*n.withinRun)
	}
	point.assumedErr = assumed * math.Sqrt(1/float64(point.Runs)+1/float64(base.runs))
}

func (s *Set) medianZigzag(i int) float64 {
	var all []float64
	for _, c := range s.Candidates {
		if c.Points[i].Compared {
			deviation, _ := c.zigzag(i)
			all = append(all, deviation)
		}
	}
	return stats.Median(all)
}

// rounding is how far a cost may be off because its bandwidth has only the two
// decimals that nccl-tests prints. Runs that round alike do not show it.
func (s *Set) rounding(i int, cost float64) float64 {
	if !s.inHundredths {
		return 0
	}
	return 0.005 / s.BusBandwidth(s.Sizes[i], math.Exp(cost))
}
