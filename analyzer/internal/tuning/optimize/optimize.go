// Package optimize turns measurements into rules. Its opinion is that a rule
// is evidence: it exists only where a setting beat NCCL's default by more than
// the noise, and "nothing to gain" is a result.
//
// Each shape goes through five steps, one file each:
//
//   - gather: label samples by what ran, drop isolated slow ones, and reduce
//     each run to one log time for each size;
//   - noise: estimate how far runs differ, near each size;
//   - compare: find where each candidate beats the default, allowing for the
//     number of comparisons made;
//   - choose: pick among those, switching only for more than a tie;
//   - ranges: put the boundaries where the curves cross, and add fallbacks.
package optimize

import (
	"fmt"
	"maps"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Options has no useful zero value: start from Defaults.
type Options struct {
	Metric measure.Metric
	// MinGain is the fraction of the default's time that a rule must save.
	MinGain float64
	// Extend is how many times past the measured sizes a rule may reach.
	Extend float64
	// Ranges, if any, are the only boundaries that rules may have.
	Ranges []rules.Range
	// Workload, if any, says which sizes matter.
	Workload []Use
	// Revise, if set, may change each rule's evidence, or drop the rule.
	Revise func(*rules.Rule) (keep bool)
}

// Defaults are the command's.
func Defaults() Options { return Options{Metric: measure.Latency, MinGain: 0.02, Extend: 1.5} }

// A Result is the answer for every shape, specific ones first.
type Result struct {
	Metric   measure.Metric `json:"metric"`
	Groups   []*Group       `json:"groups"`
	Saving   *Saving        `json:"workload,omitempty"`
	Warnings []diag.Problem `json:"-"`
}

// A Group is the answer for one shape.
type Group struct {
	measure.Shape
	Origin     measure.Origin `json:"origin"`
	HasDefault bool           `json:"has_default"`
	Sizes      []Size         `json:"sizes"`
	// Rules has each rule followed by its fallbacks.
	Rules    []rules.Rule `json:"rules"`
	Rejected []Rejection  `json:"rejected"`
	Curves   []Curve      `json:"-"`

	scopes []scope
	// uncompared counts the sizes at which a setting had nothing to be compared with.
	uncompared int
	unsettled  bool
}

// Unsettle says that the measurements were cut short. Where the group has no
// rule it then has no answer, and older rules stand.
func (g *Group) Unsettle() {
	g.unsettled, g.scopes = true, nil
	for _, r := range g.Rules {
		if !slices.ContainsFunc(g.scopes, func(s scope) bool { return s.Overlaps(r.Bytes) }) {
			g.scopes = append(g.scopes, scope{Range: r.Bytes})
		}
	}
}

// A Gain is the fraction of the default's time that a setting saves, with its
// 95% interval.
type Gain struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// An Outcome is how one setting did at one size.
type Outcome struct {
	nccl.Setting
	Cost float64 `json:"cost"`
	Runs int     `json:"runs"`
	Gain *Gain   `json:"gain,omitempty"` // nil with no default to compare with
}

// A Size is one row of the answer.
type Size struct {
	Bytes   uint64   `json:"bytes"`
	Default *Outcome `json:"default"`
	// Best is the setting of the rule if there is one, and else the fastest candidate.
	Best    *Outcome `json:"best"`
	Verdict Verdict  `json:"verdict"`
	// Fallback is what runs if NCCL withholds Best; nil for NCCL's default.
	Fallback *Outcome `json:"fallback,omitempty"`
}

// A Verdict is why a size has a rule or has none.
type Verdict string

// The verdicts.
const (
	Ruled       Verdict = "rule"
	Provisional Verdict = "provisional rule"
	DefaultWins Verdict = "default is best"
	TooSmall    Verdict = "below min-gain"
	WithinNoise Verdict = "within noise"
	NotCompared Verdict = "not compared"
	NotKept     Verdict = "not kept" // it wins here, but not over a whole range or in validation
)

// A Rejection says why a candidate has no rule.
type Rejection struct {
	nccl.Setting
	Why string `json:"why"`
}

// A Curve is a setting's cost by size.
type Curve struct {
	nccl.Setting
	Points []Point
}

// A Point is a setting at one size.
type Point struct {
	Bytes uint64
	Cost  float64
	Runs  int
	// Error is the standard error of the cost, relative to it.
	Error float64
}

// Optimize finds the rules for each shape among the samples.
func Optimize(samples []measure.Sample, o Options) Result {
	byShape := map[measure.Shape][]*measure.Sample{}
	for i := range samples {
		byShape[samples[i].Shape] = append(byShape[samples[i].Shape], &samples[i])
	}
	result := Result{Metric: o.Metric, Groups: []*Group{}}
	var sweeps []*sweep
	for _, shape := range slices.SortedFunc(maps.Keys(byShape), measure.Shape.Compare) {
		if !shape.Collective.Tunable() {
			result.Warnings = append(result.Warnings, diag.Problem{Cause: fmt.Sprintf("skipped %s: NCCL never asks a tuner about it", shape)})
			continue
		}
		s := gather(shape, byShape[shape], o)
		s.compare()
		s.weigh()
		s.answer()
		sweeps = append(sweeps, s)
		result.Groups = append(result.Groups, s.group)
		result.Warnings = append(result.Warnings, s.warnings...)
	}
	if len(o.Workload) > 0 {
		result.Saving = predictSaving(sweeps, o)
	}
	return result
}

// Rules lists all the rules, in the order that a config needs.
func (r Result) Rules() (all []rules.Rule) {
	for _, g := range r.Groups {
		all = append(all, g.Rules...)
	}
	return all
}

// Update makes a document say what the result says wherever the result has an
// answer, "no rule" included. It returns how many old rules gave way.
func (r Result) Update(d *rules.Document) (replaced int) {
	groups := slices.Clone(r.Groups)
	slices.SortStableFunc(groups, func(a, b *Group) int { return b.Wildcards() - a.Wildcards() })
	for _, g := range groups {
		for _, scope := range g.scopes {
			inScope := slices.DeleteFunc(slices.Clone(g.Rules), func(r rules.Rule) bool { return !scope.Overlaps(r.Bytes) })
			replaced += d.Replace(g.Over(scope.Range), scope.margin, inScope)
		}
	}
	return replaced
}
