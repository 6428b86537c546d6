package health

import (
	"cmp"
	"math"
	"slices"

	"github.com/nccltune/nccltune/internal/format/nccltests"
)

// A Point is one size of a benchmark, at the faster of its placements and repeats.
type Point struct {
	Bytes           uint64
	Micros, BusGBps float64
	Line            int
}

// A Dip is a size that takes longer than a larger one.
type Dip struct {
	Point
	// Larger is the larger size that takes the least time.
	Larger Point
}

// curveOf keeps to the first datatype, in the order of the sizes.
func curveOf(rows []nccltests.Row) []Point {
	var curve []Point
	for _, row := range rows {
		if row.Type == rows[0].Type && !math.IsNaN(row.BusBW) && !math.IsInf(row.BusBW, 0) {
			curve = append(curve, Point{Bytes: row.Bytes, Micros: row.Micros, BusGBps: row.BusBW, Line: row.Line})
		}
	}
	slices.SortStableFunc(curve, func(a, b Point) int {
		return cmp.Or(cmp.Compare(a.Bytes, b.Bytes), cmp.Compare(a.Micros, b.Micros))
	})
	return slices.CompactFunc(curve, func(a, b Point) bool { return a.Bytes == b.Bytes })
}

// peakOf is the zero Point for no curve.
func peakOf(curve []Point) Point {
	if len(curve) == 0 {
		return Point{}
	}
	return slices.MaxFunc(curve, func(a, b Point) int { return cmp.Compare(a.BusGBps, b.BusGBps) })
}

// findDips asks for a margin that the jitter of small sizes seldom reaches in both placements.
func findDips(curve []Point) []Dip {
	const leastRatio = 1.2
	const leastMicros = 5
	var dips []Dip
	var fastest Point
	for _, p := range slices.Backward(curve) {
		switch {
		case fastest.Micros == 0 || p.Micros < fastest.Micros:
			fastest = p
		case p.Micros > leastRatio*fastest.Micros && p.Micros > fastest.Micros+leastMicros:
			dips = append(dips, Dip{p, fastest})
		}
	}
	slices.Reverse(dips)
	return dips
}

// collapses reports whether the two largest sizes reach under half of what a smaller one did.
// Among small sizes that is a dip, where NCCL changes its protocol.
func collapses(curve []Point) bool {
	const sizes = 2
	const large = 64 << 20
	if len(curve) <= sizes || curve[len(curve)-sizes].Bytes < large {
		return false
	}
	return peakOf(curve[len(curve)-sizes:]).BusGBps < peakOf(curve).BusGBps/2
}

// levelsOff reports whether a sweep goes far enough to show the most that the hardware gives.
func levelsOff(curve []Point, ranks int) bool {
	const large = 256 << 20
	const largeForEachRank = 16 << 20
	const stillRising = 1.1
	last := curve[len(curve)-1]
	if last.Bytes < large {
		return false
	}
	if len(curve) == 1 {
		return last.Bytes >= max(4*large, uint64(ranks)*largeForEachRank)
	}
	return last.BusGBps <= stillRising*peakOf(curve[:len(curve)-1]).BusGBps
}
