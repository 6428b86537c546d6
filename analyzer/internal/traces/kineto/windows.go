package kineto

import (
	"cmp"
	"errors"
	"slices"
)

// A Window is one stretch in which the profiler ran.
type Window struct {
	Span
	Kernels []Kernel // a part of the Trace's
}

// Windows are in order. There are several only in a Trace that JoinWindows made.
func (t *Trace) Windows() []Window {
	if t.windows != nil {
		return t.windows
	}
	if t.Activity != nil {
		return []Window{{t.Activity.Extent, t.Kernels}}
	}
	extent := noExtent
	for i := range t.Kernels {
		extent = extent.Including(t.Kernels[i].Span())
	}
	if extent == noExtent {
		extent = Span{}
	}
	return []Window{{extent, t.Kernels}}
}

// CompareStarts orders traces by when they begin.
func CompareStarts(a, b *Trace) int {
	return cmp.Compare(a.Base+a.Windows()[0].Start, b.Base+b.Windows()[0].Start)
}

// JoinWindows makes one trace of several, each of which follows the one before.
func JoinWindows(parts []*Trace) *Trace {
	joined := &Trace{Header: parts[0].Header}
	joined.Steps = nil
	joined.Problems = nil
	joined.AllKernels = 0
	kernels := 0
	hasActivity := true
	for _, part := range parts {
		kernels += len(part.Kernels)
		hasActivity = hasActivity && part.Activity != nil
	}
	joined.Kernels = make([]Kernel, 0, kernels)
	if hasActivity {
		joined.Activity = &Activity{Process: parts[0].Activity.Process, Extent: parts[0].Activity.Extent}
	}
	labels := map[Label]int{}
	for _, part := range parts {
		shift := part.Base - joined.Base
		joined.appendWindow(part, shift)
		if hasActivity {
			joined.Activity.append(part.Activity, shift, labels)
		}
	}
	return joined
}

// CheckFollows says in a clause why later cannot be a later window of the process that wrote earlier.
func CheckFollows(earlier, later *Trace) error {
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	switch {
	case later.Base+later.Windows()[0].Start < earlier.Base+earlier.Windows()[0].End:
		return errors.New("they overlap in time")
	case earlier.WorldSize != later.WorldSize && min(earlier.WorldSize, later.WorldSize) != Unknown:
		return errors.New("their jobs differ in size")
	case differ(earlier.Host, later.Host):
		return errors.New("their hosts differ")
	case earlier.Activity != nil && later.Activity != nil && differ(earlier.Activity.Process, later.Activity.Process):
		return errors.New("their processes differ")
	case countsAgain(earlier, later):
		return errors.New("their sequence numbers start again")
	}
	return nil
}

// countsAgain reports whether a group's collectives have a number in later that earlier had reached.
func countsAgain(earlier, later *Trace) bool {
	// Sends and receives have a counter of their own.
	numbered := func(k *Kernel) bool {
		return k.Seq != Unknown && !slices.Contains([]string{"", "send", "recv", "coalesced"}, k.Collective)
	}
	reached := map[string]int64{}
	for i := range earlier.Kernels {
		if k := &earlier.Kernels[i]; numbered(k) {
			reached[k.Group] = max(reached[k.Group], k.Seq)
		}
	}
	return slices.ContainsFunc(later.Kernels, func(k Kernel) bool {
		last, ok := reached[k.Group]
		return ok && numbered(&k) && k.Seq <= last
	})
}

// appendWindow needs room in t.Kernels for all the windows, which share its array.
func (t *Trace) appendWindow(part *Trace, shift int64) {
	first := len(t.Kernels)
	for _, k := range part.Kernels {
		k.Start += shift
		if k.Step != Unknown {
			k.Step += len(t.Steps)
		}
		t.Kernels = append(t.Kernels, k)
	}
	for _, step := range part.Steps {
		step.Start += shift
		t.Steps = append(t.Steps, step)
	}
	t.windows = append(t.windows, Window{part.Windows()[0].Shifted(shift), t.Kernels[first:]})
	t.AllKernels += part.AllKernels
	t.Problems = append(t.Problems, part.Problems...)
}

func (a *Activity) append(later *Activity, shift int64, labels map[Label]int) {
	a.Extent.End = later.Extent.End + shift
	for _, step := range later.Steps {
		a.Steps = append(a.Steps, step.Shifted(shift))
	}
	indexes := make([]int, len(later.Labels))
	for i, l := range later.Labels {
		indexes[i] = a.label(l, labels)
	}
	for w := range later.Work() {
		a.add(Work{w.Shifted(shift), indexes[w.Label], w.Blocks})
	}
}
