package variables

import (
	"context"
	"errors"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// MostLaunchesToVerify is what Verify could use.
func MostLaunchesToVerify(p *plan.Plan, targets []runner.Target) int {
	return 2*longestValidation*len(Trials(p, targets)) + jobLaunches(p)
}

// Verify repeats the validation alone: a file's variables against the values that they replaced.
func Verify(ctx context.Context, r Request, stored []rules.Variable) (*Findings, error) {
	s := newSearch(r)
	s.until = 1 - r.RulesShare
	c := comparison{gauge: s.validationGauge(), with: rules.States(stored), pairsLeft: s.pairsLeft}
	for _, v := range stored {
		c.without = c.without.With(nccl.Variable{Name: v.Name, Value: v.Replaces, Unset: v.Replaces == ""})
		c.claimed = max(c.claimed, v.Evidence.Gain)
	}
	if c.claimed == 0 {
		c.claimed = optimize.LargeGain
	}
	v, err := s.validate(ctx, c)
	if err == nil && jobLaunches(s.Plan) > 0 {
		v, err = s.validateOnJob(ctx, c.with, c.without)
	}
	if err != nil && !errors.Is(err, runner.ErrBudget) {
		return nil, err
	}
	s.findings.Verdict = verdictOf[v.Status]
	return &s.findings, nil
}

// IsStale reports whether a verification has evidence against the variables. The job's word is the last.
func (f *Findings) IsStale() bool { return f != nil && f.Verdict == NothingToGain }
