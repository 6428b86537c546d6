package kineto

import (
	"cmp"
	"math"
	"slices"
)

func byDeviceAndStart(a, b deviceSpan) int {
	if a.device != b.device {
		return cmp.Compare(a.device, b.device)
	}
	return cmp.Compare(a.start, b.start)
}

func (s deviceSpan) precedes(t deviceSpan) bool {
	return s.device < t.device || s.device == t.device && s.end <= t.start
}

// measureOverlap sets Busy and Hidden, which is why the compute kernels, most
// of a trace's, need not outlive its reading.
func measureOverlap(kernels []Kernel, e *events) {
	slices.SortFunc(e.compute, byDeviceAndStart)
	compute := e.compute[:0] // their union
	for _, s := range e.compute {
		if last := len(compute) - 1; last >= 0 && compute[last].device == s.device && s.start <= compute[last].end {
			compute[last].end = max(compute[last].end, s.end)
		} else {
			compute = append(compute, s)
		}
	}
	order := make([]int, len(kernels))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return byDeviceAndStart(e.kernels[a].deviceSpan, e.kernels[b].deviceSpan)
	})

	var covered deviceSpan
	for n, i := range order {
		s := e.kernels[i].deviceSpan
		if n == 0 || s.device != covered.device {
			covered = deviceSpan{span{end: math.MinInt64}, s.device}
		}
		s.start = max(s.start, covered.end)
		if s.start >= s.end {
			continue
		}
		covered.end = s.end
		kernels[i].Busy = s.end - s.start
		for len(compute) > 0 && compute[0].precedes(s) {
			compute = compute[1:]
		}
		for _, c := range compute {
			if c.device != s.device || c.start >= s.end {
				break
			}
			kernels[i].Hidden += min(c.end, s.end) - max(c.start, s.start)
		}
	}
}
