// Package measure is the model of measurements, and its readers: performance
// CSVs, benchmark logs and sweep folders all become Samples.
package measure

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Shape is the calls that are tuned together. Any of its numbers may be rules.Any.
type Shape struct {
	Collective nccl.Collective `json:"collective"`
	Nodes      int             `json:"nodes"`
	Ranks      int             `json:"ranks"`
	PipeOps    int             `json:"pipe_ops"`
	RegBuff    int             `json:"reg_buff"`
}

// NewShape is a shape with any pipeOps and regBuff.
func NewShape(c nccl.Collective, nodes, ranks int) Shape {
	return Shape{c, nodes, ranks, rules.Any, rules.Any}
}

// ShapeOf takes a range of nodes or ranks for any number.
func ShapeOf(c rules.Conditions) Shape {
	shape := NewShape(c.Collective, rules.Any, rules.Any)
	if c.Nodes.Min == c.Nodes.Max {
		shape.Nodes = int(c.Nodes.Min)
	}
	if c.Ranks.Min == c.Ranks.Max {
		shape.Ranks = int(c.Ranks.Min)
	}
	return shape
}

// Over is the conditions of a rule for some sizes of this shape.
func (s Shape) Over(bytes rules.Range) rules.Conditions {
	return rules.Conditions{
		Collective: s.Collective, Bytes: bytes, Nodes: rules.Count(s.Nodes), Ranks: rules.Count(s.Ranks),
		PipeOps: s.PipeOps, RegBuff: s.RegBuff,
	}
}

func (s Shape) String() string { return fmt.Sprintf("%s, %s", s.Collective, s.Over(rules.All).Shape()) }

// Wildcards counts the numbers that are rules.Any.
func (s Shape) Wildcards() (n int) {
	for _, v := range []int{s.Nodes, s.Ranks, s.PipeOps, s.RegBuff} {
		if v == rules.Any {
			n++
		}
	}
	return n
}

// Compare puts specific shapes before wildcards, as a config must.
func (s Shape) Compare(t Shape) int {
	return cmp.Or(cmp.Compare(s.Wildcards(), t.Wildcards()), cmp.Compare(t.Collective, s.Collective),
		cmp.Compare(uint(s.Nodes), uint(t.Nodes)), cmp.Compare(uint(s.Ranks), uint(t.Ranks)),
		cmp.Compare(uint(s.PipeOps), uint(t.PipeOps)), cmp.Compare(uint(s.RegBuff), uint(t.RegBuff)))
}

// Unchecked is the Wrong of a result that was not validated.
const Unchecked = nccltests.Unchecked

// InJob is the Placement of a sample from a recording, which does not tell where the buffers lay.
const InJob = "job"

// PlacementOf is the Placement of a benchmark's sample.
func PlacementOf(inPlace bool) string {
	if inPlace {
		return "in-place"
	}
	return "out-of-place"
}

// A Sample is one timing of one setting.
type Sample struct {
	Shape
	Bytes uint64 // as a tuner counts them
	// Setting is what was asked for; Ran is what NCCL said it did, or the
	// default setting if it did not say.
	Setting, Ran nccl.Setting
	// Run names the launch. Samples of a setting that share it are not independent.
	Run       string
	Placement string
	Datatype  string
	Wrong     int
	// Variables are those that it was measured under, as nccl.Variables.String gives them.
	// From `tune`, they are the changes to the user's own. They may be UnknownVariables.
	Variables string
	// Options are the benchmark's that change a time, in the same form.
	Options string
	// Values has 0 for a metric that was not measured.
	Values [numMetrics]float64
	Origin
}

// Origin is where a sample was taken.
type Origin struct {
	Hardware    string `json:"hardware,omitempty"`
	NCCLVersion string `json:"nccl_version,omitempty"`
	Simulated   bool   `json:"simulated"`
}

// Evidence is that of a rule which was measured there, before its gain is known.
func (o Origin) Evidence() rules.Evidence {
	return rules.Evidence{Hardware: o.Hardware, NCCLVersion: o.NCCLVersion, Simulated: o.Simulated}
}

// SetTime fills in the latency and the bus bandwidth.
func (s *Sample) SetTime(micros float64) {
	s.Values[Latency] = micros
	s.Values[Bandwidth] = roundTo(6, s.BusBandwidth(s.Bytes, micros))
}

// BusBandwidth is in GB/s, as nccl-tests gives it. It is its own inverse:
// given a bandwidth it returns microseconds.
func (s Shape) BusBandwidth(bytes uint64, micros float64) float64 {
	return float64(bytes) / 1000 * s.Collective.BusFactor(max(s.Ranks, 2)) / micros
}

// Cost is the metric as a quantity to make small: microseconds, or the user's own.
func (s *Sample) Cost(m Metric) float64 {
	if m == Bandwidth && s.Values[m] > 0 {
		return s.BusBandwidth(s.Bytes, s.Values[m])
	}
	return s.Values[m]
}

// A Metric is a column that settings can be ranked by.
type Metric int

// The metrics, in order of preference.
const (
	Cost Metric = iota
	Latency
	Bandwidth
	numMetrics
)

var metricNames = []string{"cost_metric", "latency_us", "bandwidth_gbps"}

func (m Metric) String() string { return metricNames[m] }

// MarshalText gives the column's name.
func (m Metric) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// ParseMetric reads a column's name.
func ParseMetric(s string) (Metric, error) {
	i := slices.IndexFunc(metricNames, func(name string) bool { return textfile.Fold(name) == textfile.Fold(s) })
	if i < 0 {
		return 0, diag.Problem{
			Cause: "unknown metric " + diag.Quote(s), Cure: "use one of " + strings.Join(metricNames, ", "),
		}
	}
	return Metric(i), nil
}
