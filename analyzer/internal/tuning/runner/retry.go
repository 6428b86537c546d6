package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// Retry lets a failure through only if it is the candidates' fault: the cluster
// still works without them, and the failure comes again. A cluster that fails
// with no candidates is an error.
type Retry struct{ Runner }

// Run repeats neither wrong results, which get no second chance, nor a search
// among several settings, which its caller will try apart.
func (r Retry) Run(ctx context.Context, trial Trial) (Outcome, error) {
	outcome, err := r.once(ctx, trial)
	if err != nil || !outcome.Failed() {
		return outcome, err
	}
	check := Trial{Target: trial.Target, Candidates: NoOpRules, Observe: true, Phase: "checking the cluster"}
	_, err = r.once(ctx, check)
	if outcome.Failure == WrongResults && errors.Is(err, ErrBudget) {
		return outcome, nil
	}
	if err != nil || outcome.Failure == WrongResults || trial.triesSeveralSettings() {
		return outcome, err
	}
	return r.once(ctx, trial)
}

func (t Trial) triesSeveralSettings() bool {
	differs := func(r rules.Rule) bool { return r.Setting != t.Candidates[0].Setting }
	return t.Separable && slices.ContainsFunc(t.Candidates, differs)
}

func (r Retry) once(ctx context.Context, trial Trial) (Outcome, error) {
	outcome, err := r.Runner.Run(ctx, trial)
	if err != nil || !trial.ShowsBrokenCluster(outcome) {
		return outcome, err
	}
	return outcome, BrokenCluster(trial, outcome)
}

// BrokenCluster is the error for an outcome that shows one.
func BrokenCluster(trial Trial, outcome Outcome) error {
	cause := fmt.Sprintf("with no rules, %s %s", trial.Describe(), outcome.Reason)
	if len(trial.Steps) > 0 && len(trial.Candidates) > 0 {
		cause = fmt.Sprintf("before any call, %s %s", trial.Describe(), outcome.Reason)
	}
	if outcome.LogTail != "" {
		cause += " (its output ends: " + outcome.LogTail + ")"
	}
	const cure = "mend that, check that every node sees this folder, and the same command will resume"
	return diag.Problem{File: outcome.Folder.Log(), Cause: cause, Cure: cure}
}
