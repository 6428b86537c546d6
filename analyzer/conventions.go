package analyzer

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
			got := diag.Count(len(args), "argument")
			return usageError(cmd, fmt.Errorf("%s takes %s, and got %s", cmd.Name(), what, got))
		}
		return nil
	}
}

// warnOfSwallowedWords is for a flag whose value was left out, so that it took the next flag or the --.
func warnOfSwallowedWords(cmd *cobra.Command, _ []string) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		value := flag.Value.String()
		name, hasDashes := strings.CutPrefix(value, "--")
		if hasDashes && (name == "" || cmd.Flags().Lookup(name) != nil) {
			cause := fmt.Sprintf("--%s took %s as its value", flag.Name, value)
			warn(cmd, diag.Problem{Cause: cause, Cure: "give it a value of its own"})
		}
	})
}

// note tells the user something that is not the result.
func note(cmd *cobra.Command, text string) { fmt.Fprintln(cmd.ErrOrStderr(), table.Printable(text)) }

func warn(cmd *cobra.Command, problems ...diag.Problem) {
	for _, p := range problems {
		note(cmd, "warning: "+p.Error())
	}
}

func printText(cmd *cobra.Command, text string) error {
	_, err := io.WriteString(cmd.OutOrStdout(), text)
	return err
}

// printResult prints a command's result once, as JSON or as text. A result that
// is a finding then ends the command with that exit status.
func printResult[T any](cmd *cobra.Command, asJSON bool, value T, text string, isFinding bool) (err error) {
	if asJSON {
		err = printJSON(cmd, value)
	} else {
		err = printText(cmd, text)
	}
	if err == nil && isFinding {
		return errFinding
	}
	return err
}

func printJSON[T any](cmd *cobra.Command, value T) error {
	return table.EncodeJSON(cmd.OutOrStdout(), value)
}
