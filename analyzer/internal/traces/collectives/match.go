package collectives

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// A matcher sorts kernels into lanes, and joins lanes into operations.
type matcher struct {
	job      *Job
	kinds    classifier
	groups   []*Group // named, in order of first use
	lanes    map[*Group][]*lane
	bare     []*lane // of kernels with no group: one for each rank and stream
	links    []*link
	byEnds   map[linkKey]*link
	nameless *Group          // for sends and batches with no group
	offsets  map[*Rank]int64 // of the clocks, as far as is known yet
	opaque   map[int]bool    // ranks with kernels that may send to anyone
}

type linkKey struct {
	group               *Group
	source, destination int
}

// A link is the sends from one rank to another in a group, which are received
// in order, whatever else the group does.
type link struct {
	linkKey
	sends, receives lane
}

func (j *Job) match() {
	m := matcher{
		job: j, kinds: classifier{}, lanes: map[*Group][]*lane{}, byEnds: map[linkKey]*link{},
		offsets: map[*Rank]int64{}, opaque: map[int]bool{},
		nameless: &Group{Name: unknownGroup, Size: Unknown, Inferred: true},
	}
	finder := groupFinder{j, map[groupKey]*Group{}, map[[2]string]*Group{}}
	for _, r := range j.Ranks {
		m.sortIntoLanes(r, &finder)
	}
	for _, g := range finder.byList {
		if g.Ranks != nil {
			j.WorldSize = max(j.WorldSize, slices.Max(g.Ranks)+1)
		}
	}
	// The surest matches come first, and tell the rest what to expect of the clocks.
	var byTime []*Group
	var numbered []*Operation
	for _, g := range m.groups {
		if ops, ok := m.matchBySeq(g); ok {
			numbered = append(numbered, ops...)
		} else {
			byTime = append(byTime, g)
		}
	}
	if len(byTime)+len(m.bare)+len(m.links) > 0 {
		for r, clock := range estimateClocks(j.Ranks, numbered) {
			m.offsets[r] = clock.Offset
		}
	}
	slices.SortStableFunc(byTime, func(a, b *Group) int { return cmp.Compare(len(m.lanes[b]), len(m.lanes[a])) })
	for _, g := range byTime {
		m.matchByTime(m.lanes[g]).finish(g)
	}
	m.inferGroups()
	for _, l := range m.links {
		m.matchLink(l)
	}
	j.collect()
}

func (m *matcher) sortIntoLanes(r *Rank, finder *groupFinder) {
	groups := map[*kineto.Call]*Group{}
	named := map[*Group]*lane{}
	bare := map[int64]*lane{}
	for i := range r.Members {
		member := &r.Members[i]
		g := groups[member.Call]
		if g == nil {
			g = m.nameless
			if member.Group != "" || len(member.GroupRanks) > len("[]") {
				g = finder.find(r, member.Call)
			}
			groups[member.Call] = g
		}
		var l *lane
		kind := m.kinds.kind(member.Call)
		if kind == Batch || kind == Other || (kind == Send || kind == Recv) && peerOf(g, member) == Unknown {
			m.opaque[r.Rank] = true
		}
		switch {
		case kind == Batch:
			newOperation(member, signature{kind: Batch}).Group = g
			continue
		case kind == Send || kind == Recv:
			l = m.linkLane(g, kind, member)
		case g == m.nameless:
			l = bare[member.Stream]
			if l == nil {
				l = &lane{rank: r, stream: member.Stream}
				bare[member.Stream] = l
				m.bare = append(m.bare, l)
			}
		default:
			l = named[g]
			if l == nil {
				l = &lane{rank: r}
				if m.lanes[g] == nil {
					m.groups = append(m.groups, g)
				}
				named[g] = l
				m.lanes[g] = append(m.lanes[g], l)
			}
		}
		l.members = append(l.members, member)
	}
}

func (m *matcher) linkLane(g *Group, kind Kind, member *Member) *lane {
	key := linkKey{g, member.Rank.Rank, peerOf(g, member)}
	if kind == Recv {
		key.source, key.destination = key.destination, key.source
	}
	l := m.byEnds[key]
	if l == nil {
		l = &link{linkKey: key}
		m.byEnds[key] = l
		m.links = append(m.links, l)
	}
	side := &l.sends
	if kind == Recv {
		side = &l.receives
	}
	side.rank = member.Rank
	return side
}

func peerOf(g *Group, m *Member) int {
	switch index := int(m.PeerIndex); {
	case m.Peer != Unknown:
		return int(m.Peer)
	case len(g.Ranks) == 2 && slices.Contains(g.Ranks, m.Rank.Rank):
		return g.Ranks[0] + g.Ranks[1] - m.Rank.Rank
	case g.Inferred: // taken for the default group; if it is not, nothing will match
		return index
	case index != Unknown && index < len(g.Ranks):
		return g.Ranks[index]
	}
	return Unknown
}

// matchBySeq applies if every kernel has a number, and no rank has one twice.
func (m *matcher) matchBySeq(g *Group) (ops []*Operation, ok bool) {
	lanes := m.lanes[g]
	lastLane := map[int64]*lane{}
	for _, l := range lanes {
		for _, member := range l.members {
			if member.Seq == Unknown || lastLane[member.Seq] == l {
				return nil, false
			}
			lastLane[member.Seq] = l
		}
	}
	bySeq := make(map[int64]*Operation, len(lastLane))
	for _, l := range lanes {
		for _, member := range l.members {
			s := signatureOf(m.kinds.kind(member.Call), member)
			if op := bySeq[member.Seq]; op != nil {
				op.add(member, &s)
				continue
			}
			op := newOperation(member, s)
			op.Group = g
			op.expected = len(lanes)
			op.bySeq = true
			bySeq[member.Seq] = op
			ops = append(ops, op)
		}
	}
	return ops, true
}

func (m *matcher) matchByTime(lanes []*lane) *timeline {
	// The longest lane is likeliest to have every operation.
	slices.SortStableFunc(lanes, func(a, b *lane) int { return cmp.Compare(len(b.members), len(a.members)) })
	var t *timeline
	for _, l := range lanes {
		l.sort()
		if events := l.events(m.kinds); t == nil {
			t = newTimeline(l, events)
		} else {
			m.join(t, l, events, alignByTime(t.events, events, m.expectedShift(t, l)))
		}
	}
	return t
}

func (m *matcher) expectedShift(t *timeline, l *lane) int64 {
	return m.offsets[l.rank] - m.offsets[t.lanes[0].rank]
}

func (m *matcher) join(t *timeline, l *lane, events []event, a alignment) {
	const convincing = 2
	if _, known := m.offsets[l.rank]; !known && a.score >= convincing {
		m.offsets[l.rank] = m.offsets[t.lanes[0].rank] + a.shift
	}
	t.join(l, events, a)
}

func (m *matcher) matchLink(l *link) {
	lanes := slices.DeleteFunc([]*lane{&l.sends, &l.receives}, func(side *lane) bool { return len(side.members) == 0 })
	peer := l.destination
	if len(l.sends.members) == 0 {
		peer = l.source
	}
	lacksItsSide := len(lanes) == 1 && m.job.byNumber[peer] != nil && !m.opaque[peer]
	for _, op := range m.matchByTime(lanes).finish(l.group) {
		op.Source = l.source
		op.Destination = l.destination
		if lacksItsSide {
			op.expected = 2
		}
	}
}

// collect lists the operations and groups, and makes the groups' ids unique.
func (j *Job) collect() {
	named := map[string]int{}
	for _, r := range j.Ranks {
		for i := range r.Members {
			op := r.Members[i].Operation
			if op.Call != nil {
				continue
			}
			op.Call = r.Members[i].Call
			slices.SortStableFunc(op.Members, func(a, b *Member) int { return cmp.Compare(a.Rank.Rank, b.Rank.Rank) })
			j.Operations = append(j.Operations, op)
			if g := op.Group; g.id == "" {
				j.Groups = append(j.Groups, g)
				named[g.Name]++
				g.id = g.Name
				if named[g.Name] > 1 {
					g.id = fmt.Sprintf("%s#%d", g.Name, named[g.Name])
				}
			}
		}
	}
}
