package compare

import (
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
)

// A Step is the mean step of one run, in microseconds, averaged over the ranks.
type Step struct {
	// Micros is the sum of Transfer, Waiting, Unsplit and the Rest. Unsplit is communication of
	// which it is not known how much is waiting.
	Micros, Transfer, Waiting, Unsplit float64
	// Compute and Idle are the parts of the Rest that a trace shows.
	Compute, Idle float64
	// Count is how many steps it is the mean of, and StdErr the standard error of Micros among them.
	Count  int
	StdErr float64
	Basis  Basis
	// Calls is how many operations a step has, where that is what it was found by.
	Calls int
}

// A Basis is how a run was cut into steps.
type Basis string

// The bases.
const (
	ProfilerSteps  Basis = "profiler steps"
	RepeatingCalls Basis = "repeating calls"
	WholeTrace     Basis = "whole trace"
)

// Rest is the time in which a rank did not communicate.
func (s Step) Rest() float64 { return s.Micros - s.Transfer - s.Waiting - s.Unsplit }

// HasDetail reports whether Compute and Idle are known.
func (s Step) HasDetail() bool { return s.Compute+s.Idle > 0 }

// A StepChange compares the means of each side's runs.
type StepChange struct {
	Old, New Step
	Change
	// Doubt says why the steps may not be of the same work. The verdict is then Unclear.
	Doubt string
}

// pairSteps is nil unless both sides have steps.
func pairSteps(old, now []Step) *pair {
	if len(old) == 0 || len(now) == 0 {
		return nil
	}
	return &pair{old: observeSteps(old), new: observeSteps(now)}
}

func observeSteps(steps []Step) observation {
	mean := meanStep(steps)
	o := observation{
		Measurement: Measurement{Micros: mean.Micros, Runs: len(steps)},
		sampling:    mean.StdErr / mean.Micros,
	}
	for run, s := range steps {
		o.runs = append(o.runs, runTime{run, math.Log(s.Micros)})
	}
	return o
}

// meanStep has the Count of all the runs.
func meanStep(steps []Step) Step {
	mean := func(part func(Step) float64) float64 {
		values := make([]float64, len(steps))
		for i, s := range steps {
			values[i] = part(s)
		}
		return stats.Mean(values)
	}
	result := Step{
		Micros:   mean(func(s Step) float64 { return s.Micros }),
		Transfer: mean(func(s Step) float64 { return s.Transfer }),
		Waiting:  mean(func(s Step) float64 { return s.Waiting }),
		Unsplit:  mean(func(s Step) float64 { return s.Unsplit }),
		Compute:  mean(func(s Step) float64 { return s.Compute }),
		Idle:     mean(func(s Step) float64 { return s.Idle }),
		StdErr:   mean(func(s Step) float64 { return s.StdErr }),
		Basis:    steps[0].Basis,
		Calls:    steps[0].Calls,
	}
	for _, s := range steps {
		result.Count += s.Count
		if !s.HasDetail() {
			result.Compute = 0
			result.Idle = 0
		}
	}
	return result
}

func newStepChange(old, now []Step, change Change) *StepChange {
	c := &StepChange{Old: meanStep(old), New: meanStep(now), Change: change}
	all := slices.Concat(old, now)
	differs := func(s Step) bool { return s.Calls != all[0].Calls }
	switch {
	case slices.ContainsFunc(all, func(s Step) bool { return s.Basis != all[0].Basis }):
		c.Doubt = "only some of the traces mark their steps, and the others are taken whole"
	case all[0].Basis == WholeTrace && slices.ContainsFunc(all, differs):
		c.Doubt = "the traces mark no steps and differ in their number of operations, so they may not hold the same work"
	case slices.ContainsFunc(all, differs):
		c.Doubt = "the runs differ in their calls for each step, so a step may not be the same work in all"
	default:
		return c
	}
	c.Verdict = Unclear
	return c
}
