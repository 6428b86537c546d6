package search

import (
	"context"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/paired"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// This file hands the built-in benchmark's targets to package paired, and adds
// its findings to the result.

// ByHosts sorts targets into those that share a launch of the built-in benchmark.
func ByHosts(targets []runner.Target) (shapes [][]runner.Target) {
	for _, t := range targets {
		i := slices.IndexFunc(shapes, func(shape []runner.Target) bool { return shape[0].Hosts == t.Hosts })
		if i < 0 {
			i = len(shapes)
			shapes = append(shapes, nil)
		}
		shapes[i] = append(shapes[i], t)
	}
	return shapes
}

func (s *Search) request(targets []runner.Target, shapesLeft int) paired.Request {
	return paired.Request{
		Runner: s.shaper, Budget: s.Budget, Until: s.nextWindow(shapesLeft).to,
		Plan: s.plan, Options: s.options, Warn: s.warn, Targets: targets,
	}
}

// tuneInSteps returns the samples.
func (s *Search) tuneInSteps(ctx context.Context, targets []runner.Target) (samples []measure.Sample, err error) {
	shapes := ByHosts(targets)
	for i, shape := range shapes {
		found, err := paired.Tune(ctx, s.request(shape, len(shapes)-i))
		if err != nil {
			return nil, err
		}
		for j, c := range found.Collectives {
			s.addGroup(shape[j], c, found)
			samples = append(samples, c.Samples...)
		}
	}
	return samples, nil
}

func (s *Search) addGroup(target runner.Target, c paired.Collective, found *paired.Findings) {
	for _, f := range found.Failed {
		if c.Collective.CanRun(f.Pair) {
			s.ban(c.Shape, nccl.Setting{Pair: f.Pair}, f.Why)
		}
	}
	for _, r := range c.Withheld {
		s.skip(c.Shape, r.Setting, r.Why)
	}
	if c.Unmeasured != nil {
		s.result.Unmeasured = append(s.result.Unmeasured, *c.Unmeasured)
	} else {
		s.noteTooLarge(c)
	}
	if !found.Complete {
		s.result.Unfinished = append(s.result.Unfinished, target.String())
	}
	sets, _ := curves.Estimate(c.Levelled, measure.Latency)
	for _, g := range optimize.Choose(sets, s.options) {
		g.Skipped = s.skipped[g.Shape]
		g.Unsettled = !found.Complete || c.TooNoisy || c.Unmeasured != nil
		for _, v := range found.Verdicts {
			if v.Rule.Collective != c.Collective {
				continue
			}
			check := checkOf(v)
			check.group = g
			check.Rule.Evidence = rules.Evidence{
				Hardware: g.Origin.Hardware, NCCLVersion: g.Origin.NCCLVersion, Simulated: g.Origin.Simulated,
			}
			if g.Ranks == target.Hosts.Ranks() && g.Nodes < target.Hosts.Count {
				check.Rule.Evidence.Hosts = target.Hosts.Count
			}
			s.result.Checks = append(s.result.Checks, check)
		}
		s.result.Groups = append(s.result.Groups, g)
	}
}

func (s *Search) noteTooLarge(c paired.Collective) {
	if len(c.TooLarge) > 0 {
		const why = "the buffers do not fit the GPU's memory"
		s.result.Untuned = append(s.result.Untuned, runner.Untuned{Shape: c.Shape, Sizes: c.TooLarge, Why: why})
	}
}

var statusOf = map[paired.Status]Status{
	paired.Untested: NotTested, paired.TooNoisy: NotTested, paired.Holds: Holds,
	paired.NoGain: Stale, paired.Harmful: Stale,
}

func checkOf(v paired.Verdict) *Check {
	return &Check{Rule: v.Rule, Status: statusOf[v.Status], Why: v.Why, Gain: v.Gain, Runs: v.Launches}
}

// verifyInSteps fills in the result's checks.
func (s *Search) verifyInSteps(ctx context.Context, targets []runner.Target, all []rules.Rule) error {
	shapes := ByHosts(targets)
	s.Budget.Expect(len(shapes)*paired.VerifyLaunches + comparisonLaunches(s.plan))
	for i, shape := range shapes {
		found, err := paired.Verify(ctx, s.request(shape, len(shapes)-i), all)
		if err != nil {
			return err
		}
		for j, v := range found.Verdicts {
			if v.Status != paired.Untested || v.Why != "" {
				s.result.Checks[j].keepWorse(checkOf(v))
			}
		}
		for _, c := range found.Collectives {
			s.noteTooLarge(c)
			s.result.Samples = append(s.result.Samples, c.Samples...)
		}
	}
	return nil
}
