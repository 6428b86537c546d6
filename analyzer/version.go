package analyzer

import (
	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/internal/version"
)

func newVersionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the release, which the plugin's INFO line also gives",
		Example: "  nccltune version",
		Args:    needs("no arguments", 0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			result := map[string]string{"version": version.Number}
			return printResult(cmd, asJSON, result, "nccltune "+version.Number+"\n", false)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
