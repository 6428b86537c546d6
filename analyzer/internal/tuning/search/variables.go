package search

import (
	"context"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/variables"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// This file hands the first level of candidates to package variables. Rules are the second.

// A VariablesRequest is what to judge variables on, and what the user has.
type VariablesRequest struct {
	Targets  []runner.Target
	Workload []optimize.Use
	User     nccl.Variables
	Fixed    []string
	// LaunchesForRules is the most that the work on rules could use afterwards.
	LaunchesForRules int
}

// RunUnder sets some variables in every launch from now on, on both sides of each comparison.
func (s *Search) RunUnder(all nccl.Variables) { s.under.Variables = all }

// TuneVariables comes before Tune.
func (s *Search) TuneVariables(ctx context.Context, r VariablesRequest) (*variables.Findings, error) {
	return variables.Search(ctx, s.variablesRequest(r, variables.MostLaunches(s.plan, r.Targets)))
}

// VerifyVariables comes before Verify.
func (s *Search) VerifyVariables(
	ctx context.Context, r VariablesRequest, stored []rules.Variable,
) (*variables.Findings, error) {
	return variables.Verify(ctx, s.variablesRequest(r, variables.MostLaunchesToVerify(s.plan, r.Targets)), stored)
}

// variablesRequest shares a budget by what each level could use, but keeps most of it for the variables.
func (s *Search) variablesRequest(r VariablesRequest, launches int) variables.Request {
	const leastForRules = 0.2
	const mostForRules = 0.4
	rulesShare := 0.0
	if r.LaunchesForRules > 0 {
		share := float64(r.LaunchesForRules) / float64(launches+r.LaunchesForRules)
		rulesShare = min(max(share, leastForRules), mostForRules)
	}
	s.Budget.Expect(s.Budget.Launches + launches + r.LaunchesForRules)
	return variables.Request{
		Runner: s.shaper, Budget: s.Budget, Plan: s.plan, Warn: s.warn,
		RulesShare: rulesShare,
		Targets:    r.Targets, Workload: r.Workload, User: r.User, Fixed: r.Fixed, Base: s.under.Variables,
	}
}

// labelSamples says what the samples of the rules were measured under.
func (s *Search) labelSamples(samples []measure.Sample) {
	under := s.under.Variables.String()
	for i := range samples {
		samples[i].Variables = under
	}
}
