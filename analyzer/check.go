package analyzer

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

func newCheckCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check CONFIG",
		Short: "Find the faults in a rules file, and print its digest",
		Long: `Reads a rules file exactly as the plugin does. Errors (bad lines, impossible
pairs, shadowed rules) give exit status 1. Warnings (4 GiB ceilings, rules on
regBuff, channel counts that cannot be applied) do not. The digest is for
NCCL_TUNER_CONFIG_DIGEST. CONFIG may be - for standard input.`,
		Example: "  nccltune check nccl_tuner.conf",
		Args:    needs("one rules file", 1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := loadRules(cmd, args[0])
			if err != nil {
				return err
			}
			findings := config.Review()
			if asJSON {
				err = printJSON(cmd, struct {
					Rules    []rules.Rule    `json:"rules"`
					Digest   string          `json:"digest"`
					Findings []rules.Finding `json:"findings"`
				}{append([]rules.Rule{}, config.Rules...), config.Digest(), findings})
			} else {
				printFindings(cmd, config, findings)
			}
			if err == nil && slices.ContainsFunc(findings, func(f rules.Finding) bool { return f.Kind.IsError() }) {
				return errFinding
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func loadRules(cmd *cobra.Command, path string) (*rules.Config, error) {
	if path == "-" {
		return rules.Read("standard input", cmd.InOrStdin())
	}
	return rules.Load(path)
}

func printFindings(cmd *cobra.Command, config *rules.Config, findings []rules.Finding) {
	errorCount := 0
	for _, f := range findings {
		level := "warning:"
		if f.Kind.IsError() {
			level = "error:"
			errorCount++
		}
		fmt.Fprintln(cmd.OutOrStdout(), level, table.Printable(f.Error()))
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%s, %s, %s\ndigest %s\n", diag.Count(len(config.Rules), "rule"),
		diag.Count(errorCount, "error"), diag.Count(len(findings)-errorCount, "warning"), config.Digest())
}
