package kineto

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// A cpuLayer is one level of detail in what a thread does.
type cpuLayer uint8

const (
	annotationLayer cpuLayer = iota // record_function; the innermost counts
	operatorLayer                   // PyTorch's operators and CUDA's calls; the outermost counts
	pythonLayer                     // with_stack=True; the innermost counts, where no operator runs
	cpuLayers
)

// briefestOnCPU is the least duration that is kept, for each layer. Most events
// are briefer, and none of those could explain an idle GPU.
var briefestOnCPU = [cpuLayers]int64{10_000, 10_000, 200_000}

// A cpuEvent is something that a thread did.
type cpuEvent struct {
	Span
	name   string
	thread thread
	layer  cpuLayer
}

// A threadTimeline has, for each layer, events that do not overlap, in order.
type threadTimeline [cpuLayers][]cpuEvent

// A cpuTimeline says what each thread was doing at any time.
type cpuTimeline struct {
	threads map[thread]threadTimeline
	main    thread // that marks the steps
}

func newCPUTimeline(e *events) cpuTimeline {
	t := cpuTimeline{threads: map[thread]threadTimeline{}}
	if len(e.steps) > 0 {
		t.main = e.steps[0].thread
	}
	// Of two that start together, the shorter is the inner.
	slices.SortFunc(e.cpu, func(a, b cpuEvent) int {
		if a.thread != b.thread || a.layer != b.layer {
			return cmp.Or(a.thread.compare(b.thread), cmp.Compare(a.layer, b.layer))
		}
		if a.Start != b.Start {
			return cmp.Compare(a.Start, b.Start)
		}
		return cmp.Or(cmp.Compare(b.End, a.End), cmp.Compare(a.name, b.name))
	})
	for rest := e.cpu; len(rest) > 0; {
		first := rest[0]
		n := sort.Search(len(rest), func(i int) bool {
			return rest[i].thread != first.thread || rest[i].layer != first.layer
		})
		layers := t.threads[first.thread]
		if first.layer == operatorLayer {
			layers[first.layer] = outermostEvents(rest[:n])
		} else {
			layers[first.layer] = innermostEvents(rest[:n])
		}
		t.threads[first.thread] = layers
		rest = rest[n:]
	}
	return t
}

func outermostEvents(nested []cpuEvent) (flat []cpuEvent) {
	covered := int64(math.MinInt64)
	for _, e := range nested {
		if e.End > covered {
			e.Start = max(e.Start, covered)
			covered = e.End
			flat = append(flat, e)
		}
	}
	return flat
}

func innermostEvents(nested []cpuEvent) (flat []cpuEvent) {
	var open []cpuEvent
	var now int64
	advance := func(to int64) {
		for len(open) > 0 && now < to {
			top := open[len(open)-1]
			if top.End <= now {
				open = open[:len(open)-1]
				continue
			}
			top.Span = Span{now, min(top.End, to)}
			flat = append(flat, top)
			now = top.End
		}
		now = to
	}
	for _, e := range nested {
		advance(e.Start)
		open = append(open, e)
	}
	advance(math.MaxInt64)
	return flat
}

// at says what a thread was doing, and until when. A thread such as autograd's
// works for the main one, which is asked for what the first does not tell.
func (t cpuTimeline) at(launcher thread, now int64) (label Label, until int64) {
	until = math.MaxInt64
	own, main := t.threads[launcher], t.threads[t.main]
	first := func(layers ...[]cpuEvent) string {
		for _, flat := range layers {
			i := sort.Search(len(flat), func(i int) bool { return flat[i].End > now })
			if i == len(flat) {
				continue
			}
			if flat[i].Start <= now {
				until = min(until, flat[i].End)
				return flat[i].name
			}
			until = min(until, flat[i].Start)
		}
		return ""
	}
	label.Kind = LateLaunch
	label.Annotation = first(own[annotationLayer], main[annotationLayer])
	label.Name = first(own[operatorLayer], main[operatorLayer], own[pythonLayer], main[pythonLayer])
	return label, until
}

// firstOnCPU is when the trace begins to show the CPU.
func (e *events) firstOnCPU() int64 {
	first := int64(math.MaxInt64)
	for i := range e.cpu {
		first = min(first, e.cpu[i].Start)
	}
	for i := range e.launches {
		first = min(first, e.launches[i].Start)
	}
	for _, s := range e.steps {
		first = min(first, s.Start)
	}
	return first
}
