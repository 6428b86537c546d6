package search

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// These count pairs of runs. A fallback runs only where NCCL withholds the rule
// before it, so it gets fewer.
const (
	leastPairs        = 3
	mostPairs         = 16
	mostFallbackPairs = 4
)

// A layer is rules that run together. The first is the config as it ships;
// each next one is what is left once NCCL withholds those that fired before.
type layer struct {
	rules     []rules.Rule
	checks    []*Check
	mostPairs int
	// fired has, for each target, the check of the rule that decides each place.
	fired []map[runner.Place]*Check
}

// A validation compares rules with no plugin at all, by a sequential paired
// t-test on fresh runs.
type validation struct {
	*Search
	targets []runner.Target
	until   float64
	layers  []*layer
}

// errRuleFailed ends a validation whose rules have changed under it.
var errRuleFailed = errors.New("a rule failed")

// validate fills in the checks of the rules that fire on a target's hosts. If a
// rule fails, the others start again without it.
func (s *Search) validate(ctx context.Context, checks []*Check, target runner.Target, until float64) error {
	v := &validation{Search: s, targets: s.validationTargets(target, checks), until: until}
	for _, c := range checks {
		c.byTarget = make([]stats.Paired, len(v.targets))
		c.byPlace = nil
		c.Runs = 0
	}
	err := v.findLayers(ctx, checks)
	for round := 0; err == nil && round < mostPairs*len(v.targets); round++ {
		err = v.compare(ctx, round)
	}
	if errors.Is(err, errRuleFailed) {
		rest := slices.DeleteFunc(slices.Clone(checks), func(c *Check) bool { return c.Status == Stale })
		if len(rest) == len(checks) {
			return nil
		}
		return s.validate(ctx, rest, target, until)
	}
	for _, c := range checks {
		c.conclude(s.options)
	}
	return runner.IgnoreBudget(err)
}

// validationTargets lists the sizes to validate on: a benchmark's, those
// between, and one more for each rule that has none of them.
func (s *Search) validationTargets(target runner.Target, checks []*Check) []runner.Target {
	targets := []runner.Target{target}
	if midpoints, ok := target.Midpoints(); ok && s.plan.Refine {
		targets = append(targets, midpoints)
	}
	for _, c := range checks {
		sizes := c.Rule.Bytes
		reaches := func(t runner.Target) bool { return t.Job || slices.ContainsFunc(t.Sizes(), sizes.Contains) }
		sendable := rules.Range{Min: max(sizes.Min, s.plan.LeastSize(target)), Max: sizes.Max}
		testable := c.Rule.Setting != nccl.DefaultSetting && sendable.Min <= sendable.Max
		if testable && !slices.ContainsFunc(targets, reaches) {
			targets = append(targets, target.Within(sendable))
		}
	}
	return targets
}

func (v *validation) findLayers(ctx context.Context, checks []*Check) error {
	for pairs := mostPairs; len(checks) > 0; pairs = mostFallbackPairs {
		// A deeper layer must not use up the room for measuring the first.
		if v.Budget.LaunchesLeft(v.until) < len(v.targets)+2*(len(v.layers)+2) {
			return nil
		}
		l := &layer{checks: checks, mostPairs: pairs}
		for _, c := range checks {
			l.rules = append(l.rules, c.Rule)
		}
		for _, target := range v.targets {
			if err := v.probe(ctx, l, target); err != nil {
				return err
			}
		}
		v.layers = append(v.layers, l)
		isPlaced := func(c *Check) bool { return c.byPlace != nil || c.Status == Stale }
		checks = slices.DeleteFunc(slices.Clone(checks), isPlaced)
		if len(checks) == len(l.checks) {
			break
		}
	}
	return nil
}

// probe finds which rule fires at each size, and that it really runs.
func (v *validation) probe(ctx context.Context, l *layer, target runner.Target) error {
	trial := runner.Trial{Target: target, Candidates: l.rules, Observe: true, Phase: "confirming the rules"}
	outcome, err := v.Runner.Run(ctx, trial)
	if err != nil {
		return err
	}
	_, lines, err := runner.FormatRules(l.rules)
	if err != nil {
		return err
	}
	fired := map[runner.Place]*Check{}
	l.fired = append(l.fired, fired)
	if outcome.Failed() {
		return v.banFailedRules(ctx, l, trial, outcome)
	}
	for _, seen := range outcome.Seen {
		deciding := slices.Index(lines, seen.Rule)
		for i, c := range l.checks {
			if c.observe(seen, i == deciding, target.Job) {
				fired[runner.PlaceOf(seen)] = c
			}
		}
	}
	return nil
}

// observe reports whether a rule ran as it should at a size where it can be timed.
func (c *Check) observe(seen measure.Observation, decided, inJob bool) (fired bool) {
	switch ran := whatRan(seen).Pair; {
	case !c.matches(runner.PlaceOf(seen)) || !seen.Asked || c.Rule.Setting == nccl.DefaultSetting:
	case decided && !c.Rule.Covers(ran):
		c.mark(Stale, fmt.Sprintf("NCCL ran %s instead", ran))
	case decided && inJob && seen.Micros == 0:
		if c.Status == NotTested {
			c.Why = runner.WhyUntunable(seen)
		}
	case decided:
		if c.byPlace == nil {
			c.byPlace = map[runner.Place]stats.Paired{}
		}
		return true
	case len(seen.Offered) > 0 && !slices.ContainsFunc(seen.Offered, c.Rule.Covers):
		c.mark(Stale, fmt.Sprintf("NCCL does not offer %s here", c.Rule.Pair))
	}
	return false
}

// needsMoreRuns holds until the gain is clearly above or below the least worth having.
func (v *validation) needsMoreRuns(l *layer, c *Check) bool {
	const alpha = 0.01
	if c.Status == Stale || c.Runs >= l.mostPairs {
		return false
	}
	pooled := stats.Pool(c.byTarget)
	return len(pooled) < leastPairs+len(v.targets)-1 ||
		math.Abs(pooled.Mean()-v.options.LeastAdvantage()) < pooled.Margin(alpha)
}

// compare runs one target with no plugin, and with each layer that needs more runs there.
func (v *validation) compare(ctx context.Context, round int) error {
	at := round % len(v.targets)
	var open []*layer
	var sizes []uint64
	for _, l := range v.layers {
		for place, c := range l.fired[at] {
			if v.needsMoreRuns(l, c) {
				open = append(open, l)
				sizes = append(sizes, place.Bytes)
			}
		}
	}
	if len(open) == 0 {
		return nil
	}
	left := v.Budget.LaunchesLeft(v.until)
	if left < 2 {
		return runner.ErrBudget
	}
	open = slices.Compact(open)
	open = lists.First(open, left-1)

	noPlugin := &layer{}
	turns := append([]*layer{noPlugin}, open...)
	if round/len(v.targets)%2 == 1 { // so that a drift favours neither side
		slices.Reverse(turns)
	}
	target := v.targets[at].Narrow(sizes)
	outcomes := map[*layer]runner.Outcome{}
	for _, l := range turns {
		trial := runner.Trial{
			Target: target, Candidates: l.rules, NoTuner: l == noPlugin, Observe: target.Job,
			Comparison: rules.Digest(v.layers[0].rules), Phase: "validating",
		}
		outcome, err := v.Runner.Run(ctx, trial)
		if err != nil {
			return err
		}
		if outcome.Failed() {
			return v.banFailedRules(ctx, l, trial, outcome)
		}
		outcomes[l] = outcome
	}
	without := outcomes[noPlugin]
	for _, t := range without.Timings {
		v.result.Samples = append(v.result.Samples, without.Sample(t, nccl.DefaultSetting, nccl.DefaultSetting))
	}
	for _, l := range open {
		v.record(l, at, without, outcomes[l])
	}
	return nil
}

// record gives each rule that fired the differences of one pair of runs.
func (v *validation) record(l *layer, at int, without, with runner.Outcome) {
	before := without.LogTimes()
	after := with.LogTimes()
	byCheck := map[*Check]stats.Paired{}
	done := map[runner.Place]bool{}
	for _, t := range with.Timings {
		c := l.fired[at][t.Place]
		if _, paired := before[t.Place]; c == nil || !paired {
			continue
		}
		v.result.Samples = append(v.result.Samples, with.Sample(t, c.Rule.Setting, nccl.DefaultSetting))
		if !done[t.Place] {
			done[t.Place] = true
			advantage := before[t.Place] - after[t.Place]
			byCheck[c] = append(byCheck[c], advantage)
			c.byPlace[t.Place] = append(c.byPlace[t.Place], advantage)
		}
	}
	for c, advantages := range byCheck {
		c.Runs++
		c.byTarget[at] = append(c.byTarget[at], advantages.Mean())
	}
}
