package lists

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachOperationLeavesItsArgumentAlone(t *testing.T) {
	items := []int{3, 1, 2, 4, 3}
	isEven := func(n int) bool { return n%2 == 0 }
	assert.Equal(t, []int{3, 1}, First(items, 2))
	assert.Equal(t, items, First(items, 9))
	assert.Equal(t, []int{1, 2, 3, 4}, Distinct(items))
	assert.Equal(t, []int{1, 4}, Without(items, []int{2, 3, 7}))
	assert.Equal(t, 2, Count(items, isEven))
	assert.Equal(t, [][]int{{3, 1}, {2, 4}, {3}}, SplitBy(items, isEven))
	assert.Empty(t, SplitBy(nil, isEven))
	assert.Equal(t, []int{3, 1, 2, 4, 3}, items)
}

func TestGroupBy(t *testing.T) {
	assert.Equal(t, [][]int{{3, 5}, {2, 4}}, GroupBy([]int{3, 2, 5, 4}, func(n int) int { return n % 2 }))
}
