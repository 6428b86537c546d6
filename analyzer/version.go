package analyzer

import (
	"fmt"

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
			if asJSON {
				return printJSON(cmd, map[string]string{"version": version.Number})
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "nccltune", version.Number)
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
