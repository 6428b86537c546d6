// Package optimize turns curves into rules. A rule is evidence: it exists only
// where a setting beat NCCL's default by more than the noise, and "nothing to
// gain" is a result.
//
// For each shape it finds where each candidate wins (wins.go), picks among the
// winners (choose.go), and lays boundaries and fallbacks (ranges.go).
// Whatever search found them, rules reach a file only through Update (update.go).
package optimize

import (
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/internal/rules"
)

// Options has no useful zero value: start from Defaults.
type Options struct {
	// MinGain is the fraction of the default's time that a rule must save.
	MinGain float64
	// Extend is how many times past the measured sizes a rule may reach.
	Extend float64
	// Ranges, if any, are the only boundaries that rules may have.
	Ranges []rules.Range
	// Workload, if any, says which sizes matter.
	Workload []Use
}

// Defaults are the command's.
func Defaults() Options { return Options{MinGain: 0.02, Extend: 1.5} }

// LeastAdvantage is MinGain as a difference of logarithms.
func (o *Options) LeastAdvantage() float64 { return AdvantageOf(o.MinGain) }

// AdvantageOf is a fraction of the time that is saved, as a fall in the logarithm of the time.
func AdvantageOf(saved float64) float64 { return -math.Log1p(-saved) }

// FractionSaved undoes AdvantageOf.
func FractionSaved(advantage float64) float64 { return -math.Expm1(-advantage) }

// FiveRanges are the fixed ranges of NVIDIA's optimizer.
var FiveRanges = []rules.Range{
	{Min: 0, Max: 1 << 10}, {Min: 1<<10 + 1, Max: 64 << 10}, {Min: 64<<10 + 1, Max: 1 << 20},
	{Min: 1<<20 + 1, Max: 16 << 20}, {Min: 16<<20 + 1, Max: math.MaxUint32},
}

// A Group is the answer for one shape. All that it says follows from its fields,
// so a caller may drop rules or replace their evidence.
type Group struct {
	*curves.Set
	// Rules has each rule followed by its fallbacks.
	Rules []rules.Rule
	// Skipped lists the candidates that a search gave up on.
	Skipped []curves.Rejection
	// Unsettled says that the measurements fell short. Where the group has no
	// rule it then has no answer, and older rules stand.
	Unsettled bool
	// TooNoisy is a search's own finding that its runs could hide a large gain. See also IsTooNoisy.
	TooNoisy bool
	// Dropped lists the rules that were found, and are not among the Rules.
	Dropped []Dropped

	options Options
	wins    map[*curves.Curve][]bool // for each size
	weights []float64                // how much each size matters, 1 on average
}

// Groups are the answers for several shapes, specific ones first.
type Groups []*Group

// Choose finds the rules for each set of curves.
func Choose(sets []*curves.Set, o Options) (groups Groups) {
	for _, set := range sets {
		g := &Group{Set: set, options: o}
		g.findWins()
		g.weighSizes()
		for _, p := range g.withFallbacks(g.Candidates, rules.All) {
			rule := rules.Rule{Conditions: g.Over(p.bytes), Setting: p.Setting, Evidence: g.evidence(p)}
			g.Rules = append(g.Rules, rule)
		}
		groups = append(groups, g)
	}
	return groups
}

// Rules lists all the rules, in the order that a config needs.
func (groups Groups) Rules() (all []rules.Rule) {
	for _, g := range groups {
		all = append(all, g.Rules...)
	}
	return all
}

// IsFallback reports whether a rule of one shape stands behind an earlier one.
func (g *Group) IsFallback(i int) bool {
	return slices.ContainsFunc(g.Rules[:i], func(r rules.Rule) bool { return r.Bytes.Overlaps(g.Rules[i].Bytes) })
}

// A Gain is the fraction of the default's time that a setting saves, with its 95% interval.
type Gain struct{ Value, Low, High float64 }

// GainOf turns a difference of log times, and its margin, into a Gain. It keeps
// the interval from being narrower than any measurement can be.
func GainOf(advantage, margin float64) *Gain {
	margin = max(margin, stats.CriticalZ(stats.Tail95)*curves.LeastStdErr)
	return &Gain{FractionSaved(advantage), FractionSaved(advantage - margin), FractionSaved(advantage + margin)}
}

// Prove makes a gain the evidence of a rule.
func (g *Gain) Prove(e *rules.Evidence) {
	e.Gain = g.Value
	e.GainLow = g.Low
	e.GainHigh = g.High
}

// A pool averages comparisons at several sizes. Its interval narrows with their
// number only as far as they vary independently.
type pool struct{ sizes, advantage, margin, correlation float64 }

func (p *pool) add(advantage, margin, correlation float64) {
	p.sizes++
	p.advantage += advantage
	p.margin += margin
	p.correlation += correlation
}

func (p *pool) gain() *Gain {
	correlation := p.correlation / p.sizes
	return GainOf(p.advantage/p.sizes, p.margin/p.sizes*math.Sqrt(correlation+(1-correlation)/p.sizes))
}

// evidence averages a piece's gain over its measured sizes.
func (g *Group) evidence(p piece) rules.Evidence {
	e := g.Origin.Evidence()
	e.BaselineTime = g.BaselineTime(p.bytes)
	var pooled pool
	from, to := g.indexes(p.bytes)
	for i := from; i < to; i++ {
		e.Provisional = e.Provisional || isProvisional(p.Curve, i)
		if point := &p.Points[i]; point.Compared {
			pooled.add(point.Advantage, point.Margin(stats.Tail95), g.Info[i].Correlation)
		}
	}
	if e.Provisional {
		pooled.correlation = pooled.sizes
	}
	if pooled.sizes > 0 {
		pooled.gain().Prove(&e)
	}
	return e
}

// isProvisional goes by the sizes on either side where the curve is interpolated.
func isProvisional(c *curves.Curve, i int) bool {
	low, high, ok := c.Bracket(i)
	return ok && (c.Points[low].Provisional || c.Points[high].Provisional)
}
