package optimize

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// risk is the chance that noise alone gives a shape any rule, and the size
	// of each tail of an interval.
	risk = 0.025
	// singleRunNoise is the least by which runs are taken to differ when a
	// setting was run only once.
	singleRunNoise = 0.01
	// blindNoise takes its place when the measurements give no estimate at all:
	// no repeats, one placement, and too few sizes to zigzag.
	blindNoise = 0.03
	// leastDOF keeps two or three runs from making every gain unprovable. With
	// so few, the sizes move together, and counting each as a comparison
	// overcorrects by more than this undercorrects.
	leastDOF = 4
	// widestGap is how far apart two sizes of the default may be for it to be
	// interpolated between them.
	widestGap = 4
)

// Critical is the multiple of a standard error that noise exceeds with a chance of tail.
func Critical(tail, dof float64) float64 {
	if math.IsInf(dof, 1) {
		return distuv.UnitNormal.Quantile(1 - tail)
	}
	return distuv.StudentsT{Sigma: 1, Nu: dof}.Quantile(1 - tail)
}

// leastAdvantage is MinGain as a difference of logarithms.
func (s *sweep) leastAdvantage() float64 { return -math.Log1p(-s.MinGain) }

// compare marks where each candidate wins. A win starts at a size that stands
// out among all the comparisons made, and spreads from there over the sizes
// that stand out on their own: having been led to by a real win, those are not
// picked from many.
func (s *sweep) compare() {
	n := s.estimateNoise()
	for i, nearby := range n.nearby {
		deviation := math.Sqrt(nearby.variance())
		s.correlation, s.deviation = append(s.correlation, nearby.correlation()), append(s.deviation, deviation)
		if nearby.dof < leastDOF {
			deviation = max(deviation, singleRunNoise, 1.5*n.withinRun[i])
		}
		s.likelyDeviation = append(s.likelyDeviation, deviation)
	}
	if s.baseline == nil {
		for _, c := range s.candidates {
			for i := range c.cells {
				c.cells[i].wins, c.cells[i].provisional = c.cells[i].measured() && !s.lone(i), c.cells[i].launches() == 1
			}
		}
		return
	}
	defaults := make([]reference, len(s.sizes))
	for i := range defaults {
		defaults[i] = s.defaultAt(i, n)
	}
	comparisons := 0
	for _, c := range s.candidates {
		for i := range c.cells {
			if cell := &c.cells[i]; cell.measured() && defaults[i].runs > 0 {
				cell.compared, cell.advantage = true, defaults[i].cost-cell.cost
				comparisons++
			}
		}
	}
	for _, c := range s.candidates {
		for i := range c.cells {
			if c.cells[i].compared {
				s.setError(c, i, defaults[i], n)
			}
		}
		s.markWins(c, risk/float64(comparisons))
	}
}

// A reference is the default at one size.
type reference struct {
	cost, variance float64
	runs, launches int
}

// defaultAt interpolates where the default was measured on either side only,
// in whichever way makes it the faster.
func (s *sweep) defaultAt(i int, n noise) reference {
	low, high, ok := s.baseline.bracket(i)
	if !ok || s.sizes[high]/s.sizes[low] > widestGap {
		return reference{}
	}
	a, b := &s.baseline.cells[low], &s.baseline.cells[high]
	r := reference{a.cost, max(s.variance(n, s.baseline, low), s.variance(n, s.baseline, high)), min(len(a.runs), len(b.runs)), min(a.launches(), b.launches())}
	if low != high {
		share := float64(s.sizes[i]-s.sizes[low]) / float64(s.sizes[high]-s.sizes[low])
		logarithmic, _ := s.costAt(s.baseline, s.sizes[i])
		r.cost = min(logarithmic, math.Log((1-share)*math.Exp(a.cost)+share*math.Exp(b.cost)))
	}
	return r
}

// bracket finds the nearest measured sizes at or around i.
func (c *curve) bracket(i int) (low, high int, ok bool) {
	for low = i; low >= 0 && !c.cells[low].known(); {
		low--
	}
	for high = i; high < len(c.cells) && !c.cells[high].known(); {
		high++
	}
	return low, high, low >= 0 && high < len(c.cells)
}

// bridges reports whether two sizes say anything of those between: not if they
// are far apart, and far further than the sweep's sizes usually are. With no
// default to fall back on, a guess is as good as a gap.
func (s *sweep) bridges(low, high int) bool {
	const far, farFurther = 16, 4
	gap := math.Log(float64(s.sizes[high]) / float64(s.sizes[low]))
	return s.baseline == nil || gap <= math.Log(far) || gap <= farFurther*s.usualStep
}

// costAt interpolates a curve, with both axes logarithmic, within its sizes.
func (s *sweep) costAt(c *curve, bytes uint64) (cost float64, ok bool) {
	i, exact := slices.BinarySearch(s.sizes, bytes)
	if c == nil || i == len(s.sizes) || i == 0 && !exact {
		return 0, false
	}
	low, high, _ := c.bracket(i)
	if !exact {
		low, _, _ = c.bracket(i - 1)
	}
	if low < 0 || high == len(s.sizes) {
		return 0, false
	}
	if low == high {
		return c.cells[low].cost, true
	}
	if !s.bridges(low, high) {
		return 0, false
	}
	share := s.share(low, high, bytes)
	return (1-share)*c.cells[low].cost + share*c.cells[high].cost, true
}

func (s *sweep) setError(c *curve, i int, base reference, n noise) {
	cell := &c.cells[i]
	own, ownRuns, baseRuns := s.variance(n, c, i), float64(len(cell.runs)), float64(base.runs)
	cell.dof = max(n.nearby[i].effectiveDOF(), leastDOF)
	cell.stdErr = math.Sqrt(own/ownRuns + base.variance/baseRuns)
	cell.rounding = s.rounding(i, cell.cost) + s.rounding(i, base.cost)
	if cell.provisional = c.cells[i].launches() == 1 || base.launches == 1; !cell.provisional {
		return
	}
	assumed := singleRunNoise
	if n.nearby[i].dof < leastDOF {
		var all []float64
		for _, other := range s.candidates {
			if other.cells[i].compared {
				deviation, _ := zigzag(other, i)
				all = append(all, deviation)
			}
		}
		deviation, known := zigzag(c, i)
		cell.stdErr = max(cell.stdErr, deviation, Median(all))
		if !known && n.withinRun[i] == 0 {
			assumed = blindNoise
		}
	}
	if cell.dof == leastDOF { // runs differ by more than the samples within one
		assumed = max(assumed, 2*n.withinRun[i])
	}
	cell.leastErr = assumed * math.Sqrt(1/ownRuns+1/baseRuns)
}

// rounding is how far a cost may be off because its bandwidth has only the two
// decimals that nccl-tests prints. Runs that round alike do not show it.
func (s *sweep) rounding(i int, cost float64) float64 {
	if !s.inHundredths {
		return 0
	}
	return 0.005 / s.group.BusBandwidth(s.sizes[i], math.Exp(cost))
}

// margin is the most that noise would give, but for a chance of tail.
func (c *cell) margin(tail float64) float64 {
	return max(Critical(tail, c.dof)*c.stdErr, Critical(tail, math.Inf(1))*c.leastErr, c.rounding)
}

func (s *sweep) markWins(c *curve, strictTail float64) {
	var (
		stretch []*cell
		started bool
	)
	end := func() {
		for _, cell := range stretch {
			cell.wins = started
		}
		stretch, started = nil, false
	}
	for i := range c.cells {
		switch cell := &c.cells[i]; {
		case !cell.compared:
		case cell.advantage > s.leastAdvantage() && cell.advantage > cell.margin(risk):
			stretch, started = append(stretch, cell), started || s.corroborated(c, i) > cell.margin(strictTail)
		default:
			end()
		}
	}
	end()
}

// corroborated is the advantage at a size, unless it rests on one lone sample of
// the default, which may be a spike: in a sweep of some length a neighbour must
// then share it.
func (s *sweep) corroborated(c *curve, i int) float64 {
	const someLength = 6
	if len(s.baseline.cells[i].points) > 1 || len(s.sizes) < someLength {
		return c.cells[i].advantage
	}
	shared := math.Inf(-1)
	for _, direction := range []int{-1, 1} {
		j := i + direction
		for j >= 0 && j < len(c.cells) && !c.cells[j].compared {
			j += direction
		}
		if j >= 0 && j < len(c.cells) {
			shared = max(shared, c.cells[j].advantage)
		}
	}
	return min(c.cells[i].advantage, shared)
}

// GainOf turns a difference of log times, and its margin, into a Gain.
func GainOf(advantage, margin float64) *Gain {
	fraction := func(a float64) float64 { return -math.Expm1(-a) }
	return &Gain{fraction(advantage), fraction(advantage - margin), fraction(advantage + margin)}
}
