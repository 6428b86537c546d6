// Package load makes the two sides of a comparison from files and folders of any kind. It finds
// what they hold, tells their runs apart, and has each kind read by its own reader.
package load

import (
	"fmt"
	"io"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
)

// Options may all be left out.
type Options struct {
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Labels are for benchmark logs that do not tell their collective or shape.
	Labels measure.Labels
}

// Inputs are the two sides, and what reading them gave rise to.
type Inputs struct {
	Old, New *compare.Side
	// Files are all that were found, which no output may replace.
	Files    []string
	Warnings []diag.Problem
}

// Sides returns the Inputs even with an error, for their warnings.
func Sides(oldPath, newPath string, options Options) (*Inputs, error) {
	in := &Inputs{}
	if oldPath == input.Stdin && newPath == input.Stdin {
		return in, diag.Problem{Cause: "only one side can be standard input", Cure: "put the other in a file"}
	}
	old, err := in.sortFiles(oldPath, options)
	if err != nil {
		return in, err
	}
	now, err := in.sortFiles(newPath, options)
	if err != nil {
		return in, err
	}
	oldSource, newSource := chooseSources(old, now)
	if (oldSource == compare.Traces) != (newSource == compare.Traces) { // before minutes are spent on them
		return in, errKinds(oldPath, oldSource, newPath, newSource)
	}
	if in.Old, err = old.read(oldSource); err != nil {
		return in, err
	}
	if in.New, err = now.read(newSource); err != nil {
		return in, err
	}
	if in.Old.Kind != in.New.Kind {
		return in, errKinds(oldPath, in.Old.Kind, newPath, in.New.Kind)
	}
	return in, nil
}

// chooseSources prefers what both sides have, for a folder with several kinds.
func chooseSources(old, now *contents) (oldSource, newSource compare.Kind) {
	for _, kind := range old.kinds() {
		if slices.Contains(now.kinds(), kind) {
			return kind, kind
		}
	}
	return old.kinds()[0], now.kinds()[0]
}

func errKinds(oldPath string, oldKind compare.Kind, newPath string, newKind compare.Kind) error {
	why := "in a job, a collective competes with compute and does not run back to back"
	if oldKind != compare.Benchmarks && newKind != compare.Benchmarks {
		why = "a profiler times whole kernels, and a recording each operation inside them"
	}
	return diag.Problem{
		Cause: fmt.Sprintf("%s has %s and %s has %s, whose times do not compare: %s",
			oldPath, oldKind, newPath, newKind, why),
		Cure: "measure both sides in the same way",
	}
}

// read makes a side of one kind of the contents. A table of measurements may turn out to be of recordings.
func (c *contents) read(source compare.Kind) (*compare.Side, error) {
	for _, other := range c.kinds() {
		if other != source {
			cause := fmt.Sprintf("skipped its %s, and compared its %s", other, source)
			c.warn(c.path, cause, "name their own folder for those")
		}
	}
	c.side = &compare.Side{Path: c.path, Kind: source}
	var err error
	switch source {
	case compare.Traces:
		err = c.readTraces()
	case compare.Recordings:
		err = c.readRecordings()
	default:
		err = c.readMeasurements()
	}
	if err != nil {
		return nil, err
	}
	c.noteLogs(source)
	if len(c.side.Timings)+len(c.side.Steps) == 0 {
		return nil, diag.Problem{File: c.path, Cause: "there are no times to compare", Cure: noTimesCures[source]}
	}
	return c.side, nil
}

var noTimesCures = map[compare.Kind]string{
	compare.Benchmarks: "give the output of a finished run, or a table with latency_us or bandwidth_gbps",
	compare.Recordings: "record with `nccltune run --record` on NCCL 2.27 or later, without --no-timings",
	compare.Traces:     "profile with ProfilerActivity.CUDA, on more than one rank",
}

func (in *Inputs) warn(path, cause, cure string) {
	in.Warnings = append(in.Warnings, diag.Problem{File: path, Cause: cause, Cure: cure})
}
