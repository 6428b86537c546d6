package collectives

import (
	"cmp"
	"slices"
)

// A lane is one rank's kernels that are to be matched as one sequence.
type lane struct {
	rank    *Rank
	members []*Member // in order of end, once sorted
	stream  int64     // of a lane with no group
}

func (l *lane) sort() {
	slices.SortStableFunc(l.members, func(a, b *Member) int {
		return cmp.Or(cmp.Compare(a.End(), b.End()), cmp.Compare(a.Start, b.Start))
	})
}

func (l *lane) events(kinds classifier) []event {
	events := make([]event, len(l.members))
	for i, m := range l.members {
		events[i] = event{m.localStart(), m.localEnd(), signatureOf(kinds.kind(m.Call), m)}
	}
	return events
}

// A timeline is the operations of the lanes joined so far, on the clock of the
// first of them.
type timeline struct {
	lanes   []*lane
	events  []event
	ops     []*Operation // one for each event
	strays  []*Operation // that later lanes are not matched with
	longest int          // lane
}

func newOperation(m *Member, s signature) *Operation {
	m.Operation = &Operation{Members: []*Member{m}, signature: s, Source: Unknown, Destination: Unknown}
	return m.Operation
}

func (op *Operation) add(m *Member, s *signature) {
	op.clash = op.clash || !op.signature.fits(s)
	m.Operation = op
	if !op.clash {
		op.signature.learn(s)
	}
	op.Members = append(op.Members, m)
}

func newTimeline(l *lane, events []event) *timeline {
	t := &timeline{lanes: []*lane{l}, events: events, longest: len(events)}
	for i, m := range l.members {
		t.ops = append(t.ops, newOperation(m, events[i].signature))
	}
	return t
}

// join adds a lane. What has no partner becomes a new operation, which the
// lanes still to come may have too.
func (t *timeline) join(l *lane, events []event, a alignment) {
	a.fillGaps(t.events, events)
	t.lanes = append(t.lanes, l)
	t.longest = max(t.longest, len(events))
	shift := a.shift
	known := len(t.events)
	for i, m := range l.members {
		e := events[i]
		switch p := a.partner[i]; {
		case p != Unknown:
			t.ops[p].add(m, &e.signature)
			if a.doubtful != nil && a.doubtful[i] {
				t.ops[p].ambiguous = true
				l.rank.ambiguous = true
			}
			t.events[p].signature = t.ops[p].signature
			if e.signature.kind.synchronises() {
				shift += (e.end - t.events[p].end - shift) / 4
			}
		case len(t.events) >= 4*t.longest || i > 0 && events[i-1] == e || i+1 < len(events) && events[i+1] == e:
			// Lanes that fit nothing would otherwise cost the square of their number,
			// and an event that is listed twice would draw partners from its twin.
			t.strays = append(t.strays, newOperation(m, e.signature))
		default:
			t.events = append(t.events, event{e.start - shift, e.end - shift, e.signature})
			t.ops = append(t.ops, newOperation(m, e.signature))
		}
	}
	if len(t.events) > known {
		t.sort()
	}
}

func (t *timeline) sort() {
	order := make([]int, len(t.events))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(t.events[a].end, t.events[b].end) })
	events := make([]event, len(order))
	ops := make([]*Operation, len(order))
	for to, from := range order {
		events[to] = t.events[from]
		ops[to] = t.ops[from]
	}
	t.events = events
	t.ops = ops
}

// finish gives the operations to a group.
func (t *timeline) finish(g *Group) []*Operation {
	ops := slices.Concat(t.ops, t.strays)
	for _, op := range ops {
		op.Group = g
		op.expected = len(t.lanes)
	}
	return ops
}
