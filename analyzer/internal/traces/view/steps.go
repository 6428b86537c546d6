package view

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/internal/diag"
)

type breakdown = collectives.Breakdown

// A stepPart is one of the parts that add up to a step.
type stepPart struct {
	name  string
	color int // the first three are those of splitSeries, so that a colour has one meaning
	of    func(breakdown) float64
}

var (
	computePart  = stepPart{"compute", 3, func(b breakdown) float64 { return b.Compute }}
	transferPart = stepPart{"exposed transfer", 0, func(b breakdown) float64 { return b.Transfer }}
	waitingPart  = stepPart{"exposed waiting", 1, func(b breakdown) float64 { return b.Waiting }}
	unsplitPart  = stepPart{"exposed communication, not split", 2, func(b breakdown) float64 { return b.Unsplit }}
	idlePart     = stepPart{"idle", 8, func(b breakdown) float64 { return b.Idle }}
	unseenPart   = stepPart{"compute or idle", 4, func(b breakdown) float64 { return b.Unseen }}
)

// toldParts leaves out those that the traces cannot tell, and those that are not needed.
func (r *Report) toldParts() (parts []stepPart) {
	mean := r.summary.MeanStep()
	add := func(part stepPart, evenIfZero bool) {
		if evenIfZero || part.of(mean) > 0 {
			parts = append(parts, part)
		}
	}
	seen := mean.Unseen == 0
	add(computePart, seen)
	add(transferPart, seen && r.canSplit())
	add(waitingPart, seen && r.canSplit())
	add(unsplitPart, false)
	add(idlePart, seen)
	add(unseenPart, false)
	return parts
}

func (r *Report) marksSteps() bool {
	return len(r.summary.Steps) > 0 && r.summary.Steps[0].Number != collectives.Unknown
}

func (r *Report) stepAnswer() string {
	steps := r.summary.Steps
	if len(steps) == 0 {
		return "The step time is unknown: no step is marked, and the extracts do not say when the GPUs worked."
	}
	mean := r.summary.MeanStep()
	var answer string
	switch {
	case !r.marksSteps() && len(steps) == 1:
		answer = "No step is marked, and the whole profile takes " + showTime(mean.Duration)
	case !r.marksSteps():
		answer = "No step is marked, and a profiling window takes " + showTime(mean.Duration)
	default:
		answer = "A step takes " + showTime(mean.Duration)
	}
	if len(steps) > 1 {
		durations := table.Map(steps, func(s collectives.StepTime) float64 { return s.Duration })
		answer += fmt.Sprintf(" (the mean of %d, from %s to %s)",
			len(steps), showTime(slices.Min(durations)), showTime(slices.Max(durations)))
	}
	shares := table.Map(r.toldParts(), func(p stepPart) string {
		name := strings.Replace(p.name, ", not split", " that cannot be split", 1)
		return diag.Percent(p.of(mean)/max(mean.Duration, 1)) + " " + name
	})
	return answer + ": " + inProse(shares) + "."
}

// inProse gives "a, b and c".
func inProse(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// stepBrief is the mean step, beside the latest rank's.
func (r *Report) stepBrief() table.Table {
	mean := r.summary.MeanStep()
	columns := list(
		text("part", func(p stepPart) string { return p.name }),
		shown("per rank", showTime, func(p stepPart) float64 { return p.of(mean) }),
		shown("share", diag.Percent, func(p stepPart) float64 { return p.of(mean) / mean.Duration }))
	if s := r.summary; s.Straggler {
		own := s.MeanStepOf(s.Latest.Rank)
		sameParts := own.Unseen == 0 || mean.Unseen > 0
		if own.Duration > 0 && sameParts {
			name := fmt.Sprintf("on rank %d", s.Latest.Trace.Rank)
			columns = append(columns, shown(name, showTime, func(p stepPart) float64 { return p.of(own) }))
		}
	}
	return tableOf(slices.Values(r.toldParts()), columns)
}

type rankStep struct {
	step *collectives.StepTime
	*collectives.RankStep
}

func (r *Report) timeByStep() table.Table {
	rows := func(yield func(rankStep) bool) {
		for step := range pointers(r.summary.Steps) {
			for rank := range pointers(step.Ranks) {
				if !yield(rankStep{step, rank}) {
					return
				}
			}
		}
	}
	// What an extract without the GPU's other work cannot tell is left empty.
	seen := func(name string, value func(rankStep) float64) column[rankStep] {
		return number(name, 3, func(s rankStep) float64 {
			if s.Rank.Activity == nil {
				return math.NaN()
			}
			return value(s) / 1e3
		})
	}
	return tableOf(rows, list(
		whole("step", func(s rankStep) int64 { return s.step.Number }),
		whole("rank", func(s rankStep) int { return s.Rank.Rank }),
		number("step (us)", 3, func(s rankStep) float64 { return s.Duration / 1e3 }),
		seen("compute (us)", func(s rankStep) float64 { return s.Compute }),
		seen("exposed transfer (us)", func(s rankStep) float64 { return s.Transfer }),
		seen("exposed waiting (us)", func(s rankStep) float64 { return s.Waiting }),
		number("exposed, not split (us)", 3, func(s rankStep) float64 { return s.Unsplit / 1e3 }),
		seen("idle (us)", func(s rankStep) float64 { return s.Idle }),
		seen("of compute, copies (us)", func(s rankStep) float64 { return s.Copies }),
		seen("of idle, late launch (us)", func(s rankStep) float64 { return s.LateLaunch })))
}
