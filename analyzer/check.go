package analyzer

import (
	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/job/view"
	"github.com/nccltune/nccltune/internal/rules"
)

func newCheckCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check CONFIG",
		Short: "Find the faults in a rules file, and print its digest",
		Long: `Reads a rules file exactly as the plugin does. Errors (bad lines, impossible
pairs and shapes, shadowed rules, a table too large for the plugin) give exit
status 1. Warnings (4 GiB ceilings, rules on regBuff, channel counts that cannot
be applied) do not. It lists the file's variables. The digest is for
NCCL_TUNER_CONFIG_DIGEST. CONFIG may be - for standard input.`,
		Example: "  nccltune check nccl_tuner.conf",
		Args:    needs("one rules file", 1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := loadRules(cmd, args[0])
			if err != nil {
				return err
			}
			findings := config.Review()
			hasErrors := len(rules.Errors(findings)) > 0
			result := view.NewCheckJSON(config, findings)
			return printResult(cmd, asJSON, result, view.Check(config, findings), hasErrors)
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
