package paired

import (
	"fmt"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Findings are the result for one shape.
type Findings struct {
	// Complete says that the budget had room for every launch.
	Complete bool
	Verdicts []Verdict
	// Unreported has the failures that OnFailure has yet to hear of. The final findings have none.
	Unreported measure.Failures
	// Collectives has one for each target.
	Collectives []Collective
}

// A Collective is what was measured of one.
type Collective struct {
	measure.Shape
	// Samples has one for each launch, size, setting and placement.
	Samples []measure.Sample
	// Levelled has those of the launches that compare, with the slowness of each
	// taken out, and labelled by what was asked for. Curves are made of these.
	Levelled []measure.Sample
	// TooLarge lists the sizes that do not fit the GPU's memory.
	TooLarge []uint64
	// Withheld lists the channel counts that did not run, though their pair did.
	Withheld []curves.Rejection
	// Unmeasured is set if no candidate could be timed.
	Unmeasured *runner.Untuned
	// TooNoisy says that a large gain could have gone unseen.
	TooNoisy bool
}

func (s *search) findings(complete bool) *Findings {
	s.settle()
	f := &Findings{Complete: complete, Unreported: s.unreported}
	for _, d := range s.drafts {
		f.Verdicts = append(f.Verdicts, s.judge(d))
	}
	slowness := s.slowness()
	for _, series := range s.series {
		c := Collective{Shape: s.shapeOf(series.collective), Withheld: s.withheld(series)}
		for _, p := range series.places {
			if p.tooLarge {
				c.TooLarge = append(c.TooLarge, p.bytes)
			}
			s.addSamples(&c, p, slowness)
		}
		c.Samples = append(c.Samples, series.wholeSamples...)
		if len(s.launches) > 0 || len(series.places) == 0 {
			c.Unmeasured = s.unmeasured(series)
		}
		c.TooNoisy = s.isTooNoisy(series)
		f.Collectives = append(f.Collectives, c)
	}
	return f
}

func (s *search) addSamples(c *Collective, p *place, slowness map[int]float64) {
	type cell struct {
		*candidate
		launch  int
		inPlace bool
	}
	var cells []cell
	logs := map[cell]stats.Paired{}
	for _, b := range p.blocks {
		for _, t := range b.timings {
			key := cell{t.candidate, b.launch, b.inPlace}
			if logs[key] == nil && !s.hasFailed(t.Setting) {
				cells = append(cells, key)
			}
			logs[key] = append(logs[key], t.log)
		}
	}
	for _, key := range cells {
		outcome := runner.Outcome{Number: s.launches[key.launch].number, Origin: s.origin}
		t := s.timingAt(p, math.Exp(p.mean(logs[key])), key.inPlace)
		c.Samples = append(c.Samples, outcome.Sample(t, key.Setting, key.ran))
		t.Micros /= math.Exp(slowness[key.launch])
		ran := nccl.DefaultSetting
		if key.candidate == p.baseline() {
			ran = key.ran
		}
		c.Levelled = append(c.Levelled, outcome.Sample(t, key.Setting, ran))
	}
}

func (s *search) timingAt(p *place, micros float64, inPlace bool) runner.Timing {
	return runner.Timing{
		Place:  runner.Place{Shape: s.shapeOf(p.series.collective), Bytes: p.bytes},
		Micros: micros, Placement: measure.PlacementOf(inPlace), Datatype: p.series.datatypeIn(s.Plan),
	}
}

func (s *search) withheld(series *series) (all []curves.Rejection) {
	for _, p := range series.places {
		for _, c := range p.candidates {
			isListed := slices.ContainsFunc(all, func(r curves.Rejection) bool { return r.Setting == c.Setting })
			if c.refused && c.Channels > 0 && !isListed && p.estimate(nccl.Setting{Pair: c.Pair}) != nil {
				why := "at " + nccl.FormatSize(p.bytes) + ", the plugin or NCCL did not apply its channel count"
				all = append(all, curves.Rejection{Setting: c.Setting, Why: why})
			}
		}
	}
	return all
}

// unmeasured is nil if anything was compared with the baseline.
func (s *search) unmeasured(series *series) *runner.Untuned {
	u := &runner.Untuned{Shape: s.shapeOf(series.collective)}
	ranOwnChoice := false
	for _, p := range series.places {
		if len(p.ranking()) > 1 {
			return nil
		}
		u.Sizes = append(u.Sizes, p.bytes)
		hasTwin := func(c *candidate) bool { return c.twin != nil }
		ranOwnChoice = ranOwnChoice || slices.ContainsFunc(p.candidates, hasTwin)
	}
	switch {
	case len(series.places) == 0:
		u.Sizes = []uint64{series.element}
		u.Why = "every size of the plan is below this, which is one element for each rank"
	case len(series.within(rules.All)) == 0:
		u.Why = "no size fits the GPU's memory"
	case len(s.failed) > 0:
		f := s.failed[0]
		u.Why = fmt.Sprintf("every other pair is not offered or failed, such as %s (%s)", f.Pair, f.why)
	case ranOwnChoice:
		u.Why = runner.OnlyOwnChoice
	default:
		u.Why = "NCCL ran none of the candidates, as when it asks no tuner"
	}
	return u
}

// isTooNoisy reports whether, at a quarter of the sizes, a leader may gain much or nothing.
func (s *search) isTooNoisy(series *series) bool {
	ladder := series.where((*place).isOnLadder)
	open := 0
	for _, p := range ladder {
		isOpen := func(c *candidate) bool { return optimize.GainOf(c.advantage, closeStdErrs*c.stdErr).IsTooNoisy() }
		if slices.ContainsFunc(lists.First(p.ranking(), 2), isOpen) {
			open++
		}
	}
	return 4*open > len(ladder)
}
