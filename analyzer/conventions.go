package analyzer

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
)

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// needs checks the number of arguments; a negative most means no limit.
func needs(what string, least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return usageError(cmd, fmt.Errorf("%s takes %s, and got %s", cmd.Name(), what, diag.Count(len(args), "argument")))
		}
		return nil
	}
}

// note tells the user something that is not the result.
func note(cmd *cobra.Command, text string) { fmt.Fprintln(cmd.ErrOrStderr(), table.Printable(text)) }

func warn(cmd *cobra.Command, problems ...diag.Problem) {
	for _, p := range problems {
		note(cmd, "warning: "+p.Error())
	}
}

func printJSON[T any](cmd *cobra.Command, value T) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
