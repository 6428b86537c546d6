package view

import (
	"cmp"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
)

// arrivals is a rank's record in the synchronising operations.
type arrivals struct {
	*collectives.Rank
	column                  int // of its wait in nccl_implicit_sync
	waited                  float64
	operations, last, first int
}

func (r *Report) stragglers() table.Table {
	var rows []*arrivals
	byRank := map[*collectives.Rank]*arrivals{}
	for _, rank := range slices.Concat(ranksInOrder(r.synchronising)...) {
		byRank[rank] = &arrivals{Rank: rank, column: len(rows)}
		rows = append(rows, byRank[rank])
	}
	for op := range counted(r.synchronising) {
		last := byRank[op.Last.Rank]
		for _, m := range op.Members {
			a := byRank[m.Rank]
			a.operations++
			a.waited += float64(wait(m))
			if wait(m) == 0 && a.column < last.column {
				last = a
			}
		}
		last.last++
		byRank[earliest(op).Rank].first++
	}
	// A rank with nothing counted has not waited least, and goes to the end.
	slices.SortStableFunc(rows, func(a, b *arrivals) int {
		return cmp.Or(cmp.Compare(min(b.operations, 1), min(a.operations, 1)), cmp.Compare(a.waited, b.waited))
	})
	tenths := func(name string, value func(*arrivals) float64) column[*arrivals] {
		return number(name, 1, func(a *arrivals) float64 { return math.RoundToEven(value(a)*10) / 10 })
	}
	return tableOf(slices.Values(rows), list(
		whole("rank", func(a *arrivals) int { return a.Trace.Rank }),
		tenths("total_wait_time_us", func(a *arrivals) float64 { return a.waited / 1e3 }),
		tenths("mean_wait_time_us", func(a *arrivals) float64 { return a.waited / 1e3 / float64(a.operations) }),
		whole("times_arrived_last", func(a *arrivals) int { return a.last }),
		whole("times_arrived_first", func(a *arrivals) int { return a.first }),
		tenths("pct_arrived_last", func(a *arrivals) float64 { return 100 * float64(a.last) / float64(a.operations) }),
		whole("num_collectives", func(a *arrivals) int { return a.operations }),
		tenths("total_nccl_dur_us", func(a *arrivals) float64 {
			return sum(a.Members, func(m member) float64 { return float64(m.Duration) }) / 1e3
		})),
		via(func(a *arrivals) *collectives.Rank { return a.Rank }, r.nodeID()...))
}
