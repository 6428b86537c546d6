// Package straggler is the one rule for blaming a rank or a host for the waiting
// in a job. Some rank is always last, so being last is not enough.
package straggler

import "slices"

// A Rank is what one rank cost the others. Its times share any one unit.
type Rank struct {
	// Node numbers its host.
	Node int
	// Shares says that it was in some collective with other ranks.
	Shares bool
	// Caused is the waiting in the collectives that it entered last, summed over
	// the other ranks. Delay is their mean.
	Caused, Delay float64
	// Time is its own in NCCL kernels.
	Time float64
}

// A Verdict names ranks by their indexes.
type Verdict struct {
	// Latest caused the most waiting. It is -1 if nobody waited.
	Latest int
	// Matters says that its delay is at least a twentieth of a rank's mean time.
	Matters bool
	// Straggler says that it matters, and that it stands out.
	Straggler bool
	// LateNode is the ranks of a host that stands out, where no one rank does.
	LateNode []int
}

// A suspect is a rank, or the ranks of a host.
type suspect struct {
	ranks         []int
	caused, delay float64
}

// Judge gives the verdict on all the ranks of a job.
func Judge(ranks []Rank) Verdict {
	var singles, nodes []*suspect
	byNode := map[int]*suspect{}
	totalTime := 0.0
	for i, r := range ranks {
		totalTime += r.Time
		if !r.Shares {
			continue
		}
		singles = append(singles, &suspect{[]int{i}, r.Caused, r.Delay})
		node := byNode[r.Node]
		if node == nil {
			node = &suspect{}
			byNode[r.Node] = node
			nodes = append(nodes, node)
		}
		node.ranks = append(node.ranks, i)
		node.caused += r.Caused
		node.delay += r.Delay
	}
	if !slices.ContainsFunc(singles, func(s *suspect) bool { return s.caused > 0 }) {
		return Verdict{Latest: -1}
	}
	leastDelay := totalTime / float64(len(ranks)) / 20
	latest, standsOut := worst(singles)
	v := Verdict{Latest: latest.ranks[0], Matters: latest.delay >= leastDelay}
	v.Straggler = v.Matters && standsOut
	if v.Straggler || len(nodes) < 2 {
		return v
	}
	if node, standsOut := worst(nodes); standsOut && len(node.ranks) > 1 && node.delay >= leastDelay {
		v.LateNode = node.ranks
	}
	return v
}

// worst finds who caused the most waiting. To stand out it must have caused its
// fair share and a third of the rest or, where small groups keep any one from
// such a share, three times what any other caused.
func worst(suspects []*suspect) (found *suspect, standsOut bool) {
	const many = 8
	found = suspects[0]
	total := 0.0
	ranks := 0
	for _, s := range suspects {
		total += s.caused
		ranks += len(s.ranks)
		if s.caused > found.caused {
			found = s
		}
	}
	fair := float64(len(found.ranks)) / float64(ranks)
	hasRival := slices.ContainsFunc(suspects, func(s *suspect) bool { return s != found && 3*s.caused > found.caused })
	return found, found.caused/total >= fair+(1-fair)/3 || len(suspects) > many && !hasRival
}
