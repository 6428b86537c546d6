package hang

import (
	"slices"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// A meeting is one collective, as each member of its group stands to it.
type meeting struct {
	pending  []*op       // issued and not finished
	finished rankset.Set // with an entry or without
	unjoined rankset.Set // never issued it, as far as their dumps show
	absent   rankset.Set // have no dump
}

func (j *job) meeting(o *op) *meeting {
	g := o.group
	if m := g.meetings[o.seq]; m != nil {
		return m
	}
	m := &meeting{}
	g.meetings[o.seq] = m
	issued := j.processes[o.rank].lanes[g].issued
	for _, rank := range g.members {
		p := j.processes[rank]
		if p == nil {
			m.absent = append(m.absent, rank)
			continue
		}
		switch own := p.collective(g, o.seq); {
		case own != nil && !own.finished:
			m.pending = append(m.pending, own)
		case own != nil || p.passed(g, o.seq, issued):
			m.finished = append(m.finished, rank)
		default:
			m.unjoined = append(m.unjoined, rank)
		}
	}
	return m
}

func (p *process) collective(g *group, seq int64) *op {
	if l := p.lanes[g]; l != nil {
		return l.find(seq)
	}
	return nil
}

// passed reports whether p finished a collective that it has no entry for.
// Nobody can have finished more than limit, the last that a waiting member
// issued, so a counter above that is counting transfers or another group.
func (p *process) passed(g *group, seq, limit int64) bool {
	if l := p.lanes[g]; l != nil && (l.issued >= seq || !p.sparse) {
		return l.issued >= seq
	}
	if p.Whole() {
		return false
	}
	if status, known := p.status(g); known {
		return seq <= status.Completed && status.Completed <= limit
	}
	passed := false
	for id, status := range p.Status {
		if _, named := p.names[id]; named {
			continue
		}
		if status.Enqueued == seq-1 {
			return false
		}
		passed = passed || seq <= status.Completed && status.Completed <= limit
	}
	return passed
}

// latecomers returns those ops of one collective that were issued after the
// first had timed out. Hosts' clocks may differ, so each is also measured from
// the rank's own previous collective in the group.
func (j *job) latecomers(ops []*op) []*op {
	first := firstIssued(ops)
	timeout := first.entries[0].Timeout
	if first.transfer || timeout <= 0 || first.entries[0].Created <= 0 {
		return nil
	}
	after := func(a, b *op) time.Duration { return time.Duration(a.entries[0].Created - b.entries[0].Created) }
	return slices.DeleteFunc(slices.Clone(ops), func(o *op) bool {
		if after(o, first) <= timeout {
			return true
		}
		own := j.previous(o)
		theirs := j.previous(first)
		return own != nil && theirs != nil && after(own, theirs) > timeout/2
	})
}

func (j *job) previous(o *op) *op {
	all := j.processes[o.rank].lanes[o.group].collectives
	if i := slices.Index(all, o); i > 0 {
		return all[i-1]
	}
	return nil
}

func ranksOf(ops []*op) rankset.Set {
	ranks := make([]int, len(ops))
	for i, o := range ops {
		ranks[i] = o.rank
	}
	return rankset.Of(ranks...)
}
