package cycle

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/nccl"
)

const mebibyte = 1 << 20

var stream = Stream{Comm: 1, Collective: nccl.AllReduce}

// job has 40 steps of 1000 us on the GPU, after some calls of its set-up. The host runs far ahead.
func job(sizes func(step int) []uint64) (calls []Call) {
	add := func(bytes uint64, start float64) {
		calls = append(calls, Call{
			Stream: stream, Bytes: bytes, Sequence: uint64(len(calls)), Enqueued: int64(len(calls)),
			Start: start, HasStart: true, Micros: 5,
		})
	}
	for range 4 {
		add(900*mebibyte, 0)
	}
	for step := range 40 {
		for i, bytes := range sizes(step) {
			add(bytes, float64(50_000+1000*step+i))
		}
	}
	return calls
}

func TestStepsAreFound(t *testing.T) {
	buckets := func(n int, bytes uint64) []uint64 { return slices.Repeat([]uint64{bytes}, n) }
	for name, c := range map[string]struct {
		sizes func(step int) []uint64
		calls int
	}{
		"one size":                  {func(int) []uint64 { return buckets(1, mebibyte) }, 1},
		"equal buckets, and a loss": {func(int) []uint64 { return append(buckets(12, mebibyte), 4) }, 13},
		"no size comes once":        {func(int) []uint64 { return append(buckets(4, mebibyte), buckets(2, 9*mebibyte)...) }, 6},
		"a log every tenth step": {func(step int) []uint64 {
			return slices.Concat(buckets(9, mebibyte), buckets(1, 3*mebibyte), buckets(1-min(step%10, 1), 4))
		}, 10},
		"dynamic sizes": {func(step int) []uint64 { return []uint64{mebibyte + uint64(step), 2 * mebibyte} }, 2},
	} {
		steps := Find(job(c.sizes))
		require.NotNil(t, steps, name)
		assert.Equal(t, c.calls, steps.Calls, name)
		assert.Equal(t, buckets(31, 1000), wholes(steps.Durations), name)
		assert.False(t, steps.Includes(stream, 4), "%s: the warm-up is left out", name)
		assert.True(t, steps.Includes(stream, uint64(4+20*c.calls)), name)
	}
}

func wholes(values []float64) (all []uint64) {
	for _, v := range values {
		all = append(all, uint64(v))
	}
	return all
}

func TestCallsThatDoNotRepeatHaveNoSteps(t *testing.T) {
	assert.Nil(t, Find(nil))
	assert.Nil(t, Find(job(func(step int) []uint64 { return []uint64{uint64(1 + step)} })))
	assert.Nil(t, Find(job(func(step int) []uint64 { return slices.Repeat([]uint64{1024 << step}, 20) })), "a sweep")
}

func TestTheHostsClockStandsInForTheGPUs(t *testing.T) {
	calls := job(func(int) []uint64 { return []uint64{1, 2, 3} })
	for i := range calls {
		calls[i].HasStart = false
	}
	assert.InDelta(t, 3, Find(calls).Durations[0], 0)
}
