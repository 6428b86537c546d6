package analyzer

import (
	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/msccl/view"
	"github.com/nccltune/nccltune/internal/diag"
)

func newMSCCLVerifyCommand() *cobra.Command {
	var (
		flags  mscclFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "verify FILE",
		Short: "Prove that a file computes its collective, with no race or deadlock",
		Long: `Runs an MSCCL XML file on symbols, in each placement that it declares. It
finds wrong results, races, accesses out of bounds, unmatched transfers and
deadlocks, those that need large messages included.

The exit status is 0 for a correct file, 1 for a wrong one or one that the
runtime named by --runtime would not use, and 2 for one that cannot be read.`,
		Example: `  nccltune msccl verify allreduce.xml
  nccltune msccl verify allreduce.xml --runtime rccl
  nccltune msccl verify exchange.xml --matrix counts.csv --json`,
		Args: needs("one XML file", 1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			v, err := flags.judge(cmd, args[0])
			if err != nil {
				return err
			}
			if !asJSON {
				for _, w := range view.Warnings(v) {
					warn(cmd, diag.Problem{File: v.File, Line: w.Line, Cause: w.Message})
				}
			}
			return printResult(cmd, asJSON, view.NewVerdictJSON(v, ""), view.Terminal(v), !v.Passes())
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the verdict as JSON")
	return cmd
}
