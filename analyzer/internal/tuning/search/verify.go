package search

import (
	"context"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/paired"
	"github.com/nccltune/nccltune/internal/rules"
)

const verifyLaunches = 60

// MostLaunchesToVerify is what verifying the rules of some targets could use.
func MostLaunchesToVerify(p *plan.Plan, targets []runner.Target) int {
	if p.IsBuiltIn() {
		return len(runner.ByHosts(targets))*paired.VerifyLaunches + comparisonLaunches(p)
	}
	return len(targets)*verifyLaunches + comparisonLaunches(p)
}

// Verify repeats the validation alone, for the rules of a config.
func (s *Search) Verify(ctx context.Context, targets []runner.Target, all []rules.Rule) (*Result, error) {
	const unreached = "no launch of this plan reached it"
	s.Budget.Expect(s.Budget.Launches + MostLaunchesToVerify(s.plan, targets))
	s.result.Checks = newChecks(all, unreached)
	if s.plan.IsBuiltIn() {
		if err := s.verifyInSteps(ctx, targets, all); err != nil {
			return nil, err
		}
		return &s.result, s.compareJob(ctx, all)
	}
	for i, target := range targets {
		until := s.nextWindow(len(targets) - i).to
		nodes, err := s.nodesOf(ctx, target, all)
		if runner.IgnoreBudget(err) != nil {
			return nil, err
		}
		var overall, here []*Check
		for _, c := range s.result.Checks {
			fits := s.plan.Split != "" || c.Rule.Fits(uint64(nodes), uint64(target.Hosts.Ranks()))
			if target.Job || c.Rule.Collective == target.Collective && fits {
				overall = append(overall, c)
				here = append(here, &Check{Rule: c.Rule, Status: NotTested, Why: c.Why})
			}
		}
		if err := s.validate(ctx, here, target, until); err != nil {
			return nil, err
		}
		for j, c := range here {
			overall[j].keepWorse(c)
		}
	}
	s.result.screenChecks()
	return &s.result, s.compareJob(ctx, all)
}

// nodesOf is how many nodes NCCL makes of a target's hosts. On multi-node NVLink
// they are fewer, so it takes a launch to find out if a rule depends on that.
func (s *Search) nodesOf(ctx context.Context, target runner.Target, all []rules.Rule) (int, error) {
	hosts := target.Hosts
	isForFewerNodes := func(r rules.Rule) bool {
		return r.Collective == target.Collective && r.Ranks.Contains(uint64(hosts.Ranks())) &&
			r.Nodes.Max < uint64(hosts.Count)
	}
	if target.Job || s.plan.Split != "" || !slices.ContainsFunc(all, isForFewerNodes) {
		return hosts.Count, nil
	}
	trial := runner.Trial{Target: target, Candidates: runner.NoOpRules, Observe: true, Phase: "probing"}
	outcome, err := s.Runner.Run(ctx, trial)
	if err != nil {
		return hosts.Count, err
	}
	return outcome.Timings[0].Nodes, nil
}

// keepWorse is for a rule that is checked on several shapes: its worst showing counts.
func (c *Check) keepWorse(other *Check) {
	moreRuns := c.Status == NotTested && (other.Runs > 0 || c.Runs == 0)
	if moreRuns || other.Status != NotTested && c.Status != Stale {
		*c = *other
	}
}
