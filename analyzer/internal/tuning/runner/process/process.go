// Package process is the runner that starts processes: the built-in benchmark, nccl-tests, or
// the user's job. It forces candidates through the plugin, so that what is measured is what ships.
package process

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Runner launches as a plan says.
type Runner struct {
	Plan     *plan.Plan
	Library  string
	Env      launch.Environment
	BuiltIn  BuiltIn
	Baseline launch.Baseline
	// LogsHealth has NCCL print all that the checks of its set-up read.
	LogsHealth bool
}

// Run needs a trial with a folder.
func (r *Runner) Run(ctx context.Context, trial runner.Trial) (runner.Outcome, error) {
	if trial.Conduct != nil {
		return r.runInRounds(ctx, trial)
	}
	var outcome runner.Outcome
	if err := r.prepare(trial); err != nil {
		return outcome, err
	}
	start := time.Now()
	err := execute(ctx, r.Command(trial), trial.Folder.Log(), r.timeout(trial), &outcome)
	outcome.Seconds = time.Since(start).Seconds()
	if err != nil {
		return outcome, err
	}
	if err := r.read(trial, &outcome); err != nil {
		return outcome, err
	}
	// Under the user's own variables, the job gave a metric.
	if !outcome.Failed() && trial.TriesVariables && r.lacksMetric(trial, &outcome) {
		outcome.Fail(runner.NoResults, "printed no number that matches "+diag.Quote(r.Plan.Job.Metric))
	}
	if outcome.Failed() {
		outcome.LogTail = logTail(trial.Folder.Log())
		return outcome, nil
	}
	if cause, cure := r.checkSetUp(trial, &outcome); cause != "" {
		return outcome, diag.Problem{File: trial.Folder.Log(), Cause: cause, Cure: cure}
	}
	return outcome, nil
}

func (r *Runner) prepare(trial runner.Trial) error {
	folder := string(trial.Folder) // which an interrupted launch may have left
	if err := errors.Join(os.RemoveAll(folder), os.MkdirAll(folder, 0o777)); err != nil {
		return err
	}
	if len(trial.Candidates) > 0 {
		if err := writeRules(trial.Folder.Rules(), trial.Candidates); err != nil {
			return err
		}
	}
	if !trial.IsBuiltIn() {
		return nil
	}
	if trial.Hosts.Count > 1 && len(r.Plan.Launcher) == 0 {
		return errors.New("the shape " + trial.Hosts.String() + " has several nodes; give --launcher mpirun or srun")
	}
	return r.writeScript(trial)
}

func writeRules(path string, candidates []rules.Rule) error {
	text, _, err := runner.FormatRules(candidates)
	if err != nil {
		return err
	}
	return output.NewWriter().WriteText(path, text)
}

func (r *Runner) lacksMetric(trial runner.Trial, outcome *runner.Outcome) bool {
	return trial.Job && r.Plan.Job.Metric != "" && outcome.Metric == 0
}

// checkSetUp finds what no other candidate would mend, in a launch that ended well.
func (r *Runner) checkSetUp(trial runner.Trial, outcome *runner.Outcome) (cause, cure string) {
	var ranks layout
	if trial.Observe && !trial.Job {
		ranks = readLayout(trial.Folder.Log())
		outcome.Hosts = len(ranks.hosts)
	}
	asked := slices.ContainsFunc(outcome.Seen, func(seen measure.Observation) bool { return seen.Asked })
	switch {
	case ranks.misread != "":
		return "nccl-tests says " + diag.Quote(ranks.misread),
			"correct --datatype or --arguments, or build nccl-tests with a CUDA that has the type"
	case r.lacksMetric(trial, outcome) && (asked || trial.NoTuner || !trial.Observe):
		return "the job's output has no number that matches " + diag.Quote(r.Plan.Job.Metric), "correct the metric"
	case trial.LogsSetup: // no tuner is loaded, and the search for variables sees what was timed
	case !asked && ranks.count == 1:
		return "the benchmark ran as one rank, and NCCL asks no tuner then",
			"build nccl-tests with MPI=1, against the MPI that the launcher starts"
	case !asked && trial.Observe && !trial.NoTuner && countRecorders(trial.Folder) > 0:
		return "the plugin was loaded, but no call reached it: a tuner never sees all-to-all, send and receive, " +
				"or symmetric-memory kernels", "rules can only help all-reduce or the like on ordinary buffers; " +
				"for the rest, add --variables"
	case !asked && trial.Observe && !trial.NoTuner:
		return "the plugin recorded no call, so NCCL did not load it or its node cannot write to this folder",
			"run `nccltune doctor` through the same launcher, and keep --dir on a file system that every node shares"
	case asked && !trial.Job && len(r.Plan.Launcher) > 0 &&
		countRecorders(trial.Folder) < max(outcome.Seen[0].Nodes, ranks.processes()):
		return "the plugin recorded on only some of the ranks, and those without it would hang the others",
			"run `nccltune doctor` through the same launcher, or put {env} in it"
	case trial.Job && trial.Observe && r.Plan.Job.Sweep && len(outcome.Timings) == 0:
		return "no call of the job could be timed: " + runner.DescribeUntuned(outcome.Seen),
			"tuning on a job needs NCCL 2.27 or later, and a few steps; else tune with --benchmark"
	}
	return "", ""
}

// countRecorders counts the processes that loaded the tuner.
func countRecorders(folder runner.Folder) int {
	found, _ := calllog.Find(folder.Recording())
	return len(found.Calls)
}
