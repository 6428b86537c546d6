package collectives

import (
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/analyzer/internal/straggler"
)

// NodeTime is what the ranks of one node cost the others.
type NodeTime struct {
	Node   int
	Host   string
	Ranks  rankset.Set
	Caused float64
}

func (op *Operation) blamesLast() bool { return op.Counted() && len(op.Members) > 1 && op.Kind != Send }

// blame holds all the waiting in a collective against the last to arrive.
func (s *Summary) blame(ops []*Operation, byRank map[*Rank]*RankTime) {
	for _, op := range ops {
		if !op.blamesLast() {
			continue
		}
		last := byRank[op.Last.Rank]
		if op.LastStart > op.FirstStart {
			last.Last++
		}
		for _, m := range op.Members {
			wait, _ := m.Wait()
			byRank[m.Rank].Shared++
			last.Caused += float64(wait)
			last.Delay += float64(wait) / float64(len(op.Members)-1)
			s.Caused += float64(wait)
		}
	}
	s.findStraggler()
}

func (s *Summary) findStraggler() {
	var ranks []straggler.Rank
	for _, r := range s.Ranks {
		ranks = append(ranks, straggler.Rank{
			Node: r.Node, Shares: r.Shared > 0, Caused: r.Caused, Delay: r.Delay, Time: r.Total(),
		})
	}
	verdict := straggler.Judge(ranks)
	if verdict.Latest < 0 {
		return
	}
	s.Latest = &s.Ranks[verdict.Latest]
	s.LatenessMatters = verdict.Matters
	s.Straggler = verdict.Straggler
	for _, i := range verdict.LateNode {
		r := &s.Ranks[i]
		if s.LateNode == nil {
			s.LateNode = &NodeTime{Node: r.Node, Host: r.Host}
		}
		s.LateNode.Ranks = append(s.LateNode.Ranks, r.Trace.Rank)
		s.LateNode.Caused += r.Caused
	}
}
