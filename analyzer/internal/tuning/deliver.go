package tuning

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/view"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

func (s *Session) inDir(name string) string { return filepath.Join(s.Dir, name) }

func (s *Session) rulesPath() string        { return cmp.Or(s.RulesPath, s.inDir(runner.RulesName)) }
func (s *Session) measurementsPath() string { return s.inDir(runner.MeasurementsName) }
func (s *Session) pagePath() string         { return s.inDir("report.html") }

// checkOutputs refuses now what Deliver could not write, or would destroy.
func (s *Session) checkOutputs(w *workload.Workload) error {
	inputs := []string{s.PlanPath, s.Library}
	if w != nil {
		inputs = append(inputs, w.Files...)
	}
	outputs := []string{
		runner.JournalPath(s.Dir), stalePath(s.Dir), failuresPath(s.Dir),
		s.measurementsPath(), s.pagePath(), s.rulesPath(),
	}
	if err := output.NewWriter(inputs...).Reserve(outputs...); err != nil {
		return err
	}
	document, err := rules.OpenDocument(s.rulesPath())
	if err == nil && s.Plan.SearchesVariables() {
		return document.CheckHoldsVariables()
	}
	return err
}

// Deliver updates the rules file with what Tune found, and writes the measurements and the page.
func (s *Session) Deliver(result *search.Result) (*view.Tuning, error) {
	document, err := rules.OpenDocument(s.rulesPath())
	if err != nil {
		return nil, err
	}
	earlier, err := readFailures(s.Dir)
	if err != nil {
		return nil, err
	}
	result.Failures = result.Failures.With(earlier...)
	result.Screen()
	tuning := &view.Tuning{Result: result, RulesPath: s.rulesPath(), Provenance: s.provenance()}
	tuning.Changes = result.Groups.Update(document, result.Failures...)
	tuning.OlderRules = len(document.Rules()) - len(result.Groups.Rules())
	for _, warning := range view.MixedHardware(s.rulesPath(), tuning.Changes) {
		s.Warn(warning)
	}
	if err := updateVariables(document, tuning); err != nil {
		return nil, err
	}
	tuning.Digest = document.Digest()
	tuning.Config, err = document.Text()
	if err == nil && len(document.Rules())+len(document.Variables()) > 0 {
		tuning.JobScript, err = s.jobScript(document)
	}
	if err != nil {
		return nil, err
	}
	writeMeasurements := func(w io.Writer) error {
		return table.WriteCSV(w, measure.Table(result.Samples, result.Failures...))
	}
	err = output.NewWriter().WriteTogether([]output.File{
		{Path: s.rulesPath(), Fill: output.Text(tuning.Config)},
		{Path: s.measurementsPath(), Fill: writeMeasurements},
		{Path: s.pagePath(), Fill: tuning.Page().Write},
	})
	if err != nil {
		return nil, err
	}
	s.Note(fmt.Sprintf("wrote %s, %s and %s", s.rulesPath(), s.measurementsPath(), s.pagePath()))
	return tuning, nil
}

// updateVariables comes after the rules have been updated.
func updateVariables(document *rules.Document, tuning *view.Tuning) error {
	before := rules.States(document.Variables())
	after := rules.States(tuning.FileVariables)
	tuning.RemovedVariables = slices.DeleteFunc(slices.Clone(before), func(v nccl.Variable) bool {
		return slices.Contains(after, v)
	})
	tuning.OlderRulesAreUnderOthers = tuning.OlderRules > 0 && !slices.Equal(before, after)
	tuning.UntriedVariables = untriedWithKept(tuning.Result)
	return document.SetVariables(tuning.FileVariables)
}

// untriedWithKept lists the file's older variables that the new ones were not validated with.
func untriedWithKept(result *search.Result) nccl.Variables {
	found := result.Variables
	if found == nil || len(found.Kept) == 0 {
		return nil
	}
	validated := found.Base.With(rules.States(found.Kept)...)
	return slices.DeleteFunc(slices.Clone(result.Under), func(v nccl.Variable) bool {
		then, _ := validated.Find(v.Name)
		return then.Value == v.Value
	})
}
