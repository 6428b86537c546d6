package rules

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
)

// An overlapIndex finds whether any of many rules shares a call with some conditions.
type overlapIndex map[nccl.Collective]*overlapNode

// An overlapNode is of a bounding volume hierarchy: its bounds admit every call that its rules do.
type overlapNode struct {
	bounds      Conditions
	last        int          // the highest position in the file among its rules
	left, right *overlapNode // nil for one rule
}

func newOverlapIndex(all []Rule) overlapIndex {
	leaves := map[nccl.Collective][]*overlapNode{}
	for i := range all {
		c := all[i].Conditions
		leaves[c.Collective] = append(leaves[c.Collective], &overlapNode{bounds: c, last: i})
	}
	index := overlapIndex{}
	for collective, nodes := range leaves {
		slices.SortFunc(nodes, func(m, n *overlapNode) int { return compareConditions(&m.bounds, &n.bounds) })
		index[collective] = joinOverlapNodes(nodes)
	}
	return index
}

// compareConditions puts alike rules side by side, which keeps the bounds tight.
func compareConditions(a, b *Conditions) int {
	return cmp.Or(
		cmp.Compare(a.Nodes.Min, b.Nodes.Min), cmp.Compare(a.Ranks.Min, b.Ranks.Min),
		cmp.Compare(a.PipeOps, b.PipeOps), cmp.Compare(a.RegBuff, b.RegBuff), cmp.Compare(a.Bytes.Min, b.Bytes.Min))
}

func joinOverlapNodes(nodes []*overlapNode) *overlapNode {
	if len(nodes) == 1 {
		return nodes[0]
	}
	left := joinOverlapNodes(nodes[:len(nodes)/2])
	right := joinOverlapNodes(nodes[len(nodes)/2:])
	bounds := left.bounds
	bounds.Bytes = bounds.Bytes.Span(right.bounds.Bytes)
	bounds.Nodes = bounds.Nodes.Span(right.bounds.Nodes)
	bounds.Ranks = bounds.Ranks.Span(right.bounds.Ranks)
	if bounds.PipeOps != right.bounds.PipeOps {
		bounds.PipeOps = Any
	}
	if bounds.RegBuff != right.bounds.RegBuff {
		bounds.RegBuff = Any
	}
	return &overlapNode{bounds: bounds, last: max(left.last, right.last), left: left, right: right}
}

// shieldsLater reports whether the rule at a position keeps calls from later ones.
func (index overlapIndex) shieldsLater(r *Rule, position int) bool {
	return r.Setting == nccl.DefaultSetting && index.sharesCalls(r.Conditions, position+1)
}

// sharesCalls looks at the rules from a position in the file on.
func (index overlapIndex) sharesCalls(c Conditions, from int) bool {
	return index[c.Collective].sharesCalls(&c, from)
}

func (n *overlapNode) sharesCalls(c *Conditions, from int) bool {
	if n == nil || n.last < from || !n.bounds.Bytes.Overlaps(c.Bytes) || !n.bounds.OverlapsShape(*c) {
		return false
	}
	return n.left == nil || n.left.sharesCalls(c, from) || n.right.sharesCalls(c, from)
}
