package search

import (
	"context"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/paired"
	"github.com/nccltune/nccltune/internal/rules"
)

// This file hands the built-in benchmark's targets to package paired, and adds
// its findings to the result.

func (s *Search) request(targets []runner.Target, shapesLeft int) paired.Request {
	return paired.Request{
		Runner: s.shaper, Budget: s.Budget, Until: s.nextWindow(shapesLeft).to,
		Plan: s.plan, Options: s.options, Warn: s.warn, Targets: targets,
		OnFailure: func(f measure.Failure) { s.ban(f.Shape, f.Setting, f.Why) },
	}
}

// tuneInSteps returns the samples.
func (s *Search) tuneInSteps(ctx context.Context, targets []runner.Target) (samples []measure.Sample, err error) {
	shapes := runner.ByHosts(targets)
	for i, shape := range shapes {
		fileOf := func(found *paired.Findings) []rules.Rule { return s.fileOf(shape[0].Hosts, found) }
		found, err := paired.Tune(ctx, s.request(shape, len(shapes)-i), fileOf)
		if err != nil {
			return nil, err
		}
		for j, c := range found.Collectives {
			s.noteLeftOut(c)
			if !found.Complete {
				s.result.Unfinished = append(s.result.Unfinished, shape[j].String())
			}
			samples = append(samples, c.Samples...)
		}
		s.addGroups(&s.result, shape[0].Hosts, found)
	}
	return samples, nil
}

// fileOf is what the delivered file would hold for a shape, if the tuning ended with some findings.
func (s *Search) fileOf(hosts runner.Hosts, found *paired.Findings) []rules.Rule {
	r := Result{Failures: s.result.Failures.With(found.Unreported...)}
	s.addGroups(&r, hosts, found)
	r.settleGroups()
	r.Screen()
	if s.Merge == nil {
		return r.Groups.Rules()
	}
	shape := found.Collectives[0].Shape
	isForOthers := func(rule rules.Rule) bool { return !rule.Fits(uint64(shape.Nodes), uint64(shape.Ranks)) }
	return slices.DeleteFunc(s.Merge(&r), isForOthers)
}

func (s *Search) noteLeftOut(c paired.Collective) {
	for _, r := range c.Withheld {
		s.skip(c.Shape, r.Setting, r.Why)
	}
	if c.Unmeasured != nil {
		s.result.Unmeasured = append(s.result.Unmeasured, *c.Unmeasured)
	} else {
		s.noteTooLarge(c)
	}
}

// addGroups gives a result the curves and the checks of some findings.
func (s *Search) addGroups(r *Result, hosts runner.Hosts, found *paired.Findings) {
	for _, c := range found.Collectives {
		sets, _ := curves.Estimate(c.Levelled, measure.Latency)
		for _, g := range optimize.Choose(sets, s.options) {
			g.Skipped = s.skipped[g.Shape]
			g.Unsettled = !found.Complete || c.Unmeasured != nil
			g.TooNoisy = c.TooNoisy && found.Complete
			r.Groups = append(r.Groups, g)
			for _, v := range found.Verdicts {
				if v.Rule.Collective == c.Collective {
					r.Checks = append(r.Checks, checkIn(g, hosts, v))
				}
			}
		}
	}
}

func checkIn(g *optimize.Group, hosts runner.Hosts, v paired.Verdict) *Check {
	check := checkOf(v)
	check.group = g
	check.Rule.Evidence = g.Origin.Evidence()
	check.Rule.Evidence.BaselineTime = g.BaselineTime(v.Rule.Bytes)
	check.noteHosts(hosts)
	return check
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
	return &Check{
		Rule: v.Rule, Status: statusOf[v.Status], Why: v.Why, Gain: v.Gain, Runs: v.Launches,
		unproven: v.Status == paired.NoGain,
	}
}

// verifyInSteps fills in the result's checks.
func (s *Search) verifyInSteps(ctx context.Context, targets []runner.Target, all []rules.Rule) error {
	shapes := runner.ByHosts(targets)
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
	s.result.screenChecks()
	return nil
}
