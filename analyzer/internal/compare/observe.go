package compare

import (
	"maps"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A pair is the two sides of a row, and then the interval of their difference.
type pair struct {
	Size
	old, new observation
	// below and above are how far the interval reaches from the difference.
	below, above, stdErr float64
}

func (p *pair) difference() float64 { return math.Log(p.new.Micros / p.old.Micros) }

func (p *pair) isRepeated() bool { return p.old.Runs > 1 && p.new.Runs > 1 }

// isIdentical reports whether both sides are the very same measurements.
func (p *pair) isIdentical() bool {
	return slices.EqualFunc(p.old.runs, p.new.runs, func(a, b runTime) bool { return a.log == b.log })
}

// weight turns the variance of one run into that of the difference.
func (p *pair) weight() float64 { return 1/float64(p.old.Runs) + 1/float64(p.new.Runs) }

// An observation is one side of a row, as logarithms.
type observation struct {
	Measurement
	runs       []runTime
	placements map[string]float64 // the mean of each
	// calls is how many a run's time is the median of, and sampling the standard error of that.
	calls    int
	sampling float64
	rounding float64
}

type runTime struct {
	run int
	log float64
}

// observe takes the median of a run's calls, the mean of its placements, and then the mean of the runs.
func observe(timings []Timing) observation {
	type cell struct {
		run       int
		placement string
	}
	var o observation
	var cells []cell
	calls := map[cell][]float64{}
	for _, t := range timings {
		c := cell{t.Run, t.Placement}
		if calls[c] == nil {
			cells = append(cells, c)
		}
		for _, micros := range t.Micros {
			calls[c] = append(calls[c], math.Log(micros))
		}
		o.rounding = max(o.rounding, t.Rounding)
		o.Wrong = o.Wrong || t.Wrong
		if isKnown(t.Ran) && !slices.Contains(o.Ran, t.Ran) {
			o.Ran = append(o.Ran, t.Ran)
		}
	}
	slices.SortFunc(o.Ran, nccl.Setting.Compare)

	byRun := map[int][]float64{}
	byPlacement := map[string][]float64{}
	var stdErrs []float64
	for _, c := range cells {
		median := stats.Median(calls[c])
		byRun[c.run] = append(byRun[c.run], median)
		byPlacement[c.placement] = append(byPlacement[c.placement], median)
		stdErrs = append(stdErrs, medianStdErr(calls[c]))
		o.calls = max(o.calls, len(calls[c]))
	}
	o.sampling = stats.Mean(stdErrs)
	o.placements = map[string]float64{}
	for placement, medians := range byPlacement {
		o.placements[placement] = stats.Mean(medians)
	}
	var logs []float64
	for _, run := range slices.Sorted(maps.Keys(byRun)) {
		log := stats.Mean(byRun[run])
		o.runs = append(o.runs, runTime{run, log})
		logs = append(logs, log)
	}
	o.Runs = len(logs)
	o.Micros = math.Exp(stats.Mean(logs))
	return o
}

// medianStdErr is McKean and Schrader's estimate, from the ranks around the middle. It assumes no
// distribution, so it is large where calls fall into a fast and a slow half.
func medianStdErr(values []float64) float64 {
	root := math.Sqrt(float64(len(values)))
	z := min(2, root)
	sorted := slices.Sorted(slices.Values(values))
	outside := int((0.5 - z/(2*root)) * float64(len(sorted)))
	return (sorted[len(sorted)-1-outside] - sorted[outside]) / (2 * z)
}

// deviations has each run's distance from the mean, scaled so that their mean square is the variance.
func (o *observation) deviations() []runTime {
	if o.Runs < 2 {
		return nil
	}
	var mean float64
	for _, r := range o.runs {
		mean += r.log / float64(o.Runs)
	}
	scale := math.Sqrt(float64(o.Runs) / float64(o.Runs-1))
	deviations := make([]runTime, o.Runs)
	for i, r := range o.runs {
		deviations[i] = runTime{r.run, scale * (r.log - mean)}
	}
	return deviations
}
