package optimize

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/rules"
)

const (
	// LargeGain is what a measurement must be able to tell from none. One that
	// cannot is too noisy to say that there is nothing to gain.
	LargeGain = 0.15
	// leastLow is the least end of an interval that a rules file does not round to zero.
	leastLow = 0.0005
)

// Dropped is a rule that was found, and does not ship.
type Dropped struct {
	Rule rules.Rule
	Why  string
	// Unproven is its gain, if all that is wrong with it is that this is not proven.
	Unproven *Gain
}

// IsProven reports whether the whole interval is above zero.
func (g *Gain) IsProven() bool { return g.Low >= leastLow }

// IsTooNoisy reports whether the interval holds both no gain and a large one.
func (g *Gain) IsTooNoisy() bool { return !g.IsProven() && g.High >= LargeGain }

// GainIn is nil for evidence that states none.
func GainIn(e rules.Evidence) *Gain {
	if e.Gain == 0 {
		return nil
	}
	return &Gain{Value: e.Gain, Low: e.GainLow, High: e.GainHigh}
}

// Failures adds those that the groups' samples show to some others.
func (groups Groups) Failures(others measure.Failures) measure.Failures {
	for _, g := range groups {
		others = others.With(g.Failures...)
	}
	return others
}

// Screen drops the rules that may not ship: those that can select what has
// failed, and those whose interval is not above zero. A rule needs no interval
// only where the default was not measured, so that no gain is claimed.
func (groups Groups) Screen(failures measure.Failures) {
	failures = groups.Failures(failures)
	for _, g := range groups {
		var kept []rules.Rule
		for _, r := range g.Rules {
			gain := GainIn(r.Evidence)
			failure, forbidden := failures.Forbidding(r)
			switch {
			case forbidden && failure.Shape.Over(rules.All).CoversShape(r.Conditions): // else Update shields the shape
				g.Dropped = append(g.Dropped, Dropped{Rule: r, Why: failure.Explain(r.Setting)})
			case gain != nil && !gain.IsProven():
				g.Dropped = append(g.Dropped, Dropped{Rule: r, Why: "its interval is not above zero", Unproven: gain})
			case gain != nil || g.Default == nil:
				kept = append(kept, r)
			}
		}
		g.Rules = kept
	}
}

// IsTooNoisy reports whether the measurements could have missed a large gain.
// Either a rule that might have one was dropped, and none kept; or the noise is as
// large at most sizes, and leaves room for one at some size that has no rule.
func (g *Group) IsTooNoisy() bool {
	missed := func(d Dropped) bool { return d.Unproven != nil && d.Unproven.IsTooNoisy() }
	if g.TooNoisy || len(g.Rules) == 0 && slices.ContainsFunc(g.Dropped, missed) {
		return true
	}
	compared := 0
	noisy := 0
	hasRoom := false
	for i, size := range g.Sizes {
		best := fastest(g.Candidates, i)
		if best == nil || !best.Points[i].Compared {
			continue
		}
		compared++
		margin := best.Points[i].Margin(stats.Tail95)
		widest := LargeGain
		if best.Points[i].Provisional { // a single run has a wide margin on the quietest cluster
			widest *= 2
		}
		if margin >= widest || g.Info[i].Deviation >= LargeGain {
			noisy++
		}
		hasRoom = hasRoom || len(g.rulesFor(size)) == 0 && GainOf(best.Points[i].Advantage, margin).High >= LargeGain
	}
	return hasRoom && 2*noisy > compared
}
