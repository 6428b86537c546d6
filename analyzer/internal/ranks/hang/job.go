package hang

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// A job is the dumps of all ranks, joined by process group.
type job struct {
	processes map[int]*process
	ranks     rankset.Set // that have a dump
	world     rankset.Set // that are known to exist
	groups    []*group
	named     map[string][]*group
}

// A group is a process group. A split gives its parts one name, so the name
// alone does not identify it.
type group struct {
	name, description string
	order             []int // global ranks by position
	members           rankset.Set
	inferred          bool // no dump lists the members, so these are the ranks seen in it
	meetings          map[int64]*meeting
}

func (g *group) String() string {
	if g.description == "" {
		return "group " + g.name
	}
	return "group " + g.name + " (" + g.description + ")"
}

// A process is one rank.
type process struct {
	*flightrec.Dump
	ops   []*op // in the order issued
	lanes map[*group]*lane
	names map[int64]string // of groups, by the process's own number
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

func newJob(dumps []*flightrec.Dump, others rankset.Set) *job {
	j := &job{processes: map[int]*process{}, named: map[string][]*group{}}
	var ranks []int
	for _, d := range dumps {
		j.processes[d.Rank] = &process{Dump: d, lanes: map[*group]*lane{}, names: map[int64]string{}}
		ranks = append(ranks, d.Rank)
	}
	j.ranks = rankset.Of(ranks...)
	highest := slices.Max(j.ranks.Union(others))
	for _, rank := range j.ranks {
		listed := j.processes[rank].Groups
		for _, name := range slices.Sorted(maps.Keys(listed)) {
			if g := j.declare(listed[name]); g != nil {
				highest = max(highest, g.members[len(g.members)-1])
			}
		}
	}
	j.world = rankset.Through(highest)
	for _, rank := range j.ranks {
		j.addOps(j.processes[rank])
	}
	for _, rank := range j.ranks {
		j.processes[rank].inferFinished()
	}
	for _, g := range j.groups {
		j.reopenAbandoned(g)
	}
	return j
}

func (j *job) declare(config flightrec.Group) *group {
	if len(config.Ranks) == 0 {
		return nil
	}
	for _, g := range j.named[config.Name] {
		isShared := len(g.order) == len(config.Ranks) && &g.order[0] == &config.Ranks[0]
		if isShared || slices.Equal(g.order, config.Ranks) {
			return g
		}
	}
	return j.add(&group{
		name: config.Name, description: config.Description, order: config.Ranks, members: rankset.Of(config.Ranks...),
	})
}

func (j *job) add(g *group) *group {
	g.meetings = map[int64]*meeting{}
	j.groups = append(j.groups, g)
	j.named[g.name] = append(j.named[g.name], g)
	return g
}

// groupOf finds the group in which a rank made a call. Gloo and early versions
// list no members: the default group then has every rank, and another has
// those that used it.
func (j *job) groupOf(rank int, call *flightrec.Call) *group {
	candidates := j.named[call.Group]
	if i := slices.IndexFunc(candidates, func(g *group) bool { return g.members.Has(rank) }); i >= 0 {
		return candidates[i]
	}
	if i := slices.IndexFunc(candidates, func(g *group) bool { return g.inferred }); i >= 0 {
		g := candidates[i]
		g.members = append(g.members, rank) // ranks are added in ascending order
		return g
	}
	if call.Description == "default_pg" || call.Group == "0" {
		return j.add(&group{name: call.Group, description: call.Description, order: j.world, members: j.world})
	}
	return j.add(&group{name: call.Group, description: call.Description, members: rankset.Set{rank}, inferred: true})
}

func (j *job) addOps(p *process) {
	lanes := map[string]*lane{}
	ops := make([]op, len(p.Entries))
	p.ops = make([]*op, 0, len(p.Entries))
	p.sparse = !p.Whole() && !slices.ContainsFunc(p.Entries, func(e flightrec.Entry) bool { return e.Completed })
	for i := range p.Entries {
		e := &p.Entries[i]
		l := lanes[e.Group]
		if l == nil {
			l = &lane{group: j.groupOf(p.Rank, e.Call)}
			lanes[e.Group] = l
			p.names[e.GroupID] = e.Group
			p.lanes[l.group] = l
		}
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
	p.nameIdleGroups()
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

// settle finishes the ops that are over though their entries do not say so.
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

// reopenAbandoned finds the collective that Gloo gave up on. A timeout retires
// an entry just as success does, but nobody can have finished the last
// collective of a group if a member stopped short of it, or came too late.
func (j *job) reopenAbandoned(g *group) {
	var top int64
	var before int64 // the collective that precedes top, since Gloo skips numbers
	lanes := j.lanesOf(g)
	for _, l := range lanes {
		if n := len(l.collectives); n > 0 && l.collectives[n-1].seq > top {
			top = l.collectives[n-1].seq
			before = 0
			if n > 1 {
				before = l.collectives[n-2].seq
			}
		}
	}
	short := slices.ContainsFunc(g.members, func(rank int) bool {
		p := j.processes[rank]
		if p == nil {
			return false
		}
		if l := p.lanes[g]; l != nil {
			return l.issued == before
		}
		return before == 0 && p.Whole()
	})
	var last []*op
	for _, l := range lanes {
		if o := l.find(top); o != nil && !reportsState(o.entries[0].Call) {
			last = append(last, o)
		}
	}
	if short || len(last) > 0 && len(j.latecomers(last)) > 0 {
		for _, o := range last {
			o.finished = false
		}
	}
}

func (j *job) lanesOf(g *group) (lanes []*lane) {
	for _, rank := range g.members {
		if p := j.processes[rank]; p != nil && p.lanes[g] != nil {
			lanes = append(lanes, p.lanes[g])
		}
	}
	return lanes
}
