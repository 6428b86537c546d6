// Package curves estimates what each setting costs at each size, and how sure
// that is. It chooses nothing: the search reads curves to plan its next trial,
// and package optimize to make rules.
//
// All costs are natural logarithms, so noise is relative and a difference is a ratio.
package curves

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Set is the curves of one shape.
type Set struct {
	measure.Shape
	Origin measure.Origin
	Metric measure.Metric
	// Sizes ascend. Info and every curve's Points run parallel to them.
	Sizes []uint64
	Info  []SizeInfo
	// Default is nil if NCCL's default was not measured.
	Default      *Curve
	Candidates   []*Curve
	Disqualified []Rejection
	// Failures are those that the samples show, and those given for this shape.
	Failures measure.Failures
	// FromJob says that every sample is from a recording of a job.
	FromJob bool

	warnings     []diag.Problem
	usualStep    float64 // the median logarithm of the ratio of neighbouring sizes
	inHundredths bool    // the metric is a bandwidth with two decimals
}

// SizeInfo is what all the settings share at one size.
type SizeInfo struct {
	// Tried says that some candidate was asked for, and Wrong that one computed wrong results.
	Tried, Wrong bool
	// DefaultRan is NCCL's own choice. It is exact only where that is known.
	DefaultRan nccl.Pair
	// Deviation is the standard deviation between runs, and Correlation how much
	// of it a run shares with the neighbouring sizes.
	Deviation, Correlation float64
}

// A Rejection says why a candidate has no rule.
type Rejection struct {
	nccl.Setting
	Why string
}

// A Curve is one setting's cost by size.
type Curve struct {
	nccl.Setting
	Points []Point
}

// A Point is one setting at one size.
type Point struct {
	Cost, StdErr float64
	// Launches counts the runs that gave a sample, and Runs those that gave more than a spike.
	Launches, Runs int
	// IsDefault says that NCCL runs the setting here anyway. The point then has
	// the default's cost, and no runs of its own.
	IsDefault bool
	Comparison

	samples []sample
	runs    []sample // the mean of each run
}

type sample struct {
	run      int
	datatype string
	cost     float64
}

// Measured reports whether the setting ran at this size.
func (p *Point) Measured() bool { return p.Runs > 0 }

// Known reports whether the point has a cost.
func (p *Point) Known() bool { return p.Measured() || p.IsDefault }

// Estimate makes a set for each shape among the samples, specific shapes first.
// A setting that has failed, here or before, gets no curve.
func Estimate(samples []measure.Sample, metric measure.Metric, failed ...measure.Failure) ([]*Set, []diag.Problem) {
	var sets []*Set
	var warnings []diag.Problem
	byShape := map[measure.Shape][]*measure.Sample{}
	for i := range samples {
		shape := samples[i].Shape
		byShape[shape] = append(byShape[shape], &samples[i])
	}
	for _, shape := range slices.SortedFunc(maps.Keys(byShape), measure.Shape.Compare) {
		if !shape.Collective.Tunable() {
			cause := fmt.Sprintf("skipped %s: NCCL never asks a tuner about it", shape)
			warnings = append(warnings, diag.Problem{Cause: cause})
			continue
		}
		s := &Set{Shape: shape, Metric: metric}
		for _, f := range failed {
			if f.Shape.Over(rules.All).CoversShape(shape.Over(rules.All)) && f.Setting != nccl.DefaultSetting {
				s.Failures = s.Failures.With(f)
			}
		}
		s.gather(byShape[shape])
		s.averageRuns()
		s.markDefaults()
		s.compare(s.estimateNoise())
		sets = append(sets, s)
		warnings = append(warnings, s.warnings...)
	}
	return sets, warnings
}

// All lists the default, if it was measured, and then the candidates.
func (s *Set) All() []*Curve {
	if s.Default == nil {
		return s.Candidates
	}
	return append([]*Curve{s.Default}, s.Candidates...)
}

// Curve is nil for a setting that has none.
func (s *Set) Curve(setting nccl.Setting) *Curve {
	for _, c := range s.All() {
		if c.Setting == setting {
			return c
		}
	}
	return nil
}

// Bracket finds the nearest known points at or around size i.
func (c *Curve) Bracket(i int) (low, high int, ok bool) {
	low = i
	for low >= 0 && !c.Points[low].Known() {
		low--
	}
	high = i
	for high < len(c.Points) && !c.Points[high].Known() {
		high++
	}
	return low, high, low >= 0 && high < len(c.Points)
}

// Bridges reports whether two sizes say anything of those between. They do not
// if they are far apart, and also far further than neighbours usually are. With
// no default to fall back on, a guess is as good as a gap.
func (s *Set) Bridges(low, high int) bool {
	const widestRatio, mostSteps = 16, 4
	gap := logRatio(s.Sizes[high], s.Sizes[low])
	return s.Default == nil || gap <= math.Log(widestRatio) || gap <= mostSteps*s.usualStep
}

// CostAt interpolates a curve within its sizes, with both axes logarithmic. The curve may be nil.
func (s *Set) CostAt(c *Curve, bytes uint64) (cost float64, ok bool) {
	i, exact := slices.BinarySearch(s.Sizes, bytes)
	if c == nil || i == len(s.Sizes) || i == 0 && !exact {
		return 0, false
	}
	low, high, _ := c.Bracket(i)
	if !exact {
		low, _, _ = c.Bracket(i - 1)
	}
	if low < 0 || high == len(s.Sizes) || !s.Bridges(low, high) {
		return 0, false
	}
	if low == high {
		return c.Points[low].Cost, true
	}
	share := logRatio(bytes, s.Sizes[low]) / logRatio(s.Sizes[high], s.Sizes[low])
	return (1-share)*c.Points[low].Cost + share*c.Points[high].Cost, true
}

func logRatio(a, b uint64) float64 { return math.Log(float64(a) / float64(b)) }
