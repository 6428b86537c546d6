package collectives

import (
	"slices"
	"sort"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// A windowClock holds from the start of one profiling window to that of the next.
type windowClock struct {
	Clock
	from int64 // in the trace's own time
}

// local converts a time in r's trace to one since the epoch, on a clock that
// differs from the job's in the same way in all of r's windows.
func (r *Rank) local(t int64) int64 {
	if len(r.windows) == 0 {
		return t + r.base
	}
	next := sort.Search(len(r.windows), func(i int) bool { return r.windows[i].from > t })
	return r.windows[max(next-1, 0)].correct(t + r.base)
}

func (r *Rank) windowAt(t int64) kineto.Span {
	windows := r.Windows()
	next := sort.Search(len(windows), func(i int) bool { return windows[i].Start > t })
	return windows[max(next-1, 0)].Span
}

// OnJobClock converts a time in r's trace.
func (r *Rank) OnJobClock(t int64) int64 { return r.Clock.correct(r.local(t)) }

// Correction is how r's clock differs from the job's: in its first window, if it has several.
func (r *Rank) Correction() Clock {
	c := r.Clock
	if len(r.windows) > 0 {
		c.Offset += r.windows[0].Offset
		c.Drift += r.windows[0].Drift
	}
	return c
}

// fitWindowClocks fits the clocks in each profiling window by itself. Windows may
// be hours apart, and clocks are set in between.
func (j *Job) fitWindowClocks() {
	fullest := slices.MaxFunc(j.Ranks, func(a, b *Rank) int { return len(a.Windows()) - len(b.Windows()) })
	reference := fullest.Windows()
	if len(reference) == 1 {
		return
	}
	nearest := func(start int64) int {
		return sort.Search(len(reference)-1, func(i int) bool {
			return start-fullest.base < reference[i].Start+(reference[i+1].Start-reference[i].Start)/2
		})
	}
	traces := make([][]*kineto.Trace, len(reference))
	clocks := map[*kineto.Trace]*windowClock{}
	for _, r := range j.Ranks {
		windows := r.Windows()
		r.windows = make([]windowClock, len(windows))
		previous := Unknown
		for i, w := range windows {
			r.windows[i].from = w.Start
			if n := nearest(w.Start + r.base); n != previous {
				part := &kineto.Trace{Header: r.Header, Kernels: w.Kernels}
				part.Base = r.base
				traces[n] = append(traces[n], part)
				clocks[part] = &r.windows[i]
				previous = n
			}
		}
	}
	for _, window := range traces {
		if len(window) == 0 {
			continue
		}
		for _, r := range matchedJob(window, Options{WorldSize: j.WorldSize}).Ranks {
			clocks[r.Trace].Clock = r.Clock
		}
	}
}
