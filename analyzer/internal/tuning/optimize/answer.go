package optimize

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// answer fills in the Group.
func (s *sweep) answer() {
	g := s.group
	g.HasDefault = s.baseline != nil
	g.Rules, g.Sizes = []rules.Rule{}, []Size{}
	for _, p := range s.withFallbacks(s.candidates, rules.All) {
		if r := (rules.Rule{Conditions: g.Over(p.bytes), Setting: p.Setting, Evidence: s.evidence(p)}); s.Revise == nil || s.Revise(&r) {
			s.laid, g.Rules = append(s.laid, p), append(g.Rules, r)
		}
	}
	for i := range s.sizes {
		if size := s.describe(i); size.Default != nil || size.Best != nil {
			g.Sizes = append(g.Sizes, size)
		}
	}
	for _, c := range s.curves() {
		shown := Curve{Setting: c.Setting}
		for i := range c.cells {
			if cell := &c.cells[i]; cell.measured() {
				shown.Points = append(shown.Points, Point{s.sizes[i], math.Exp(cell.cost), cell.launches(), s.likelyDeviation[i] / math.Sqrt(float64(len(cell.runs)))})
			} else if cell.isDefault {
				shown.Points = append(shown.Points, Point{Bytes: s.sizes[i], Cost: math.Exp(cell.cost)})
			}
		}
		g.Curves = append(g.Curves, shown)
		if c != s.baseline && !slices.ContainsFunc(s.laid, func(p piece) bool { return p.curve == c }) {
			g.Rejected = append(g.Rejected, Rejection{c.Setting, s.whyUnused(c)})
		}
	}
	s.setScopes()
}

// evidence averages a piece's gain over its measured sizes. Its interval
// narrows with their number only as far as they vary independently.
func (s *sweep) evidence(p piece) rules.Evidence {
	origin := s.group.Origin
	e := rules.Evidence{Hardware: origin.Hardware, NCCLVersion: origin.NCCLVersion, Simulated: origin.Simulated}
	from, to := s.indexes(p.bytes)
	var n, advantage, margin, correlation float64
	for i := from; i < to; i++ {
		cell := &p.cells[i]
		e.Provisional = e.Provisional || p.provisionalAt(i)
		if cell.compared {
			n, advantage, margin, correlation = n+1, advantage+cell.advantage, margin+cell.margin(risk), correlation+s.correlation[i]
		}
	}
	if n > 0 {
		if correlation /= n; e.Provisional {
			correlation = 1
		}
		gain := GainOf(advantage/n, margin/n*math.Sqrt(correlation+(1-correlation)/n))
		e.Gain, e.GainLow, e.GainHigh = gain.Value, gain.Low, gain.High
	}
	return e
}

// provisionalAt goes by the sizes on either side where the curve is interpolated.
func (c *curve) provisionalAt(i int) bool {
	low, high, ok := c.bracket(i)
	return ok && (c.cells[low].provisional || c.cells[high].provisional)
}

func (s *sweep) outcome(c *curve, i int) *Outcome {
	cost, ok := s.costAt(c, s.sizes[i])
	if !ok {
		return nil
	}
	cell := &c.cells[i]
	o := &Outcome{Setting: c.Setting, Cost: math.Exp(cost), Runs: len(cell.runs)}
	if cell.compared {
		o.Gain = GainOf(cell.advantage, cell.margin(risk))
	}
	return o
}

// serving lists the pieces for a size: the rule, then its fallbacks.
func (s *sweep) serving(bytes uint64) []piece {
	return slices.DeleteFunc(slices.Clone(s.laid), func(p piece) bool { return !p.bytes.Contains(bytes) })
}

func (s *sweep) describe(i int) Size {
	size := Size{Bytes: s.sizes[i], Default: s.outcome(s.baseline, i), Verdict: NotCompared}
	if serving := s.serving(size.Bytes); len(serving) > 0 {
		if size.Best, size.Verdict = s.outcome(serving[0].curve, i), Ruled; serving[0].provisionalAt(i) && s.Revise == nil {
			size.Verdict = Provisional
		}
		if len(serving) > 1 {
			size.Fallback = s.outcome(serving[1].curve, i)
		}
		return size
	}
	measured := slices.DeleteFunc(slices.Clone(s.candidates), func(c *curve) bool { return !c.cells[i].measured() })
	if len(measured) == 0 {
		return size
	}
	best := slices.MinFunc(measured, func(a, b *curve) int { return cmp.Compare(a.cells[i].cost, b.cells[i].cost) })
	size.Best, size.Verdict = s.outcome(best, i), s.verdict(&best.cells[i])
	return size
}

// verdict is for a cell that has no rule.
func (s *sweep) verdict(c *cell) Verdict {
	switch {
	case c.wins:
		return NotKept
	case !c.compared:
		return NotCompared
	case c.advantage <= 0:
		return DefaultWins
	case c.advantage <= s.leastAdvantage():
		return TooSmall
	}
	return WithinNoise
}

func (s *sweep) whyUnused(c *curve) string {
	best := -1
	for i := range c.cells {
		if c.cells[i].wins {
			return "where it beats the default, another setting is as fast, or its rule was not kept"
		}
		if c.cells[i].compared && (best < 0 || c.cells[i].advantage > c.cells[best].advantage) {
			best = i
		}
	}
	if best < 0 {
		return "the default was not measured at its sizes"
	}
	if verdict := s.verdict(&c.cells[best]); verdict != DefaultWins {
		return fmt.Sprintf("its largest gain, %.1f%% at %s, is %s", 100*s.outcome(c, best).Gain.Value, nccl.FormatSize(s.sizes[best]), verdict)
	}
	return "it is no faster than the default at any size"
}
