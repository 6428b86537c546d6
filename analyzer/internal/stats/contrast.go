package stats

import (
	"math"

	"gonum.org/v1/gonum/stat"
)

// A Contrast is an estimated difference, as a t-test sees it.
type Contrast struct{ Difference, StdErr, DegreesOfFreedom float64 }

// TwoSamples is Student's two-sample t-test of a's mean less b's. Each needs two values.
func TwoSamples(a, b []float64) Contrast {
	countA := float64(len(a))
	countB := float64(len(b))
	freedom := countA + countB - 2
	variance := ((countA-1)*stat.Variance(a, nil) + (countB-1)*stat.Variance(b, nil)) / freedom
	return Contrast{Mean(a) - Mean(b), math.Sqrt(variance * (1/countA + 1/countB)), freedom}
}

// Margin is how far noise moves the difference to one side with probability alpha.
func (c Contrast) Margin(alpha float64) float64 {
	return CriticalT(alpha, c.DegreesOfFreedom) * c.StdErr
}

// PoolWith takes in another estimate of the same standard error.
func (c Contrast) PoolWith(stdErr, degreesOfFreedom float64) Contrast {
	squares := c.DegreesOfFreedom*c.StdErr*c.StdErr + degreesOfFreedom*stdErr*stdErr
	c.DegreesOfFreedom += degreesOfFreedom
	c.StdErr = math.Sqrt(squares / c.DegreesOfFreedom)
	return c
}

// Moderate gives the moderated t-tests of several like contrasts: each one's
// variance is drawn halfway towards the median, for twice the degrees of freedom.
func Moderate(all []Contrast) []Contrast {
	stdErrs := make([]float64, len(all))
	for i, c := range all {
		stdErrs[i] = c.StdErr
	}
	usual := Median(stdErrs)
	moderated := make([]Contrast, len(all))
	for i, c := range all {
		moderated[i] = c.PoolWith(usual, c.DegreesOfFreedom)
	}
	return moderated
}
