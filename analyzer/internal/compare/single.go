package compare

import (
	"math"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
)

// Single runs cannot show how a whole launch varies, so that is assumed.
var (
	// leastSingleMargin is the narrowest interval.
	leastSingleMargin = math.Log(1.3)
	// leastBlindMargin is that for a series too short to show its scatter.
	leastBlindMargin = math.Log(1.4)
	// largestShift is how much of a change that all sizes share may be the launch's own.
	largestShift = math.Log(1.3)
	// widestAssumedMargin keeps these assumptions from hiding a factor of two. Only measured noise goes further.
	widestAssumedMargin = math.Log(1.6)
)

// enoughSizes is how many show the scatter of a series.
const enoughSizes = 11

// estimateSingle is for the sizes of a series that have no repeats on some side. Their scatter is
// the largest that anything shows: the calls, the placements, the sizes, or the other side's repeats.
func estimateSingle(series []*pair, usualScatter float64, alpha alphas) {
	const gapReach = 2
	const degreesOfFreedom = 30
	critical := stats.CriticalT(alpha.row, degreesOfFreedom)
	// Each series is another launch, and so another chance to be unlucky.
	widening := stats.CriticalZ(alpha.series) / stats.CriticalZ(tailAlpha)
	differences, gaps := differencesAndGaps(series)
	shared := min(max(stats.Median(differences), -widening*largestShift), widening*largestShift)
	overall := max(scatterOf(series), usualScatter)
	least := min(widening*leastSingleMargin, widestAssumedMargin)
	if len(series) < enoughSizes {
		least = max(least, leastBlindMargin)
	}
	for i, p := range series {
		if p.isRepeated() {
			continue
		}
		nearby := max(roughness(nearest(differences, i, enoughSizes/2)), usualGap(nearest(gaps, i, gapReach)))
		p.stdErr = max(overall, nearby, math.Sqrt(p.samplingVariance()), p.oneSidedStdErr())
		// The placement that changed least must show it too, since a spike seldom hits both.
		margin := max(least+gaps[i], critical*p.stdErr)
		withShift := max(margin, min(critical*p.stdErr+math.Abs(shared), widestAssumedMargin))
		p.below = margin
		p.above = margin
		if shared > 0 {
			p.below = withShift
		} else {
			p.above = withShift
		}
	}
}

func differencesAndGaps(series []*pair) (differences, gaps []float64) {
	for _, p := range series {
		differences = append(differences, p.difference())
		gaps = append(gaps, p.placementGap())
	}
	return differences, gaps
}

// scatterOf is that of a whole series.
func scatterOf(series []*pair) float64 {
	differences, gaps := differencesAndGaps(series)
	return max(roughness(differences), stats.DeviationsPerMAD*stats.Median(gaps))
}

// usualScatter is the median series', since one among many will look quiet by chance.
func usualScatter(all [][]*pair) float64 {
	var scatters []float64
	for _, series := range all {
		scatters = append(scatters, scatterOf(series))
	}
	return stats.Median(scatters)
}

// usualGap is the root mean square of some gaps, in which a spike counts little.
func usualGap(gaps []float64) float64 {
	var meanSquare float64
	for _, gap := range gaps {
		meanSquare += square(min(gap, leastSingleMargin)) / float64(len(gaps))
	}
	return math.Sqrt(meanSquare)
}

// placementGap is how far a placement's own difference lies from the row's.
func (p *pair) placementGap() (gap float64) {
	for placement, old := range p.old.placements {
		if now, found := p.new.placements[placement]; found {
			gap = max(gap, math.Abs(now-old-p.difference()))
		}
	}
	return gap
}

// oneSidedStdErr takes the single run to vary as the other side's repeats do. It is 0 if there are none.
func (p *pair) oneSidedStdErr() float64 {
	var deviations []float64
	for _, d := range append(p.old.deviations(), p.new.deviations()...) {
		deviations = append(deviations, d.log)
	}
	var v variance
	v.add(deviations)
	return math.Sqrt(v.value * p.weight())
}

// roughness estimates the noise in some sizes' differences. A true change is the same at
// neighbouring sizes, or is confined to a few, and neither moves the medians that are used here.
func roughness(differences []float64) float64 {
	// Among few sizes most may truly have changed, each in its own way, so little is believed of them.
	const leastSizes = 5
	const mostAmongFew = 0.12
	if len(differences) < leastSizes {
		return 0
	}
	centre := stats.Median(differences)
	var fromCentre, fromNeighbour []float64
	for i, d := range differences {
		fromCentre = append(fromCentre, math.Abs(d-centre))
		if i > 0 {
			fromNeighbour = append(fromNeighbour, math.Abs(d-differences[i-1])/math.Sqrt2)
		}
	}
	deviation := stats.DeviationsPerMAD * min(stats.Median(fromCentre), stats.Median(fromNeighbour))
	if len(differences) < enoughSizes {
		return min(deviation, mostAmongFew)
	}
	return deviation
}
