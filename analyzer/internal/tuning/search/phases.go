package search

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A pace is how far through its window each phase of a sweep may go. The rest is for validation.
type pace struct{ pairs, channels, finals, refine float64 }

var (
	benchmarkPace = pace{pairs: 0.16, channels: 0.3, finals: 0.67, refine: 0.78}
	jobPace       = pace{pairs: 0.2, channels: 0.3, finals: 10.0 / jobLaunches}
)

// run ends early, with what it has, when the budget does. That is enough for an
// answer if every pair was timed, and the default more than once.
func (w *sweep) run(ctx context.Context, budget window) (enough bool, err error) {
	pace := benchmarkPace
	if w.target.Job {
		pace = jobPace
	}
	if err := w.probe(ctx, "probing"); err != nil {
		return false, runner.IgnoreBudget(err)
	}
	err = w.tryPairs(ctx, budget.at(pace.pairs), budget.at(pace.finals))
	if err == nil {
		err = w.tryChannels(ctx, budget.at(pace.channels))
	}
	if err == nil {
		err = w.repeatUndecided(ctx, budget.at(pace.finals), "repeating the best")
	}
	if err == nil {
		err = w.refine(ctx, budget.at(pace.refine))
	}
	w.estimate()
	enough = w.Budget.LaunchesLeft(budget.at(pace.finals)) > 0 || !slices.ContainsFunc(w.slots, (*slot).lacksTimings)
	w.noteUnmeasured(enough)
	return enough, runner.IgnoreBudget(err)
}

// tryPairs times every offered pair once, and again unless it clearly lost.
func (w *sweep) tryPairs(ctx context.Context, until, atLatest float64) error {
	for _, s := range w.slots {
		for _, pair := range s.offered {
			if pair != s.byDefault().ran.Pair {
				s.add(nccl.Setting{Pair: pair}, nil)
			}
		}
	}
	if err := w.introduce(ctx, atLatest, "the pairs"); err != nil {
		return err
	}
	closeOnes := func(s *slot) []*candidate { return s.leaders(closeStdErrs, optimize.ChannelHeadroom/2, 3) }
	return w.round(ctx, until, "timing the pairs", false, closeOnes)
}

// tryChannels goes on for as long as some slot has a new channel count to try.
func (w *sweep) tryChannels(ctx context.Context, until float64) error {
	const launchesForAStep = 4
	most := 0
	for _, s := range w.slots {
		most = max(most, s.byDefault().ran.Channels)
	}
	for w.Budget.LaunchesLeft(until) >= launchesForAStep {
		added := false
		for _, s := range w.slots {
			added = s.addChannelCounts(most) || added
		}
		if !added {
			break
		}
		if err := w.introduce(ctx, until, "channel counts"); err != nil {
			return err
		}
	}
	return nil
}

// introduce confirms that the new candidates run, and then times each once.
func (w *sweep) introduce(ctx context.Context, until float64, what string) error {
	for range 2 { // the second time for those that shared a launch with one that failed
		if err := w.round(ctx, until, "confirming "+what, true, (*slot).unconfirmed); err != nil {
			return err
		}
	}
	return w.round(ctx, until, "timing "+what, false, (*slot).untimed)
}

// A chooser lists the candidates that a slot is to try.
type chooser func(*slot) []*candidate

// round gives each slot's chosen candidates one launch each. If they are timed,
// their order is drawn anew for every slot, so that a slow launch favours none.
func (w *sweep) round(ctx context.Context, until float64, phase string, observe bool, choose chooser) error {
	w.retireBanned()
	queues := make([][]*candidate, len(w.slots))
	for i, s := range w.slots {
		queues[i] = choose(s)
		if !observe {
			w.shuffle(queues[i])
		}
	}
	for w.Budget.LaunchesLeft(until) > 0 {
		next := assignment{}
		for i, s := range w.slots {
			queues[i] = slices.DeleteFunc(queues[i], func(c *candidate) bool { return c.retired })
			if len(queues[i]) > 0 {
				next[s] = queues[i][0]
				queues[i] = queues[i][1:]
			}
		}
		if len(next) == 0 {
			break
		}
		if err := w.try(ctx, next, phase, observe); err != nil {
			return err
		}
	}
	w.estimate()
	return nil
}

func (w *sweep) shuffle(all []*candidate) {
	w.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
}

// repeatUndecided spends the launches where they could still change the answer.
func (w *sweep) repeatUndecided(ctx context.Context, until float64, phase string) error {
	for w.Budget.LaunchesLeft(until) > 0 {
		next := assignment{}
		for _, s := range w.slots {
			if open := s.undecided(w.options.LeastAdvantage()); len(open) > 0 {
				w.shuffle(open)
				next[s] = slices.MinFunc(open, func(a, b *candidate) int { return cmp.Compare(a.runs, b.runs) })
			}
		}
		if len(next) == 0 {
			break
		}
		if err := w.try(ctx, next, phase, false); err != nil {
			return err
		}
		w.estimate()
	}
	return nil
}

// refine measures halfway between neighbouring sizes that got different answers.
func (w *sweep) refine(ctx context.Context, until float64) error {
	const leastLaunches = 12
	midpoints, ok := w.target.Midpoints()
	if !ok || !w.plan.Refine || w.Budget.LaunchesLeft(until) < leastLaunches {
		return nil
	}
	found := optimize.Choose(w.estimate(), w.options).Rules()
	answer := func(s *slot) nccl.Setting {
		if i := slices.IndexFunc(found, func(r rules.Rule) bool { return r.Bytes.Contains(s.Bytes) }); i >= 0 {
			return found[i].Setting
		}
		return nccl.DefaultSetting
	}
	if !slices.ContainsFunc(w.slots, func(s *slot) bool { return answer(s) != answer(w.slots[0]) }) {
		return nil
	}
	fine := &sweep{Search: w.Search, target: midpoints, samples: w.samples}
	defer func() { w.samples = fine.samples }()
	if err := fine.probe(ctx, "probing the crossovers"); err != nil {
		return err
	}
	var crossovers []*slot
	for _, s := range fine.slots {
		above := slices.IndexFunc(w.slots, func(coarse *slot) bool { return coarse.Bytes >= s.Bytes })
		if above > 0 && w.slots[above].Bytes != s.Bytes && answer(w.slots[above-1]) != answer(w.slots[above]) {
			s.add(answer(w.slots[above-1]), nil)
			s.add(answer(w.slots[above]), nil)
			crossovers = append(crossovers, s)
		}
	}
	fine.slots = crossovers
	if err := fine.introduce(ctx, until, "the crossovers"); err != nil {
		return err
	}
	return fine.repeatUndecided(ctx, until, "refining the crossovers")
}

// noteUnmeasured finds the shapes for which nothing but the default was timed,
// and not for want of a budget. They must not pass for having nothing to gain.
func (w *sweep) noteUnmeasured(enough bool) {
	timed := map[measure.Shape]bool{}
	waiting := map[measure.Shape]bool{}
	var shapes []runner.Untuned
	for _, s := range w.slots {
		for _, c := range s.candidates[1:] {
			timed[s.Shape] = timed[s.Shape] || c.runs > 0
			waiting[s.Shape] = waiting[s.Shape] || !c.retired
		}
		if len(shapes) == 0 || shapes[len(shapes)-1].Shape != s.Shape {
			shapes = append(shapes, runner.Untuned{Shape: s.Shape})
		}
		last := &shapes[len(shapes)-1]
		last.Sizes = append(last.Sizes, s.Bytes)
	}
	for _, u := range shapes {
		skipped := w.skipped[u.Shape]
		switch {
		case timed[u.Shape] || !enough && (waiting[u.Shape] || len(skipped) == 0):
			continue
		case len(skipped) > 0:
			u.Why = fmt.Sprintf("NCCL ran none of the %s, such as %s (%s)",
				diag.Count(len(skipped), "candidate"), skipped[0].Setting, skipped[0].Why)
		case waiting[u.Shape]:
			u.Why = "no run of a candidate gave a time"
		default:
			u.Why = runner.OnlyOwnChoice
		}
		w.result.Unmeasured = append(w.result.Unmeasured, u)
	}
}
