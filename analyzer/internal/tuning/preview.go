package tuning

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/variables"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/view"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Preview lists the kinds of command that Tune would run, and the most launches in all.
func (s *Session) Preview() (preview view.Preview, err error) {
	dir, err := filepath.Abs(s.Dir)
	if err != nil {
		return preview, err
	}
	document, err := rules.OpenDocument(s.rulesPath())
	if err != nil {
		return preview, err
	}
	show := func(trial runner.Trial, what string) {
		trial.Variables = s.unsearched(document.Variables())
		trial.Folder = runner.LaunchFolder(dir, "N")
		line := s.processes().Command(trial).Line(s.Env)
		preview.Commands = append(preview.Commands, fmt.Sprintf("# %s: %s\n%s", trial.Describe(), what, line))
	}
	targets, forVariables, err := s.previewTargets()
	if err != nil {
		return preview, err
	}
	job := s.Plan.JobTarget()
	if s.Plan.LearnsFromJob() {
		show(runner.Trial{Target: job, Observe: true},
			"record which sizes matter; they will replace the shapes and sizes below")
	}
	most := len(preview.Commands) + search.MostLaunches(&s.Plan, targets)
	for _, trial := range variables.Trials(&s.Plan, forVariables) {
		show(trial, "read NCCL's set-up; then again under each set of variables, and to validate the best")
	}
	if len(forVariables) > 0 {
		most += variables.MostLaunches(&s.Plan, forVariables)
	}
	preview.MostLaunches = cmp.Or(s.Plan.Budget.Launches, most)
	s.estimate(&preview, targets, forVariables)
	someRules := []rules.Rule{{}}
	if s.Plan.IsBuiltIn() {
		previewSteps(targets, someRules, show)
		targets = nil
	}
	for _, t := range targets {
		show(runner.Trial{Target: t, Candidates: runner.NoOpRules, Observe: true}, "probe what NCCL offers and picks")
		if !t.Job {
			show(runner.Trial{Target: t, Candidates: someRules, Observe: true},
				"confirm that candidates run, untimed; each launch has its own rules and digest")
		}
		show(runner.Trial{Target: t, Candidates: someRules, Observe: t.Job},
			"time candidates, in turn with the default; later, validate the rules")
		show(runner.Trial{Target: t, NoTuner: true, Observe: t.Job}, "validate against what ran before")
	}
	if s.Plan.Job.Metric != "" {
		show(runner.Trial{Target: job, Candidates: someRules}, fmt.Sprintf("%d runs with the rules", s.Plan.Job.Runs))
		show(runner.Trial{Target: job, NoTuner: true}, fmt.Sprintf("%d runs with no plugin", s.Plan.Job.Runs))
	}
	return preview, nil
}

// previewSteps shows the launches of the built-in benchmark, whose steps are in each one's folder.
func previewSteps(targets []runner.Target, someRules []rules.Rule, show func(runner.Trial, string)) {
	for _, shape := range runner.ByHosts(targets) {
		t := shape[0]
		plain := []runner.Step{{Setting: nccl.DefaultSetting, Calls: 1}}
		show(runner.Trial{Target: t, Steps: []runner.Step{{Setting: nccl.DefaultSetting, Baseline: true}}},
			"time candidates of every collective, in turn with the baseline; later, validate the rules")
		show(runner.Trial{Target: t, Steps: plain, Candidates: someRules}, "load the rules as a job does")
		show(runner.Trial{Target: t, Steps: plain, NoTuner: true}, "run with no rules")
	}
}

// previewTargets assumes one node of 8 GPUs where only a run of the job would tell.
func (s *Session) previewTargets() (forRules, forVariables []runner.Target, err error) {
	if s.Plan.LearnsFromJob() && len(s.Plan.Shapes) == 0 {
		assumed := *s
		assumed.Plan.Shapes = []runner.Hosts{{Count: 1, GPUs: 8}}
		return assumed.previewTargets()
	}
	w, err := s.readWorkload(s.Plan.Workload)
	if err != nil {
		return nil, nil, err
	}
	forRules, err = s.targets(w)
	if err == nil && s.Plan.SearchesVariables() {
		forVariables, err = s.targetsForVariables(w)
	}
	return forRules, forVariables, err
}
