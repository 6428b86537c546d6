package kineto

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
