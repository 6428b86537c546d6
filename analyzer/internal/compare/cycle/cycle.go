// Package cycle finds the steps of a job in one rank's calls, since a recording does not mark them.
//
// A step runs from one call of a marker to the same call of the next round. The marker is the
// rarest size that recurs throughout the run and carries some weight, so that a barrier or a
// logged loss every hundredth step is not taken for it.
package cycle

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/input/recording"
	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Stream is the calls that share a counter.
type Stream struct {
	Comm       uint64
	Collective nccl.Collective
}

// A Call is one operation on one rank. Times are microseconds.
type Call struct {
	Stream
	Bytes, Sequence uint64
	// Enqueued is on the host's clock, and Start on the GPU's, from an instant of the communicator's own.
	Enqueued      int64
	Start, Micros float64
	HasStart      bool
}

// Steps are those after the first fifth, which is the warm-up.
type Steps struct {
	Durations []float64
	// Calls is how many the median step has.
	Calls int
	// SendMicros is the time of all their sends and receives, which have no sequence number.
	SendMicros float64

	sequences map[Stream]span
}

type span struct{ first, last uint64 }

// Includes reports whether a collective lies within the steps.
func (s *Steps) Includes(stream Stream, sequence uint64) bool {
	span, found := s.sequences[stream]
	return found && span.first <= sequence && sequence <= span.last
}

// Find is nil if the calls do not repeat. It sorts them.
func Find(calls []Call) *Steps {
	slices.SortStableFunc(calls, func(a, b Call) int { return cmp.Compare(a.Enqueued, b.Enqueued) })
	marks := findMarker(calls)
	perStep := period(marks)
	if perStep == 0 {
		return nil
	}
	var starts []int
	for i := 0; i < len(marks); i += perStep {
		starts = append(starts, marks[i])
	}
	starts = starts[max(len(starts)/5, 1):]
	if len(starts) < 2 {
		return nil
	}
	s := &Steps{Durations: durations(calls, starts), Calls: stats.Median(gaps(starts)), sequences: map[Stream]span{}}
	if stats.Mean(s.Durations) <= 0 {
		return nil
	}
	for _, call := range calls[starts[0]:starts[len(starts)-1]] {
		s.include(call)
	}
	return s
}

func (s *Steps) include(call Call) {
	if recording.IsTransfer(call.Collective) {
		s.SendMicros += call.Micros
		return
	}
	known, found := s.sequences[call.Stream]
	if !found {
		known = span{call.Sequence, call.Sequence}
	}
	s.sequences[call.Stream] = span{min(known.first, call.Sequence), max(known.last, call.Sequence)}
}

// findMarker gives the indexes of the marker's calls.
func findMarker(calls []Call) (marks []int) {
	const leastCalls = 3
	const leastShare = 0.01
	type size struct {
		Stream
		bytes uint64
	}
	indexes := map[size][]int{}
	for i, call := range calls {
		key := size{call.Stream, call.Bytes}
		indexes[key] = append(indexes[key], i)
	}
	weight := func(own []int) float64 { return float64(len(own)) * float64(calls[own[0]].Bytes) }
	var recurring [][]int
	var total float64
	for _, own := range indexes {
		if len(own) >= leastCalls && 2*(own[len(own)-1]-own[0]) >= len(calls)-1 {
			recurring = append(recurring, own)
			total += weight(own)
		}
	}
	recurring = slices.DeleteFunc(recurring, func(own []int) bool { return weight(own) < leastShare*total })
	if len(recurring) == 0 {
		return nil
	}
	return slices.MinFunc(recurring, func(a, b []int) int { return cmp.Or(len(a)-len(b), a[0]-b[0]) })
}

// period is after how many of a marker's calls the distances between them repeat, or 0.
func period(marks []int) int {
	const longest = 4096
	all := gaps(marks)
	if len(all) > 2 {
		all = all[max(len(all)/5, 1):]
	}
	for p := 1; p <= min(len(all)/2, longest); p++ {
		if repeatsAfter(all, p) {
			return p
		}
	}
	return 0
}

// repeatsAfter allows for a few more calls in some steps, and for a rare step that is quite different.
func repeatsAfter(gaps []int, period int) bool {
	allowed := len(gaps) / 200
	for i, gap := range gaps[period:] {
		if 5*min(gap, gaps[i]) < 4*max(gap, gaps[i]) {
			allowed--
		}
		if allowed < 0 {
			return false
		}
	}
	return true
}

func gaps(indexes []int) (all []int) {
	for i := 1; i < len(indexes); i++ {
		all = append(all, indexes[i]-indexes[i-1])
	}
	return all
}

// durations prefers the GPU's clock, since a host may run far ahead of it.
func durations(calls []Call, starts []int) (all []float64) {
	onGPU := !slices.ContainsFunc(starts, func(i int) bool { return !calls[i].HasStart })
	for i := 1; i < len(starts); i++ {
		from := calls[starts[i-1]]
		to := calls[starts[i]]
		if onGPU {
			all = append(all, to.Start-from.Start)
		} else {
			all = append(all, float64(to.Enqueued-from.Enqueued))
		}
	}
	return all
}
