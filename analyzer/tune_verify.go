package analyzer

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/tuning"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/view"
	"github.com/nccltune/nccltune/internal/diag"
)

func newTuneVerifyCommand() *cobra.Command {
	var flags tuneFlags
	cmd := &cobra.Command{
		Use:   "verify CONFIG [PLAN.toml] [-- JOB...]",
		Short: "Check on fresh runs that rules still hold, as after an upgrade",
		Long: `Repeats the validation of tune alone: the variables and the rules against what
ran before, on fresh runs in turn. The exit status is 1 if either has gone stale,
or the job does worse. Without --shapes, the file's own are launched.`,
		Example: `  nccltune tune verify nccltune-tuning/rules.toml plan.toml
  nccltune tune verify nccl_tuner.conf --launcher srun --benchmark /opt/nccl-tests/build`,
		RunE: flags.verify,
	}
	flags.add(cmd)
	return cmd
}

func (t *tuneFlags) verify(cmd *cobra.Command, args []string) error {
	args, job := splitAtDash(cmd, args)
	if err := needs("a rules file, and perhaps a plan", 1, 2)(cmd, args); err != nil {
		return err
	}
	config, err := loadRules(cmd, args[0])
	if err != nil {
		return err
	}
	warn(cmd, config.Faults...)
	s, err := t.session(cmd, args[1:], job)
	if err != nil {
		return err
	}
	if len(config.Rules)+len(config.Variables) == 0 && !s.Plan.Job.Sweep {
		const cause = "the file has no rules, so there is nothing to verify"
		return diag.Problem{File: config.Path, Cause: cause, Cure: "make some with `nccltune tune`"}
	}
	if err := s.Discover(cmd.Context(), tuning.Needs{GPUs: true}); err != nil {
		return err
	}
	if err := s.Plan.Check(true); err != nil {
		return err
	}
	result, err := supervise(cmd, s, func(ctx context.Context) (*search.Result, error) { return s.Verify(ctx, config) })
	if err != nil {
		return err
	}
	switch err := printTuning(cmd, view.Verification{Result: result}, t.asJSON); {
	case err != nil:
		return err
	case result.Count(search.Stale) > 0 || result.Job.Harmed() || result.Variables.IsStale():
		return errFinding
	case len(config.Rules) == 0 && result.Variables != nil && !result.Variables.HasAnswer():
		return errors.New("the variables could not be judged; give a larger --budget, or use quieter nodes")
	case len(config.Rules) > 0 && result.Count(search.Holds) == 0:
		return errors.New("no rule could be judged; see why in the table, " +
			"and check the shapes, the sizes and the budget")
	}
	return nil
}
