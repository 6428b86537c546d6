// Package tuning drives `tune` and `tune verify`: it opens the journal, learns
// what to tune, hands a runner to the search, and delivers the files.
package tuning

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner/process"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Session is one use of a plan.
type Session struct {
	Plan plan.Plan
	// PlanPath is the file that it was read from, if any.
	PlanPath string
	Library  string
	Env      launch.Environment
	// Baseline is the tuner that the user had, and that gains are measured against.
	Baseline launch.Baseline
	// Dir holds the journal, each launch's files, and the results.
	Dir string
	// RulesPath is where the rules go. The default is in Dir.
	RulesPath string
	Restart   bool
	// None of these may be nil.
	Progress func(Progress)
	Warn     func(diag.Problem)
	Note     func(string)

	builtIn          process.BuiltIn
	ncclRelease      string // that of the built-in benchmark's library, if this node has it
	baselineIsChosen bool
	warnedOfTuner    bool
	health           healthChecks
	warned           []diag.Problem
	journal          *runner.Journal
	search           *search.Search
	witness          witness
}

// Progress is reported before each launch.
type Progress struct {
	What           string
	Launches, Most int
	// Left is 0 until it can be told.
	Left time.Duration
}

// stalePath is left by a verification that found rules stale: the cluster is no
// longer the one that the journal measured.
func stalePath(dir string) string { return filepath.Join(dir, "stale") }

func (s *Session) processes() *process.Runner {
	return &process.Runner{Plan: &s.Plan, Library: s.Library, Env: s.Env, BuiltIn: s.builtIn, Baseline: s.Baseline}
}

// open builds the search on the journal of a folder. The caller closes the journal.
func (s *Session) open(ctx context.Context, dir string) error {
	dir, err := filepath.Abs(dir) // ranks may start in other folders
	if err != nil {
		return err
	}
	identity := s.identity()
	s.journal, err = runner.OpenJournal(dir, identity, s.Restart)
	if err != nil {
		return err
	}
	if s.journal.HasFormerSetup {
		s.resumeAgainstPlainNCCL(dir)
	}
	s.journal.Runner = runner.Func(s.launch)
	s.witness = witness{Runner: s.journal}
	s.search = search.New(&s.Plan, &s.witness, s.Warn)
	s.search.Merge = s.mergedRules
	s.search.Budget.Deadline = s.deadline(ctx)
	s.search.Budget.Stored = s.journal.Seconds()

	if _, err := os.Stat(stalePath(dir)); err == nil && !s.journal.IsEmpty() {
		const cause = "`tune verify` has found stale rules since these launches were measured"
		stale := diag.Problem{File: dir, Cause: cause, Cure: "use --restart to measure afresh"}
		return errors.Join(stale, s.journal.Close())
	}
	_ = os.Remove(stalePath(dir)) // there is usually none
	if s.journal.Rescoped {
		const cause = "the plan has changed, and the launches that it still asks for are reused"
		s.Warn(diag.Problem{File: dir, Cause: cause, Cure: "use --restart to measure everything afresh"})
	}
	if s.journal.OtherNodes != "" {
		s.warnOfOtherNodes(dir, s.journal.OtherNodes, identity.Nodes)
	}
	if change := s.journal.Origins.ChangeTo(measure.Origin{NCCLVersion: s.ncclRelease}); change != "" {
		cause := "these launches are of another release: " + change
		s.Warn(diag.Problem{File: dir, Cause: cause, Cure: "use --restart to measure afresh"})
	}
	if err := s.trackFailures(dir); err != nil {
		return errors.Join(err, s.journal.Close())
	}
	s.warnOfEnvironment()
	return nil
}

// launch runs a trial that the journal does not have.
func (s *Session) launch(ctx context.Context, trial runner.Trial) (runner.Outcome, error) {
	budget := s.search.Budget
	budget.Stored = 0 // the journal has no more of this search
	s.Progress(Progress{trial.Describe() + ": " + trial.Phase, budget.Launches, budget.Most, budget.TimeLeft()})
	defer s.warnOfDisplacedTuner(trial.Folder)
	outcome, err := s.runAndCheckHealth(ctx, trial)
	s.checkHosts(trial, outcome)
	return outcome, err
}

// recordingChangesJob reports whether the job's recorded runs get a variable that it does not set.
func (s *Session) recordingChangesJob() bool {
	_, setByCommand := launch.Assigned(s.Plan.Job.Command, launch.AllGatherVVariable)
	return !setByCommand && launch.Plugin{Profile: true}.DisablesAllGatherV(s.Env)
}

// mergedRules are those that Deliver would write for a result.
func (s *Session) mergedRules(result *search.Result) []rules.Rule {
	document, err := rules.OpenDocument(s.rulesPath())
	if err != nil { // it opened before the search, and Deliver reports that it no longer does
		return result.Groups.Rules()
	}
	result.Groups.Update(document, result.Failures...)
	return document.Rules()
}

// finish adds what the search does not know.
func (s *Session) finish(result *search.Result) *search.Result {
	s.warnIfCutShort()
	result.Launches = s.search.Budget.Launches
	result.Seconds = s.search.Budget.Seconds
	result.Baseline = s.Baseline.Path
	result.BaselineDigest = s.Baseline.Digest
	result.Resumed = s.journal.Resumed
	if result.Variables != nil {
		result.Samples = append(result.Variables.Samples, result.Samples...)
	}
	hasRules := len(result.Groups)+len(result.Checks) > 0
	restsOnMetric := s.Plan.Job.Metric != "" && result.Variables != nil && !hasRules // whose runs are not recorded
	if s.Plan.Job.Sweep && s.recordingChangesJob() && !restsOnMetric {
		result.TimedUnder = launch.AllGatherVVariable + "=0"
	}
	return result
}
