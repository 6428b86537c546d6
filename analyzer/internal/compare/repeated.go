package compare

import (
	"maps"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
)

// leastStdErr keeps runs that agree exactly from proving any difference.
const leastStdErr = 0.0025

// assumedDegrees is what the assumption about single runs is worth, in degrees of freedom.
const assumedDegrees = 6

// A variance is an estimate of that of one run.
type variance struct{ value, degreesOfFreedom float64 }

// add pools another sample's squared deviations.
func (v *variance) add(deviations []float64) {
	if len(deviations) < 2 {
		return
	}
	var meanSquare float64
	for _, d := range deviations {
		meanSquare += square(d) / float64(len(deviations))
	}
	degrees := float64(len(deviations) - 1)
	v.value = (v.value*v.degreesOfFreedom + meanSquare*degrees) / (v.degreesOfFreedom + degrees)
	v.degreesOfFreedom += degrees
}

// estimateRepeated cuts a long series into up to three stretches, since real runs often differ by a
// third at small sizes and hardly at all at large ones.
func estimateRepeated(pairs []*pair, alpha alphas) {
	const mostStretches = 3
	const leastSizes = 7
	if len(pairs) == 0 {
		return
	}
	stretches := min(max(len(pairs)/leastSizes, 1), mostStretches)
	if stretches > 1 {
		alpha.series /= 2 // not by their number, since they share most of a run's shift
	}
	for i := range stretches {
		estimateStretch(pairs[i*len(pairs)/stretches:(i+1)*len(pairs)/stretches], alpha)
	}
}

// estimateStretch is Student's t for some neighbouring sizes, with the noise in two parts. A run's
// shift moves all its sizes, so it is one comparison, known only as well as there are runs. The
// scatter around that is a comparison for each size, and is known better from the neighbouring sizes.
func estimateStretch(pairs []*pair, alpha alphas) {
	shift, scatters := splitNoise(pairs)
	shiftT := stats.CriticalT(alpha.series, shift.degreesOfFreedom)
	cappedT := stats.CriticalT(alpha.series, shift.degreesOfFreedom+assumedDegrees)
	rowZ := stats.CriticalZ(alpha.row)
	for i, p := range pairs {
		shiftErr := math.Sqrt(shift.value * p.weight())
		// Student's t is huge for two runs, but repeats must not tell less than single runs do.
		shiftMargin := min(shiftT*shiftErr, max(largestShift, cappedT*shiftErr))

		scatter := poolNearby(scatters, i)
		scatterErr := math.Sqrt(scatter.value * p.weight())
		leastErr := max(math.Sqrt(p.samplingVariance()), leastStdErr)
		scatterMargin := max(stats.CriticalT(alpha.row, scatter.degreesOfFreedom)*scatterErr, rowZ*leastErr)

		p.stdErr = max(math.Hypot(shiftErr, scatterErr), leastErr)
		p.below = math.Hypot(shiftMargin, scatterMargin)
		p.above = p.below
	}
}

// splitNoise has a scatter for each pair.
func splitNoise(pairs []*pair) (shift variance, scatters []variance) {
	scatters = make([]variance, len(pairs))
	sides := []func(*pair) []runTime{
		func(p *pair) []runTime { return p.old.deviations() },
		func(p *pair) []runTime { return p.new.deviations() },
	}
	for _, deviations := range sides {
		byRun := map[int][]float64{}
		for _, p := range pairs {
			for _, d := range deviations(p) {
				byRun[d.run] = append(byRun[d.run], d.log)
			}
		}
		shiftOf := map[int]float64{}
		var shifts []float64
		for _, run := range slices.Sorted(maps.Keys(byRun)) {
			shiftOf[run] = stats.Mean(byRun[run])
			shifts = append(shifts, shiftOf[run])
		}
		shift.add(shifts)
		for i, p := range pairs {
			var rest []float64
			for _, d := range deviations(p) {
				rest = append(rest, d.log-shiftOf[d.run])
			}
			scatters[i].add(rest)
		}
	}
	return shift, scatters
}

// poolNearby steadies a size's variance with its neighbours', with Satterthwaite's degrees of
// freedom. A size that is noisier than they are keeps its own, and a spike next door counts little.
func poolNearby(scatters []variance, i int) variance {
	const reach = 4
	const spike = 4
	own := scatters[i]
	nearby := nearest(scatters, i, reach)
	values := make([]float64, len(nearby))
	for k, v := range nearby {
		values[k] = v.value
	}
	ceiling := max(spike*stats.Median(values), own.value)
	var sum, uncertainty float64
	for _, v := range nearby {
		value := min(v.value, ceiling)
		sum += value
		uncertainty += square(value) / v.degreesOfFreedom
	}
	if uncertainty == 0 {
		return own
	}
	return variance{max(sum/float64(len(nearby)), own.value), square(sum) / uncertainty}
}
