package tuning

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/paired"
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
	some := []rules.Rule{{}}
	if s.Plan.IsBuiltIn() {
		previewSteps(targets, some, show)
		targets = nil
	}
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

// previewSteps shows the launches of the built-in benchmark, whose steps are in each one's folder.
func previewSteps(targets []runner.Target, some []rules.Rule, show func(runner.Trial, string)) {
	for _, shape := range runner.ByHosts(targets) {
		t := shape[0]
		plain := []runner.Step{{Setting: nccl.DefaultSetting, Calls: 1}}
		show(runner.Trial{Target: t, Steps: []runner.Step{{Setting: nccl.DefaultSetting, Baseline: true}}},
			"time candidates of every collective, in turn with the baseline; later, validate the rules")
		show(runner.Trial{Target: t, Steps: plain, Candidates: some}, "load the rules as a job does")
		show(runner.Trial{Target: t, Steps: plain, NoTuner: true}, "run with no rules")
	}
}

// estimate assumes a cluster, and that the search uses every launch that it may.
func (s *Session) estimate(preview *view.Preview, targets, forVariables []runner.Target) {
	const (
		startSeconds, latencyMicros, busGBps = 30, 30, 100
		callsOfNCCLTests                     = 2 * 26
	)
	preview.Assumes = fmt.Sprintf("%d s to start a launch and %d GB/s of bus bandwidth", startSeconds, busGBps)
	jobRuns := search.MostLaunches(&s.Plan, nil)
	launches := search.MostLaunches(&s.Plan, targets) - jobRuns
	if len(forVariables) > 0 {
		jobRuns += variables.MostLaunches(&s.Plan, nil)
		launches += variables.MostLaunches(&s.Plan, forVariables) - variables.MostLaunches(&s.Plan, nil)
		targets = forVariables
	}
	if s.Plan.LearnsFromJob() {
		jobRuns++
	}
	if s.Plan.Job.Sweep {
		jobRuns = preview.MostLaunches
		targets = nil
	}
	preview.JobRuns = min(jobRuns, preview.MostLaunches)
	inCalls := 0.0
	for _, t := range targets {
		for _, bytes := range t.Sizes() {
			calls := callsOfNCCLTests
			if s.Plan.IsBuiltIn() {
				calls = paired.UsualCalls(bytes)
			}
			micros := latencyMicros + float64(bytes)*t.Collective.BusFactor(t.Hosts.Ranks())/busGBps/1000
			inCalls += float64(calls) * micros / 1e6
		}
	}
	kinds := len(targets)
	if s.Plan.IsBuiltIn() {
		kinds = len(runner.ByHosts(targets))
	}
	launches = min(launches, preview.MostLaunches-preview.JobRuns)
	preview.Seconds = math.Round(float64(launches) * (startSeconds + inCalls/float64(max(kinds, 1))))
	if s.Plan.Budget.Time > 0 {
		preview.Seconds = min(preview.Seconds, s.Plan.Budget.Time.Seconds())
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
