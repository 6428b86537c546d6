package tuning

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/view"
	"github.com/nccltune/nccltune/internal/rules"
)

// Preview lists the kinds of command that Tune would run, and the most launches in all.
func (s *Session) Preview() (preview view.Preview, err error) {
	dir, err := filepath.Abs(s.Dir)
	if err != nil {
		return preview, err
	}
	show := func(trial runner.Trial, what string) {
		trial.Folder = runner.LaunchFolder(dir, "N")
		line := s.processes().Command(trial).Line(s.Env)
		preview.Commands = append(preview.Commands, fmt.Sprintf("# %s: %s\n%s", trial.Target, what, line))
	}
	targets, err := s.previewTargets()
	if err != nil {
		return preview, err
	}
	job := s.Plan.JobTarget()
	if s.Plan.LearnsFromJob() {
		show(runner.Trial{Target: job, Observe: true},
			"record which sizes matter; they will replace the shapes and sizes below")
	}
	most := len(preview.Commands) + search.MostLaunches(&s.Plan, targets)
	preview.MostLaunches = cmp.Or(s.Plan.Budget.Launches, most)
	some := []rules.Rule{{}}
	for _, t := range targets {
		show(runner.Trial{Target: t, Candidates: runner.NoOpRules, Observe: true}, "probe what NCCL offers and picks")
		if !t.Job {
			show(runner.Trial{Target: t, Candidates: some, Observe: true},
				"confirm that candidates run, untimed; each launch has its own rules and digest")
		}
		show(runner.Trial{Target: t, Candidates: some, Observe: t.Job},
			"time candidates, in turn with the default; later, validate the rules")
		show(runner.Trial{Target: t, NoTuner: true, Observe: t.Job}, "validate against what ran before")
	}
	if s.Plan.Job.Metric != "" {
		show(runner.Trial{Target: job, Candidates: some}, fmt.Sprintf("%d runs with the rules", s.Plan.Job.Runs))
		show(runner.Trial{Target: job, NoTuner: true}, fmt.Sprintf("%d runs with no plugin", s.Plan.Job.Runs))
	}
	return preview, nil
}

// previewTargets assumes one node of 8 GPUs where only a run of the job would tell.
func (s *Session) previewTargets() ([]runner.Target, error) {
	if s.Plan.LearnsFromJob() && len(s.Plan.Shapes) == 0 {
		return s.plannedTargets([]runner.Hosts{{Count: 1, GPUs: 8}}), nil
	}
	w, err := s.readWorkload(s.Plan.Workload)
	if err != nil {
		return nil, err
	}
	return s.targets(w)
}
