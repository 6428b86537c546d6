package view

import (
	"cmp"
	"iter"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/internal/lists"
)

// The columns of a kernel. What its own trace lacks of its name comes from the
// operation's other members.
var (
	kernelRank   = whole("rank", func(m *member) int { return m.Rank.Rank })
	kernelName   = text("Collective name", nameOf)
	kernelDType  = text("dtype", func(m *member) string { return m.DType })
	kernelIn     = whole("In msg nelems", func(m *member) int64 { return m.In })
	kernelOut    = whole("Out msg nelems", func(m *member) int64 { return m.Out })
	kernelInMB   = number("In msg size (MB)", 3, func(m *member) float64 { return mebibytes(m.Bytes(m.In)) })
	kernelOutMB  = number("Out msg size (MB)", 3, func(m *member) float64 { return mebibytes(m.Bytes(m.Out)) })
	kernelStream = whole("stream", func(m *member) int64 { return m.Stream })
	kernelTS     = instant("ts", func(m *member) int64 { return m.Start })
	kernelDur    = instant("dur", func(m *member) int64 { return m.Duration })
	kernelSplits = list(
		text("In split size", func(m *member) string { return m.InSplits }),
		text("Out split size", func(m *member) string { return m.OutSplits }),
	)
)

func nameOf(m *member) string { return cmp.Or(m.Collective, m.Operation.Call.Collective) }

func operationOf(m *member) *operation { return m.Operation }

func duration(m *member) float64 { return micros(m.Duration) }

func (r *Report) kernels() iter.Seq[*member] {
	return func(yield func(*member) bool) {
		for _, rank := range r.job.Ranks {
			for i := range rank.Members {
				if !yield(&rank.Members[i]) {
					return
				}
			}
		}
	}
}

func (r *Report) nodeID() []column[*collectives.Rank] {
	if !r.job.HasNodes {
		return nil
	}
	return list(whole("node_id", func(rank *collectives.Rank) int { return rank.Node }))
}

func (r *Report) kernelNodes() []column[*member] {
	return slices.Concat(via(func(m *member) *collectives.Rank { return m.Rank }, r.nodeID()...),
		via(operationOf, r.nodeSpan()...))
}

func (r *Report) long() table.Table {
	return tableOf(r.kernels(),
		via(operationOf, operationID, whole("index_in_group", func(op *operation) int { return op.Index })),
		list(kernelRank), via(operationOf, groupName, groupRanks), list(kernelName), via(operationOf, groupSize),
		list(kernelDType, kernelIn, kernelInMB, kernelOut, kernelOutMB), kernelSplits,
		list(kernelStream, kernelTS, kernelDur),
		r.kernelNodes())
}

func (r *Report) longSummary() table.Table {
	type key struct {
		group                            *collectives.Group
		name, dtype, inSplits, outSplits string
		size                             int
		in, out, stream                  int64
	}
	var groups [][]*member
	for _, rank := range r.job.Ranks {
		groups = append(groups, lists.GroupSeqBy(pointers(rank.Members), func(m *member) key {
			return key{
				m.Operation.Group, nameOf(m), m.DType, m.InSplits, m.OutSplits, m.Operation.Size, m.In, m.Out, m.Stream,
			}
		})...)
	}
	sizes := ofFirst(kernelInMB, kernelOutMB)
	for i := range sizes {
		sizes[i].Name += "_first"
	}
	keys := slices.Concat(
		list(kernelRank), via(operationOf, groupName, groupRanks), list(orUnknown(kernelName)),
		via(operationOf, groupSize), list(kernelDType, kernelIn, kernelOut), kernelSplits, list(kernelStream))
	return tableOf(largestFirst(groups, duration), ofFirst(keys...),
		sizes, aggregated(kernelDur, "sum", "mean", "std", "min", "max"), list(countOf[*member]("operation_count")),
		ofFirst(r.kernelNodes()...))
}

// channels shows what NCCL chose, as far as a trace can: a kernel's name says
// neither its protocol nor, tree aside, its algorithm.
func (r *Report) channels() table.Table {
	type key struct {
		class             collectives.Class
		name              string
		channels, threads int32
	}
	groups := lists.GroupSeqBy(r.kernels(), func(m *member) key {
		return key{m.Operation.Class(), m.Operation.Name(), m.Channels, m.Threads}
	})
	return tableOf(largestFirst(groups, duration),
		ofFirst(via(operationOf, text("collective", (*operation).Name))...),
		ofFirst(via(func(m *member) collectives.Class { return m.Operation.Class() }, classColumns...)...),
		ofFirst(whole("channels", func(m *member) int32 { return m.Channels }),
			whole("threads", func(m *member) int32 { return m.Threads })),
		list(countOf[*member]("kernels")), aggregated(kernelDur, "sum", "median"))
}
