package health

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
	"github.com/nccltune/nccltune/analyzer/internal/health/read"
	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A comparison is the runs on single nodes and on pairs that can be set against each other.
type comparison struct {
	runs []nodes.Run
	// tables has the table of each run that has one, by its Source.
	tables map[string]*read.Benchmark
	// unusedRows counts the rows of summaries that are in no comparison.
	unusedRows int
}

// A testKey is the same for runs that can be compared.
type testKey struct {
	name  string
	hosts int
}

// leastPlaces is the fewest nodes or pairs among which one can be odd.
const leastPlaces = 3

// compareRuns leaves out the tests that ran in too few places. A row of a summary gives way to its own log.
func compareRuns(in *read.Inputs) comparison {
	c := comparison{tables: map[string]*read.Benchmark{}}
	logs := map[string]bool{}
	names := testNames(in.Benchmarks)
	ends := usualEnds(names, in.Benchmarks)
	for i := range in.Benchmarks {
		b := &in.Benchmarks[i]
		logs[strings.TrimSuffix(filepath.Base(b.File), ".gz")] = true
		if len(b.Hosts) == 1 || len(b.Hosts) == 2 {
			run := nodes.Run{Hosts: b.Hosts, Test: names[i], Source: joinSource(b.File, b.Line)}
			run.Failed = failed(b, ends[testKey{names[i], len(b.Hosts)}])
			run.Bandwidth = peakOf(curveOf(b.Rows)).BusGBps
			c.runs = append(c.runs, run)
			c.tables[run.Source] = b
		}
	}
	for _, r := range in.Results {
		if len(r.Hosts) > 2 {
			c.unusedRows++
		} else if r.Log == "" || !logs[filepath.Base(r.Log)] {
			run := nodes.Run{Hosts: r.Hosts, Test: resultName(r), Bandwidth: r.BusGBps, Source: joinSource(r.File, r.Line)}
			c.runs = append(c.runs, run)
		}
	}
	c.dropLoneTests()
	return c
}

func (c *comparison) dropLoneTests() {
	places := map[testKey]map[string]bool{}
	for _, r := range c.runs {
		t := testKey{r.Test, len(r.Hosts)}
		if places[t] == nil {
			places[t] = map[string]bool{}
		}
		places[t][strings.Join(r.Hosts, " ")] = true
	}
	c.runs = slices.DeleteFunc(c.runs, func(r nodes.Run) bool {
		table := c.tables[r.Source]
		lone := len(places[testKey{r.Test, len(r.Hosts)}]) < leastPlaces || table != nil && table.Ranks < 2
		if lone && table == nil {
			c.unusedRows++
		}
		if lone {
			delete(c.tables, r.Source)
		}
		return lone
	})
}

// failed also holds for a sweep that stops well before the others of its test, as one does that
// hangs and is killed. It prints no error, and its peak would pass for a slow node's.
func failed(b *read.Benchmark, usualEnd float64) bool {
	stopsEarly := b.LastBytes > 0 && 2*largestSize(b) < usualEnd
	return b.Failure != "" || len(b.Rows) == 0 || stopsEarly
}

func largestSize(b *read.Benchmark) float64 {
	var largest uint64
	for _, row := range b.Rows {
		largest = max(largest, row.Bytes)
	}
	return float64(largest)
}

// usualEnds has the size at which the median run of each test ends. A heading's last size
// may be more than fits in a GPU.
func usualEnds(names []string, benchmarks []read.Benchmark) map[testKey]float64 {
	all := map[testKey][]float64{}
	for i := range benchmarks {
		t := testKey{names[i], len(benchmarks[i].Hosts)}
		all[t] = append(all[t], largestSize(&benchmarks[i]))
	}
	usual := map[testKey]float64{}
	for t, ends := range all {
		usual[t] = stats.Median(ends)
	}
	return usual
}

// testNames gives equal names to the benchmarks that can be compared. A name has the GPU, the
// largest size and what was forced only if others of its collective and shape differ in that.
func testNames(benchmarks []read.Benchmark) []string {
	names := make([]string, len(benchmarks))
	for i := range benchmarks {
		b := &benchmarks[i]
		names[i] = collectiveName(&b.Test)
		if b.Known() && len(b.Hosts) > 0 {
			names[i] += gpusPerNodeText(b.Ranks / len(b.Hosts))
		}
	}
	for _, detail := range []func(*read.Benchmark) string{gpuDetail, sizeDetail, forcedDetail} {
		addDetail(names, benchmarks, detail)
	}
	return names
}

func gpusPerNodeText(gpus int) string { return ", " + diag.Count(gpus, "GPU") + " a node" }

func gpuDetail(b *read.Benchmark) string { return b.GPU }

func sizeDetail(b *read.Benchmark) string {
	if b.LastBytes == 0 {
		return ""
	}
	return "to " + nccl.FormatSize(b.LastBytes)
}

func forcedDetail(b *read.Benchmark) string {
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(b.Variables)) {
		settings = append(settings, name+"="+b.Variables[name])
	}
	return strings.Join(settings, " ")
}

func addDetail(names []string, benchmarks []read.Benchmark, detail func(*read.Benchmark) string) {
	first := map[testKey]string{}
	differs := map[testKey]bool{}
	for i := range benchmarks {
		t := testKey{names[i], len(benchmarks[i].Hosts)}
		if _, seen := first[t]; !seen {
			first[t] = detail(&benchmarks[i])
		}
		differs[t] = differs[t] || first[t] != detail(&benchmarks[i])
	}
	for i := range benchmarks {
		if text := detail(&benchmarks[i]); text != "" && differs[testKey{names[i], len(benchmarks[i].Hosts)}] {
			names[i] += ", " + text
		}
	}
}

func resultName(r read.Result) string {
	name := r.Test
	if c, err := nccl.ParseCollective(r.Test); err == nil {
		name = c.String()
	}
	name = cmp.Or(name, unnamedTest)
	if r.GPUsPerNode > 0 {
		name += gpusPerNodeText(r.GPUsPerNode)
	}
	return name
}

// medians has the table of each test's middle run, to be set against the hardware:
// a fault that all nodes share is seen only so.
func (c *comparison) medians(v nodes.Verdict) map[*read.Benchmark]bool {
	medians := map[*read.Benchmark]bool{}
	for _, test := range v.Tests {
		var passed []nodes.Run
		for _, cell := range test.Cells {
			passed = append(passed, cell.Passed...)
		}
		passed = slices.DeleteFunc(passed, func(r nodes.Run) bool { return c.tables[r.Source] == nil })
		slices.SortStableFunc(passed, func(a, b nodes.Run) int { return cmp.Compare(a.Bandwidth, b.Bandwidth) })
		if len(passed) > 0 {
			medians[c.tables[passed[len(passed)/2].Source]] = true
		}
	}
	return medians
}

func (c *comparison) has(b *read.Benchmark) bool { return c.tables[joinSource(b.File, b.Line)] != nil }
