package tuning

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/variables"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/analyzer/internal/workload/analysis"
	"github.com/nccltune/nccltune/analyzer/internal/workload/read"
	"github.com/nccltune/nccltune/internal/rules"
)

// Tune runs the whole loop. If ctx ends, the same call resumes it.
func (s *Session) Tune(ctx context.Context) (*search.Result, error) {
	w, err := s.readWorkload(s.Plan.Workload)
	if err != nil {
		return nil, err
	}
	if err := s.checkOutputs(w); err != nil { // before the hours are spent
		return nil, err
	}
	if err := s.open(ctx, s.Dir); err != nil {
		return nil, err
	}
	defer s.journal.Close()
	if (s.Plan.Job.Sweep || s.Plan.LearnsFromJob()) && s.recordingChangesJob() {
		s.Note(launch.AllGatherVNote)
	}
	if s.Plan.LearnsFromJob() {
		w, err = s.recordJob(ctx)
		if err != nil {
			return nil, err
		}
	}
	targets, err := s.targets(w)
	if err != nil {
		return nil, err
	}
	result, err := s.tuneVariablesAndRules(ctx, w, targets)
	if err != nil {
		return nil, err
	}
	if !s.Plan.SearchesVariables() {
		result.ShareOfSends = shareOfSends(cmp.Or(w, s.sweptWorkload()))
	}
	return s.finish(result), nil
}

// tuneVariablesAndRules searches variables if the plan asks, and then rules under all that the file will have.
func (s *Session) tuneVariablesAndRules(
	ctx context.Context, w *workload.Workload, targets []runner.Target,
) (*search.Result, error) {
	document, err := rules.OpenDocument(s.rulesPath())
	if err != nil {
		return nil, err
	}
	forFile := document.Variables()
	if older := s.unsearched(forFile); len(older) > 0 {
		s.Note(fmt.Sprintf("every launch runs under the variables of %s: %s", s.rulesPath(), older))
	}
	var found *variables.Findings
	if s.Plan.SearchesVariables() {
		found, forFile, err = s.tuneVariables(ctx, w, forFile, targets)
		if err != nil {
			return nil, err
		}
	}
	under := s.measuredCommand().InEffect(forFile)
	s.search.RunUnder(under)
	result := &search.Result{}
	if len(targets) > 0 && (found == nil || found.HasTunableCalls) {
		result, err = s.search.Tune(ctx, targets, optimize.Uses(w))
	}
	if err != nil && ctx.Err() == nil && found != nil && len(found.Kept) > 0 {
		result = &search.Result{RulesErr: fmt.Errorf("the variables are delivered, but no rule: %w", err)}
	} else if err != nil {
		return nil, err
	}
	result.Variables = found
	result.FileVariables = forFile
	result.Under = under
	return result, nil
}

// sweptWorkload is that of a job sweep's first run, or nil. The sweep has reported whatever is wrong with it.
func (s *Session) sweptWorkload() *workload.Workload {
	if !s.Plan.Job.Sweep || len(s.witness.logs) == 0 {
		return nil
	}
	first := runner.Folder(filepath.Dir(s.witness.logs[0]))
	w, _ := read.Workload([]string{first.Recording()}, read.Options{}, analysis.New(analysis.Options{}))
	return w
}

// readWorkload is nil for no paths, and for a sweep of the job, which needs none.
func (s *Session) readWorkload(paths []string) (*workload.Workload, error) {
	if len(paths) == 0 || s.Plan.Job.Sweep {
		return nil, nil
	}
	w, err := read.Workload(paths, read.Options{}, analysis.New(analysis.Options{}))
	if err != nil {
		return nil, err
	}
	for _, p := range w.Warnings {
		s.Warn(p)
	}
	return w, nil
}

func (s *Session) recordJob(ctx context.Context) (*workload.Workload, error) {
	s.search.Budget.Expect(1 + search.MostLaunches(&s.Plan, []runner.Target{s.Plan.JobTarget()}))
	trial := runner.Trial{Target: s.Plan.JobTarget(), Observe: true, Phase: "recording"}
	trial.LogsSetup = s.Plan.SearchesVariables()
	outcome, err := s.search.Runner.Run(ctx, trial)
	if err != nil {
		return nil, err
	}
	return s.readWorkload([]string{outcome.Folder.Recording()})
}
