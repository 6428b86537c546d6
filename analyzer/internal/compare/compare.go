// Package compare says what changed between two sets of measurements.
//
// A row is one collective, shape and size. The run is the unit: the calls and the placements of
// one launch share its luck, so they can widen an interval and never narrow it. All arithmetic is
// on logarithms, so noise is relative. The intervals hold for all rows together.
package compare

import (
	"math"
	"slices"

	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Verdict is what became of a time.
type Verdict string

// The verdicts. Same and Unclear both mean that no change is shown; Same also that none is in sight.
const (
	Faster  Verdict = "faster"
	Slower  Verdict = "slower"
	Same    Verdict = "same"
	Unclear Verdict = "unclear"
)

// Options are the user's choices.
type Options struct {
	// MinChange is the least share of the old time that counts as a change.
	MinChange float64
}

// A Result is a whole comparison.
type Result struct {
	Old, New *Side
	// Rows, and the two lists of what the other side lacks, are in order of series and size.
	Rows             []Row
	OnlyOld, OnlyNew []Unpaired
	// Step is nil unless both sides have a step time.
	Step        *StepChange
	Differences []Difference
	// Unstated names the parts of a setup of which neither side says anything.
	Unstated []string
}

// A Size is one of a series.
type Size struct {
	Series
	Bytes uint64 // 0 if the inputs do not say
	// Class says that it stands for the nearby sizes of a job that has very many.
	Class bool
}

// A Row is a size that both sides have.
type Row struct {
	Size
	Old, New Measurement
	Change
}

// An Unpaired is a size that one side has.
type Unpaired struct {
	Size
	Measurement
}

// A Measurement is one side of a row.
type Measurement struct {
	// Micros is the geometric mean of the runs.
	Micros float64
	Runs   int
	// Ran lists the settings that are known to have run.
	Ran   []nccl.Setting
	Wrong bool
}

// A Change is a share of the old time: 1 is twice the time, and -0.5 is half.
type Change struct {
	Value, Low, High float64
	Verdict          Verdict
	// SingleRun says that a side has no repeats, so that part of the noise is assumed.
	SingleRun bool
}

// Compare takes two sides of one kind.
func Compare(before, after *Side, options Options) *Result {
	r := &Result{Old: before, New: after}
	m := match(before, after)
	r.OnlyOld = m.onlyOld
	r.OnlyNew = m.onlyNew

	sizes := slices.Concat(m.series...)
	borrowSampling(sizes)
	families := m.series
	step := pairSteps(before.Steps, after.Steps)
	if step != nil {
		families = append(slices.Clip(families), []*pair{step})
	}
	estimateIntervals(families)

	for _, p := range sizes {
		r.Rows = append(r.Rows, Row{p.Size, p.old.Measurement, p.new.Measurement, p.judge(options)})
	}
	if step != nil {
		r.Step = newStepChange(before.Steps, after.Steps, step.judge(options))
	}
	r.Differences, r.Unstated = setupDifferences(before.Setup, after.Setup)
	r.Differences = slices.Concat(r.Differences, m.differences, ranDifferences(r.Rows),
		ruleDifferences(before.Setup, after.Setup))
	return r
}

// Tolerance is how far apart two times may be, and how large the standard error of their
// difference, for them to be called the same.
const Tolerance = 0.05

func (p *pair) judge(options Options) Change {
	d := p.difference()
	c := Change{
		Value: math.Expm1(d), Low: math.Expm1(d - p.below), High: math.Expm1(d + p.above),
		Verdict: Unclear, SingleRun: !p.isRepeated(),
	}
	tolerance := max(Tolerance, options.MinChange)
	switch {
	case c.Low > 0 && c.Value >= options.MinChange:
		c.Verdict = Slower
	case c.High < 0 && -c.Value >= options.MinChange:
		c.Verdict = Faster
	case math.Abs(c.Value) <= tolerance && p.stdErr <= tolerance, p.isIdentical():
		c.Verdict = Same
	}
	return c
}

// Count is how many rows have a verdict.
func (r *Result) Count(v Verdict) int {
	return lists.Count(r.Rows, func(row Row) bool { return row.Verdict == v })
}

// NewlyWrong counts the sizes with wrong results on the new side, and none on the old.
func (r *Result) NewlyWrong() int {
	inBoth := lists.Count(r.Rows, func(row Row) bool { return row.New.Wrong && !row.Old.Wrong })
	return inBoth + lists.Count(r.OnlyNew, func(size Unpaired) bool { return size.Wrong })
}

// NewlyCrashes reports whether a benchmark crashed on the new side, and none on the old.
func (r *Result) NewlyCrashes() bool { return len(r.New.Crashed) > 0 && len(r.Old.Crashed) == 0 }

// HasRegression reports whether a row or the step is slower, or something has begun to fail.
func (r *Result) HasRegression() bool {
	isSlower := r.Count(Slower) > 0 || r.Step != nil && r.Step.Verdict == Slower
	return isSlower || r.NewlyWrong() > 0 || r.NewlyCrashes()
}

// IsEmpty reports whether the sides have nothing in common.
func (r *Result) IsEmpty() bool { return len(r.Rows) == 0 && r.Step == nil }
