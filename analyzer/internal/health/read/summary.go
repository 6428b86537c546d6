package read

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// A Result is one row of a table that sums up runs on single nodes and on pairs.
type Result struct {
	File string
	Line int
	// Log names the file that the row was made from, if the table says.
	Log  string
	Test string
	// GPUsPerNode is 0 if the table does not say.
	GPUsPerNode int
	Hosts       []string
	// BusGBps is 0 for a run that failed.
	BusGBps float64
}

const (
	nodesColumn = iota
	bandwidthColumn
	testColumn
	gpusColumn
	logColumn
)

// summaryLayout also fits the summary.csv of nccl-tests-cluster.
var summaryLayout = csvfile.Layout{Columns: []csvfile.Column{
	nodesColumn:     {Name: "nodes", Aliases: []string{"hosts"}, Required: true},
	bandwidthColumn: {Name: "busbw", Aliases: []string{"peak_busbw_GBs", "peak_busbw"}, Required: true},
	testColumn:      {Name: "test"},
	gpusColumn:      {Name: "gpus_per_node", Aliases: []string{"G"}},
	logColumn:       {Name: "file"},
}}

// hostsHeading is a whole cell, unlike the same word in a sentence that a job's script printed.
var hostsHeading = regexp.MustCompile(`(?:^|[,;\t])[ "#]*(?:nodes|hosts)[ "]*(?:[,;\t\r\n]|$)`)

// isSummary looks for a line that names the two required columns. That of nccl-tests names no hosts.
func isSummary(head []byte) bool {
	head = bytes.ToLower(head)
	if !bytes.Contains(head, []byte("busbw")) {
		return false
	}
	for line := range bytes.Lines(head) {
		if bytes.Contains(line, []byte("busbw")) && hostsHeading.Match(line) {
			return true
		}
	}
	return false
}

func (in *Inputs) readSummary(path string, r io.Reader) error {
	table, err := csvfile.NewReader(path, r, summaryLayout)
	if err != nil {
		return err
	}
	var faults diag.Tally
	var budget textfile.Budget
	for table.Next() {
		result, err := readResult(table)
		if err != nil {
			faults.Add(table.Problem(err))
			continue
		}
		budget.Spend(result.bytes())
		if err := budget.Err(); err != nil {
			return table.Problem(err)
		}
		result.File = path
		in.Results = append(in.Results, result)
	}
	in.Warnings = append(in.Warnings, table.Skipped()...)
	in.Warnings = append(in.Warnings, faults.Problems()...)
	return table.Err()
}

// bytes is about the memory that a result takes, here and in the analysis.
func (r Result) bytes() int {
	const each = 256
	total := each + len(r.Log) + len(r.Test)
	for _, host := range r.Hosts {
		total += each + len(host)
	}
	return total
}

func readResult(table *csvfile.Reader) (r Result, err error) {
	if err := table.Fault(); err != nil {
		return r, err
	}
	r = Result{
		Line: table.Line(), Log: textfile.Shorten(table.Text(logColumn)),
		Test: textfile.Shorten(table.Text(testColumn)),
	}
	if r.Hosts, err = expandHosts(table.Text(nodesColumn)); err != nil {
		return r, err
	}
	if table.Text(gpusColumn) != "" {
		if r.GPUsPerNode, err = table.Int(gpusColumn); err != nil {
			return r, err
		}
	}
	switch strings.ToLower(table.Text(bandwidthColumn)) {
	case "", "nan", "n/a", "na":
	default:
		r.BusGBps, err = table.Float(bandwidthColumn)
	}
	return r, err
}

// maxHosts is the most hosts in one row.
const maxHosts = 4096

var nodeCount = regexp.MustCompile(`^[1-9]\d*$`)

// expandHosts reads names that commas or spaces part, where "n[01-02,05]" is three, as in Slurm.
func expandHosts(list string) (hosts []string, err error) {
	if nodeCount.MatchString(list) {
		return nil, diag.Problem{
			Cause: diag.Quote(list) + " looks like a count of nodes, and runs on different counts cannot be compared",
			Cure:  "write the names of the nodes, as in n1,n2 or n[1-2]",
		}
	}
	const separators = ", "
	for rest := strings.Trim(list, separators); rest != ""; rest = strings.TrimLeft(rest, separators) {
		end := strings.IndexAny(rest+",", separators+"[")
		name := rest[:end]
		rest = rest[end:]
		if !strings.HasPrefix(rest, "[") {
			hosts = append(hosts, textfile.Shorten(name))
			continue
		}
		ranges, after, closed := strings.Cut(rest[1:], "]")
		end = strings.IndexAny(after+",", separators)
		numbers, err := expandRanges(ranges)
		if !closed || err != nil || len(hosts)+len(numbers) > maxHosts {
			return nil, diag.Problem{
				Cause: fmt.Sprintf("%s is not a list of up to %d hosts", diag.Quote(list), maxHosts),
				Cure:  "write it as in n1,n2 or n[1-2]",
			}
		}
		for _, number := range numbers {
			hosts = append(hosts, textfile.Shorten(name+number+after[:end]))
		}
		rest = after[end:]
	}
	if hosts == nil {
		return nil, diag.Problem{Cause: "the row names no node", Cure: "fill in the column nodes"}
	}
	return hosts, nil
}

var errRange = errors.New("not a range")

func expandRanges(ranges string) (numbers []string, err error) {
	for item := range strings.SplitSeq(ranges, ",") {
		first, last, isRange := strings.Cut(item, "-")
		if !isRange {
			last = first
		}
		from, fromErr := strconv.ParseUint(first, 10, 31)
		to, toErr := strconv.ParseUint(last, 10, 31)
		if fromErr != nil || toErr != nil || to < from || len(numbers)+int(to-from) >= maxHosts {
			return nil, errRange
		}
		for n := from; n <= to; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(first), n))
		}
	}
	return numbers, nil
}
