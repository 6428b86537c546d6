package collectives

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// A comparison sums up what a late rank did and its peers did not.
type comparison struct {
	differences []difference // in order of first sight, so that sums do not vary from run to run
	index       map[subject]int
	histories   map[*Rank]*history
}

// A subject is one thing that takes time.
type subject struct {
	kind             CauseKind
	name, annotation string
}

// A difference is how much longer the late rank spent on a subject.
type difference struct {
	subject
	excess float64
	usual  float64 // what the peers spent on kernels that both ran
}

func newComparison() *comparison {
	return &comparison{index: map[subject]int{}, histories: map[*Rank]*history{}}
}

func (c *comparison) of(s subject) *difference {
	i, ok := c.index[s]
	if !ok {
		i = len(c.differences)
		c.index[s] = i
		c.differences = append(c.differences, difference{subject: s})
	}
	return &c.differences[i]
}

// A history is a rank's work and communication, ready for looking up.
type history struct {
	*Rank
	gpuUse
	work    byStart[kineto.Work]
	members byStart[*Member]
}

func (c *comparison) historyOf(r *Rank) *history {
	const mostKept = 32 // each is many times the size of its trace
	if c.histories[r] == nil {
		if len(c.histories) == mostKept {
			clear(c.histories)
		}
		c.histories[r] = &history{
			Rank: r, gpuUse: r.use(r.Activity.Unions(kineto.Unions{})),
			members: newByStart(r.MembersByStart(), (*Member).Span),
			work:    newByStart(slices.Collect(r.Activity.Work()), func(w kineto.Work) kineto.Span { return w.Span }),
		}
	}
	return c.histories[r]
}

// byStart finds the items that may overlap a span.
type byStart[T any] struct {
	items []T
	span  func(T) kineto.Span
	reach []int64 // the latest end up to each item
}

func newByStart[T any](items []T, span func(T) kineto.Span) byStart[T] {
	b := byStart[T]{items, span, make([]int64, len(items))}
	latest := int64(math.MinInt64)
	for i, item := range items {
		latest = max(latest, span(item).End)
		b.reach[i] = latest
	}
	return b
}

func (b byStart[T]) before(t int64) []T {
	return b.items[:sort.Search(len(b.items), func(i int) bool { return b.span(b.items[i]).Start >= t })]
}

func (b byStart[T]) near(bounds kineto.Span) []T {
	items := b.before(bounds.End)
	return items[sort.Search(len(items), func(i int) bool { return b.reach[i] > bounds.Start }):]
}

// compare adds the ways in which two members of an operation came to it.
func (c *comparison) compare(late, peer *Member, weight float64) {
	own, other := c.historyOf(late.Rank), c.historyOf(peer.Rank)
	ownWay := kineto.Span{Start: own.windowAt(late.Start).Start, End: late.Start}
	otherWay := kineto.Span{Start: other.windowAt(peer.Start).Start, End: peer.Start}
	setOut := subject{kind: BeforeTrace}
	if ownAnchor, otherAnchor := own.lastInStep(late, peer, ownWay); ownAnchor != nil {
		ownWay.Start = min(ownAnchor.End(), ownWay.End)
		otherWay.Start = min(otherAnchor.End(), otherWay.End)
		setOut = subject{kind: OtherCommunication, name: ownAnchor.Operation.Name()}
	}
	c.of(setOut).excess += weight * float64(own.OnJobClock(ownWay.Start)-other.OnJobClock(otherWay.Start))
	c.addPauses(own, ownWay, weight)
	c.addPauses(other, otherWay, -weight)
	c.addKernels(own.kernelsIn(ownWay), other.kernelsIn(otherWay), weight)
}

// lastInStep finds the last collective that left two ranks in step: one of both,
// beside which the late rank did not compute. Beside one that overlaps compute, as
// DDP's do, a rank stays as far behind as it was.
func (h *history) lastInStep(late, peer *Member, window kineto.Span) (own, other *Member) {
	const farthest = 512
	earlier := h.members.before(late.Start)
	for n := range min(len(earlier), farthest) {
		m := earlier[len(earlier)-1-n]
		if m.Start < window.Start {
			return nil, nil
		}
		op := m.Operation
		partner := op.memberOf(peer.Rank)
		heldBoth := partner != nil && op.Counted() && (op.Synchronises || op.Kind.ragged())
		if !heldBoth || m.End() > late.Start+slack || partner.End() > peer.Start+slack {
			continue
		}
		if m.Busy > 0 && 2*m.Hidden <= m.Busy {
			return m, partner
		}
		if own == nil {
			own, other = m, partner
		}
	}
	if len(earlier) <= farthest {
		return nil, nil
	}
	return own, other
}

func (op *Operation) memberOf(r *Rank) *Member {
	i, found := slices.BinarySearchFunc(op.Members, r.Rank, func(m *Member, rank int) int { return m.Rank.Rank - rank })
	if !found {
		return nil
	}
	return op.Members[i]
}

// addPauses adds the time in which no compute kernel ran.
func (c *comparison) addPauses(h *history, way kineto.Span, weight float64) {
	add := func(s subject, time int64) {
		if time > 0 {
			c.of(s).excess += weight * float64(time)
		}
	}
	copied := way.Start // so that what runs at once counts once
	for _, w := range h.work.near(way) {
		switch label := h.Activity.Labels[w.Label]; label.Kind {
		case kineto.LateLaunch:
			add(subject{LateLaunch, label.Name, label.Annotation}, w.Within(way).Length())
		case kineto.Copy:
			uncounted := w.Within(kineto.Span{Start: copied, End: way.End})
			add(subject{kind: Copies, name: label.Name}, h.Copies.Inside(uncounted))
			copied = max(copied, w.End)
		}
	}
	communicated := way.Start
	for _, m := range h.members.near(way) {
		alone := h.breakdown(m.Span().Within(kineto.Span{Start: communicated, End: way.End}))
		add(subject{kind: OtherCommunication, name: m.Operation.Name()}, int64(alone.Exposed()))
		communicated = max(communicated, m.End())
	}
	all := h.breakdown(way)
	add(subject{kind: OtherIdle}, int64(all.Idle-all.LateLaunch))
}

// A launchShape is kernels that should take equally long.
type launchShape struct {
	name   string
	blocks int64
}

// A kernelTally counts a kernel that lies partly outside as that part of one.
type kernelTally struct {
	launchShape
	count, time float64
}

func (h *history) kernelsIn(way kineto.Span) (tallies []kernelTally) {
	type key struct {
		label  int
		blocks int64
	}
	index := map[key]int{}
	for _, w := range h.work.near(way) {
		inside := float64(w.Within(way).Length())
		if label := h.Activity.Labels[w.Label]; inside > 0 && label.Kind == kineto.Compute {
			i, ok := index[key{w.Label, w.Blocks}]
			if !ok {
				i = len(tallies)
				index[key{w.Label, w.Blocks}] = i
				tallies = append(tallies, kernelTally{launchShape: launchShape{label.Name, w.Blocks}})
			}
			tallies[i].count += inside / float64(w.Length())
			tallies[i].time += inside
		}
	}
	return tallies
}

// addKernels pairs kernels of one shape, as many as both ran. What the pairs
// differ by is speed, and the rest is work.
func (c *comparison) addKernels(own, other []kernelTally, weight float64) {
	others := make(map[launchShape]kernelTally, len(other))
	for _, t := range other {
		others[t.launchShape] = t
		c.of(subject{kind: MoreWork, name: t.name}).excess -= weight * t.time
	}
	for _, t := range own {
		slower := 0.0
		if o, ok := others[t.launchShape]; ok {
			pairs := min(t.count, o.count)
			usual := pairs * o.time / o.count
			slower = pairs*t.time/t.count - usual
			d := c.of(subject{kind: SlowerKernels, name: t.name})
			d.excess += weight * slower
			d.usual += weight * usual
		}
		c.of(subject{kind: MoreWork, name: t.name}).excess += weight * (t.time - slower)
	}
}

// Span is when the kernel ran, in its trace's own time.
func (m *Member) Span() kineto.Span { return kineto.Span{Start: m.Start, End: m.End()} }

// MembersByStart lists r's Members in order of time.
func (r *Rank) MembersByStart() []*Member {
	members := make([]*Member, len(r.Members))
	for i := range r.Members {
		members[i] = &r.Members[i]
	}
	slices.SortStableFunc(members, func(a, b *Member) int { return cmp.Compare(a.Start, b.Start) })
	return members
}
