package paired

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A launch is what the search remembers of an outcome, apart from its timings.
type launch struct {
	number int
	// fresh says that its timings had no part in choosing the rules.
	fresh bool
}

// A task is a step, and what it is for. A probe has no candidate.
type task struct {
	runner.Step
	series    *series
	place     *place
	candidate *candidate
}

func (p *place) task(c *candidate, repeat int) task {
	step := runner.Step{
		Collective: p.series.collective, Bytes: p.bytes, Datatype: p.series.datatype,
		Setting: c.Setting, Baseline: c == p.baseline(), Calls: runner.CallsFor(p.bytes), InPlace: repeat%2 == 1,
		Check: repeat < leastRepeats,
	}
	return task{step, p.series, p, c}
}

// A group is tasks that run back to back: a block, or one probe.
type group []task

// compare runs matchups in one launch, and one more for each candidate that ends it.
func (s *search) compare(ctx context.Context, t phaseRun, matchups []matchup, fresh bool) error {
	groups := s.interleave(matchups, t.seconds)
	if len(groups) == 0 {
		return nil
	}
	if !fresh && s.Plan.Refine {
		groups = append(groups, s.probes()...)
	}
	defer s.fit()
	for len(groups) > 0 {
		outcome, err := s.run(ctx, runner.Trial{Phase: t.name}, groups)
		if err != nil {
			return err
		}
		s.launches = append(s.launches, launch{outcome.Number, fresh})
		groups = s.record(outcome, groups)
	}
	return nil
}

// interleave spreads the repeats of each matchup over the launch, and leaves the last ones out if time is short.
func (s *search) interleave(matchups []matchup, seconds float64) (groups []group) {
	for repeat := range mostRepeats {
		if repeat >= leastRepeats && repeat%2 == 0 && secondsOf(groups)*float64(repeat+2)/float64(repeat) > seconds {
			break
		}
		start := len(groups)
		for _, m := range matchups {
			if repeat >= m.repeats || len(m.rivals) == 0 && m.isTimed() {
				continue
			}
			if len(groups) == start || groups[len(groups)-1][0].place != m.place {
				groups = append(groups, group{m.task(m.baseline(), repeat)})
			}
			g := &groups[len(groups)-1]
			for _, c := range m.rivals {
				*g = append(*g, m.task(c, repeat))
			}
		}
	}
	for i, g := range groups {
		if i == 0 { // a launch that cannot run the baseline must not blame a candidate
			g = g[1:]
		}
		s.random.Shuffle(len(g), func(i, j int) { g[i], g[j] = g[j], g[i] })
	}
	return groups
}

// secondsOf estimates some groups' calls from the baseline's time, at the nearest size above that has one.
func secondsOf(groups []group) (seconds float64) {
	for _, g := range groups {
		p := g[0].place
		i := slices.IndexFunc(p.series.places, func(q *place) bool { return q.bytes >= p.bytes && q.isTimed() })
		if i < 0 {
			continue
		}
		known := p.series.places[i].blocks[0].timings[0]
		micros := math.Exp(known.log + known.original().advantage)
		for _, t := range g {
			seconds += t.Seconds(micros * math.Exp(-t.candidate.original().advantage))
		}
	}
	return seconds
}

// probes ask what the baseline runs between the sizes.
func (s *search) probes() (groups []group) {
	for _, series := range s.series {
		sizes := series.sizesToProbe()
		if len(s.launches) == 0 {
			sizes = series.lattice(series.span())
		}
		for _, bytes := range sizes {
			step := runner.Step{
				Collective: series.collective, Bytes: bytes, Datatype: series.datatype,
				Setting: nccl.DefaultSetting, Baseline: true,
			}
			groups = append(groups, group{{Step: step, series: series}})
		}
	}
	return groups
}

// run launches some groups. A failure that no step is to blame for is an error.
func (s *search) run(ctx context.Context, trial runner.Trial, groups []group) (runner.Outcome, error) {
	trial.Hosts = s.hosts
	for _, t := range slices.Concat(groups...) {
		trial.Steps = append(trial.Steps, t.Step)
	}
	outcome, err := s.Runner.Run(ctx, trial)
	if err != nil {
		return outcome, err
	}
	if trial.ShowsBrokenCluster(outcome) {
		return outcome, runner.BrokenCluster(trial, outcome)
	}
	if !outcome.Failed() && len(outcome.Measured) != len(trial.Steps) {
		cause := fmt.Sprintf("the benchmark answered %d of %d steps", len(outcome.Measured), len(trial.Steps))
		return outcome, diag.Problem{File: outcome.Folder.Log(), Cause: cause, Cure: "run again with --restart"}
	}
	s.reportFailures()
	if len(s.launches) == 0 {
		s.shape = outcome.Shape
		s.origin = outcome.Origin
		s.startSeconds = max(outcome.Seconds-trial.SecondsInCalls(outcome), 0)
	}
	return outcome, s.blame(trial, outcome)
}

// record keeps what a launch measured, and returns the groups that a failure kept it from finishing.
func (s *search) record(outcome runner.Outcome, groups []group) (rest []group) {
	measured := outcome.Measured
	for i, g := range groups {
		done := lists.First(measured, len(g))
		measured = measured[len(done):]
		s.recordGroup(g, done)
		if len(done) < len(g) {
			return s.withoutFailed(groups[i:])
		}
	}
	return nil
}

func (s *search) recordGroup(g group, measured []runner.Measured) {
	b := block{launch: len(s.launches) - 1, inPlace: g[0].InPlace}
	for i, m := range measured {
		t := g[i]
		if t.Baseline && m.Ran.Exact() {
			t.series.picks[t.Bytes] = m.Ran
		}
		switch {
		case t.candidate == nil:
		case m.TooLarge:
			t.place.tooLarge = true
		case m.Micros <= 0 || s.hasFailed(t.Setting):
			t.candidate.refused = !t.Baseline
		case t.candidate.confirm(m):
			b.timings = append(b.timings, timing{t.candidate, math.Log(m.Micros)})
		}
	}
	if len(b.timings) > 0 {
		g[0].place.blocks = append(g[0].place.blocks, b)
	}
}

// withoutFailed starts with the baseline, which shows whether the cluster still works.
func (s *search) withoutFailed(groups []group) (rest []group) {
	for _, g := range groups {
		rest = append(rest, slices.DeleteFunc(slices.Clone(g), func(t task) bool { return s.hasFailed(t.Setting) }))
	}
	g := rest[0]
	at := slices.IndexFunc(g, func(t task) bool { return t.Baseline })
	g[0], g[at] = g[at], g[0]
	return rest
}
