package collectives

import (
	"cmp"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
)

// A Clock is how a rank's clock differs from the job's, which is that of the
// lowest rank. It is zero unless the difference stands out from the way that
// ends differ anyway.
type Clock struct {
	Offset int64   // how far it is ahead
	Drift  float64 // how much faster it runs: 1e-6 is a microsecond a second
	at     int64   // its reading when it is ahead by Offset
}

// fastestDrift is twice what NTP slews by.
const fastestDrift = 1e-3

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
	// Tight operations end together; loose ones need not, but mostly do.
	tight, loose [][2]*Member
}

// estimateClocks walks out from the lowest rank along the best edges. Ranks
// that share no operation with another are not in the result.
func estimateClocks(ranks []*Rank, ops []*Operation) map[*Rank]Clock {
	tree := spanningForest(findEdges(ops))
	clocks := map[*Rank]Clock{}
	for _, root := range ranks {
		if _, done := clocks[root]; done || tree[root] == nil {
			continue
		}
		clocks[root] = Clock{}
		for queue := []*Rank{root}; len(queue) > 0; queue = queue[1:] {
			for _, e := range tree[queue[0]] {
				next := e.b
				side := 1
				if next == queue[0] {
					next = e.a
					side = 0
				}
				if _, done := clocks[next]; !done {
					clocks[next] = e.fit(side, clocks[queue[0]])
					queue = append(queue, next)
				}
			}
		}
	}
	return clocks
}

func findEdges(ops []*Operation) (edges []*edge) {
	byEnds := map[[2]*Rank]*edge{}
	for _, op := range ops {
		hub := op.Members[0]
		for _, m := range op.Members[1:] {
			if op.clash || m.Rank == hub.Rank {
				continue
			}
			ends := [2]*Rank{hub.Rank, m.Rank}
			e := byEnds[ends]
			if e == nil {
				e = &edge{a: hub.Rank, b: m.Rank}
				byEnds[ends] = e
				edges = append(edges, e)
			}
			pairs := &e.loose
			if op.signature.kind == Other || op.signature.kind.synchronises() {
				pairs = &e.tight
			}
			*pairs = append(*pairs, [2]*Member{hub, m})
		}
	}
	return edges
}

func spanningForest(edges []*edge) map[*Rank][]*edge {
	slices.SortStableFunc(edges, func(a, b *edge) int {
		return cmp.Or(len(b.tight)-len(a.tight), len(b.loose)-len(a.loose))
	})
	parent := map[*Rank]*Rank{}
	forest := map[*Rank][]*edge{}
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
			forest[e.a] = append(forest[e.a], e)
			forest[e.b] = append(forest[e.b], e)
		}
	}
	return forest
}

// A reading is one operation's view of a clock.
type reading struct{ at, ahead, transfer int64 }

func (r reading) when() int64   { return r.at }
func (r reading) offset() int64 { return r.ahead }
func (r reading) length() int64 { return r.transfer }

// unexplained is what c leaves of the reading.
func (c Clock) unexplained(r reading) int64 { return r.ahead - (r.at - c.correct(r.at)) }

func medianOf(readings []reading, of func(reading) int64) int64 {
	values := make([]int64, len(readings))
	for i, r := range readings {
		values[i] = of(r)
	}
	return stats.Median(values)
}

// shortReadings are in order of time, and of the shorter operations only: the
// shorter one is, the less its ends can differ.
func shortReadings(pairs [][2]*Member, side int, other Clock) []reading {
	readings := make([]reading, len(pairs))
	lengths := make([]int64, len(pairs))
	for i, pair := range pairs {
		own := pair[side]
		known := pair[1-side]
		lengths[i] = min(own.Duration, known.Duration)
		readings[i] = reading{own.localEnd(), own.localEnd() - other.correct(known.localEnd()), lengths[i]}
	}
	if len(readings) > 2 {
		const plenty = 64
		slices.Sort(lengths)
		longest := max(3*lengths[min(max(1, len(lengths)/5), plenty)], 100_000)
		readings = slices.DeleteFunc(readings, func(r reading) bool { return r.transfer > longest })
	}
	slices.SortFunc(readings, func(a, b reading) int { return cmp.Compare(a.at, b.at) })
	return readings
}

// naturalGap is how far apart the ends of a transfer may be on one clock.
// Published reports of real jobs have up to a tenth of it.
func naturalGap(transfer int64) int64 { return max(20_000, transfer*15/100) }

// fit estimates the clock of one side of e from that of the other.
func (e *edge) fit(side int, other Clock) Clock {
	var readings []reading
	natural := int64(math.MaxInt64) // how far ends differ on one clock
	if len(e.tight) > 0 {
		readings = shortReadings(e.tight, side, other)
		natural = naturalGap(medianOf(readings, reading.length))
		// One brief operation that shows the same offset confirms what many long ones cannot.
		briefest := slices.MinFunc(readings, func(a, b reading) int { return cmp.Compare(a.transfer, b.transfer) })
		offset := medianOf(readings, reading.offset)
		if 3*briefest.transfer < medianOf(readings, reading.length) && abs(briefest.ahead-offset) <= abs(offset)/4 {
			natural = naturalGap(briefest.transfer)
		}
	}
	if len(e.loose) > 0 {
		loose := shortReadings(e.loose, side, other)
		if readings == nil {
			readings = loose
		}
		// Short broadcasts that show the same offset confirm what long collectives cannot.
		tolerance := max(slack, medianOf(loose, reading.length))
		if abs(medianOf(loose, reading.offset)-medianOf(readings, reading.offset)) <= tolerance {
			natural = min(natural, tolerance)
		}
	}
	// One or two operations show an offset only if they agree on it, or nothing else explains them.
	agree := len(e.tight) == 2 && len(readings) == 2 && abs(readings[0].ahead-readings[1].ahead) <= 10_000
	few := len(e.tight)+len(e.loose) < 3 && !agree
	// Nor do exchanges alone, in which a rank with more to receive always ends later.
	exchanges := len(e.tight) == 0 && !slices.ContainsFunc(e.loose, func(p [2]*Member) bool {
		return p[0].Operation.signature.kind != AllToAllV
	})
	neverMet := func(p [2]*Member) bool {
		own := p[side]
		known := p[1-side]
		start := other.correct(known.localStart())
		return own.localStart() > start+known.Duration || own.localEnd() < start
	}
	if (few || exchanges) && !slices.ContainsFunc(slices.Concat(e.tight, e.loose), neverMet) {
		return Clock{}
	}
	return fitReadings(readings, natural)
}

func fitReadings(readings []reading, natural int64) Clock {
	const enough = 12 // readings to see a trend in
	scatter := func(c Clock) int64 {
		return medianOf(readings, func(r reading) int64 { return abs(c.unexplained(r)) })
	}
	steady := Clock{Offset: medianOf(readings, reading.offset)}
	if third := len(readings) / 3; len(readings) >= enough {
		early := readings[:third]
		late := readings[len(readings)-third:]
		rise := medianOf(late, reading.offset) - medianOf(early, reading.offset)
		run := medianOf(late, reading.when) - medianOf(early, reading.when)
		if drift := float64(rise) / float64(run); abs(rise) > natural/2 && math.Abs(drift) < fastestDrift {
			drifting := Clock{Drift: drift, at: medianOf(readings, reading.when)}
			drifting.Offset = medianOf(readings, drifting.unexplained)
			if 2*scatter(drifting) < scatter(steady) {
				return drifting
			}
		}
	}
	noise := 5 * float64(scatter(steady)) / math.Sqrt(float64(len(readings)))
	if abs(steady.Offset) <= max(natural, int64(noise)) {
		return Clock{}
	}
	return steady
}
