package analyzer

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
)

// resultFiles are the files of one run of a command. They appear together or not at all.
type resultFiles struct {
	cmd   *cobra.Command
	batch *output.Batch
	notes []string // for when all are in place
}

// newResultFiles must be followed by publish.
func newResultFiles(cmd *cobra.Command, outputs *output.Writer) *resultFiles {
	return &resultFiles{cmd: cmd, batch: outputs.NewBatch()}
}

// add takes an empty path for an output that was not asked for.
func (r *resultFiles) add(path string, fill func(io.Writer) error) {
	if path != "" {
		r.addAll("wrote "+path, []output.File{{Path: path, Fill: fill}})
	}
}

func (r *resultFiles) addAll(note string, files []output.File) {
	r.batch.WriteAll(files)
	r.notes = append(r.notes, note)
}

// addWorkbook warns of what Excel's limits did to the sheets.
func (r *resultFiles) addWorkbook(path string, sheets func() []table.Sheet) {
	r.add(path, func(w io.Writer) error {
		notes, err := table.WriteXLSX(w, sheets()...)
		for _, n := range notes {
			warn(r.cmd, diag.Problem{File: path, Cause: n})
		}
		// The library keeps large sheets in temporary files, whose disk may be the full one.
		if e, ok := errors.AsType[*fs.PathError](err); ok && strings.HasPrefix(filepath.Base(e.Path), "excelize-") {
			problem := diag.At(filepath.Dir(e.Path), 0, e.Err)
			problem.Cure = "a large workbook needs temporary files, so set TMPDIR to a folder with room"
			return problem
		}
		return err
	})
}

// publish puts the files in place and says so, or gives the error of the first that could not be written.
func (r *resultFiles) publish() error {
	if err := r.batch.Finish(); err != nil {
		return err
	}
	for _, text := range r.notes {
		note(r.cmd, text)
	}
	return nil
}
