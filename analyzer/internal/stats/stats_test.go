package stats

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMedian(t *testing.T) {
	values := []float64{9, 1, 4, 2}
	assert.InDelta(t, 3, Median(values), 0)
	assert.Equal(t, []float64{9, 1, 4, 2}, values, "the argument keeps its order")
	assert.Equal(t, 4, Median([]int{9, 4, 1}))
	assert.Zero(t, Median([]float64(nil)))
	assert.Equal(t, int64(math.MaxInt64-2), Median([]int64{math.MaxInt64, math.MaxInt64 - 3}))
}

func TestQuantileIsOneOfTheValues(t *testing.T) {
	values := []int{60, 10, 50, 20, 40, 30}
	for fraction, want := range map[float64]int{0: 10, 0.25: 20, 0.5: 30, 0.75: 40, 1: 60} {
		assert.Equal(t, want, Quantile(values, fraction), fraction)
	}
	assert.Zero(t, Quantile([]int(nil), 0.5))
}

func TestSelectingEqualsSorting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		values := make([]int, 1+random.IntN(300))
		distinct := 1 + random.IntN(len(values))
		for i := range values {
			values[i] = random.IntN(distinct)
		}
		rank := random.IntN(len(values))
		assert.Equal(t, slices.Sorted(slices.Values(values))[rank], quickselect(values, rank))
	}
}

func TestCriticalValuesMatchTheTables(t *testing.T) {
	assert.InDelta(t, 2.776, CriticalT(Tail95, 4), 0.001)
	assert.InDelta(t, 1.960, CriticalZ(Tail95), 0.001)
	assert.InDelta(t, 4.604, CriticalT(Bonferroni(Tail95, 5), 4), 0.001)
}

func TestPaired(t *testing.T) {
	differences := Paired{1, 2, 3, 4, 5}
	assert.InDelta(t, 3, differences.Mean(), 1e-12)
	assert.InDelta(t, math.Sqrt(0.5), differences.StdErr(), 1e-12)
	assert.InDelta(t, 1.963, differences.Margin(Tail95), 0.001)
}

func TestPoolLeavesOutTheVarianceBetweenStrata(t *testing.T) {
	pooled := Pool([]Paired{{1, 3}, nil, {101, 103}})
	assert.InDelta(t, 52, pooled.Mean(), 1e-12)
	assert.InDelta(t, math.Sqrt(2.0/4), pooled.StdErr(), 1e-12)
	assert.Empty(t, Pool([]Paired{{1}, {2}}))
}
