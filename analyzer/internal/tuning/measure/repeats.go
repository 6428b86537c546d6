package measure

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// A point is one result of a run, which its repeats have too.
type point struct {
	datatype, placement string
	bytes               uint64
}

func (p point) compare(q point) int {
	return cmp.Or(cmp.Compare(p.datatype, q.datatype), cmp.Compare(p.placement, q.placement),
		cmp.Compare(p.bytes, q.bytes))
}

// A span is the least and the most of some runs' times at a point, as logarithms.
type span struct{ least, most float64 }

// runSamples has the indexes of each run's samples.
type runSamples map[string][]int

func (set *Set) samplesByRun() runSamples {
	all := runSamples{}
	for i := range set.Samples {
		run := set.Samples[i].Run
		all[run] = append(all[run], i)
	}
	return all
}

// A band is the times of runs that are taken for repeats.
type band struct {
	runs  int
	spans map[point]span
}

func (set *Set) bandOf(runs []unlistedRun, indexes runSamples) band {
	b := band{runs: len(runs), spans: map[point]span{}}
	for _, run := range runs {
		for _, i := range indexes[run.like.Run] {
			s := &set.Samples[i]
			at := point{s.Datatype, s.Placement, s.Bytes}
			time := math.Log(s.Values[Latency])
			known, found := b.spans[at]
			if !found {
				known = span{time, time}
			}
			b.spans[at] = span{min(known.least, time), max(known.most, time)}
		}
	}
	return b
}

const (
	// The least gap between two bands that repeats of one setting seldom leave, as a logarithm.
	leastGapOfRepeats = 0.05
	leastGapOfSingles = 0.15
	// A shorter time is mostly the host's, and can be half as long again in the next run. Only repeats show that.
	leastMicrosOfSingles = 100
)

// gapTo is by how much the times of two bands lie apart, as a ratio, or 0 if they could be repeats of each other.
// A gap counts if it is wider than either band, at three sizes in a row, since a single size may be a spike.
func (b band) gapTo(other band) (ratio float64) {
	const stretch = 3
	hasSingle := min(b.runs, other.runs) == 1
	leastGap := leastGapOfRepeats
	if hasSingle {
		leastGap = leastGapOfSingles
	}
	var gaps []float64 // negative where b is faster
	for _, at := range slices.SortedFunc(maps.Keys(b.spans), point.compare) {
		theirs, isShared := other.spans[at]
		isShort := max(b.spans[at].most, theirs.most) < math.Log(leastMicrosOfSingles)
		if isShared && (!hasSingle || !isShort) {
			gaps = append(gaps, b.spans[at].gapTo(theirs, leastGap))
		}
	}
	widest := 0.0
	length := min(stretch, len(gaps))
	for i := 0; length > 0 && i+length <= len(gaps); i++ {
		neighbours := gaps[i : i+length]
		widest = max(widest, slices.Min(neighbours), -slices.Max(neighbours))
	}
	if widest == 0 {
		return 0
	}
	return math.Exp(widest)
}

func (s span) gapTo(other span, leastGap float64) float64 {
	noise := max(leastGap, s.most-s.least, other.most-other.least)
	switch {
	case s.least-other.most > noise:
		return s.least - other.most
	case other.least-s.most > noise:
		return s.most - other.least
	}
	return 0
}
