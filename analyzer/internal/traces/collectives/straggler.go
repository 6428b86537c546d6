package collectives

import "github.com/nccltune/nccltune/analyzer/internal/rankset"

// NodeTime is what the ranks of one node cost the others.
type NodeTime struct {
	Node          int
	Host          string
	Ranks         rankset.Set
	Caused, Delay float64
}

// blame holds all the waiting in a collective against the last to arrive.
func (s *Summary) blame(ops []*Operation, byRank map[*Rank]*RankTime) {
	for _, op := range ops {
		if !op.Counted() || len(op.Members) < 2 || op.Kind == Send {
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
	var nodes []*NodeTime
	var caused []float64
	byNode := map[int]*NodeTime{}
	for i := range s.Ranks {
		r := &s.Ranks[i]
		if r.Shared == 0 {
			continue
		}
		if caused = append(caused, r.Caused); r.Caused > 0 && (s.Latest == nil || r.Caused > s.Latest.Caused) {
			s.Latest = r
		}
		n := byNode[r.Node]
		if n == nil {
			n = &NodeTime{Node: r.Node, Host: r.Host}
			byNode[r.Node], nodes = n, append(nodes, n)
		}
		n.Ranks, n.Caused, n.Delay = append(n.Ranks, r.Trace.Rank), n.Caused+r.Caused, n.Delay+r.Delay
	}
	if s.Latest == nil {
		return
	}
	// A delay matters from a twentieth of a rank's time in NCCL.
	matters := s.Total() / float64(len(s.Ranks)) / 20
	s.LatenessMatters = s.Latest.Delay >= matters
	if s.Straggler = s.LatenessMatters && s.standsOut(s.Latest.Caused, 1/float64(len(caused)), caused); s.Straggler || len(nodes) < 2 {
		return
	}
	ranks, worst := len(caused), nodes[0]
	caused = nil
	for _, n := range nodes {
		if caused = append(caused, n.Caused); n.Caused > worst.Caused {
			worst = n
		}
	}
	if len(worst.Ranks) > 1 && worst.Delay >= matters && s.standsOut(worst.Caused, float64(len(worst.Ranks))/float64(ranks), caused) {
		s.LateNode = worst
	}
}

// standsOut judges the most that any caused, and someone always is last. It
// must be a fair share and a third of the rest or, where small groups keep any
// one from such a share, three times what any other caused.
func (s *Summary) standsOut(most, fair float64, all []float64) bool {
	const many = 8
	rivals := 0
	for _, caused := range all {
		if 3*caused > most {
			rivals++
		}
	}
	return most/s.Caused >= fair+(1-fair)/3 || len(all) > many && rivals == 1
}
