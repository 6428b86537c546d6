package analyzer

import (
	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/tuning"
)

type tuneCommand struct {
	tuneFlags
	output string
	dryRun bool
}

func newTuneCommand() *cobra.Command {
	var c tuneCommand
	cmd := &cobra.Command{
		Use:   "tune [PLAN.toml] [-- JOB...]",
		Short: "Sweep, optimize and validate: from an untuned cluster to rules",
		Long: `Learns which sizes matter, tries what NCCL offers through the plugin itself,
and keeps the rules that hold up on fresh runs against what ran before. It
writes the rules, every measurement and a page into --dir. Each launch is
journalled, so the same command resumes after an interruption.

With --variables it first searches NCCL's variables, which also reach
all-to-all and pipelines, and then searches the rules under the winners.

Flags override the plan, and are enough without one.`,
		Example: `  nccltune tune
  nccltune tune --benchmark /opt/nccl-tests/build --shapes 1x8
  nccltune tune --variables --collectives allreduce,alltoall --vary MY_CHUNK=1,2,unset
  nccltune tune plan.toml --budget 45m
  nccltune tune --job-sweep -- torchrun --nproc-per-node 8 train.py --steps 30`,
		Args: cobra.ArbitraryArgs,
		RunE: c.run,
	}
	c.add(cmd)
	cmd.Flags().StringVarP(&c.output, "output", "o", "", "the rules `file` (default: rules.toml in --dir)")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "print the commands and their number, and run none")
	cmd.AddCommand(newTuneInitCommand(), newTuneVerifyCommand())
	return cmd
}

func (c *tuneCommand) run(cmd *cobra.Command, args []string) error {
	plans, job := splitAtDash(cmd, args)
	s, err := c.session(cmd, plans, job)
	if err != nil {
		return err
	}
	s.RulesPath = c.output
	if err := s.Discover(cmd.Context(), tuning.Needs{Shape: true, GPUs: !c.dryRun}); err != nil {
		return err
	}
	if err := s.Plan.Check(false); err != nil {
		return err
	}
	if c.dryRun {
		preview, err := s.Preview()
		if err != nil {
			return err
		}
		return printTuning(cmd, preview, c.asJSON)
	}
	result, err := supervise(cmd, s, s.Tune)
	if err != nil {
		return err
	}
	delivered, err := s.Deliver(result)
	if err != nil {
		return err
	}
	if err := printTuning(cmd, delivered, c.asJSON); err != nil {
		return err
	}
	return result.Err()
}
