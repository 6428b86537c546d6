package collectives

import (
	"slices"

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

// compare adds what two members of an operation did on their approach to it: since they were last in step.
func (c *comparison) compare(late, peer *Member, weight float64) {
	own := c.historyOf(late.Rank)
	other := c.historyOf(peer.Rank)
	ownApproach := kineto.Span{Start: own.windowAt(late.Start).Start, End: late.Start}
	otherApproach := kineto.Span{Start: other.windowAt(peer.Start).Start, End: peer.Start}
	headStart := subject{kind: BeforeTrace}
	if ownAnchor, otherAnchor := own.lastInStep(late, peer, ownApproach); ownAnchor != nil {
		ownApproach.Start = min(ownAnchor.End(), ownApproach.End)
		otherApproach.Start = min(otherAnchor.End(), otherApproach.End)
		headStart = subject{kind: OtherCommunication, name: ownAnchor.Operation.Name()}
	}
	startedLater := own.OnJobClock(ownApproach.Start) - other.OnJobClock(otherApproach.Start)
	c.of(headStart).excess += weight * float64(startedLater)
	c.addPauses(own, ownApproach, weight)
	c.addPauses(other, otherApproach, -weight)
	c.addKernels(own.kernelsIn(ownApproach), other.kernelsIn(otherApproach), weight)
}

// addPauses adds the time in which no compute kernel ran.
func (c *comparison) addPauses(h *history, approach kineto.Span, weight float64) {
	add := func(s subject, time int64) {
		if time > 0 {
			c.of(s).excess += weight * float64(time)
		}
	}
	copied := approach.Start // so that what runs at once counts once
	for _, w := range h.work.near(approach) {
		switch label := h.Activity.Labels[w.Label]; label.Kind {
		case kineto.LateLaunch:
			add(subject{LateLaunch, label.Name, label.Annotation}, w.Within(approach).Length())
		case kineto.Copy:
			uncounted := w.Within(kineto.Span{Start: copied, End: approach.End})
			add(subject{kind: Copies, name: label.Name}, h.Copies.Inside(uncounted))
			copied = max(copied, w.End)
		}
	}
	communicated := approach.Start
	for _, m := range h.members.near(approach) {
		alone := h.breakdown(m.Span().Within(kineto.Span{Start: communicated, End: approach.End}))
		add(subject{kind: OtherCommunication, name: m.Operation.Name()}, int64(alone.Exposed()))
		communicated = max(communicated, m.End())
	}
	all := h.breakdown(approach)
	add(subject{kind: OtherIdle}, int64(all.Idle-all.LateLaunch))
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
