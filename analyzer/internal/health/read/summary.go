package read

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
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
var hostsHeading = regexp.MustCompile(`(?i)(?:^|[,;\t])[ "#]*(?:nodes|hosts)[ "]*(?:[,;\t\r\n]|$)`)

// isSummary looks for a line that names the two required columns. That of nccl-tests names no hosts.
func isSummary(head []byte) bool {
	for line := range bytes.Lines(head) {
		if textfile.ContainsFold(line, "busbw") && hostsHeading.Match(line) {
			return true
		}
	}
	return false
}

// maxTableHosts is the most different hosts in one table.
const maxTableHosts = 100_000

var errTooManyHosts = diag.Problem{
	Cause: fmt.Sprintf("the table names more than the limit of %d hosts", maxTableHosts),
	Cure:  "check the column nodes, or give one cluster at a time",
}

func (in *Inputs) readSummary(path string, r io.Reader) error {
	table, err := csvfile.NewReader(path, r, summaryLayout)
	if err != nil {
		return err
	}
	var faults diag.Tally
	var budget textfile.Budget
	hosts := map[string]bool{}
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
		for _, host := range result.Hosts {
			hosts[host] = true
		}
		if len(hosts) > maxTableHosts {
			return table.Problem(errTooManyHosts)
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
