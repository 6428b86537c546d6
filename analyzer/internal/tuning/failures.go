package tuning

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
)

// failuresPath lists the settings that failed in the journal's launches. A tuning
// that resumes with other sizes or another budget does not ask for those launches
// again, and a fault need not show twice.
func failuresPath(dir string) string { return filepath.Join(dir, "failures.json") }

func readFailures(dir string) (all measure.Failures, err error) {
	path := failuresPath(dir)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, diag.At(path, 0, err)
	}
	if err := json.Unmarshal(text, &all); err != nil {
		const cure = "use --restart to measure afresh"
		return nil, diag.Problem{File: path, Cause: "the list of failures is damaged: " + err.Error(), Cure: cure}
	}
	return all, nil
}

// trackFailures tells the search of earlier failures, and stores each new one at
// once. They last as long as the journal's launches.
func (s *Session) trackFailures(dir string) error {
	if s.journal.IsEmpty() {
		_ = os.Remove(failuresPath(dir)) // there is usually none
	}
	all, err := readFailures(dir)
	if err != nil {
		return err
	}
	s.search.Recall(all)
	s.search.OnFailure = func(f measure.Failure) {
		all = all.With(f)
		text, err := json.Marshal(all)
		if err == nil {
			err = output.NewWriter().WriteText(failuresPath(dir), string(text)+"\n")
		}
		if err != nil {
			s.Warn(diag.Problem{Cause: "a later tuning will not know of this failure: " + err.Error()})
		}
	}
	return nil
}
