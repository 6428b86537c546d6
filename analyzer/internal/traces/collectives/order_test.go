package collectives

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// exchanges is two ranks' all-to-alls, gap us apart, with an all-reduce as every
// sixth if mixed. Rank 1 receives for 600 us longer, and so arrives last.
func exchanges(gap, offset int64, mixed bool) (ranks [2]kernels) {
	random := rand.New(rand.NewPCG(1, 2))
	var now [2]int64
	for i := range 36 {
		last := max(now[0], now[1]) + gap
		for rank := range int64(2) {
			name, start, end := "all_to_allv", now[rank]+gap, last+300+600*rank+random.Int64N(150)
			if mixed && i%6 == 5 {
				name, end = "allreduce", last+40
			}
			ranks[rank], now[rank] = append(ranks[rank], kernel(name, start+rank*offset, end-start)), end
		}
	}
	return ranks
}

func TestExchangesThatEndApartAreMatchedInOrder(t *testing.T) {
	for _, mixed := range []bool{false, true} {
		for _, gap := range []int64{2, 300, 3000} {
			for _, offset := range []int64{0, -3200, 50_000} {
				ranks := exchanges(gap, offset, mixed)
				j := Analyze(tracesOf(ranks[:]...), Options{})
				for i := range ranks[0] {
					require.Same(t, j.Ranks[0].Members[i].Operation, j.Ranks[1].Members[i].Operation, "gap %d, offset %d, mixed %v", gap, offset, mixed)
				}
				assert.False(t, inDoubt(j))
				if offset == 0 || mixed {
					assert.Equal(t, 1000*offset, j.Ranks[1].Clock.Offset, "a late end is no clock offset")
					assert.Equal(t, 1, j.Summarize().Latest.Trace.Rank)
				}
			}
		}
	}
}

func TestALostExchangeAmongOnesThatEndApartIsInDoubt(t *testing.T) {
	ranks := exchanges(2, 0, true)
	assert.True(t, inDoubt(Analyze(tracesOf(ranks[0], slices.Delete(ranks[1], 14, 15)), Options{})))
}

func TestExchangesThatEndTogetherAreNotMatchedInOrder(t *testing.T) {
	all := kernels{kernel("allreduce", 0, 100)}
	for i := range int64(8) {
		all = append(all, kernel("all_to_all", 200+150*i, 149))
	}
	j := Analyze(tracesOf(slices.Delete(slices.Clone(all), 3, 4), slices.Delete(slices.Clone(all), 4, 5)), Options{})
	for _, op := range j.Operations {
		assert.Equal(t, op.FirstEnd, op.LastEnd, op.ID())
	}
}
