package stats

import (
	"math"
	"sync"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// Tail95 is the probability in each tail of a two-sided 95% interval.
const Tail95 = 0.025

// CriticalT is the one-sided critical value of Student's t: the number of
// standard errors that noise exceeds with probability alpha.
func CriticalT(alpha, degreesOfFreedom float64) float64 {
	const mostRemembered = 4096
	criticalValues.Lock()
	defer criticalValues.Unlock()
	key := [2]float64{alpha, degreesOfFreedom}
	value, known := criticalValues.byArguments[key]
	if !known {
		if len(criticalValues.byArguments) == mostRemembered {
			clear(criticalValues.byArguments)
		}
		value = distuv.StudentsT{Sigma: 1, Nu: degreesOfFreedom}.Quantile(1 - alpha)
		criticalValues.byArguments[key] = value
	}
	return value
}

// criticalValues remembers CriticalT's, since a sweep asks for the same few very often, and each takes a search.
var criticalValues = struct {
	sync.Mutex
	byArguments map[[2]float64]float64
}{byArguments: map[[2]float64]float64{}}

// CriticalZ is CriticalT for a standard error that is known, not estimated.
func CriticalZ(alpha float64) float64 { return distuv.UnitNormal.Quantile(1 - alpha) }

// Bonferroni is the alpha for each of several comparisons that keeps the
// probability of any false finding among them at most alpha.
func Bonferroni(alpha float64, comparisons int) float64 { return alpha / float64(comparisons) }

// Mean is the arithmetic mean, and NaN for no values.
func Mean(values []float64) float64 { return stat.Mean(values, nil) }

// GeometricMean is the mean whose ratios are those of a test on logarithms.
func GeometricMean(values []float64) float64 { return stat.GeometricMean(values, nil) }

// Paired holds the differences of a paired t-test, one for each pair.
type Paired []float64

// Mean estimates the true difference.
func (p Paired) Mean() float64 { return Mean(p) }

// StdErr is the standard error of the mean. It needs two pairs.
func (p Paired) StdErr() float64 { return stat.StdDev(p, nil) / math.Sqrt(float64(len(p))) }

// Margin is how far noise moves the mean to one side with probability alpha.
func (p Paired) Margin(alpha float64) float64 {
	return CriticalT(alpha, float64(len(p)-1)) * p.StdErr()
}

// Pool joins strata whose true means differ. The result has the mean of all the
// differences, and only the variance within the strata. It is empty until some
// stratum has two differences.
func Pool(strata []Paired) Paired {
	var all Paired
	means := 0
	for _, stratum := range strata {
		all = append(all, stratum...)
		if len(stratum) > 0 {
			means++
		}
	}
	if len(all) == means {
		return nil
	}
	// Each mean that is taken out costs a degree of freedom.
	scale := math.Sqrt(float64(len(all)-1) / float64(len(all)-means))
	overall := all.Mean()
	var pooled Paired
	for _, stratum := range strata {
		mean := stratum.Mean()
		for _, difference := range stratum {
			pooled = append(pooled, overall+scale*(difference-mean))
		}
	}
	return pooled
}
