package optimize

import (
	"fmt"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Verdict is why a size has a rule or has none.
type Verdict string

// The verdicts.
const (
	Ruled       Verdict = "rule"
	Provisional Verdict = "provisional rule"
	DefaultWins Verdict = "default is best"
	TooSmall    Verdict = "below min-gain"
	WithinNoise Verdict = "within noise"
	NotCompared Verdict = "not compared"
	NotKept     Verdict = "not kept" // it wins here, but not over a whole range or in validation
)

// A Row is the answer at one size.
type Row struct {
	Bytes   uint64
	Verdict Verdict
	// Best is the setting of the rule if there is one, and else the fastest
	// candidate. Fallback runs if NCCL withholds it, and is nil for NCCL's default.
	Default, Best, Fallback *Outcome
}

// An Outcome is how one setting did at one size.
type Outcome struct {
	nccl.Setting
	Cost float64 // in the metric's unit, not a logarithm
	Runs int
	Gain *Gain // nil with no default to compare with
}

// Rows has one for each size at which something is known.
func (g *Group) Rows() (rows []Row) {
	for i := range g.Sizes {
		if row := g.row(i); row.Default != nil || row.Best != nil {
			rows = append(rows, row)
		}
	}
	return rows
}

func (g *Group) row(i int) Row {
	row := Row{Bytes: g.Sizes[i], Verdict: NotCompared, Default: g.outcome(g.Default, i)}
	serving := g.rulesFor(row.Bytes)
	if len(serving) == 0 {
		if best := fastest(g.Candidates, i); best != nil {
			row.Best = g.outcome(best, i)
			row.Verdict = g.whyNoRule(best, i)
		}
		return row
	}
	best := g.Curve(serving[0].Setting)
	row.Best = g.outcome(best, i)
	row.Verdict = Ruled
	if serving[0].Evidence.Provisional && isProvisional(best, i) {
		row.Verdict = Provisional
	}
	if len(serving) > 1 {
		row.Fallback = g.outcome(g.Curve(serving[1].Setting), i)
	}
	return row
}

// rulesFor lists the rule for a size, and then its fallbacks.
func (g *Group) rulesFor(bytes uint64) []rules.Rule {
	return slices.DeleteFunc(slices.Clone(g.Rules), func(r rules.Rule) bool { return !r.Bytes.Contains(bytes) })
}

func (g *Group) outcome(c *curves.Curve, i int) *Outcome {
	cost, ok := g.CostAt(c, g.Sizes[i])
	if !ok {
		return nil
	}
	point := &c.Points[i]
	o := &Outcome{Setting: c.Setting, Cost: math.Exp(cost), Runs: point.Runs}
	if point.Compared {
		o.Gain = GainOf(point.Advantage, point.Margin(stats.Tail95))
	}
	return o
}

func (g *Group) whyNoRule(c *curves.Curve, i int) Verdict {
	switch point := &c.Points[i]; {
	case g.wins[c][i]:
		return NotKept
	case !point.Compared:
		return NotCompared
	case point.Advantage <= 0:
		return DefaultWins
	case point.Advantage <= g.options.LeastAdvantage():
		return TooSmall
	}
	return WithinNoise
}

// Uses reports whether some rule has a setting.
func (g *Group) Uses(setting nccl.Setting) bool {
	return slices.ContainsFunc(g.Rules, func(r rules.Rule) bool { return r.Setting == setting })
}

// Rejected lists every candidate that has no rule, and why.
func (g *Group) Rejected() []curves.Rejection {
	all := slices.Concat(g.Skipped, g.Disqualified)
	for _, c := range g.Candidates {
		if !g.Uses(c.Setting) {
			all = append(all, curves.Rejection{Setting: c.Setting, Why: g.whyUnused(c)})
		}
	}
	return all
}

func (g *Group) whyUnused(c *curves.Curve) string {
	if slices.Contains(g.wins[c], true) {
		return "where it beats the default, another setting is as fast, or its rule was not kept"
	}
	best := -1
	for i := range c.Points {
		if c.Points[i].Compared && (best < 0 || c.Points[i].Advantage > c.Points[best].Advantage) {
			best = i
		}
	}
	if best < 0 {
		return "the default was not measured at its sizes"
	}
	verdict := g.whyNoRule(c, best)
	if verdict == DefaultWins {
		return "it is no faster than the default at any size"
	}
	percent := 100 * g.outcome(c, best).Gain.Value
	return fmt.Sprintf("its largest gain, %.1f%% at %s, is %s", percent, nccl.FormatSize(g.Sizes[best]), verdict)
}

// A Conclusion sums a group up.
type Conclusion int

// The conclusions.
const (
	Gains               Conclusion = iota
	RulesWithoutDefault            // they are the fastest of what was tried
	NoAnswer
	DefaultMissing // at the sizes of the other settings
	OnlyDefault
	TooNoisy
	NoGainAboveNoise
	NoGain
)

// Conclusion tells "nothing to gain" from "could not tell".
func (g *Group) Conclusion() Conclusion {
	switch {
	case len(g.Rules) > 0 && g.Default == nil && !g.Unsettled: // a tuning cut short has still validated its rules
		return RulesWithoutDefault
	case len(g.Rules) > 0:
		return Gains
	case g.Unsettled && !g.TooNoisy:
		return NoAnswer
	case !g.hasAnyAnswer() && g.Uncompared() > 0:
		return DefaultMissing
	case !g.hasAnyAnswer():
		return OnlyDefault
	case g.IsTooNoisy():
		return TooNoisy
	case slices.ContainsFunc(g.Dropped, func(d Dropped) bool { return d.Unproven != nil }):
		return NoGainAboveNoise
	case slices.ContainsFunc(g.Rows(), func(r Row) bool { return r.Verdict == WithinNoise }):
		return NoGainAboveNoise
	}
	return NoGain
}

func (g *Group) hasAnyAnswer() bool {
	for i, info := range g.Info {
		if info.Tried && g.hasAnswer(i) {
			return true
		}
	}
	return false
}

// hasAnswer reports whether what was tried at a size gives an answer, if only "no rule".
func (g *Group) hasAnswer(i int) bool {
	if g.Info[i].Wrong {
		return true
	}
	if g.Default == nil {
		return !g.isLone(i)
	}
	isCompared := func(c *curves.Curve) bool { return c.Points[i].Compared }
	return g.Default.Points[i].Measured() || slices.ContainsFunc(g.Candidates, isCompared)
}

// Uncompared counts the sizes at which a setting had nothing to be compared with.
func (g *Group) Uncompared() (sizes int) {
	for i, info := range g.Info {
		if info.Tried && !g.hasAnswer(i) {
			sizes++
		}
	}
	return sizes
}
