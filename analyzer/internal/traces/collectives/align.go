package collectives

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/nccltune/nccltune/internal/lists"
)

// An event is a kernel, or the operation that it stands for, as alignment sees it.
type event struct {
	start, end int64
	signature  signature
}

// firm reports whether e's partner must have run beside it. Only a brief
// one-way kernel can have left its data in a buffer, or found it there.
func (e *event) firm() bool { return !e.signature.kind.oneWay() || e.end-e.start > slack }

const (
	// overlapSlack lets short kernels meet despite a small error in the shift.
	overlapSlack = 20_000
	// goodFit is the mean closeness from which events are said to end together.
	goodFit = 0.7
	// sampleSize is how many events judge a shift, before all of them do.
	sampleSize = 24
	// reach is how many events either way are tried as an event's partner.
	reach = 24
)

// An alignment pairs the events of a lane with those of a reference. Both are
// in order of end.
type alignment struct {
	partner   []int     // in the reference, or Unknown
	closeness []float64 // to the partner
	shift     int64     // the lane's clock less the reference's
	score     float64
	paired    int
	evidence
	doubtful []bool // for each event, whether another partner fits as well; nil if none does
}

// nearest finds the event of ref that can be one operation with e, and ends
// closest to it. Its closeness runs from 0 to 1.
func nearest(ref []event, e *event, shift int64) (partner int, late int64, closeness float64) {
	start := e.start - shift
	end := e.end - shift
	at := sort.Search(len(ref), func(i int) bool { return ref[i].end >= end })
	partner = Unknown
	for i := max(at-2, 0); i < min(at+2, len(ref)); i++ {
		r := &ref[i]
		// Kernels that barely touch are neighbours in a queue, unless they are that short.
		together := min(end, r.end) - max(start, r.start)
		meet := together > overlapSlack || together >= -overlapSlack && abs(end-r.end) <= slack
		if meet && e.signature.fits(&r.signature) && (partner == Unknown || abs(end-r.end) < abs(late)) {
			partner = i
			late = end - r.end
		}
	}
	if partner == Unknown {
		return Unknown, 0, 0
	}
	// Ends agree to some microseconds, and to a few percent of a long transfer.
	x := float64(late) / (10_000 + 0.03*float64(min(end-start, ref[partner].end-ref[partner].start)))
	return partner, late, 1 / (1 + x*x)
}

func abs(n int64) int64 { return max(n, -n) }

// sample is the mean closeness of the events around lane[at], or all over the
// lane if at is Unknown.
func sample(ref, lane []event, at int, shift int64) float64 {
	n := min(sampleSize, len(lane))
	from := max(min(at-n/2, len(lane)-n), 0)
	stride := 1
	if at == Unknown {
		stride = len(lane) / n
	}
	sum := 0.0
	for i := range n {
		_, _, closeness := nearest(ref, &lane[from+i*stride], shift)
		sum += closeness
	}
	return sum / float64(n)
}

// follow pairs by time, outwards from lane[at], where the clocks differ by
// shift. The shift follows the ends as it goes, since clocks drift.
func follow(ref, lane []event, at int, shift int64) alignment {
	closeness := make([]float64, len(lane))
	a := alignment{partner: make([]int, len(lane)), closeness: closeness, shift: shift}
	for _, step := range []int{1, -1} {
		for i, shift := at+min(step, 0), shift; i >= 0 && i < len(lane); i += step {
			var late int64
			a.partner[i], late, closeness[i] = nearest(ref, &lane[i], shift)
			shift += int64(float64(late) * closeness[i] / 2)
		}
	}
	previous := Unknown
	for i, p := range a.partner {
		switch {
		case p == Unknown:
			continue
		case previous == Unknown || p > a.partner[previous]:
			a.paired++
		case p == a.partner[previous] && closeness[i] > closeness[previous]:
			a.partner[previous] = Unknown
			a.score -= closeness[previous]
		default:
			a.partner[i] = Unknown
			continue
		}
		a.score += closeness[i]
		previous = i
	}
	a.evidence = a.weigh(ref, lane)
	return a
}

// alignByTime finds the shift under which the most events end together. The
// expected shift stands unless another is clearly better: a training loop
// repeats itself, so a shift by one step also fits fairly well.
func alignByTime(ref, lane []event, expected int64) alignment {
	best := follow(ref, lane, 0, expected)
	good := best.score >= goodFit*float64(len(lane))
	if good && best.paired == len(lane) && (best.paired == len(ref) || best.bearsOut(expected)) {
		return best
	}
	toBeat := 1.4 * best.score
	ragged := anyRagged(lane)
	if ragged && 5*best.paired >= 4*len(lane) {
		toBeat = max(toBeat, 0.5*float64(len(lane))) // below that, ends are close by chance
	}
	guesses := guessShifts(ref, lane)
	// Of shifts that fit equally well, the one nearest to what is expected wins.
	slices.SortStableFunc(guesses, func(a, b guess) int {
		return cmp.Compare(abs(a.shift-expected), abs(b.shift-expected))
	})
	tried := []alignment{best}
	for _, g := range guesses {
		a := follow(ref, lane, g.at, g.shift)
		a.score-- // the pair that gave the shift is no evidence for it
		if !good && a.score > toBeat+0.01 || best.paired == 0 || a.refutes(&best) {
			best = a
			toBeat = a.score
		}
		tried = append(tried, a)
	}
	for _, a := range tried {
		if !best.bearsOut(expected) && a.rivals(&best) {
			best.doubt(func(i int) bool { return a.partner[i] != best.partner[i] })
		}
	}
	if ragged && best.score < goodFit*float64(min(len(lane), len(ref))) {
		if a, ok := alignByOrder(ref, lane, expected); ok {
			return a
		}
		if best.holes > 0 {
			best.doubt(func(i int) bool { return lane[i].signature.kind.ragged() })
		}
	}
	return best
}

func (a *alignment) doubt(applies func(event int) bool) {
	if a.doubtful == nil {
		a.doubtful = make([]bool, len(a.partner))
	}
	for i := range a.doubtful {
		a.doubtful[i] = a.doubtful[i] || applies(i)
	}
}

type guess struct {
	at    int
	shift int64
	score float64
}

// guessShifts takes a few events of the lane, and tries as their partners
// those at about the same time and at about the same position.
func guessShifts(ref, lane []event) []guess {
	const anchors, keptOfEach = 4, 3
	var kept []guess
	for n := range min(anchors, len(lane)) {
		at := (2*n + 1) * len(lane) / (2 * min(anchors, len(lane)))
		e := &lane[at]
		var guesses []guess
		tried := map[int]bool{}
		byTime := sort.Search(len(ref), func(i int) bool { return ref[i].end >= e.end })
		for _, centre := range []int{at, at + len(ref) - len(lane), byTime} {
			// Outwards, so that among equals the smallest displacement comes first.
			for d := range 2*reach + 1 {
				i := centre + (d+1)/2*(d%2*2-1)
				if i >= 0 && i < len(ref) && !tried[i] && e.signature.fits(&ref[i].signature) {
					tried[i] = true
					shift := e.end - ref[i].end
					guesses = append(guesses, guess{at, shift, math.Round(50 * sample(ref, lane, at, shift))})
				}
			}
		}
		slices.SortStableFunc(guesses, func(a, b guess) int { return cmp.Compare(b.score, a.score) })
		kept = append(kept, lists.First(guesses, keptOfEach)...)
	}
	return kept
}
