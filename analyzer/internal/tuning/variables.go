package tuning

import (
	"context"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/catalogue"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/variables"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// measuredCommand is the user's part of what the launches run.
func (s *Session) measuredCommand() launch.Command {
	if s.Plan.Job.Sweep {
		return launch.NewCommand(s.Plan.Job.Command, s.Env)
	}
	return launch.NewCommand(slices.Concat(s.Plan.Launcher, s.Plan.Benchmark), s.Env)
}

// ownVariables are those that the launches would have without nccltune.
func (s *Session) ownVariables() (own nccl.Variables, fixed []string) {
	return launch.OwnVariables(s.measuredCommand(), s.Plan.VariedNames()...)
}

// maySearch reports whether the plan could search a variable, on some cluster.
func (s *Session) maySearch(v rules.Variable) bool {
	_, listed := catalogue.Find(v.Name)
	isVaried := slices.Contains(s.Plan.VariedNames(), v.Name)
	return isVaried || s.Plan.Variables && (listed || v.Unset && catalogue.MayUnset(v.Name))
}

// unsearched are the file's variables that every launch of a tuning runs under.
func (s *Session) unsearched(stored []rules.Variable) nccl.Variables {
	return s.measuredCommand().InEffect(slices.DeleteFunc(slices.Clone(stored), s.maySearch))
}

// tuneVariables searches under the file's other variables. It returns all that the file is to have.
// The file's say on a searched variable plays no part, so that a finished tuning is read back the same.
func (s *Session) tuneVariables(
	ctx context.Context, w *workload.Workload, stored []rules.Variable, ruleTargets []runner.Target,
) (*variables.Findings, []rules.Variable, error) {
	targets, err := s.targetsForVariables(w)
	if err != nil {
		return nil, nil, err
	}
	request := search.VariablesRequest{Targets: targets, Workload: optimize.Uses(w)}
	request.User, request.Fixed = s.ownVariables()
	if len(ruleTargets) > 0 {
		request.LaunchesForRules = search.MostLaunches(&s.Plan, ruleTargets)
	}
	s.search.RunUnder(s.unsearched(stored))
	found, err := s.search.TuneVariables(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	for i := range found.Kept {
		found.Kept[i].Evidence.Calls = plan.FormatTargets(targets)
	}
	return found, s.mergeVariables(stored, found, targets), nil
}

// mergeVariables takes an older variable out only if it failed, or if the search covered it and its calls, and
// had an answer. One that the user has set was what the search started from, so it stays unless it is replaced.
func (s *Session) mergeVariables(
	stored []rules.Variable, found *variables.Findings, targets []runner.Target,
) []rules.Variable {
	own, _ := s.ownVariables()
	kept := rules.States(found.Kept)
	goes := func(old rules.Variable) bool {
		_, isReplaced := kept.Find(old.Name)
		mine, _ := own.Find(old.Name)
		isRefuted := found.Covers(old.Name) && s.repeatsCallsOf(old, targets) && !old.HoldsWith(mine.Value)
		return isReplaced || isRefuted || found.HasFailed(old.Variable)
	}
	return append(slices.DeleteFunc(slices.Clone(stored), goes), found.Kept...)
}

// repeatsCallsOf reports whether some targets have each collective and shape that a variable was
// judged on. The job itself stands for any.
func (s *Session) repeatsCallsOf(old rules.Variable, targets []runner.Target) bool {
	judged, _ := s.Plan.ParseTargets(old.Evidence.Calls) // calls that cannot be read protect nothing
	for _, then := range judged {
		repeats := func(now runner.Target) bool {
			return now.Job || now.Hosts == then.Hosts && now.Collective == then.Collective
		}
		if !slices.ContainsFunc(targets, repeats) {
			return false
		}
	}
	return true
}

// shareOfSends is the part of a workload's time that only variables can reach.
func shareOfSends(w *workload.Workload) (share float64) {
	if w == nil || w.Total.Micros == 0 {
		return 0
	}
	for _, g := range w.Groups {
		if !g.Collective.Tunable() && g.Ranks != 1 {
			share += g.Micros / w.Total.Micros
		}
	}
	return share
}
