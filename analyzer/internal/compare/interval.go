package compare

import (
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
)

// tailAlpha is the chance, over all rows, that one source of noise fakes a change in one direction.
// There are two of each, which keeps the sum under 5%.
const tailAlpha = 0.01

// alphas are tailAlpha with a Bonferroni correction.
type alphas struct{ series, row float64 }

// estimateIntervals fills in the interval of every pair of every series.
func estimateIntervals(all [][]*pair) {
	rows := slices.Concat(all...)
	alpha := alphas{stats.Bonferroni(tailAlpha, len(all)), stats.Bonferroni(tailAlpha, len(rows))}
	scatter := usualScatter(all)
	for _, series := range all {
		estimateRepeated(slices.DeleteFunc(slices.Clone(series), func(p *pair) bool { return !p.isRepeated() }), alpha)
		estimateSingle(series, scatter, alpha)
	}
	for _, p := range rows {
		p.below += p.old.rounding + p.new.rounding
		p.above += p.old.rounding + p.new.rounding
	}
}

// borrowSampling gives a size with few calls at least the scatter that is usual among the others' calls.
func borrowSampling(rows []*pair) {
	const enoughCalls = 5
	var all []*observation
	var scatters []float64
	for _, p := range rows {
		all = append(all, &p.old, &p.new)
	}
	for _, o := range all {
		if o.calls >= enoughCalls {
			scatters = append(scatters, o.sampling*math.Sqrt(float64(o.calls)))
		}
	}
	usual := stats.Median(scatters)
	for _, o := range all {
		if o.calls < enoughCalls {
			o.sampling = max(o.sampling, usual/math.Sqrt(float64(o.calls)))
		}
	}
}

// samplingVariance is what the scatter of calls alone adds to the difference.
func (p *pair) samplingVariance() float64 {
	return square(p.old.sampling)/float64(p.old.Runs) + square(p.new.sampling)/float64(p.new.Runs)
}

// nearest gives the items within reach of the one at i, and more on one side at an end.
func nearest[T any](items []T, i, reach int) []T {
	from := max(min(i-reach, len(items)-2*reach-1), 0)
	return items[from:min(from+2*reach+1, len(items))]
}

func square(x float64) float64 { return x * x }
