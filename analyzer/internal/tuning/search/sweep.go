package search

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A sweep measures the candidates of one target.
type sweep struct {
	*Search
	target  runner.Target
	slots   []*slot
	samples []measure.Sample
}

// An assignment is the candidate that each slot tries in one launch.
type assignment map[*slot]*candidate

// probe makes a slot for each size, with what NCCL offers and picks there.
func (w *sweep) probe(ctx context.Context, phase string) error {
	trial := runner.Trial{Target: w.target, Candidates: runner.NoOpRules, Observe: true, Phase: phase}
	outcome, err := w.Runner.Run(ctx, trial)
	if err != nil {
		return err
	}
	times := outcome.LogTimes()
	for _, seen := range outcome.Seen {
		if _, timed := times[runner.PlaceOf(seen)]; !seen.Asked || !timed {
			continue
		}
		next := newSlot(seen)
		if last := len(w.slots) - 1; last >= 0 && w.slots[last].Shape == next.Shape {
			w.slots[last].sizes.Max = uint64(math.Sqrt(float64(w.slots[last].Bytes) * float64(next.Bytes)))
			next.sizes.Min = w.slots[last].sizes.Max + 1
		}
		w.slots = append(w.slots, next)
	}
	if len(w.slots) == 0 {
		cause := "the tuner was not asked about any size that was timed: " + runner.DescribeUntuned(outcome.Seen)
		const cure = "symmetric memory and grouped calls cannot be tuned this way"
		return diag.Problem{File: outcome.Folder.Log(), Cause: cause, Cure: cure}
	}
	if w.target.Job {
		w.result.Untuned = runner.FindUntuned(outcome.Seen)
		w.keep(outcome, assignment{})
	}
	return nil
}

// try launches an assignment: observed, to confirm its candidates, or timed. A job is both.
func (w *sweep) try(ctx context.Context, tried assignment, phase string, observe bool) error {
	trial := runner.Trial{Phase: phase, Observe: observe || w.target.Job, Separable: true}
	var sizes []uint64
	for _, s := range w.slots {
		c := tried[s]
		if c == nil {
			continue
		}
		sizes = append(sizes, s.Bytes)
		if c != s.byDefault() {
			trial.Candidates = append(trial.Candidates, rules.Rule{Conditions: s.Over(s.sizes), Setting: c.Setting})
		}
	}
	trial.Target = w.target.Narrow(sizes)
	outcome, err := w.Runner.Run(ctx, trial)
	if err != nil {
		return err
	}
	if outcome.Failed() {
		return w.blame(ctx, tried, outcome)
	}
	if trial.Observe {
		w.confirm(outcome, tried)
	}
	if !observe || w.target.Job {
		w.keep(outcome, tried)
	}
	return nil
}

// confirm retires the candidates that did not run as asked, or ran what another does.
func (w *sweep) confirm(outcome runner.Outcome, tried assignment) {
	observations := map[runner.Place]measure.Observation{}
	for _, seen := range outcome.Seen {
		observations[runner.PlaceOf(seen)] = seen
	}
	for _, s := range w.slots {
		c := tried[s]
		if c == nil || c.confirmed {
			continue
		}
		seen, found := observations[s.Place]
		c.confirmed = true
		c.ran = whatRan(seen)
		if !found || seen.Applied != c.Setting || c.ran.Pair != c.Pair {
			c.retired = true
			why := "NCCL did not run it when asked to"
			if seen.Applied == (nccl.Setting{Pair: c.Pair}) && c.Channels > 0 {
				why = "the plugin sets no channel count for it, which could crash this release of NCCL"
			}
			w.skip(s.Shape, c.Setting, fmt.Sprintf("at %s, %s", nccl.FormatSize(s.Bytes), why))
			continue
		}
		c.ran.Channels = cmp.Or(c.ran.Channels, c.Channels)
		twins := s.where(func(other *candidate) bool { return other != c && other.confirmed && other.ran == c.ran })
		c.retired = len(twins) > 0
	}
}

// whatRan falls back on the tuner's own word where NCCL gives none.
func whatRan(seen measure.Observation) nccl.Setting {
	if seen.Ran.Exact() {
		return seen.Ran
	}
	if seen.Applied.Exact() {
		return seen.Applied
	}
	return nccl.Setting{Pair: seen.Own}
}

// keep stores a launch's timings. A slot that had nothing to try ran the default.
func (w *sweep) keep(outcome runner.Outcome, tried assignment) {
	ran := map[runner.Place]*candidate{}
	for _, s := range w.slots {
		ran[s.Place] = cmp.Or(tried[s], s.byDefault())
	}
	for _, t := range outcome.Timings {
		if c := ran[t.Place]; c != nil && !c.retired {
			w.samples = append(w.samples, outcome.Sample(t, c.Setting, c.ran))
		}
	}
}

// blame finds the setting that made a launch fail, and bans it. Wrong results
// name their size; for a crash or a hang, each suspect runs alone.
func (w *sweep) blame(ctx context.Context, tried assignment, outcome runner.Outcome) error {
	suspects := map[nccl.Setting]assignment{}
	for s, c := range tried {
		size := rules.Range{Min: s.Bytes, Max: s.Bytes}
		cleared := outcome.Failure == runner.WrongResults && !outcome.WrongWithin(size)
		if c == s.byDefault() || cleared {
			continue
		}
		if suspects[c.Setting] == nil {
			suspects[c.Setting] = assignment{}
		}
		suspects[c.Setting][s] = c
	}
	if len(suspects) == 0 {
		cause := "a launch " + outcome.Reason + " under NCCL's own choice, though not again"
		w.warn(diag.Problem{File: outcome.Folder.Log(), Cause: cause, Cure: "check the machine before you trust it"})
	}
	defer w.retireBanned()
	settings := slices.SortedFunc(maps.Keys(suspects), nccl.Setting.Compare)
	isRight := func(t runner.Timing) bool { return t.Wrong <= 0 }
	located := outcome.Failure == runner.WrongResults && slices.ContainsFunc(outcome.Timings, isRight)
	var err error
	bans := w.countBans()
	for _, setting := range settings {
		if len(suspects) > 1 && err == nil {
			err = w.try(ctx, suspects[setting], "finding what failed", true)
		}
	}
	// Wrong results need not come again.
	if len(suspects) == 1 || located || outcome.Failure == runner.WrongResults && w.countBans() == bans {
		for _, setting := range settings {
			for _, s := range w.slots {
				if suspects[setting][s] != nil {
					w.ban(s.Shape, setting, "its launch "+outcome.Explain())
				}
			}
		}
	}
	return err
}

func (w *sweep) retireBanned() {
	for _, s := range w.slots {
		for _, c := range s.candidates {
			c.retired = c.retired || w.isBanned(s.Shape, c.Setting)
		}
	}
}

// estimate fits the curves to the samples so far, and brings the candidates' costs up to date.
func (w *sweep) estimate() []*curves.Set {
	if len(w.banned) > 0 {
		w.samples = slices.DeleteFunc(w.samples, func(s measure.Sample) bool { return w.isBanned(s.Shape, s.Setting) })
	}
	sets, _ := curves.Estimate(w.samples, measure.Latency)
	for _, s := range w.slots {
		for _, c := range s.candidates {
			point := pointAt(sets, s.Place, c.Setting)
			c.cost = point.Cost + (optimize.Handicap(c.Setting) - optimize.Handicap(nccl.DefaultSetting))
			c.stdErr = point.StdErr
			c.runs = point.Launches
		}
	}
	return sets
}

// pointAt has no runs, and a cost of minus infinity, where nothing is known.
func pointAt(sets []*curves.Set, place runner.Place, setting nccl.Setting) *curves.Point {
	for _, set := range sets {
		i, found := slices.BinarySearch(set.Sizes, place.Bytes)
		if c := set.Curve(setting); set.Shape == place.Shape && found && c != nil && c.Points[i].Known() {
			return &c.Points[i]
		}
	}
	return &curves.Point{Cost: math.Inf(-1)}
}
