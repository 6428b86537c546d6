package collectives

// Evidence tells apart alignments that score alike. In a run of equal kernels,
// such as a step's gradient buckets, a clock offset of about one kernel pairs
// each with its neighbour, and nearly all of those pairs end together.
type evidence struct {
	firm  int     // pairs of firm events
	blur  float64 // the mean by which their closeness falls short of 1
	ahead int64   // the mean by which the lane's end after the reference's
	// Holes are firm events with no partner, between the first pair and the
	// last. Outside those, one profiler may simply not have been running.
	holes int
}

func (a *alignment) weigh(ref, lane []event) (e evidence) {
	unpaired := func(events []event) {
		for i := range events {
			if events[i].firm() {
				e.holes++
			}
		}
	}
	var late float64
	previous := Unknown
	for i, p := range a.partner {
		if p == Unknown {
			continue
		}
		if previous != Unknown {
			unpaired(lane[previous+1 : i])
			unpaired(ref[a.partner[previous]+1 : p])
		}
		previous = i
		if lane[i].firm() && ref[p].firm() {
			e.firm++
			e.blur += 1 - a.closeness[i]
			late += float64(lane[i].end - ref[p].end - a.shift)
		}
	}
	n := float64(max(e.firm, 1))
	e.blur /= n
	e.ahead = a.shift + int64(late/n)
	return e
}

// bearsOut reports whether the clocks differ so exactly as expected that it is
// no coincidence.
func (e *evidence) bearsOut(expected int64) bool { return abs(e.ahead-expected) <= 10_000 }

// asSharpAs allows for the scatter of ends that any pairing has.
func (e *evidence) asSharpAs(other *evidence) bool { return e.blur <= 2*other.blur+0.01 }

// refutes reports whether a explains what other leaves to chance: events lost
// in mid-trace, or ends that scatter.
func (a *alignment) refutes(other *alignment) bool {
	const enough = 4
	if a.firm < max(other.firm, enough) || a.holes > other.holes {
		return false
	}
	fillsHoles := a.firm > other.firm && 2*a.holes+2 <= other.holes && a.asSharpAs(&other.evidence)
	return fillsHoles || other.blur > 4*a.blur+0.02
}

// rivals reports whether a pairs most events otherwise, and fits no worse.
func (a *alignment) rivals(other *alignment) bool {
	if a.firm < max(other.firm, 1) || a.holes > other.holes || !a.asSharpAs(&other.evidence) {
		return false
	}
	same := 0
	for i, p := range a.partner {
		if p != Unknown && p == other.partner[i] {
			same++
		}
	}
	return 2*same < other.paired
}
