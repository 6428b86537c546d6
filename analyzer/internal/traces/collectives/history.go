package collectives

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// A history is a rank's work and communication, ready for looking up.
type history struct {
	*Rank
	gpuUse
	work    byStart[kineto.Work]
	members byStart[*Member]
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
			own = m
			other = partner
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

func (h *history) kernelsIn(approach kineto.Span) (tallies []kernelTally) {
	type key struct {
		label  int
		blocks int64
	}
	index := map[key]int{}
	for _, w := range h.work.near(approach) {
		inside := float64(w.Within(approach).Length())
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

// MembersByStart lists r's Members in order of time.
func (r *Rank) MembersByStart() []*Member {
	members := make([]*Member, len(r.Members))
	for i := range r.Members {
		members[i] = &r.Members[i]
	}
	slices.SortStableFunc(members, func(a, b *Member) int { return cmp.Compare(a.Start, b.Start) })
	return members
}
