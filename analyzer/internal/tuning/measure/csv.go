package measure

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

const (
	colCollective = iota
	colSize
	colAlgorithm
	colProtocol
	colChannels
	colNodes
	colRanks
	colPipeOps
	colRegBuff
	colCost
	colBandwidth
	colLatency
	colRun
	colPlacement
	colDatatype
	colWrong
	colRan
	colHardware
	colVersion
	colSimulated
	colFailure
	colVariables
	colOptions
)

var csvColumns = []csvfile.Column{
	{Name: "collective", Aliases: []string{"collective_type"}, Required: true},
	{Name: "size_bytes", Aliases: []string{"size", "bytes"}, Required: true},
	{Name: "algorithm", Aliases: []string{"algo"}, Required: true},
	{Name: "protocol", Aliases: []string{"proto"}, Required: true},
	{Name: "channels", Aliases: []string{"nChannels"}, Required: true},
	{Name: "nodes", Aliases: []string{"nNodes"}, Required: true},
	{Name: "ranks", Aliases: []string{"nRanks"}, Required: true},
	{Name: "pipeOps", Aliases: []string{"numPipeOps"}, Stem: "pipeop"},
	{Name: "regBuff", Stem: "regbu"},
	{Name: "cost_metric"},
	{Name: "bandwidth_gbps", Aliases: []string{"bandwidth (GB/s)"}},
	{Name: "latency_us"},
	{Name: "run"}, {Name: "placement"}, {Name: "dtype"}, {Name: "wrong"}, {Name: "ran"},
	{Name: "hardware"}, {Name: "nccl_version"}, {Name: "simulated"}, {Name: "failure"}, {Name: "variables"},
	{Name: "benchmark_options"},
}

var metricColumns = [numMetrics]int{Cost: colCost, Latency: colLatency, Bandwidth: colBandwidth}

// Table is the performance CSV. Reading it back gives the same samples and
// failures. A failure is a row of size 0. The columns from its own on are there only if a row needs one.
func Table(samples []Sample, failures ...Failure) table.Table {
	t := table.Table{Name: "measurements"}
	columns := csvColumns[:lastColumn(samples, failures)+1]
	for _, c := range columns {
		t.Columns = append(t.Columns, table.Column{Name: c.Name})
	}
	t.Rows = func(yield func([]table.Cell) bool) {
		for _, s := range samples {
			if !yield(sampleRow(s)[:len(columns)]) {
				return
			}
		}
		for _, f := range failures {
			row := sampleRow(Sample{Shape: f.Shape, Setting: f.Setting, Ran: nccl.DefaultSetting, Wrong: Unchecked})
			row[colLatency] = table.Int(0)
			row[colFailure] = table.Text(f.Why)
			if !yield(row[:len(columns)]) {
				return
			}
		}
	}
	return t
}

func lastColumn(samples []Sample, failures []Failure) int {
	hasVariables := func(s Sample) bool { return s.Variables != "" && s.Variables != UnknownVariables }
	switch {
	case needOptions(samples):
		return colOptions
	case slices.ContainsFunc(samples, hasVariables):
		return colVariables
	case len(failures) > 0:
		return colFailure
	}
	return colSimulated
}

// needOptions reports whether some sample has an option, other than a layout that all of its shape share.
func needOptions(samples []Sample) bool {
	first := map[Shape]string{}
	for i := range samples {
		s := &samples[i]
		if s.Options == "" || s.Options == first[s.Shape] {
			continue
		}
		options, _ := nccl.ParseVariables(s.Options) // which is how they were written
		if first[s.Shape] != "" || len(options.Without(layoutOptions...)) > 0 {
			return true
		}
		first[s.Shape] = s.Options
	}
	return false
}

func sampleRow(s Sample) []table.Cell {
	row := make([]table.Cell, len(csvColumns))
	copy(row, []table.Cell{
		table.Text(s.Collective.String()), table.Int(s.Bytes), table.Text(s.Setting.Algorithm.String()),
		table.Text(s.Setting.Protocol.String()),
		table.Int(cmp.Or(s.Setting.Channels, rules.Any)), table.Int(s.Nodes), table.Int(s.Ranks),
		table.Int(s.PipeOps), table.Int(s.RegBuff),
	})
	for m, v := range s.Values {
		if v > 0 {
			row[metricColumns[m]] = table.Float(v)
		}
	}
	row[colRun] = table.Text(s.Run)
	row[colPlacement] = table.Text(s.Placement)
	row[colDatatype] = table.Text(s.Datatype)
	row[colHardware] = table.Text(s.Hardware)
	row[colVersion] = table.Text(s.NCCLVersion)
	row[colVariables] = table.Text(s.Variables)
	row[colOptions] = table.Text(s.Options)
	if s.Wrong != Unchecked {
		row[colWrong] = table.Int(s.Wrong)
	}
	if s.Ran.Exact() {
		row[colRan] = table.Text(fmt.Sprintf("%s/%d", s.Ran.Pair, s.Ran.Channels))
	}
	if s.Simulated {
		row[colSimulated] = table.Text("yes")
	}
	return row
}

func roundTo(digits int, v float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', digits, 64), 64)
	return rounded
}

// faults collects the rows that cannot be read. One is enough to refuse a
// file, since the rest could then give other rules.
type faults []error

// full reports that there are as many as are worth showing.
func (f faults) full() bool { return len(f) >= 10 }

func (set *Set) readCSV(name string, r io.Reader) error {
	t, err := csvfile.NewReader(name, r, csvfile.Layout{Columns: csvColumns})
	if err != nil {
		return err
	}
	if !t.Has(colCost) && !t.Has(colLatency) && !t.Has(colBandwidth) {
		return diag.Problem{
			File: name, Cause: "the table has no metric",
			Cure: "add a column named one of " + strings.Join(metricNames, ", "),
		}
	}
	var (
		samples     []Sample
		bad         faults
		seen        = map[Sample]int{}
		lists       = listTexts{}
		unreadable  diag.Tally
		hasFailures bool
	)
	for !bad.full() && t.Next() {
		s, err := csvSample(t, lists)
		s.Variables = variablesOfRow(t, lists, &unreadable)
		switch {
		case err != nil:
			bad = append(bad, t.Problem(err))
		case isYes(t.Text(colFailure)) && !isBlank(t.Text(colFailure)):
			set.Failures = set.Failures.With(Failure{Shape: s.Shape, Setting: s.Setting, Why: t.Text(colFailure)})
			hasFailures = true
		case s.Bytes == 0:
			set.warn(name, t.Line(), "skipped a row of size 0, which makes no call", "")
		case s.Values == [numMetrics]float64{} && s.Wrong <= 0:
			set.warn(name, t.Line(), "skipped a row with no measurement", "")
		case len(set.Samples)+len(samples) == MaxSamples:
			return t.Problem(errTooMany)
		default:
			if s.Run == "" { // the k-th row of a setting and size is from its run k
				cell := Sample{
					Shape: s.Shape, Bytes: s.Bytes, Setting: s.Setting, Placement: s.Placement, Datatype: s.Datatype,
					Variables: s.Variables, Options: s.Options,
				}
				seen[cell]++
				s.Run = strconv.Itoa(seen[cell])
			}
			samples = append(samples, s)
		}
	}
	set.Warnings = slices.Concat(set.Warnings, t.Skipped(), unreadable.Problems())
	if err := errors.Join(append(bad, t.Err())...); err != nil {
		return err
	}
	if hasFailures && len(samples) == 0 {
		return nil
	}
	return set.add(name, samples)
}

// variablesOfRow is no reason to refuse a file, which may have a column of that name for its owner's notes.
func variablesOfRow(t *csvfile.Reader, lists listTexts, unreadable *diag.Tally) string {
	cell := t.Text(colVariables)
	if strings.EqualFold(cell, UnknownVariables) {
		return UnknownVariables
	}
	text, err := lists.canonical(cell)
	if err != nil {
		unreadable.Add(t.Problem(diag.Problem{
			Cause: "the variables of the row cannot be read, and are taken as unknown",
			Cure:  `write NAME=value, NAME="any value" or NAME=unset, with spaces between them`,
		}))
		return UnknownVariables
	}
	return text
}

// listTexts parses each spelling of a list of variables or options once.
type listTexts map[string]string

func (known listTexts) canonical(cell string) (string, error) {
	if text, found := known[cell]; found || isBlank(cell) {
		return text, nil
	}
	variables, err := nccl.ParseVariables(cell)
	if err != nil {
		return "", err
	}
	known[cell] = variables.String()
	return known[cell], nil
}

// cells reads the typed cells of a row, and keeps the first fault.
type cells struct {
	*csvfile.Reader
	err error
}

func (c *cells) keep(err error) { c.err = cmp.Or(c.err, err) }

// count reads a number from least to most, or rules.Any.
func (c *cells) count(column int, name string, least, most int) int {
	switch textfile.Fold(c.Text(column)) {
	case "default", "any", "auto":
		return rules.Any
	}
	n, err := c.Int(column)
	if err == nil && n != rules.Any && (n < least || n > most) {
		err = diag.Problem{
			Cause: fmt.Sprintf("%s %d is out of range", name, n), Cure: fmt.Sprintf("use %d to %d, or -1", least, most),
		}
	}
	c.keep(err)
	return n
}

func (c *cells) optionalCount(column int, name string, least, most int) int {
	if c.Text(column) == "" {
		return rules.Any
	}
	return c.count(column, name, least, most)
}

func isBlank(cell string) bool {
	folded := textfile.Fold(cell)
	return folded == "" || folded == "na" || folded == "nan" || folded == "null"
}

func csvSample(t *csvfile.Reader, lists listTexts) (s Sample, err error) {
	c := cells{t, t.Fault()}
	c.keep(s.Collective.UnmarshalText([]byte(t.Text(colCollective))))
	s.Bytes, err = t.Size(colSize)
	c.keep(err)
	c.keep(s.Setting.Algorithm.UnmarshalText([]byte(t.Text(colAlgorithm))))
	c.keep(s.Setting.Protocol.UnmarshalText([]byte(t.Text(colProtocol))))
	s.Setting.Channels = max(c.count(colChannels, "channels", 0, math.MaxInt16), 0)
	s.Nodes = c.count(colNodes, "nodes", 1, math.MaxInt32)
	s.Ranks = c.count(colRanks, "ranks", 1, math.MaxInt32)
	s.PipeOps = c.optionalCount(colPipeOps, "pipeOps", 0, math.MaxInt32)
	s.RegBuff = c.optionalCount(colRegBuff, "regBuff", 0, 1)
	for m, column := range metricColumns {
		if isBlank(t.Text(column)) {
			continue
		}
		if s.Values[m], err = t.Float(column); err == nil && s.Values[m] < 0 {
			err = diag.Problem{
				Cause: fmt.Sprintf("%s %s is negative", Metric(m), t.Text(column)),
				Cure:  "leave the cell empty if nothing was measured",
			}
		}
		c.keep(err)
	}
	s.Run = t.Text(colRun)
	s.Placement = strings.ToLower(t.Text(colPlacement))
	s.Datatype = strings.ToLower(t.Text(colDatatype))
	s.Origin = Origin{t.Text(colHardware), t.Text(colVersion), isYes(t.Text(colSimulated))}
	s.Options, err = lists.canonical(t.Text(colOptions))
	c.keep(err)
	s.Wrong = c.wrong()
	s.Ran = c.ran()
	return s, c.err
}

func isYes(cell string) bool {
	folded := textfile.Fold(cell)
	return folded != "" && folded != "0" && folded != "no" && folded != "false"
}

func (c *cells) wrong() int {
	switch folded := textfile.Fold(c.Text(colWrong)); {
	case isBlank(folded):
		return Unchecked
	case folded == "false" || folded == "no":
		return 0
	case folded == "true" || folded == "yes":
		return 1
	}
	n, err := c.Float(colWrong)
	c.keep(err)
	return int(max(Unchecked, min(math.Ceil(n), math.MaxInt32)))
}

func (c *cells) ran() (s nccl.Setting) {
	if c.Text(colRan) == "" {
		return nccl.DefaultSetting
	}
	parts := append(strings.Split(c.Text(colRan), "/"), "0", "0")
	channels, err := strconv.ParseUint(parts[2], 10, 8)
	s.Channels = int(channels)
	if errors.Join(err, s.Algorithm.UnmarshalText([]byte(parts[0])),
		s.Protocol.UnmarshalText([]byte(parts[1]))) != nil {
		c.keep(diag.Problem{
			Cause: "ran " + diag.Quote(c.Text(colRan)) + " is not a setting",
			Cure:  "write algorithm/protocol/channels, or leave it empty",
		})
	}
	return s
}
