package kineto

import (
	"cmp"
	"math"
	"slices"
)

// measureOverlap sets each kernel's Busy and Hidden. It takes work that is in order of start.
func (r *Reader) measureOverlap(kernels []Kernel, e *events) {
	compute := r.compute[:0]
	for i := range e.work {
		if w := &e.work[i]; w.name != nil && w.name.kind == Compute {
			compute = compute.add(w.Span)
		}
	}
	r.compute = compute
	byStart := make([]*Kernel, len(kernels))
	for i := range kernels {
		byStart[i] = &kernels[i]
	}
	slices.SortStableFunc(byStart, func(a, b *Kernel) int { return cmp.Compare(a.Start, b.Start) })

	covered := int64(math.MinInt64)
	for _, k := range byStart {
		alone := Span{max(k.Start, covered), k.End()}
		covered = max(covered, k.End())
		k.Busy = alone.Length()
		k.Hidden = compute.Inside(alone)
	}
}
