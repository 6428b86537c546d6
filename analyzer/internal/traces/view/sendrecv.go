package view

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/internal/lists"
)

var (
	source      = whole("src_rank", func(op *operation) int { return op.Source })
	destination = whole("dst_rank", func(op *operation) int { return op.Destination })
	sendBytes   = whole("bytes", func(op *operation) int64 { return op.Bytes })
	lastRank    = whole("last arrival rank", func(op *operation) int { return op.Last.Rank.Rank })
	// With one side only, its waiting counts as transfer.
	bothSides = text("both sides traced", func(op *operation) string { return table.YesNo(len(op.Members) == 2) })
)

func (r *Report) sendBandwidth() column[*operation] {
	c := r.algorithmBandwidth()
	c.Name = "bw (GB/s)"
	return c
}

func (r *Report) sendSpan() []column[*operation] {
	if !r.job.HasNodes {
		return nil
	}
	return list(text("node_span", func(op *operation) string {
		_, span := r.job.Place([]int{op.Source, op.Destination})
		return string(span)
	}))
}

func (r *Report) sendSummary() table.Table {
	type key struct {
		group           *collectives.Group
		from, to, sides int
		dtype           string
		bytes           int64
	}
	groups := lists.GroupSeqBy(counted(r.sends), func(op *operation) key {
		return key{op.Group, op.Source, op.Destination, len(op.Members), op.Call.DType, op.Bytes}
	})
	return tableOf(largestFirst(groups, transfer),
		ofFirst(source, destination, groupName, operationDType, sendBytes, bothSides),
		aggregated(latency, r.Metrics...), aggregated(startSkew, r.Metrics...),
		aggregated(r.sendBandwidth(), r.Metrics...),
		list(countOf[*operation]("count"), totalLatency), ofFirst(r.sendSpan()...))
}

func (r *Report) sendDetail() table.Table {
	return tableOf(slices.Values(r.sends),
		list(operationID, source, destination, groupName, operationDType, sendBytes, bothSides),
		ifCounted(latency, startSkew, lastRank, r.sendBandwidth()), r.sendSpan())
}
