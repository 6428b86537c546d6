package variables

import (
	"context"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/factorial"
	"github.com/nccltune/nccltune/internal/diag"
)

// runPoint keeps the round if it works, and otherwise returns the launch that failed.
func (s *search) runPoint(ctx context.Context, p factorial.Point, phase string) (failed *runner.Outcome, err error) {
	under := s.variablesOf(p.Choices()...)
	r, err := s.measure(ctx, s.gauge, round{variables: under, isBaseline: len(under) == 0, phase: phase})
	if err != nil || r.failed != nil {
		return r.failed, err
	}
	s.addRun(p, r)
	s.confirm(p)
	return nil, nil
}

// blame finds the value that made a point fail, by halving those that have never run.
// First the user's own variables run again, so that a broken cluster blames none.
func (s *search) blame(ctx context.Context, p factorial.Point, failed *runner.Outcome) error {
	const phase = "finding what failed"
	s.allowOneMoreRound()
	if _, err := s.runExtra(ctx, s.space.Origin(), "checking the cluster"); err != nil {
		return err
	}
	suspects := s.suspectsIn(p)
	for len(suspects) > 0 && s.roundsLeft() > 0 {
		half := suspects[:(len(suspects)+1)/2]
		if s.candidates[half[0].Factor].MayHang {
			half = half[:1]
		}
		part := s.space.Complete(s.space.Origin().With(half...))
		again, err := s.runExtra(ctx, part, phase)
		switch {
		case err != nil:
			return err
		case again == nil:
			suspects = suspects[len(half):]
		case len(half) == 1:
			s.skipFailed(again, half[0])
			return nil
		case again.Failure == runner.WrongResults: // no value outside this part need be taken out
			suspects = half
			p = part
			failed = again
		default:
			suspects = half
		}
	}
	s.blameCombination(p, failed)
	return nil
}

// suspectsIn lists a point's values that have never run. Those known to be risky come first,
// and then those that need no other, since a value is run with what it needs.
func (s *search) suspectsIn(p factorial.Point) []factorial.Choice {
	suspects := slices.DeleteFunc(p.Choices(), func(c factorial.Choice) bool {
		return s.hasRun(c) || s.candidates[c.Factor].Follower
	})
	order := func(c factorial.Choice) int {
		if s.candidates[c.Factor].MayHang {
			return 0
		}
		if _, needsAnother := s.space.Needs[c]; !needsAnother {
			return 1
		}
		return 2
	}
	slices.SortStableFunc(suspects, func(a, b factorial.Choice) int { return order(a) - order(b) })
	return suspects
}

// blameCombination is for a failure that no one value repeats. Wrong results need not come in
// every launch, so they take out all of the point's values, even those that have passed. Otherwise
// a pair of values is out once it has been in two such failures, and in no round that worked.
func (s *search) blameCombination(p factorial.Point, failed *runner.Outcome) {
	choices := p.Choices()
	if failed.Failure == runner.WrongResults {
		for _, c := range choices {
			s.skipFailed(failed, c)
		}
		return
	}
	s.skipFailed(failed, choices...)
	for i, a := range choices {
		for _, b := range choices[i+1:] {
			failedBefore := slices.ContainsFunc(s.unexplained, func(q factorial.Point) bool { return q.Has(a, b) })
			if failedBefore && !s.hasRun(a, b) {
				s.space.Exclude(a, b)
			}
		}
	}
	s.unexplained = append(s.unexplained, p)
}

// runExtra runs a round that the usual limit does not count.
func (s *search) runExtra(ctx context.Context, p factorial.Point, phase string) (*runner.Outcome, error) {
	s.allowOneMoreRound()
	return s.runPoint(ctx, p, phase)
}

// allowOneMoreRound stops at twice the usual limit, so that a cluster where most launches fail is given up on.
func (s *search) allowOneMoreRound() {
	if s.extraRounds < usualRounds {
		s.extraRounds++
		s.rounds++
		s.Budget.Expect(s.Budget.Most + len(s.gauge.trials))
	}
}

func (s *search) skipFailed(failed *runner.Outcome, choices ...factorial.Choice) {
	s.space.Exclude(choices...)
	skipped := Skipped{Variables: s.variablesOf(choices...), Why: "its launch " + failed.Explain(), Failed: true}
	s.findings.Skipped = append(s.findings.Skipped, skipped)
	s.Warn(diag.Problem{Cause: skipped.Variables.String() + " is skipped: " + skipped.Why})
}
