package view

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/internal/lists"
)

// The columns of an operation.
var (
	operationID    = text("collective_id", (*operation).ID)
	groupName      = text("Process Group Name", func(op *operation) string { return op.Group.Name })
	groupRanks     = text("Process Group Ranks", func(op *operation) string { return op.Group.RanksText })
	groupSize      = whole("Group size", func(op *operation) int { return op.Size })
	operationName  = text("Collective name", func(op *operation) string { return op.Call.Collective })
	operationDType = text("dtype", func(op *operation) string { return op.Call.DType })
	operationIn    = whole("In msg nelems", func(op *operation) int64 { return op.In })
	fullMB         = number("Full msg size (MB)", 3, func(op *operation) float64 { return mebibytes(op.Bytes) })
	latency        = instant("comm_latency", func(op *operation) int64 { return op.Transfer })
	startSkew      = instant("skew in start time", func(op *operation) int64 { return op.LastStart - op.FirstStart })
	endSkew        = instant("skew in end time", func(op *operation) int64 { return op.LastEnd - op.FirstEnd })
	totalLatency   = number("Total comm latency (ms)", 3, func(ops []*operation) float64 {
		return sum(ops, transfer) / 1000
	})
)

const busBandwidth = "bus bw (GB/s)"

func transfer(op *operation) float64 { return micros(op.Transfer) }

func (r *Report) algorithmBandwidth() column[*operation] {
	return number("algo bw (GB/s)", 2, func(op *operation) float64 { return r.gigabytes(op.AlgorithmBandwidth()) })
}

func (r *Report) busBandwidth() column[*operation] {
	return number(busBandwidth, 2, func(op *operation) float64 { return r.gigabytes(op.BusBandwidth()) })
}

func (r *Report) nodeSpan() []column[*operation] {
	if !r.job.HasNodes {
		return nil
	}
	return list(text("node_span", func(op *operation) string { return string(op.Group.Span) }))
}

// bySize keeps groups apart, since a size that is fast inside a node is slow
// between nodes.
func bySize(ops []*operation) [][]*operation {
	type key struct {
		group       *collectives.Group
		name, dtype string
		in, bytes   int64
	}
	return lists.GroupSeqBy(counted(ops), func(op *operation) key {
		return key{op.Group, op.Call.Collective, op.Call.DType, op.In, op.Bytes}
	})
}

func (r *Report) sizeSummary(ops []*operation, columns ...column[*operation]) table.Table {
	all := ofFirst(
		orUnknown(operationName), orUnknown(operationDType), orUnknown(operationIn), groupName, groupSize, fullMB)
	for _, c := range columns {
		all = append(all, aggregated(c, r.Metrics...)...)
	}
	return tableOf(largestFirst(bySize(ops), transfer), all, list(countOf[*operation]("count"), totalLatency))
}

func (r *Report) implicitSyncSummary() table.Table {
	columns := list(latency, startSkew, endSkew)
	for _, c := range list(r.algorithmBandwidth(), r.busBandwidth()) {
		// TraceLens leaves out a block that would be empty.
		isFilled := func(op *operation) bool { return op.Counted() && c.Cell(op).IsNumber() }
		if slices.ContainsFunc(r.synchronising, isFilled) {
			columns = append(columns, c)
		}
	}
	return r.sizeSummary(r.synchronising, columns...)
}

// otherSummary has broadcasts, reductions to a root and all else that need not
// synchronise. Their latency is the duration on the last rank to arrive.
func (r *Report) otherSummary() table.Table {
	return r.sizeSummary(r.others, latency, startSkew, r.algorithmBandwidth(), r.busBandwidth())
}

// wait is TraceLens' wait: from a member's start to the last member's.
func wait(m *member) int64 { return m.Operation.LastStart - m.Arrival() }

// earliest is the member that arrived first: on a tie, the highest rank.
func earliest(op *operation) *member {
	first := op.Members[0]
	for _, m := range op.Members {
		if m.Arrival() == op.FirstStart {
			first = m
		}
	}
	return first
}

func (r *Report) implicitSync() table.Table {
	front := slices.Concat(
		list(operationID, groupName, groupRanks, operationName, groupSize, operationDType, operationIn,
			whole("Out msg nelems", func(op *operation) int64 { return op.Out }),
			number("In msg size (MB)", 3, func(op *operation) float64 { return mebibytes(op.Call.Bytes(op.In)) }),
			number("Out msg size (MB)", 3, func(op *operation) float64 { return mebibytes(op.Call.Bytes(op.Out)) }),
			fullMB),
		ifCounted(latency, startSkew,
			whole("earliest arrival rank", func(op *operation) int { return earliest(op).Rank.Rank }),
			number("avg_wait_time", 3, func(op *operation) float64 {
				return sum(op.Members, func(m *member) float64 { return micros(wait(m)) }) / float64(len(op.Members))
			}),
			endSkew, r.algorithmBandwidth(), r.busBandwidth()))
	return r.withRankColumns(r.synchronising, r.synchronising, front, list(kernelTS, kernelDur),
		list(instant("wait_time", wait)))
}

// ranksInOrder lists ranks as TraceLens orders their columns: by the first
// operation that has them, those of one operation being a batch.
func ranksInOrder(ops []*operation) (batches [][]*collectives.Rank) {
	seen := map[*collectives.Rank]bool{}
	for _, op := range ops {
		var batch []*collectives.Rank
		for _, m := range op.Members {
			if !seen[m.Rank] {
				seen[m.Rank] = true
				batch = append(batch, m.Rank)
			}
		}
		if batch != nil {
			batches = append(batches, batch)
		}
	}
	return batches
}

// withRankColumns makes a sheet of rows with columns for each rank: first its
// own, then those that compare it with the others. A row takes time for its
// members only, though the job may have a thousand ranks.
func (r *Report) withRankColumns(rows, inOrder []*operation, front []column[*operation],
	own, compared []column[*member]) table.Table {
	t := tableOf(nil, front)
	starts := map[*collectives.Rank][2]int{}
	for _, batch := range ranksInOrder(inOrder) {
		for block, columns := range [2][]column[*member]{own, compared} {
			for _, rank := range batch {
				start := starts[rank]
				start[block] = len(t.Columns)
				starts[rank] = start
				for _, c := range columns {
					t.Columns = append(t.Columns, table.Column{
						Name: fmt.Sprintf("rank_%d_%s", rank.Rank, c.Name), Decimals: c.Decimals,
					})
				}
			}
		}
	}
	back := r.nodeSpan()
	t.Columns = append(t.Columns, tableOf(nil, back).Columns...)
	width := len(t.Columns)
	t.Rows = func(yield func([]table.Cell) bool) {
		cells := make([]table.Cell, width)
		for _, op := range rows {
			table.Fill(cells, front, op)
			table.Fill(cells[width-len(back):], back, op)
			for _, m := range op.Members {
				table.Fill(cells[starts[m.Rank][0]:], own, m)
				if op.Counted() {
					table.Fill(cells[starts[m.Rank][1]:], compared, m)
				}
			}
			if !yield(cells) {
				return
			}
			for _, m := range op.Members {
				clear(cells[starts[m.Rank][0]:][:len(own)])
				clear(cells[starts[m.Rank][1]:][:len(compared)])
			}
		}
	}
	return t
}

func (r *Report) flagged() table.Table {
	return tableOf(slices.Values(r.unsound), list(
		operationID,
		text("flag", func(op *operation) string { return op.Flag.String() }),
		text("in averages", func(op *operation) string { return table.YesNo(op.Counted()) }),
		text("reason", func(op *operation) string { return op.Flag.Reason() }),
		groupName, operationName, fullMB,
		text("found on", func(op *operation) string { return op.Ranks().String() }),
		text("absent from", func(op *operation) string { return r.job.Absent(op).String() }),
		instant("ts", func(op *operation) int64 { return op.Members[0].Start }),
		startSkew, endSkew,
		number("dur_sum", 3, func(op *operation) float64 { return sum(op.Members, duration) })))
}
