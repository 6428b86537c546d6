package search

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/internal/rules"
)

// Recall tells the search of failures in launches that it may not ask for again.
// They change no trial of the sweep, or a journal would no longer fit it.
func (s *Search) Recall(earlier measure.Failures) {
	s.result.Failures = s.result.Failures.With(earlier...)
}

// Screen makes a result safe to deliver, whichever search it is from: no rule is
// left that can select what failed, or whose interval is not above zero. It also
// tells the groups why rules were dropped, which is evidence about older ones.
func (r *Result) Screen() {
	r.screenChecks()
	for _, g := range r.Groups {
		g.Dropped = nil
		for _, c := range r.Checks {
			if c.Status != Holds && c.Rule.Conditions == g.Over(c.Rule.Bytes) {
				c.dropFrom(g)
			}
		}
	}
	r.Groups.Screen(r.Failures)
	if uses := r.Groups.Workload(); len(uses) > 0 {
		r.Saving = r.Groups.Saving(uses)
	}
}

func (r *Result) screenChecks() {
	r.Failures = r.Groups.Failures(r.Failures)
	for _, c := range r.Checks {
		if failure, forbidden := r.Failures.Forbidding(c.Rule); forbidden && (c.Status != Stale || c.unproven) {
			c.mark(Stale, failure.Explain(c.Rule.Setting))
		}
		if c.Status == Holds && c.Gain != nil && !c.Gain.IsProven() {
			c.mark(NotTested, tooNoisy)
		}
	}
}

func (c *Check) dropFrom(g *optimize.Group) {
	isSame := func(r rules.Rule) bool { return r.Conditions == c.Rule.Conditions && r.Setting == c.Rule.Setting }
	g.Rules = slices.DeleteFunc(g.Rules, isSame)
	switch {
	case c.Status == Stale && !c.unproven:
		g.Dropped = append(g.Dropped, optimize.Dropped{Rule: c.Rule, Why: c.Why})
	case c.Gain != nil:
		g.Dropped = append(g.Dropped, optimize.Dropped{Rule: c.Rule, Why: c.Why, Unproven: c.Gain})
	}
}
