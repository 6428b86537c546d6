package variables

import (
	"context"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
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
	if err == nil && v.failed == nil && jobLaunches(s.Plan) > 0 {
		var onJob *Validation
		onJob, err = s.validateOnJob(ctx, c.with, c.without)
		if onJob.Status != Survived { // which says nothing of the gain
			v = onJob
		}
	}
	if runner.IgnoreBudget(err) != nil {
		return nil, err
	}
	s.findings.Verdict = verdictOf[v.Status]
	onlyBenchmarkObjects := s.findings.IsStale() && v.failed == nil && v.On == rules.JudgedOnBenchmark
	if onlyBenchmarkObjects && slices.ContainsFunc(stored, isFromSweep) {
		s.findings.Verdict = Unfinished
		s.Warn(diag.Problem{
			Cause: "the variables were found on the job, and a benchmark need not show their gain",
			Cure:  "verify them with the job and --job-sweep",
		})
	}
	return &s.findings, nil
}

// isFromSweep reports whether no benchmark had a part in finding a variable. It may then slow calls to free SMs.
func isFromSweep(v rules.Variable) bool {
	return v.Evidence.JudgedOn == rules.JudgedOnJob && v.Evidence.Calls == ""
}

// EndedInFailure reports whether the last launch with the variables hung, crashed or computed wrong results.
func (f *Findings) EndedInFailure() bool {
	return f != nil && len(f.Validations) > 0 && f.Validations[len(f.Validations)-1].failed != nil
}

// IsStale reports whether a verification has evidence against the variables. Where the job could tell, it decides.
func (f *Findings) IsStale() bool { return f != nil && f.Verdict == NothingToGain }
