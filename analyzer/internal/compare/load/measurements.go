package load

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A labelled is a sample, and the name of its setting in a comparison.
type labelled struct {
	*measure.Sample
	setting string
}

// readMeasurements takes all that package measure reads, the built-in benchmark's JSON, and tunings.
func (c *contents) readMeasurements() error {
	set := &measure.Set{IsForComparison: true}
	err := c.readIntoSet(set)
	c.keepSetup(set, err)
	if err != nil {
		return err
	}
	var all []labelled
	for i := range set.Samples {
		all = append(all, labelled{&set.Samples[i], set.Samples[i].Setting.String()})
	}
	tuned, err := c.readTunings()
	if err != nil {
		return err
	}
	return c.addSamples(append(all, tuned...))
}

// keepSetup drops copies, and keeps what a set has besides its samples.
func (c *contents) keepSetup(set *measure.Set, err error) {
	if err == nil {
		metric := measure.Bandwidth
		if slices.ContainsFunc(set.Samples, func(s measure.Sample) bool { return s.Values[measure.Latency] > 0 }) {
			metric = measure.Latency
		}
		set.DropCopies(metric)
	}
	c.Files = append(c.Files, set.Files...)
	c.Warnings = append(c.Warnings, set.Warnings...)
	compare.Include(&c.side.Setup.Hosts, set.Hosts...)
	for _, assignment := range set.Variables { // those that force a setting
		name, value, _ := strings.Cut(assignment, "=")
		c.side.Setup.SetVariable(name, value)
	}
}

// readIntoSet reads tables first, since a manifest speaks for the logs that it lists and for those beside it.
func (c *contents) readIntoSet(set *measure.Set) error {
	hasManifest := map[string]bool{}
	for _, path := range c.tables {
		files := len(set.Files)
		if err := c.readInto(set, path); err != nil {
			return err
		}
		if len(set.Files) > files+1 {
			hasManifest[filepath.Dir(path)] = true
		}
	}
	listed := map[input.Identity]bool{}
	for _, path := range set.Files {
		listed[input.Identify(path)] = true
	}
	logs := slices.DeleteFunc(slices.Clone(c.benchmarks), func(path string) bool {
		return listed[input.Identify(path)] || hasManifest[filepath.Dir(path)]
	})
	var err error
	if slices.Equal(logs, []string{c.path}) {
		err = c.readInto(set, c.path)
	} else {
		err = set.ReadFound(logs, c.options.Labels)
	}
	if err != nil {
		return err
	}
	for _, path := range c.benchJSON {
		if err := c.withText(path, func(text io.Reader) error { return readBenchJSON(set, path, text) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *contents) readInto(set *measure.Set, path string) error {
	if c.piped == nil {
		return set.Read(path, c.options.Labels)
	}
	return c.withText(path, func(text io.Reader) error { return set.ReadStream(path, text, c.options.Labels) })
}

func (c *contents) withText(path string, read func(io.Reader) error) error {
	text, err := c.open(path)
	if err != nil {
		return err
	}
	defer text.Close()
	return read(text)
}

func (c *contents) addSamples(samples []labelled) error {
	variables, options := c.noteConditions(samples)
	runs := map[string]int{}
	timeless := 0
	inJob := 0
	for _, s := range samples {
		runs[s.Run] = cmp.Or(runs[s.Run], len(runs)+1)
		t, hasTime := timingOf(s, runs[s.Run])
		if !hasTime {
			timeless++
			continue
		}
		t.Variant[compare.Variables] = variables.varying[s.Variables]
		t.Variant[compare.Flags] = options.varying[optionsOf(s.Sample)]
		if s.Placement == measure.InJob {
			inJob++
		}
		c.side.Timings = append(c.side.Timings, t)
		c.noteOrigin(s.Origin)
	}
	if timeless > 0 {
		c.warn(c.path, "skipped "+diag.Count(timeless, "row")+" with no latency or bandwidth; a cost_metric is no time", "")
	}
	if inJob > 0 {
		c.side.Kind = compare.Recordings
	}
	if inJob > 0 && inJob < len(c.side.Timings) {
		cause := fmt.Sprintf("%d of its times are from a job, and the others from benchmarks", inJob)
		return diag.Problem{File: c.path, Cause: cause, Cure: "keep them in separate files"}
	}
	return nil
}

func (c *contents) noteOrigin(origin measure.Origin) {
	c.side.Simulated = c.side.Simulated || origin.Simulated
	compare.Include(&c.side.Setup.Hardware, origin.Hardware)
	compare.Include(&c.side.Setup.Releases, origin.NCCLVersion)
}

func timingOf(s labelled, run int) (t compare.Timing, hasTime bool) {
	t = compare.Timing{Bytes: s.Bytes, Run: run, Placement: s.Placement, Ran: s.Ran, Wrong: s.Wrong > 0}
	t.Collective = s.Collective.String()
	t.Shape = nccl.Shape{Nodes: max(s.Nodes, 0), Ranks: max(s.Ranks, 0)}
	t.Variant[compare.Setting] = s.setting
	t.Variant[compare.Datatype] = s.Datatype
	micros := s.Cost(measure.Latency)
	if bandwidth := s.Values[measure.Bandwidth]; micros == 0 && bandwidth > 0 {
		micros = s.Cost(measure.Bandwidth)
		if bandwidth == math.Round(100*bandwidth)/100 { // as nccl-tests prints it
			t.Rounding = -math.Log1p(-0.005 / bandwidth)
		}
	}
	t.Micros = []float64{micros}
	return t, isTime(micros)
}

// isTime keeps out what would overflow a ratio: all that is under a picosecond, or over a year.
func isTime(micros float64) bool { return micros > 1e-6 && micros < 3e13 }
