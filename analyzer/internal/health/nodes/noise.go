package nodes

import (
	"math"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
)

// A few runs may agree by chance. So their variance is moderated: it is pooled with priorNoise, as if
// priorRuns further runs had shown that.
const (
	priorNoise = 0.02
	priorRuns  = 4
)

// noise has standard deviations of the logarithm of bandwidth.
type noise struct {
	// run is that of one run, and node is how far sound nodes differ for good.
	run, node        float64
	soundRuns        int
	degreesOfFreedom float64
}

// varianceOfMedian is for so many runs.
func (n noise) varianceOfMedian(runs int) float64 {
	variance := n.run * n.run / float64(runs)
	if runs <= 2 {
		return variance
	}
	return variance * math.Pi / 2
}

// ofLevel is the standard error of the gap between the reference and a node with so many runs.
func (n noise) ofLevel(runs int) float64 {
	return math.Sqrt(n.node*n.node + n.varianceOfMedian(runs) + n.varianceOfMedian(max(n.soundRuns, 1)))
}

// estimateNoise leaves the suspects out, since in a small cluster most runs may be theirs.
func (c *comparison) estimateNoise() noise {
	var runs, levels []float64
	var counts []int
	for _, cell := range c.Cells {
		if c.suspects.hasAny(cell.Hosts) {
			continue
		}
		for _, r := range cell.Passed {
			runs = append(runs, math.Log(r.Bandwidth/c.reference))
		}
	}
	for host, s := range c.results {
		if !c.suspects[host] {
			levels = append(levels, math.Log(s.level/c.reference))
			counts = append(counts, s.runs)
		}
	}
	measured := float64(max(len(runs)-1, 0))
	n := noise{soundRuns: len(runs), degreesOfFreedom: measured + priorRuns}
	ofRuns := spread(runs)
	n.run = math.Sqrt((measured*ofRuns*ofRuns + priorRuns*priorNoise*priorNoise) / n.degreesOfFreedom)
	ofLevels := spread(levels)
	n.node = math.Sqrt(max(0, ofLevels*ofLevels-n.varianceOfMedian(stats.Median(counts))))
	return n
}

// spread estimates a standard deviation from the median absolute deviation. Leaving suspects out cuts the
// lower tail short, so the upper half alone counts where that is wider.
func spread(deviations []float64) float64 {
	const leastForHalf = 4
	var all, upper []float64
	for _, d := range deviations {
		all = append(all, math.Abs(d))
		if d > 0 {
			upper = append(upper, d)
		}
	}
	if len(upper) < leastForHalf {
		return stats.DeviationsPerMAD * stats.Median(all)
	}
	return stats.DeviationsPerMAD * max(stats.Median(all), stats.Median(upper))
}
