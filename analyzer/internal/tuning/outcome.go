package tuning

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// An outcome is all that the loop learns from a launch.
type outcome struct {
	Number  int     `json:"number"` // of its folder
	Seconds float64 `json:"seconds"`
	// Failure completes "the launch...".
	Failure string                `json:"failure,omitempty"`
	Origin  measure.Origin        `json:"origin"`
	Timings []timing              `json:"timings,omitempty"`
	Seen    []measure.Observation `json:"seen,omitempty"`
	Metric  float64               `json:"metric,omitempty"`
}

// A timing is a row of a benchmark, or a job's typical call.
type timing struct {
	measure.Shape
	Bytes     uint64  `json:"bytes"`
	Micros    float64 `json:"time_us"`
	Placement string  `json:"placement,omitempty"`
	Datatype  string  `json:"dtype,omitempty"`
	Wrong     int     `json:"wrong,omitempty"`
}

// A place is one size of one shape.
type place struct {
	measure.Shape
	bytes uint64
}

func (t timing) place() place { return place{t.Shape, t.Bytes} }

func (o outcome) sample(t timing, s, ran nccl.Setting) measure.Sample {
	sample := measure.Sample{
		Shape: t.Shape, Bytes: t.Bytes, Setting: s, Ran: ran, Run: fmt.Sprint("launch ", o.Number),
		Placement: t.Placement, Datatype: t.Datatype, Wrong: t.Wrong, Origin: o.Origin,
	}
	sample.SetTime(t.Micros)
	return sample
}

// logTimes averages the placements of each size.
func (o outcome) logTimes() map[place]float64 {
	sums, counts := map[place]float64{}, map[place]float64{}
	for _, t := range o.Timings {
		sums[t.place()] += math.Log(t.Micros)
		counts[t.place()]++
	}
	for p := range sums {
		sums[p] /= counts[p]
	}
	return sums
}

func (o outcome) isWrong() bool {
	return slices.ContainsFunc(o.Timings, func(t timing) bool { return t.Wrong > 0 })
}

// read fills in what a launch left in its folder.
func (o *outcome) read(r request, job Job, folder string) error {
	if r.observed {
		o.Origin.Simulated = calllog.IsSimulated(filepath.Join(folder, recordName))
		var err error
		if o.Seen, _, err = measure.Observe(filepath.Join(folder, recordName)); err != nil {
			o.Seen = nil // no recording is a finding of its own, for the caller
		}
	}
	f, err := os.Open(filepath.Join(folder, outputName))
	if err != nil {
		return err
	}
	defer f.Close()
	if r.job {
		o.readJob(f, job)
	} else {
		o.readBenchmark(f, r)
	}
	return nil
}

func (o *outcome) readBenchmark(output io.Reader, r request) {
	var set measure.Set
	labels := measure.Labels{Collective: &r.collective, Algorithm: new(nccl.DefaultAlgorithm), Protocol: new(nccl.DefaultProtocol)}
	if err := set.ReadLog(outputName, output, labels); err != nil {
		o.Failure = cmp.Or(o.Failure, "printed something that cannot be read: "+err.Error())
	}
	for _, s := range set.Samples {
		o.Origin = s.Origin
		// The shape is the communicator's: with a split, or ranks that share a
		// GPU, the rank lines do not tell it.
		o.Timings = append(o.Timings, timing{measure.Shape{Collective: s.Collective}, s.Bytes, s.Values[measure.Latency], s.Placement, s.Datatype, s.Wrong})
		for i := range o.Seen {
			if seen := &o.Seen[i]; seen.Bytes == s.Bytes && !seen.Ran.Exact() {
				seen.Ran = s.Ran
			}
		}
	}
	switch {
	case o.isWrong():
		o.Failure = "computed wrong results"
	case len(o.Timings) == 0:
		o.Failure = cmp.Or(o.Failure, "printed no results")
	}
}

// readJob takes the median of the numbers that the pattern finds, which leaves warm-up steps out.
func (o *outcome) readJob(output io.Reader, job Job) {
	for _, seen := range o.Seen {
		if seen.Micros > 0 {
			o.Timings = append(o.Timings, timing{Shape: seen.Shape, Bytes: seen.Bytes, Micros: seen.Micros, Wrong: measure.Unchecked})
		}
	}
	pattern := regexp.MustCompile(job.Metric) // checked with the plan
	var found []float64
	for lines := textfile.NewLines(outputName, output, maxEntry); pattern.NumSubexp() > 0 && lines.Scan(); {
		if m := pattern.FindStringSubmatch(lines.Text()); m != nil {
			if v, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(m[1]), ",", ""), 64); err == nil && v > 0 && !math.IsInf(v, 0) {
				found = append(found, v)
			}
		}
	}
	if len(found) > 0 {
		o.Metric = optimize.Median(found)
	} else if job.Metric == wallTime {
		o.Metric = o.Seconds
	}
}
