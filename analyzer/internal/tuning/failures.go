package tuning

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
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
	store := func(f measure.Failure) {
		all = all.With(f)
		text, err := json.Marshal(all)
		if err == nil {
			err = output.NewWriter().WriteText(failuresPath(dir), string(text)+"\n")
		}
		if err != nil {
			s.Warn(diag.Problem{Cause: "a later tuning will not know of this failure: " + err.Error()})
		}
	}
	if all == nil && s.journal.Rescoped { // release 0.1.0 kept no list
		for _, f := range failuresIn(s.journal.FailedOutcomes()) {
			store(f)
		}
	}
	s.search.Recall(all)
	s.search.OnFailure = store
	return nil
}

// failuresIn reads the rules that failed launches ran with. A setting has failed
// if it had a size with wrong results, or if two launches with it alone broke down.
func failuresIn(failed []runner.Outcome) (all measure.Failures) {
	breakdowns := map[string]int{}
	for _, outcome := range failed {
		config, err := rules.Load(outcome.Folder.Rules())
		if err != nil || len(config.Rules) == 0 { // the user may have cleared the folder
			continue
		}
		var culprits []rules.Rule
		for _, t := range outcome.Timings {
			i := slices.IndexFunc(config.Rules, func(r rules.Rule) bool { return r.Bytes.Contains(t.Bytes) })
			if t.Wrong > 0 && i >= 0 {
				culprits = append(culprits, config.Rules[i])
			}
		}
		isOther := func(r rules.Rule) bool { return r.Setting != config.Rules[0].Setting }
		if outcome.Failure != runner.WrongResults && !slices.ContainsFunc(config.Rules, isOther) {
			breakdowns[config.Digest()]++
			if breakdowns[config.Digest()] > 1 {
				culprits = config.Rules
			}
		}
		for _, r := range culprits {
			why := "its launch " + outcome.Explain()
			all = all.With(measure.Failure{Shape: measure.ShapeOf(r.Conditions), Setting: r.Setting, Why: why})
		}
	}
	return all
}
