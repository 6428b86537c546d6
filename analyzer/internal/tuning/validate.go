package tuning

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

const (
	leastPairs = 3
	// A fallback runs only where NCCL withholds the rule before it, so it gets less.
	mostPairs, mostFallbackPairs = 16, 4
)

// A layer is rules that run together. The first is the config as it ships;
// each next one is what is left once NCCL withholds those that fired before.
type layer struct {
	rules []rules.Rule
	// fired has, for each target, the check of the rule that decides each size.
	fired  []map[place]*Check
	broken bool
}

// A validation compares rules with no plugin at all, on fresh runs in turn.
type validation struct {
	*Session
	targets []target
	until   float64
	checks  []*Check
	layers  []*layer
	least   float64 // advantage
}

// validate fills in the checks of the rules that fire on some targets of one shape.
func (s *Session) validate(checks []*Check, targets []target, until float64) error {
	v := &validation{Session: s, targets: targets, until: until, checks: checks, least: -math.Log1p(-s.Plan.MinGain)}
	err := v.findLayers()
	for round := 0; err == nil && round < mostPairs*len(v.targets); round++ {
		err = v.compare(round)
	}
	for _, c := range checks {
		v.conclude(c)
	}
	if errors.Is(err, errBudget) {
		return nil
	}
	return err
}

func (v *validation) findLayers() error {
	left := slices.Clone(v.checks)
	for len(left) > 0 {
		l := &layer{}
		for _, c := range left {
			l.rules = append(l.rules, c.Rule)
		}
		// A deeper layer must not use up the room for measuring the first.
		if needed := len(v.targets) + (len(v.layers)+2)*2; v.room(v.until) < needed {
			return nil
		}
		for _, t := range v.targets {
			if err := v.probe(l, t, left); err != nil {
				return err
			}
		}
		before := len(left)
		left = slices.DeleteFunc(left, func(c *Check) bool { return c.bySize != nil || c.Status == Stale })
		if v.layers = append(v.layers, l); len(left) == before {
			break
		}
	}
	return nil
}

// probe finds which rule fires at each size, and that it really runs.
func (v *validation) probe(l *layer, t target, checks []*Check) error {
	o, err := v.launch(request{target: t, phase: "confirming the rules", rules: l.rules, observed: true})
	if err != nil {
		return err
	}
	_, lines, err := spell(l.rules)
	if err != nil {
		return err
	}
	fired := map[place]*Check{}
	l.fired = append(l.fired, fired)
	if o.Failure != "" {
		v.fail(l, o, checks)
		return nil
	}
	for _, seen := range o.Seen {
		decides := slices.Index(lines, seen.Rule)
		for i, c := range checks {
			matches := c.isFor(seen.Shape) && c.Rule.Bytes.Contains(seen.Bytes)
			switch {
			case !matches || !seen.Asked || c.Rule.Setting == nccl.DefaultSetting:
			case i == decides && !c.Rule.Covers(whatRan(seen).Pair):
				c.Status, c.Why = Stale, fmt.Sprintf("NCCL ran %s instead", whatRan(seen).Pair)
			case i == decides:
				if fired[place{seen.Shape, seen.Bytes}] = c; c.bySize == nil {
					c.bySize = map[place][]float64{}
				}
			case len(seen.Offered) > 0 && !slices.ContainsFunc(seen.Offered, c.Rule.Covers):
				c.Status, c.Why = Stale, fmt.Sprintf("NCCL does not offer %s here", c.Rule.Pair)
			}
		}
	}
	return nil
}

// fail condemns the rules of a launch that failed: those with wrong results if it tells, and else all.
func (v *validation) fail(l *layer, o outcome, checks []*Check) {
	l.broken = true
	for _, c := range checks {
		suspect := !o.isWrong() || slices.ContainsFunc(o.Timings, func(t timing) bool { return t.Wrong > 0 && c.Rule.Bytes.Contains(t.Bytes) })
		if suspect && slices.Contains(l.rules, c.Rule) {
			c.Status, c.Why = Stale, fmt.Sprintf("a launch with it %s: see %s", o.Failure, v.log(o))
		}
	}
}

func (v *validation) isOpen(c *Check, depth int) bool {
	d, most := c.pooled(), mostPairs
	if depth > 0 {
		most = mostFallbackPairs
	}
	return c.Status != Stale && c.Runs < most && (len(d) < leastPairs+len(v.targets)-1 || math.Abs(d.mean()-v.least) < d.margin(0.01))
}

// compare runs one target without the plugin and with each layer that has open rules there.
func (v *validation) compare(round int) error {
	at := round % len(v.targets)
	var open []*layer
	span := rules.Range{Min: rules.NoLimit}
	for depth, l := range v.layers {
		for p, c := range l.fired[at] {
			if !l.broken && v.isOpen(c, depth) {
				span, open = span.Span(rules.Range{Min: p.bytes, Max: p.bytes}), append(open, l)
			}
		}
	}
	if open = slices.Compact(open); len(open) == 0 {
		return nil
	}
	if v.room(v.until) < 2 {
		return errBudget
	}
	// The order turns round each time, so that a drift favours neither side.
	turns := append([]*layer{nil}, open[:min(len(open), v.room(v.until)-1)]...)
	if round/len(v.targets)%2 == 1 {
		slices.Reverse(turns)
	}
	outcomes := map[*layer]outcome{}
	for _, l := range turns {
		r := request{target: v.targets[at].over(span.Min, span.Max), phase: "validating", alone: l == nil, observed: v.targets[at].job, trial: rules.Digest(v.layers[0].rules)}
		if l != nil {
			r.rules = l.rules
		}
		o, err := v.launch(r)
		if err != nil {
			return err
		}
		outcomes[l] = o
	}
	for _, t := range outcomes[nil].Timings {
		v.samples = append(v.samples, outcomes[nil].sample(t, nccl.DefaultSetting, nccl.DefaultSetting))
	}
	for _, l := range open {
		if o, ran := outcomes[l]; ran && o.Failure != "" {
			v.fail(l, o, v.checks)
		} else if ran {
			v.record(l, at, outcomes[nil].logTimes(), o)
		}
	}
	return nil
}

func (v *validation) record(l *layer, at int, without map[place]float64, o outcome) {
	with, done := o.logTimes(), map[place]bool{}
	byCheck := map[*Check]differences{}
	for _, t := range o.Timings {
		p := t.place()
		c := l.fired[at][p]
		if _, paired := without[p]; c == nil || !paired {
			continue
		}
		if v.samples = append(v.samples, o.sample(t, c.Rule.Setting, nccl.DefaultSetting)); !done[p] {
			done[p], byCheck[c], c.bySize[p] = true, append(byCheck[c], without[p]-with[p]), append(c.bySize[p], without[p]-with[p])
		}
	}
	for c, d := range byCheck {
		if c.Runs++; c.advantages == nil {
			c.advantages = make([][]float64, len(v.targets))
		}
		c.advantages[at] = append(c.advantages[at], d.mean())
	}
}

// conclude keeps a rule whose gain is above both the least worth having and
// its own standard error, and that clearly slows no size.
func (v *validation) conclude(c *Check) {
	d := c.pooled()
	if len(d) < 2 || c.Status == Stale {
		return
	}
	c.Status, c.Why, c.Gain = Holds, "", d.gain()
	if d.mean() <= max(v.least, d.stdErr()) {
		c.Status, c.Why, c.unproven = Stale, "fresh runs do not show a gain of "+table.Percent(v.Plan.MinGain), true
	}
	slowest := 0.0
	for p, own := range c.bySize {
		if d := differences(own); len(d) >= leastPairs && d.mean() < min(-v.least, -d.margin(0.025), slowest) {
			slowest, c.unproven = d.mean(), false
			c.Status, c.Why = Stale, fmt.Sprintf("it takes %s more time at %s", table.Percent(math.Expm1(-slowest)), nccl.FormatSize(p.bytes))
		}
	}
}

// targetsFor lists the sizes to validate on: a benchmark's, those between, and
// one more for each rule that has none of them.
func (s *Session) targetsFor(t target, checks []*Check) []target {
	targets := []target{t}
	if between, ok := t.between(); ok && s.Plan.Refine {
		targets = append(targets, between)
	}
	for _, c := range checks {
		hit := slices.ContainsFunc(targets, func(t target) bool { return t.job || slices.ContainsFunc(t.sizes(), c.Rule.Bytes.Contains) })
		sendable := rules.Range{Min: max(c.Rule.Bytes.Min, s.Plan.leastSize(t)), Max: c.Rule.Bytes.Max}
		if !hit && c.Rule.Setting != nccl.DefaultSetting && sendable.Min <= sendable.Max {
			targets = append(targets, t.within(sendable))
		}
	}
	return targets
}
