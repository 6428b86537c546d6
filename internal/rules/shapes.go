package rules

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

// mostRulesLaidOut bounds the search, which rules for thousands of different
// nodes and for thousands of different ranks would make try millions of shapes.
const mostRulesLaidOut = 2_000_000

var errTooManyShapes = diag.Problem{
	Cause: "the rules overlap heavily and name too many counts of nodes and ranks to try them all, " +
		"so the plugin may refuse the file for some communicator",
	Cure: "keep one file for each cluster",
}

// checkEveryShape finds a communicator for which the plugin would refuse the rules.
// A table only grows with more rules, so whole ranges of shapes are cleared at once.
func checkEveryShape(all []Rule, most int) error {
	nodes := []uint64{1}
	ranks := []uint64{1}
	for _, r := range all {
		nodes = append(nodes, max(r.Nodes.Min, 1))
		ranks = append(ranks, max(r.Ranks.Min, 1))
	}
	ranks = append(ranks, nodes...) // a communicator has a rank on each node
	candidates := make([]*Rule, len(all))
	for i := range all {
		candidates[i] = &all[i]
	}
	search := shapeSearch{left: most}
	return search.check(candidates, lists.Distinct(nodes), lists.Distinct(ranks))
}

type shapeSearch struct{ left int } // of the rules that it may lay out

// check bisects the counts at which rules begin to fit.
func (s *shapeSearch) check(candidates []*Rule, nodes, ranks []uint64) error {
	nodeRange := Range{nodes[0], nodes[len(nodes)-1]}
	rankRange := Range{ranks[0], ranks[len(ranks)-1]}
	if nodeRange.Min > rankRange.Max {
		return nil
	}
	fitting := slices.DeleteFunc(slices.Clone(candidates), func(r *Rule) bool {
		return !r.Nodes.Overlaps(nodeRange) || !r.Ranks.Overlaps(rankRange)
	})
	s.left -= len(fitting)
	layout := layOutFitting(slices.Values(fitting))
	err := layout.CheckSize()
	switch {
	case err == nil:
		return nil
	case s.left < 0:
		return errTooManyShapes
	case len(nodes) > len(ranks):
		if err := s.check(fitting, nodes[:len(nodes)/2], ranks); err != nil {
			return err
		}
		return s.check(fitting, nodes[len(nodes)/2:], ranks)
	case len(ranks) > 1:
		if err := s.check(fitting, nodes, ranks[:len(ranks)/2]); err != nil {
			return err
		}
		return s.check(fitting, nodes, ranks[len(ranks)/2:])
	}
	refusal := diag.At("", 0, err)
	refusal.Cause += fmt.Sprintf(", so the plugin would load none for a communicator such as one of %s on %s",
		diag.Count(int(rankRange.Min), "rank"), diag.Count(int(nodeRange.Min), "node"))
	return refusal
}
