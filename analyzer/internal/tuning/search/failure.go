package search

import (
	"context"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
)

// banFailedRules bans the settings that made a launch of a layer fail, and marks every
// rule that can select them. It returns errRuleFailed, unless the cluster fails too.
func (v *validation) banFailedRules(ctx context.Context, l *layer, trial runner.Trial, outcome runner.Outcome) error {
	var culprits []*Check
	var err error
	if outcome.Failure == runner.WrongResults {
		culprits = l.withWrongResults(outcome)
	} else {
		culprits, err = v.failingAlone(ctx, l, trial)
	}
	if err != nil {
		return err
	}
	why := "a launch with it " + outcome.Explain()
	for _, c := range culprits {
		c.mark(Stale, why)
		failure := measure.Failure{Shape: measure.ShapeOf(c.Rule.Conditions), Setting: c.Rule.Setting, Why: why}
		v.ban(failure.Shape, failure.Setting, why)
		for _, other := range slices.Concat(l.checks, v.checks()) {
			if other.Status != Stale && failure.Forbids(other.Rule) {
				other.mark(Stale, failure.Explain(other.Rule.Setting))
			}
		}
	}
	return errRuleFailed
}

// checks lists those of the first layer, which has them all, once it is known.
func (v *validation) checks() []*Check {
	if len(v.layers) == 0 {
		return nil
	}
	return v.layers[0].checks
}

// suspects are the rules that change something.
func (l *layer) suspects() []*Check {
	return slices.DeleteFunc(slices.Clone(l.checks), func(c *Check) bool { return c.Rule.Setting == nccl.DefaultSetting })
}

// withWrongResults lists the rules that ran where the results were wrong. If no
// rule was for those sizes, one for another may have damaged memory, so it lists all.
func (l *layer) withWrongResults(outcome runner.Outcome) (all []*Check) {
	for _, t := range outcome.Timings {
		for _, c := range l.suspects() {
			if t.Wrong > 0 && c.matches(t.Place) && l.mayHaveRun(c, t.Place, outcome) && !slices.Contains(all, c) {
				all = append(all, c)
			}
		}
	}
	if len(all) == 0 {
		return l.suspects()
	}
	return all
}

// mayHaveRun clears the fallbacks of the rule that is known to decide a place.
func (l *layer) mayHaveRun(c *Check, place runner.Place, outcome runner.Outcome) bool {
	for _, seen := range outcome.Seen {
		if runner.PlaceOf(seen) == place && seen.Rule > 0 {
			return c.Rule.Covers(seen.Applied.Pair)
		}
	}
	for _, fired := range l.fired {
		if fired[place] != nil {
			return fired[place] == c
		}
	}
	return true
}

// failingAlone finds what crashed or hung, by launching each setting's rules
// apart. If that does not tell, or the budget ends, none is cleared.
func (v *validation) failingAlone(ctx context.Context, l *layer, trial runner.Trial) (culprits []*Check, err error) {
	var settings []nccl.Setting
	for _, c := range l.suspects() {
		if !slices.Contains(settings, c.Rule.Setting) {
			settings = append(settings, c.Rule.Setting)
		}
	}
	if len(settings) == 1 {
		return l.suspects(), nil
	}
	trial.Phase = "finding what failed"
	for _, setting := range settings {
		own := slices.DeleteFunc(l.suspects(), func(c *Check) bool { return c.Rule.Setting != setting })
		trial.Candidates = nil
		for _, c := range own {
			trial.Candidates = append(trial.Candidates, c.Rule)
		}
		outcome, err := v.Runner.Run(ctx, trial)
		if err != nil {
			return l.suspects(), runner.IgnoreBudget(err)
		}
		if outcome.Failed() {
			culprits = append(culprits, own...)
		}
	}
	if len(culprits) == 0 {
		return l.suspects(), nil
	}
	return culprits, nil
}
