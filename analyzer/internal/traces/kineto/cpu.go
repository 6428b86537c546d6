package kineto

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/nccltune/nccltune/internal/lists"
)

// A cpuLayer is one level of detail in what a thread does.
type cpuLayer uint8

const (
	annotationLayer cpuLayer = iota // record_function; the innermost counts
	operatorLayer                   // PyTorch's operators; the outermost counts
	runtimeLayer                    // CUDA's calls; the outermost counts, where no operator runs
	pythonLayer                     // with_stack=True; the innermost counts, where neither runs
	cpuLayers
)

// briefestOnCPU is the least duration that is kept, for each layer. Most events
// are briefer, and none of those could explain an idle GPU.
var briefestOnCPU = [cpuLayers]int64{10_000, 10_000, 10_000, 200_000}

// A cpuEvent is something that a thread did.
type cpuEvent struct {
	Span
	name string
}

// A threadTimeline has a thread's events, for each layer.
type threadTimeline [cpuLayers][]cpuEvent

// noteOnCPU keeps an event that may explain an idle GPU.
func (r *Reader) noteOnCPU(f fields, layer cpuLayer) {
	duration, _ := f.dur().Scaled(3)
	if duration < briefestOnCPU[layer] {
		return
	}
	s, ok := f.spanLasting(duration)
	if !ok {
		return
	}
	t := f.thread()
	layers := r.events.cpu[t]
	if layers == nil {
		layers = &threadTimeline{}
		r.events.cpu[t] = layers
	}
	// An operator mostly follows the one that it is inside, and can be dropped at once.
	if last := len(layers[layer]) - 1; layer == operatorLayer && last >= 0 && s.Within(layers[layer][last].Span) == s {
		return
	}
	layers[layer] = lists.Push(layers[layer], cpuEvent{s, r.text(f.name())})
	r.events.cpuEvents++
}

// flatten leaves each layer with events that do not overlap, in order.
func (t *threadTimeline) flatten() {
	for layer, nested := range t {
		// Of two that start together, the shorter is the inner.
		slices.SortStableFunc(nested, func(a, b cpuEvent) int {
			if a.Start != b.Start {
				return cmp.Compare(a.Start, b.Start)
			}
			return cmp.Compare(b.End, a.End)
		})
		if l := cpuLayer(layer); l == operatorLayer || l == runtimeLayer {
			t[layer] = outermostEvents(nested)
		} else {
			t[layer] = innermostEvents(nested)
		}
	}
}

// A cpuTimeline says what each thread was doing at any time. It takes flattened threads.
type cpuTimeline struct {
	threads map[thread]*threadTimeline
	main    *threadTimeline // that marks the steps
}

func newCPUTimeline(e *events) cpuTimeline {
	t := cpuTimeline{e.cpu, &threadTimeline{}}
	if len(e.steps) > 0 {
		t.main = cmp.Or(e.cpu[e.steps[0].thread], t.main)
	}
	return t
}

// outermostEvents overwrites its argument.
func outermostEvents(nested []cpuEvent) []cpuEvent {
	flat := nested[:0]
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
	threads := []*threadTimeline{cmp.Or(t.threads[launcher], t.main), t.main}
	if threads[0] == t.main {
		threads = threads[:1]
	}
	first := func(layers ...cpuLayer) string {
		for _, timeline := range threads {
			for _, layer := range layers {
				name, changes := eventAt(timeline[layer], now)
				until = min(until, changes)
				if name != "" {
					return name
				}
			}
		}
		return ""
	}
	label = Label{Kind: LateLaunch, Annotation: first(annotationLayer), Name: first(operatorLayer, runtimeLayer)}
	if label.Name == "" {
		label.Name = first(pythonLayer)
	}
	return label, until
}

// eventAt names the event that is under way, if one is, and says when that changes.
func eventAt(flat []cpuEvent, now int64) (name string, until int64) {
	switch i := sort.Search(len(flat), func(i int) bool { return flat[i].End > now }); {
	case i == len(flat):
		return "", math.MaxInt64
	case flat[i].Start > now:
		return "", flat[i].Start
	default:
		return flat[i].name, flat[i].End
	}
}

// firstOnCPU is when the trace begins to show the CPU.
func (e *events) firstOnCPU() int64 {
	first := int64(math.MaxInt64)
	for _, layers := range e.cpu {
		for _, flat := range layers {
			if len(flat) > 0 {
				first = min(first, flat[0].Start)
			}
		}
	}
	for i := range e.launches {
		first = min(first, e.launches[i].Start)
	}
	for _, s := range e.steps {
		first = min(first, s.Start)
	}
	return first
}
