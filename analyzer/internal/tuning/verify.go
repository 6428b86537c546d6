package tuning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/variables"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// Verify repeats the validation alone, for the rules of a config.
func (s *Session) Verify(ctx context.Context, config *rules.Config) (*search.Result, error) {
	targets := s.targetsToVerify(config.Rules)
	if len(targets) == 0 && (len(config.Rules) > 0 || len(config.Variables) == 0) {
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
	result, err := s.verifyVariablesAndRules(ctx, config, targets)
	if err != nil {
		return nil, err
	}
	if result.Count(search.Stale) > 0 || result.Variables.IsStale() {
		text := fmt.Sprintf("Rules of %s have gone stale.\n", config.Path)
		if err := output.NewWriter(config.Path, s.PlanPath).WriteText(stalePath(s.Dir), text); err != nil {
			return nil, err
		}
	}
	s.noteSlowdowns(config, result)
	// The next verification must be fresh; only an interrupted one resumes.
	return s.finish(result), s.journal.Discard()
}

// verifyVariablesAndRules verifies the variables, and then the rules under them.
func (s *Session) verifyVariablesAndRules(
	ctx context.Context, config *rules.Config, targets []runner.Target,
) (result *search.Result, err error) {
	if len(config.Rules) == 0 && len(config.Variables) > 0 {
		targets = nil
	}
	var found *variables.Findings
	if len(config.Variables) > 0 {
		found, err = s.verifyVariables(ctx, config, targets)
		if err != nil {
			return nil, err
		}
	}
	under := s.measuredCommand().InEffect(config.Variables)
	s.search.RunUnder(under)
	result = &search.Result{}
	if len(targets) > 0 && !found.EndedInFailure() {
		result, err = s.search.Verify(ctx, targets, config.Rules)
		if err != nil {
			return nil, err
		}
	}
	result.Variables = found
	result.Under = under
	return result, nil
}

// targetsToVerify has the plan's shapes that a rule may be for, or else the rules' own.
func (s *Session) targetsToVerify(all []rules.Rule) (targets []runner.Target) {
	if s.Plan.Job.Sweep {
		return []runner.Target{s.Plan.JobTarget()}
	}
	var w *workload.Workload
	if len(s.Plan.Shapes) == 0 || s.Plan.IsBuiltIn() {
		w, _ = s.readWorkload(s.Plan.Workload) // only a hint of the hosts and the datatype, so it may be gone by now
	}
	for _, r := range all {
		shapes := s.Plan.Shapes
		if len(shapes) == 0 && r.Nodes.Min == r.Nodes.Max && r.Ranks.Min == r.Ranks.Max {
			nodes := int(r.Nodes.Min)
			ranks := int(r.Ranks.Min)
			shapes = s.shapesFor(cmp.Or(r.Evidence.Hosts, recordedHosts(w, nodes, ranks), nodes), ranks)
		}
		for _, hosts := range shapes {
			target := s.Plan.Target(hosts, r.Collective)
			target.Datatype = s.datatypeOf(w, r.Collective, hosts.Ranks())
			// NCCL may make fewer nodes of the hosts, but never more.
			mayFit := r.Ranks.Contains(uint64(hosts.Ranks())) && r.Nodes.Min <= uint64(hosts.Count)
			if (mayFit || s.Plan.Split != "") && s.sendsAnything(target) && !slices.Contains(targets, target) {
				targets = append(targets, target)
			}
		}
	}
	return targets
}

func (s *Session) verifyVariables(
	ctx context.Context, config *rules.Config, ruleTargets []runner.Target,
) (*variables.Findings, error) {
	w, err := s.readWorkload(s.Plan.Workload)
	if err != nil {
		return nil, err
	}
	targets, err := s.targetsToVerifyVariables(config, w, ruleTargets)
	if err != nil {
		return nil, err
	}
	request := search.VariablesRequest{Targets: targets, Workload: optimize.Uses(w)}
	if len(ruleTargets) > 0 {
		request.LaunchesForRules = search.MostLaunchesToVerify(&s.Plan, ruleTargets)
	}
	return s.search.VerifyVariables(ctx, request, config.Variables)
}

// targetsToVerifyVariables are those that the plan names, or else those that the variables were judged on.
func (s *Session) targetsToVerifyVariables(
	config *rules.Config, w *workload.Workload, ruleTargets []runner.Target,
) (targets []runner.Target, err error) {
	if s.Plan.Job.Sweep || w != nil || len(s.Plan.Shapes) > 0 && len(s.Plan.Collectives) > 0 {
		return s.targetsForVariables(w)
	}
	for _, v := range config.Variables {
		judged, err := s.Plan.ParseTargets(v.Evidence.Calls)
		if err != nil {
			return nil, diag.At(config.Path, v.Line, err)
		}
		for _, t := range judged {
			targets = appendOnShapes(targets, t, s.Plan.Shapes)
		}
	}
	switch {
	case len(targets) > 0:
		return targets, nil
	case len(ruleTargets) > 0:
		return ruleTargets, nil
	case len(s.Plan.Shapes) > 0:
		return s.targetsForVariables(nil)
	}
	return nil, diag.At(config.Path, 0, errors.New("nothing says what its variables were judged on; "+
		"give --shapes and --collectives, or the job with --job-sweep"))
}

// appendOnShapes adds a target once for each shape, or as it is if there is none.
func appendOnShapes(targets []runner.Target, t runner.Target, shapes []runner.Hosts) []runner.Target {
	if len(shapes) == 0 {
		shapes = []runner.Hosts{t.Hosts}
	}
	for _, hosts := range shapes {
		t.Hosts = hosts
		if !slices.Contains(targets, t) {
			targets = append(targets, t)
		}
	}
	return targets
}
