package analyzer

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/internal/diag"
)

func newTuneInitCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "init [PLAN.toml]",
		Short:   "Write a commented plan, by default plan.toml",
		Example: "  nccltune tune init plan.toml\n  nccltune tune init -    # print it",
		Args:    needs("at most one file", 0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := append(args, "plan.toml")[0]
			if path == "-" {
				_, err := io.WriteString(cmd.OutOrStdout(), plan.Template)
				return err
			}
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
				return diag.Problem{File: path, Cause: "the file exists", Cure: "name another, or remove it"}
			}
			if err := output.NewWriter().WriteText(path, plan.Template); err != nil {
				return err
			}
			note(cmd, "wrote "+path+"; edit it, then try `nccltune tune "+path+" --dry-run`")
			return nil
		},
	}
}
