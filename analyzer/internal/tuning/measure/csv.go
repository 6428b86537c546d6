package measure

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
	"github.com/nccltune/nccltune/internal/nccl"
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
	r, count, err := set.countAhead(name, r, tableRows)
	if err != nil {
		return err
	}
	t, err := csvfile.NewReader(name, &boundedTable{Reader: r}, csvfile.Layout{Columns: csvColumns})
	if err != nil {
		return err
	}
	if !t.Has(colCost) && !t.Has(colLatency) && !t.Has(colBandwidth) {
		return diag.Problem{
			File: name, Cause: "the table has no metric",
			Cure: "add a column named one of " + strings.Join(metricNames, ", "),
		}
	}
	rows := csvRows{Reader: t, set: set, samples: make([]Sample, 0, count), seen: map[csvCell]int{}, texts: newTexts()}
	for !rows.bad.full() && t.Next() {
		if err := rows.take(); err != nil {
			return t.Problem(err)
		}
	}
	set.Warnings = slices.Concat(set.Warnings, rows.skipped.Problems(), t.Skipped(), rows.unreadable.Problems())
	if err := errors.Join(append(rows.bad, t.Err())...); err != nil {
		return err
	}
	if rows.hasFailures && rows.count == 0 {
		return nil
	}
	if len(rows.full) > 0 {
		rows.samples = slices.Concat(append(rows.full, rows.samples)...)
	}
	return set.add(name, rows.samples)
}

// csvRows gathers the rows of one performance CSV.
type csvRows struct {
	*csvfile.Reader
	set *Set
	// What was not counted beforehand is gathered in blocks,
	// since a growing slice needs several times its size.
	full                [][]Sample
	samples             []Sample
	count               int
	bad                 faults
	skipped, unreadable diag.Tally
	hasFailures         bool
	seen                map[csvCell]int
	texts               *texts
}

// A csvCell is what the rows of different runs have in common.
type csvCell struct {
	Shape
	bytes                                   uint64
	setting                                 nccl.Setting
	placement, datatype, variables, options string
}

// take adds the current row. An error is a limit that was passed.
func (r *csvRows) take() error {
	s, err := csvSample(r.Reader, r.texts)
	s.Variables = variablesOfRow(r.Reader, r.texts, &r.unreadable)
	r.texts.detach(&s)
	switch why := r.Text(colFailure); {
	case err != nil:
		r.bad = append(r.bad, r.Problem(err))
	case isYes(why) && !isBlank(why):
		r.set.Failures = r.set.Failures.With(Failure{Shape: s.Shape, Setting: s.Setting, Why: r.texts.keep(why)})
		r.hasFailures = true
		if len(r.set.Failures) > maxFailures {
			return errTooManyFailures
		}
	case s.Bytes == 0:
		r.skipped.Add(r.Problem(diag.Problem{Cause: "skipped a row of size 0, which makes no call"}))
	case s.Values == [numMetrics]float64{} && s.Wrong <= 0:
		r.skipped.Add(r.Problem(diag.Problem{Cause: "skipped a row with no measurement"}))
	case len(r.set.Samples)+r.count >= MaxSamples:
		return errTooMany
	default:
		if s.Run == "" { // the k-th row of a setting and size is from its run k
			cell := csvCell{s.Shape, s.Bytes, s.Setting, s.Placement, s.Datatype, s.Variables, s.Options}
			r.seen[cell]++
			s.Run = strconv.Itoa(r.seen[cell])
		}
		r.append(s)
	}
	return r.texts.budget.Err()
}

func (r *csvRows) append(s Sample) {
	const block = 4096
	if len(r.samples) >= block && len(r.samples) == cap(r.samples) {
		r.full = append(r.full, r.samples)
		r.samples = make([]Sample, 0, block)
	}
	r.samples = append(r.samples, s)
	r.count++
}

// variablesOfRow is no reason to refuse a file, which may have a column of that name for its owner's notes.
func variablesOfRow(t *csvfile.Reader, known *texts, unreadable *diag.Tally) string {
	cell := t.Text(colVariables)
	if strings.EqualFold(cell, UnknownVariables) {
		return UnknownVariables
	}
	text, err := known.canonical(cell)
	if err != nil {
		unreadable.Add(t.Problem(diag.Problem{
			Cause: "the variables of the row cannot be read, and are taken as unknown",
			Cure:  `write NAME=value, NAME="any value" or NAME=unset, with spaces between them`,
		}))
		return UnknownVariables
	}
	return text
}
