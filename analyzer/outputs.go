package analyzer

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/files"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
)

func writeOutput(cmd *cobra.Command, path string, fill func(io.Writer) error) error {
	err := files.Write(path, fill)
	if err == nil {
		note(cmd, "wrote "+path)
	}
	return err
}

// workbook fills a file with sheets, and warns of what Excel's limits did to them.
func workbook(cmd *cobra.Command, path string, sheets []table.Sheet) func(io.Writer) error {
	return func(w io.Writer) error {
		notes, err := table.WriteXLSX(w, sheets...)
		for _, n := range notes {
			warn(cmd, diag.Problem{File: path, Cause: n})
		}
		return err
	}
}
