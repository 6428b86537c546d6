package analyzer

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
)

// writeOutput writes a file and says so. An empty path is an output that was not asked for.
func writeOutput(cmd *cobra.Command, outputs *output.Writer, path string, fill func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	err := outputs.Write(path, fill)
	if err == nil {
		note(cmd, "wrote "+path)
	}
	return err
}

// writeWorkbook is writeOutput for sheets. It warns of what Excel's limits did to them.
func writeWorkbook(cmd *cobra.Command, outputs *output.Writer, path string, sheets func() []table.Sheet) error {
	return writeOutput(cmd, outputs, path, func(w io.Writer) error {
		notes, err := table.WriteXLSX(w, sheets()...)
		for _, n := range notes {
			warn(cmd, diag.Problem{File: path, Cause: n})
		}
		return err
	})
}
