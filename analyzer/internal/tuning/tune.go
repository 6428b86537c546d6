package tuning

import (
	"context"
	"fmt"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/analyzer/internal/workload/analysis"
	"github.com/nccltune/nccltune/analyzer/internal/workload/read"
	"github.com/nccltune/nccltune/internal/diag"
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
	result, err := s.search.Tune(ctx, targets, optimize.Uses(w))
	if err != nil {
		return nil, err
	}
	return s.finish(result), nil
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
	outcome, err := s.search.Runner.Run(ctx, trial)
	if err != nil {
		return nil, err
	}
	return s.readWorkload([]string{outcome.Folder.Recording()})
}

// Verify repeats the validation alone, for the rules of a config.
func (s *Session) Verify(ctx context.Context, config *rules.Config) (*search.Result, error) {
	targets := s.targetsToVerify(config.Rules)
	if len(targets) == 0 {
		const cause = "no rule is for a shape that can be launched"
		return nil, diag.Problem{File: config.Path, Cause: cause, Cure: "give --shapes"}
	}
	if err := s.open(ctx, s.inDir("verify")); err != nil {
		return nil, err
	}
	defer s.journal.Close()
	if s.Plan.Job.Sweep && s.recordingChangesJob() {
		s.Note(launch.AllGatherVNote)
	}
	result, err := s.search.Verify(ctx, targets, config.Rules)
	if err != nil {
		return nil, err
	}
	if result.Count(search.Stale) > 0 {
		text := fmt.Sprintf("Rules of %s have gone stale.\n", config.Path)
		if err := output.NewWriter(config.Path, s.PlanPath).WriteText(stalePath(s.Dir), text); err != nil {
			return nil, err
		}
	}
	s.noteSlowdowns(config, result)
	// The next verification must be fresh; only an interrupted one resumes.
	return s.finish(result), s.journal.Discard()
}
