package kineto

import (
	"cmp"
	"math"
	"slices"
)

// measureOverlap sets each kernel's Busy and Hidden.
func measureOverlap(t *Trace) {
	compute := t.Activity.Union(Compute)
	byStart := make([]*Kernel, len(t.Kernels))
	for i := range t.Kernels {
		byStart[i] = &t.Kernels[i]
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
