package kineto

import (
	"cmp"
	"math"
	"slices"
)

// A stepFinder learns when the GPU ran the steps that the CPU marked.
type stepFinder struct {
	steps       []Step
	launched    []Span // the extent of each step's work
	firstLaunch int64  // the lowest correlation
	backlogEnd  int64  // of the work that was launched before the first step
}

var noExtent = Span{math.MaxInt64, math.MinInt64}

func newStepFinder(e *events) *stepFinder {
	f := &stepFinder{steps: e.sortedSteps(), backlogEnd: math.MinInt64}
	f.launched = slices.Repeat([]Span{noExtent}, len(f.steps))
	if len(e.launches) > 0 {
		f.firstLaunch = e.launches[0].correlation
	}
	return f
}

// note takes a GPU's work, and its launch if the trace has that.
func (f *stepFinder) note(w *workEvent, l *launch) {
	if len(f.steps) == 0 {
		return
	}
	launchedAt := w.Start
	if l != nil {
		launchedAt = l.Start
	}
	beforeProfiling := w.correlation != Unknown && w.correlation < f.firstLaunch
	if beforeProfiling || launchedAt < f.steps[0].Start {
		f.backlogEnd = max(f.backlogEnd, w.End)
	} else if i := stepAt(f.steps, launchedAt); i != Unknown {
		f.launched[i] = f.launched[i].Including(w.Span)
	}
}

// spans end each step when both the CPU and the GPU are done with it, and begin
// it when both are done with the one before.
func (f *stepFinder) spans() (spans []Span) {
	previousEnd := int64(math.MinInt64)
	for i, step := range f.steps {
		work := f.launched[i]
		start := max(step.Start, previousEnd)
		if work == noExtent {
			spans = append(spans, Span{start, start})
			continue
		}
		start = max(start, min(f.backlogEnd, work.Start))
		previousEnd = max(start, step.Start+step.Duration, work.End)
		spans = append(spans, Span{start, previousEnd})
	}
	return spans
}

func (e *events) sortedSteps() (steps []Step) {
	for _, s := range e.steps {
		steps = append(steps, s.Step)
	}
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(a.Start, b.Start) })
	return steps
}
