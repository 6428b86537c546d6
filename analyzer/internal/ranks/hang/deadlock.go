package hang

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/graph/topo"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// cycles returns the sets of waits that wait for each other and for nothing
// else. One that also waits for an outsider is that outsider's victim.
func (ws *waits) cycles() (cycles [][]*wait) {
	g := simple.NewDirectedGraph()
	for _, w := range ws.all {
		g.AddNode(w)
	}
	for _, w := range ws.all {
		for _, rank := range w.awaited {
			if next := ws.of[rank]; next != nil && next != w {
				g.SetEdge(g.NewEdge(w, next))
			}
		}
	}
	for _, component := range topo.TarjanSCC(g) {
		var cycle []*wait
		var at, awaited []int
		for _, node := range component {
			w := ws.all[node.ID()]
			cycle = append(cycle, w)
			at = append(at, w.at...)
			awaited = append(awaited, w.awaited...)
		}
		if len(awaited) > 0 && len(rankset.Of(awaited...).Without(rankset.Of(at...))) == 0 {
			slices.SortFunc(cycle, func(a, b *wait) int { return int(a.id - b.id) })
			cycles = append(cycles, cycle)
		}
	}
	slices.SortFunc(cycles, func(a, b []*wait) int { return int(a[0].id - b[0].id) })
	return cycles
}

// outvoted returns the ranks at w that chose it against more ranks than chose
// it with them, counting only those that had the same choice, and the wait
// where most of those others are.
func (ws *waits) outvoted(w *wait) (minority rankset.Set, instead *wait) {
	var opponents []int
	var most int
	seen := map[*wait]bool{w: true}
	for _, rank := range w.awaited {
		other := ws.of[rank]
		if seen[other] {
			continue
		}
		seen[other] = true
		if allies := w.at.Intersect(other.awaited); len(allies) > 0 {
			against := other.at.Intersect(w.awaited)
			minority = minority.Union(allies)
			opponents = append(opponents, against...)
			if len(against) > most {
				most = len(against)
				instead = other
			}
		}
	}
	if len(opponents) <= len(minority) {
		return nil, nil
	}
	return minority, instead
}

func (ws *waits) deadlock(cycle []*wait) cause {
	var culprits, parties rankset.Set
	var odd *wait
	usual := cycle[0]
	for _, w := range cycle {
		parties = parties.Union(w.at)
		if minority, instead := ws.outvoted(w); minority != nil {
			culprits = culprits.Union(minority)
			if odd == nil {
				odd = w
				usual = instead
			}
		}
	}
	c := ws.newCause(finding.Deadlock, proven, usual, culprits)
	c.at = parties
	c.Sides = nil
	for _, w := range cycle {
		side := w.side()
		side.Value += ", for " + w.awaited.String()
		side.Majority = odd != nil && w == usual && len(w.at) > len(culprits)
		c.Sides = append(c.Sides, side)
	}
	if odd == nil {
		c.suspects = parties
		c.Summary = fmt.Sprintf("%s wait for each other in different operations, and no majority says who is wrong.",
			parties.Title())
	} else {
		here := culprits.Intersect(odd.at)
		c.Summary = fmt.Sprintf("%s went to %s, and never came to %s, so the ranks wait for each other.",
			here.Title(), odd.ops[0].place(), usual.ops[0].place())
		culprit := slices.IndexFunc(odd.ops, func(o *op) bool { return o.rank == here[0] })
		c.Frame = odd.ops[culprit].caller()
	}
	c.Details = []string{finding.OrderAdvice}
	return c
}
