package collectives

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// buckets is steps of equal all-reduces, one each 1000 us, that end within 3 us
// of those of a rank with another phase.
func buckets(steps, each, offset, phase int64) (k kernels) {
	for step := range steps {
		for i := range each {
			k = append(k, kernel("allreduce", offset+1000*(step*(each+20)+i), 995+(i+phase)%3))
		}
	}
	return k
}

func inDoubt(j *Job) bool { return strings.Contains(fmt.Sprint(j.Caveats), "in more than one way") }

func TestAnOffsetOfAboutOneBucket(t *testing.T) {
	for _, each := range []int64{8, 20, 200} {
		for _, offset := range []int64{-1040, 1000, 1015, 1970} {
			j := Analyze(tracesOf(buckets(3, each, 0, 0), buckets(3, each, offset, 1)), Options{})
			require.Len(t, j.Operations, int(3*each), "%d buckets, %d us", each, offset)
			assert.InDelta(t, 1000*offset, j.Ranks[1].Clock.Offset, 3000)
			assert.False(t, inDoubt(j))
		}
	}
}

func TestAnOffsetThatAMissingKernelWouldExplainIsInDoubt(t *testing.T) {
	analyze := func(offset int64, from int) *Job {
		return Analyze(tracesOf(buckets(1, 10, 0, 0), buckets(1, 10, offset, 1)[from:]), Options{})
	}
	assert.True(t, inDoubt(analyze(1020, 0)), "or it lacks the first and has one more")
	assert.True(t, inDoubt(analyze(40_000, 1)), "it lacks the first or the last")
	s := analyze(40_000, 1).Summarize()
	assert.Empty(t, s.Sizes, "doubtful pairings are in no average")
	assert.InDelta(t, s.Total(), s.Unsplit, 0)
	assert.False(t, inDoubt(analyze(40_000, 0)), "only one offset pairs them all")
	assert.False(t, inDoubt(analyze(0, 1)), "clocks do not agree by chance")
}

func TestALostSendAndALostReceiveDoNotShiftThoseBetween(t *testing.T) {
	var sends, receives kernels
	for i := range int64(20) {
		sends = append(sends, kernel("send", 2000*i+200, 100, peer(1)))
		receives = append(receives, kernel("recv", 2000*i, 302, peer(0)))
	}
	without := func(k kernels, i int) []kineto.Kernel { return slices.Delete(k, i, i+1) }
	flags := map[Flag]int{}
	for _, op := range Analyze(tracesOf(without(sends, 3), without(receives, 9)), Options{}).Operations {
		flags[op.Flag]++
		assert.LessOrEqual(t, op.LastEnd-op.FirstEnd, int64(2000), op.ID())
	}
	assert.Equal(t, map[Flag]int{Sound: 18, Unmatched: 2}, flags)
}
