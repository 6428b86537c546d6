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
	if s.LatenessMatters && s.LateNode == nil {
		s.NearlyAsLate = nearlyAsLate(ops, s.Latest)
	}
}

// nearlyAsLate finds the ranks that hardly wait for the latest, though they share
// most of the collectives that it delays. Blame falls on the last to arrive, however narrowly.
func nearlyAsLate(ops []*Operation, latest *RankTime) rankset.Set {
	const hardly = 0.1 // of the mean wait
	type waits struct{ own, mean float64 }
	byRank := map[int]waits{}
	for _, op := range ops {
		if !op.blamesLast() || op.Last.Rank != latest.Rank {
			continue
		}
		mean := op.meanWait()
		for _, m := range op.Members {
			wait, _ := m.Wait()
			sum := byRank[m.Rank.Rank]
			byRank[m.Rank.Rank] = waits{sum.own + float64(wait), sum.mean + mean}
		}
	}
	var ranks []int
	for rank, sum := range byRank {
		if rank != latest.Trace.Rank && sum.mean > latest.Delay/2 && sum.own < hardly*sum.mean {
			ranks = append(ranks, rank)
		}
	}
	return rankset.Of(ranks...)
}

// meanWait is of all members but the last to arrive.
func (op *Operation) meanWait() (mean float64) {
	for _, m := range op.Members {
		wait, _ := m.Wait()
		mean += float64(wait) / float64(len(op.Members)-1)
	}
	return mean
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
