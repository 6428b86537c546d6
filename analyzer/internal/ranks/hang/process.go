package hang

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
)

// A process is one rank.
type process struct {
	*flightrec.Dump
	firstCalls []*flightrec.Call // of each group, in the order issued
	ops        []*op             // in the order issued
	lanes      map[*group]*lane
	names      map[int64]string // of groups, by the process's own number
	// sparse means that finished entries were left out of the dump, so that
	// the lack of one may mean "done" as well as "never issued".
	sparse bool
}

// A lane is what one process did in one group.
type lane struct {
	group       *group
	collectives []*op // by ascending seq
	last        *op
	issued      int64 // the last collective that the entries prove
	transfers   bool
}

func (l *lane) find(seq int64) *op {
	if len(l.collectives) > 0 { // most lanes skip no number
		if i := seq - l.collectives[0].seq; i >= 0 && i < int64(len(l.collectives)) && l.collectives[i].seq == seq {
			return l.collectives[i]
		}
	}
	bySeq := func(o *op, seq int64) int { return cmp.Compare(o.seq, seq) }
	if i, ok := slices.BinarySearchFunc(l.collectives, seq, bySeq); ok {
		return l.collectives[i]
	}
	return nil
}

func (p *process) findFirstCalls() {
	met := map[string]bool{}
	for i := range p.Entries {
		if call := p.Entries[i].Call; !met[call.Group] {
			met[call.Group] = true
			p.firstCalls = append(p.firstCalls, call)
		}
	}
}

func (p *process) addOps() {
	lanes := map[string]*lane{}
	for g, l := range p.lanes {
		lanes[g.name] = l
	}
	ops := make([]op, len(p.Entries))
	p.ops = make([]*op, 0, len(p.Entries))
	p.sparse = !p.Whole() && !slices.ContainsFunc(p.Entries, func(e flightrec.Entry) bool { return e.Completed })
	for i := range p.Entries {
		e := &p.Entries[i]
		l := lanes[e.Group]
		p.sparse = p.sparse && reportsState(e.Call)
		l.issued = max(l.issued, e.Seq)
		if l.last != nil && l.last.absorb(e) {
			continue
		}
		o := &ops[i]
		o.begin(p.Rank, l.group, p.Entries[i:i+1:i+1])
		o.partial = o.partial || i == 0 && e.Record > 0 && !e.Retired && !p.sparse
		n := len(l.collectives)
		switch {
		case o.transfer:
			l.transfers = true
		case n == 0 || l.collectives[n-1].seq < o.seq:
			l.collectives = append(l.collectives, o)
		case o.entries[0].Op == closerName: // of a batch of transfers whose members were overwritten
			continue
		default: // the numbers start again: the group was destroyed and made anew
			for _, old := range l.collectives {
				old.finished = true
			}
			l.collectives = []*op{o}
			l.issued = o.seq
		}
		l.last = o
		p.ops = append(p.ops, o)
	}
}

// nameIdleGroups ties pg_status to the groups that have no entry. A process's
// numbers and the groups' names both count up as groups are made, so they pair
// in order, provided that this agrees with every pair the entries give.
func (p *process) nameIdleGroups() {
	var names []int
	for name := range p.Groups {
		n, err := strconv.Atoi(name)
		if err != nil {
			return
		}
		names = append(names, n)
	}
	if len(names) != len(p.Status) {
		return
	}
	slices.Sort(names)
	paired := map[int64]string{}
	for i, id := range slices.Sorted(maps.Keys(p.Status)) {
		paired[id] = strconv.Itoa(names[i])
		if known, ok := p.names[id]; ok && known != paired[id] {
			return
		}
	}
	maps.Copy(p.names, paired)
}

// status returns the process's counters for a group, if they can be found.
func (p *process) status(g *group) (flightrec.Status, bool) {
	for id, name := range p.names {
		if status, ok := p.Status[id]; ok && name == g.name {
			return status, true
		}
	}
	return flightrec.Status{}, false
}

// inferFinished finishes the ops that are over though their entries do not say so.
func (p *process) inferFinished() {
	for g, l := range p.lanes {
		status, known := p.status(g)
		countsCollectives := known && !l.transfers && status.Enqueued == l.issued
		laterFinished := false
		for _, o := range slices.Backward(l.collectives) {
			if !reportsState(o.entries[0].Call) {
				continue
			}
			// A batch's state is on its closing entry, which a sparse dump drops once it is done.
			lostCloser := known && p.sparse && len(o.entries) > 1 && !o.closed
			o.finished = o.finished || laterFinished || (countsCollectives || lostCloser) && o.seq <= status.Completed
			laterFinished = o.finished
		}
	}
	for _, o := range p.ops {
		if o.transfer && !o.finished && p.sparse && !o.closed {
			// Transfers finish out of order, so the counter proves nothing about a lone one.
			status, known := p.status(o.group)
			o.doubtful = known && o.entries[0].P2PSeq <= status.Completed
			o.finished = o.doubtful && len(o.entries) > 1
		}
	}
}
