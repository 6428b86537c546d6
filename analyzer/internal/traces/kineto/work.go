package kineto

import (
	"cmp"
	"math"
	"slices"
)

// launchLatency is how long after its launch has returned work may start on an
// idle GPU. A GPU that idles for longer is waiting for something else.
const launchLatency = 30_000

// An activityBuilder turns one GPU's events into an Activity.
type activityBuilder struct {
	*Activity
	events *events
	cpu    cpuTimeline
	labels map[Label]int
	byName map[*workName]int // spares hashing the long names of kernels
}

// buildActivity takes events whose work and launches are sorted.
func (r *Reader) buildActivity(e *events) *Activity {
	b := activityBuilder{
		Activity: &Activity{Process: e.process(), Packed: r.packed[:0]}, events: e, cpu: newCPUTimeline(e),
		labels: map[Label]int{}, byName: map[*workName]int{},
	}
	steps := newStepFinder(e)
	if len(e.work) > 0 {
		b.Extent.Start = min(e.work[0].Start, e.firstOnCPU())
	}
	busyUntil := b.Extent.Start
	for i := range e.work {
		w := &e.work[i]
		l := e.launchOf(w.correlation)
		steps.note(w, l)
		if l != nil && l.End > busyUntil {
			b.addLateLaunch(Span{busyUntil, min(w.Start, l.End+launchLatency)}, l.thread)
		}
		busyUntil = max(busyUntil, w.End)
		if w.name != nil {
			b.add(Work{w.Span, b.labelOfName(w.name), w.blocks})
		}
	}
	b.Extent.End = busyUntil
	b.Steps = steps.spans()
	r.packed = b.Packed
	b.Packed = append([]byte(nil), b.Packed...)
	return b.Activity
}

// addLateLaunch divides an idle stretch by what the CPU was doing.
func (b *activityBuilder) addLateLaunch(idle Span, launcher thread) {
	for idle.Start < idle.End {
		label, until := b.cpu.at(launcher, idle.Start)
		until = min(until, idle.End)
		b.add(Work{Span: Span{idle.Start, until}, Label: b.label(label, b.labels)})
		idle.Start = until
	}
}

func (b *activityBuilder) labelOfName(name *workName) int {
	index, ok := b.byName[name]
	if !ok {
		index = b.label(Label{Kind: name.kind, Name: name.text}, b.labels)
		b.byName[name] = index
	}
	return index
}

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
