package collectives

import (
	"cmp"
	"math"
	"slices"
)

// A Clock is how a rank's clock differs from the job's, which is that of the
// lowest rank. It is zero unless the difference stands out from the way that
// ends differ anyway.
type Clock struct {
	Offset int64   // how far it is ahead
	Drift  float64 // how much faster it runs: 1e-6 is a microsecond a second
	at     int64   // its reading when it is ahead by Offset
}

func (c Clock) correct(t int64) int64 { return t - c.Offset - int64(c.Drift*float64(t-c.at)) }

// setBases decides what to add to each trace's times. A truncated file may
// have lost its base, which the other ranks then almost surely share.
func (j *Job) setBases() {
	const sinceEpoch = 1e18 // 2001: no time from a base is that large
	var common int64
	for _, r := range j.Ranks {
		common = cmp.Or(common, r.Base)
	}
	for _, r := range j.Ranks {
		if len(r.Kernels) > 0 && r.Kernels[0].Start < sinceEpoch {
			r.base = cmp.Or(r.Base, common)
		}
	}
}

func (j *Job) fitClocks() {
	for r, clock := range estimateClocks(j.Ranks, j.Operations) {
		r.Clock = clock
	}
}

// An edge is the operations that two ranks have in common.
type edge struct {
	a, b *Rank
	// loose edges are of operations that need not end together, but mostly do.
	loose bool
	pairs [][2]*Member
}

// estimateClocks walks out from the lowest rank along the best edges. Ranks
// that share no operation with another are not in the result.
func estimateClocks(ranks []*Rank, ops []*Operation) map[*Rank]Clock {
	tree, clocks := spanningForest(findEdges(ops)), map[*Rank]Clock{}
	for _, root := range ranks {
		if _, done := clocks[root]; done || tree[root] == nil {
			continue
		}
		clocks[root] = Clock{}
		for queue := []*Rank{root}; len(queue) > 0; queue = queue[1:] {
			for _, e := range tree[queue[0]] {
				next, side := e.b, 1
				if next == queue[0] {
					next, side = e.a, 0
				}
				if _, done := clocks[next]; !done {
					clocks[next], queue = e.fit(side, clocks[queue[0]]), append(queue, next)
				}
			}
		}
	}
	return clocks
}

func findEdges(ops []*Operation) (edges []*edge) {
	type key struct {
		a, b  *Rank
		loose bool
	}
	byKey := map[key]*edge{}
	for _, op := range ops {
		hub := op.Members[0]
		for _, m := range op.Members[1:] {
			if op.clash || m.Rank == hub.Rank {
				continue
			}
			k := key{hub.Rank, m.Rank, op.signature.kind != Other && !op.signature.kind.synchronises()}
			e := byKey[k]
			if e == nil {
				e = &edge{a: k.a, b: k.b, loose: k.loose}
				byKey[k], edges = e, append(edges, e)
			}
			e.pairs = append(e.pairs, [2]*Member{hub, m})
		}
	}
	return edges
}

func spanningForest(edges []*edge) map[*Rank][]*edge {
	weight := func(e *edge) int {
		if e.loose {
			return len(e.pairs) - math.MaxInt32
		}
		return len(e.pairs)
	}
	slices.SortStableFunc(edges, func(a, b *edge) int { return cmp.Compare(weight(b), weight(a)) })
	parent, forest := map[*Rank]*Rank{}, map[*Rank][]*edge{}
	root := func(r *Rank) *Rank {
		for parent[r] != nil {
			parent[r] = cmp.Or(parent[parent[r]], parent[r])
			r = parent[r]
		}
		return r
	}
	for _, e := range edges {
		if a, b := root(e.a), root(e.b); a != b {
			parent[b] = a
			forest[e.a], forest[e.b] = append(forest[e.a], e), append(forest[e.b], e)
		}
	}
	return forest
}

// A reading is one operation's view of a clock.
type reading struct{ at, ahead, transfer int64 }

func medianOf(readings []reading, of func(reading) int64) int64 {
	values := make([]int64, len(readings))
	for i, r := range readings {
		values[i] = of(r)
	}
	return median(values)
}

// median sorts values.
func median(values []int64) int64 {
	slices.Sort(values)
	low, high := values[(len(values)-1)/2], values[len(values)/2]
	return low + (high-low)/2
}

func (r reading) when() int64   { return r.at }
func (r reading) offset() int64 { return r.ahead }
func (r reading) length() int64 { return r.transfer }

// fit estimates the clock of one side of e from that of the other.
func (e *edge) fit(side int, other Clock) Clock {
	const enough = 12 // readings to choose among, or to see a trend in
	readings := make([]reading, len(e.pairs))
	for i, pair := range e.pairs {
		own, known := pair[side], pair[1-side]
		readings[i] = reading{own.localEnd(), own.localEnd() - other.correct(known.localEnd()), min(own.Duration, known.Duration)}
	}
	// The shorter an operation, the less its ends can differ.
	if len(readings) >= 2*enough {
		longest := medianOf(readings, reading.length)
		readings = slices.DeleteFunc(readings, func(r reading) bool { return r.transfer > longest })
	}
	slices.SortFunc(readings, func(a, b reading) int { return cmp.Compare(a.at, b.at) })
	// Published reports of real jobs have ends up to a tenth of a transfer apart.
	natural := max(20_000, medianOf(readings, reading.length)*15/100)
	if e.loose {
		natural = max(slack, medianOf(readings, reading.length))
	}
	scatter := func(c Clock) int64 {
		return medianOf(readings, func(r reading) int64 { return abs(r.ahead - (r.at - c.correct(r.at))) })
	}

	// One or two operations show an offset only if nothing else explains them.
	if len(readings) < 3 && !slices.ContainsFunc(e.pairs, func(p [2]*Member) bool {
		own, start := p[side], other.correct(p[1-side].localStart())
		return own.localStart() > start+p[1-side].Duration || own.localEnd() < start
	}) {
		return Clock{}
	}
	steady := Clock{Offset: medianOf(readings, reading.offset)}
	if third := len(readings) / 3; len(readings) >= enough {
		early, late := readings[:third], readings[len(readings)-third:]
		rise, run := medianOf(late, reading.offset)-medianOf(early, reading.offset), medianOf(late, reading.when)-medianOf(early, reading.when)
		const fastest = 1e-3 // twice what NTP slews by
		if drift := float64(rise) / float64(run); abs(rise) > natural/2 && math.Abs(drift) < fastest {
			drifting := Clock{Drift: drift, at: medianOf(readings, reading.when)}
			drifting.Offset = medianOf(readings, func(r reading) int64 { return r.ahead - (r.at - drifting.correct(r.at)) })
			if 2*scatter(drifting) < scatter(steady) {
				return drifting
			}
		}
	}
	if noise := 5 * float64(scatter(steady)) / math.Sqrt(float64(len(readings))); abs(steady.Offset) <= max(natural, int64(noise)) {
		return Clock{}
	}
	return steady
}
