package collectives

import (
	"math"
	"slices"
)

// Order pairs what time cannot: one-way events, which need not meet, and
// all-to-alls, where a rank with more to receive may end nearer to the others'
// next kernel than to its own partner.

func anyRagged(lane []event) bool {
	return slices.ContainsFunc(lane, func(e event) bool { return e.signature.kind.ragged() })
}

// alignByOrder pairs two lanes with all-to-alls one for one, if there is a
// shift under which every pair can be one operation.
func alignByOrder(ref, lane []event, expected int64) (a alignment, ok bool) {
	if len(ref) != len(lane) || !anyRagged(lane) {
		return a, false
	}
	a = alignment{partner: make([]int, len(lane)), closeness: make([]float64, len(lane)), paired: len(lane)}
	least := int64(math.MinInt64 / 2)
	most := int64(math.MaxInt64 / 2)
	for i := range lane {
		e := &lane[i]
		r := &ref[i]
		a.partner[i] = i
		if !e.signature.fits(&r.signature) {
			return a, false
		}
		drift := int64(fastestDrift * float64(e.end-lane[max(i-1, 0)].end))
		least -= drift
		most += drift
		if !e.signature.kind.oneWay() {
			least = max(least, e.start-r.end-overlapSlack)
			most = min(most, e.end-r.start+overlapSlack)
		}
		if !e.signature.kind.oneWay() && !e.signature.kind.ragged() {
			gap := max(slack, naturalGap(min(e.end-e.start, r.end-r.start)))
			least = max(least, e.end-r.end-gap)
			most = min(most, e.end-r.end+gap)
		}
		if least > most {
			return a, false
		}
	}
	a.shift = min(max(expected, least), most)
	return a, true
}

// fillGaps looks between two pairs of events that end together. Runs there that
// fit one for one are paired so, unless their times clearly say otherwise.
func (a *alignment) fillGaps(ref, lane []event) {
	together := a.raggedEndTogether(lane)
	byOrder := func(e *event) bool { return e.signature.kind.oneWay() || e.signature.kind.ragged() && !together }
	var from, refFrom int
	for i := range len(lane) + 1 {
		refTo := len(ref)
		if i < len(lane) {
			if a.partner[i] == Unknown || byOrder(&lane[i]) {
				continue
			}
			refTo = a.partner[i]
		}
		if n := i - from; n > 0 && n == refTo-refFrom && a.inOrder(ref[refFrom:refTo], lane[from:i], from, refFrom) {
			for k := range n {
				if byOrder(&lane[from+k]) {
					a.partner[from+k] = refFrom + k
				}
			}
		}
		from = i + 1
		refFrom = refTo + 1
	}
}

// raggedEndTogether reports whether the all-to-alls are even enough for time to pair them.
func (a *alignment) raggedEndTogether(lane []event) bool {
	var closeness, pairs float64
	for i, p := range a.partner {
		if p != Unknown && lane[i].signature.kind.ragged() {
			closeness += a.closeness[i]
			pairs++
		}
	}
	return closeness > goodFit*pairs
}

func (a *alignment) inOrder(ref, lane []event, from, refFrom int) bool {
	var agree, disagree, firmly int
	for k := range lane {
		switch p := a.partner[from+k]; {
		case !lane[k].signature.fits(&ref[k].signature):
			return false
		case p == refFrom+k:
			agree++
		case p != Unknown:
			disagree++
			if lane[k].firm() && a.closeness[from+k] > 0.5 {
				firmly++
			}
		}
	}
	if anyRagged(lane) {
		_, possible := alignByOrder(ref, lane, 0)
		return possible && 2*firmly <= disagree
	}
	return firmly < 2 && (disagree < 2 || disagree <= agree || 2*disagree < len(lane))
}
