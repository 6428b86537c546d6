package view

import (
	"cmp"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/internal/lists"
)

var (
	sentMB = number("total data communicated (MB)", 3, func(op *operation) float64 {
		return mebibytes(op.Exchange.Sent)
	})
	wallTime      = instant("wall_time (us)", func(op *operation) int64 { return op.LastEnd - op.FirstStart })
	sizeImbalance = number("size_imbalance", 3, func(op *operation) float64 { return op.Exchange.SendImbalance })
	longestKernel = number("max_rank_dur (us)", 3, func(op *operation) float64 {
		return extreme(op, math.Max, duration)
	})
)

// extreme is over the members for which value is a number.
func extreme(op *operation, pick func(a, b float64) float64, value func(*member) float64) float64 {
	best := math.NaN()
	for _, m := range op.Members {
		if v := value(m); math.IsNaN(best) {
			best = v
		} else if !math.IsNaN(v) {
			best = pick(best, v)
		}
	}
	return best
}

func wall(op *operation) float64 { return micros(op.LastEnd - op.FirstStart) }

func (r *Report) throughput() column[*operation] {
	return number("throughput (GB/s)", 2, func(op *operation) float64 {
		return r.gigabytes(collectives.Rate(op.Exchange.Sent, op.LastEnd-op.FirstStart))
	})
}

func (r *Report) exchangesByGroup() [][]*operation {
	type key struct {
		group *collectives.Group
		dtype string
	}
	return lists.GroupSeqBy(counted(r.uneven), func(op *operation) key { return key{op.Group, op.Call.DType} })
}

func (r *Report) allToAllSummary() table.Table {
	return tableOf(largestFirst(r.exchangesByGroup(), wall),
		ofFirst(groupName, operationDType), aggregated(sentMB, r.Metrics...), aggregated(wallTime, r.Metrics...),
		list(number("Total wall_time (us)", 3, func(ops []*operation) float64 { return sum(ops, wall) })),
		aggregated(r.throughput(), r.Metrics...), aggregated(sizeImbalance, "mean", "max"),
		aggregated(longestKernel, "mean", "max"),
		aggregated(startSkew, "mean", "max"), aggregated(endSkew, "mean", "max"), list(countOf[*operation]("count")),
		ofFirst(groupRanks, operationName, groupSize),
		list(number("Total wall_time (ms)", 3, func(ops []*operation) float64 { return sum(ops, wall) / 1000 })),
		ofFirst(r.nodeSpan()...))
}

// commonStream is Unknown where the ranks' differ: they are local to a process.
func commonStream(op *operation) int64 {
	stream := op.Members[0].Stream
	if slices.ContainsFunc(op.Members, func(m *member) bool { return m.Stream != stream }) {
		return collectives.Unknown
	}
	return stream
}

func (r *Report) allToAll() table.Table {
	rankThroughput := func(m *member) float64 {
		if m.In == 0 {
			return math.NaN()
		}
		return r.gigabytes(collectives.Rate(m.Bytes(m.In), m.Duration))
	}
	front := slices.Concat(
		list(operationID, groupName, groupRanks, operationName, groupSize, operationDType,
			whole("stream", commonStream), sentMB,
			number("total nelems communicated", 0, func(op *operation) float64 {
				return sum(op.Members, func(m *member) float64 { return float64(max(m.In, 0)) })
			})),
		ifCounted(wallTime, longestKernel,
			number("min_rank_dur (us)", 3, func(op *operation) float64 { return extreme(op, math.Min, duration) }),
			number("avg_rank_dur (us)", 3, func(op *operation) float64 {
				return sum(op.Members, duration) / float64(len(op.Members))
			}),
			r.throughput(),
			number("max_rank_throughput (GB/s)", 2, func(op *operation) float64 {
				return extreme(op, math.Max, rankThroughput)
			}),
			number("min_rank_throughput (GB/s)", 2, func(op *operation) float64 {
				return extreme(op, math.Min, rankThroughput)
			}),
			sizeImbalance, startSkew, endSkew))
	rows := slices.Clone(r.uneven)
	slices.SortStableFunc(rows, func(a, b *operation) int { return cmp.Compare(b.Exchange.Sent, a.Exchange.Sent) })
	return r.withRankColumns(rows, r.uneven, front,
		slices.Concat(list(kernelTS, kernelDur, kernelIn, kernelOut, kernelInMB, kernelOutMB), kernelSplits),
		list(instant("skew in start time", func(m *member) int64 { return m.Arrival() - m.Operation.FirstStart }),
			instant("skew in end time", func(m *member) int64 { return m.Operation.LastEnd - m.Departure() })))
}

type flow struct {
	from, to int
	collectives.Flow
}

func (r *Report) heatmap() table.Table {
	flows := func(yield func(flow) bool) {
		for _, rank := range r.job.Ranks {
			for to, f := range r.job.Traffic.From[rank.Rank] {
				if f.Count > 0 && !yield(flow{rank.Rank, to, f}) {
					return
				}
			}
		}
	}
	return tableOf(flows, list(
		whole("src_rank", func(f flow) int { return f.from }),
		whole("dst_rank", func(f flow) int { return f.to }),
		number("total_sent_MB", 3, func(f flow) float64 { return f.Bytes / (1 << 20) }),
		number("avg_sent_MB", 3, func(f flow) float64 { return f.Bytes / (1 << 20) / float64(f.Count) }),
		whole("count", func(f flow) int { return f.Count })))
}

// exchangeColumns leave out the waiting and the sends to oneself that
// TraceLens' throughput includes, and look at receivers too.
func (r *Report) exchangeColumns() []column[*operation] {
	return list(
		number("off-rank data (MB)", 3, func(op *operation) float64 { return op.Exchange.OffRank / (1 << 20) }),
		instant("transfer (us)", func(op *operation) int64 { return op.Transfer }),
		number("off-rank throughput (GB/s)", 2, func(op *operation) float64 {
			return r.gigabytes(op.Exchange.OffRank / float64(op.Transfer) * 1e9)
		}),
		number("send_imbalance", 3, func(op *operation) float64 { return op.Exchange.SendImbalance }),
		number("receive_imbalance", 3, func(op *operation) float64 { return op.Exchange.ReceiveImbalance }))
}

func (r *Report) exchangeSummary() table.Table {
	parts := [][]column[[]*operation]{ofFirst(groupName, operationDType, groupSize), list(countOf[*operation]("count"))}
	for _, c := range r.exchangeColumns() {
		parts = append(parts, aggregated(c, r.Metrics...))
	}
	return tableOf(largestFirst(r.exchangesByGroup(), transfer), parts...)
}

func (r *Report) exchangeDetail() table.Table {
	largest := func(name string, elements func(*member) int64) column[*operation] {
		return whole(name, func(op *operation) int {
			m := slices.MaxFunc(op.Members, func(a, b *member) int { return cmp.Compare(elements(a), elements(b)) })
			return m.Rank.Rank
		})
	}
	return tableOf(slices.Values(r.uneven),
		list(operationID, groupName, operationDType,
			number("sent (MB)", 3, func(op *operation) float64 { return mebibytes(op.Exchange.Sent) }),
			number("received (MB)", 3, func(op *operation) float64 { return mebibytes(op.Exchange.Received) })),
		ifCounted(r.exchangeColumns()...),
		ifCounted(largest("largest sender", func(m *member) int64 { return m.In }),
			largest("largest receiver", func(m *member) int64 { return m.Out }), lastRank),
		list(text("splits complete", func(op *operation) string { return table.YesNo(op.Exchange.Complete) })))
}
