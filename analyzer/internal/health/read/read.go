// Package read finds and streams what diagnose is given: the output of jobs and
// of nccl-tests, and tables that sum up many runs.
package read

import (
	"bufio"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// Inputs are all that was read.
type Inputs struct {
	Logs       []*nccllog.Log
	Benchmarks []Benchmark
	Results    []Result
	// Environments are the files that only name variables, as a job's output does under NCCL_DEBUG_FILE.
	Environments []*nccllog.Log
	// Files are all that were opened, and Used counts those that held something.
	Files    []string
	Used     int
	Warnings []diag.Problem
}

// A Benchmark is one run of nccl-tests.
type Benchmark struct {
	File string
	nccltests.Test
}

// Options may all be left out.
type Options struct {
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Progress is told the size of all the files. What it returns is told of the bytes that are read.
	Progress func(total int64) func(bytes int64)
}

var errNothing = diag.Problem{
	Cause: "this holds no line of NCCL's log, no table of nccl-tests, and no row with nodes and busbw",
	Cure:  "run the job with NCCL_DEBUG=INFO, and give its standard output",
}

// Paths reads files and folders, in memory that does not grow with their length.
// It fails only if nothing is usable, a path is wrong or a limit is passed; all else is in the Warnings.
func Paths(paths []string, options Options) (*Inputs, error) {
	files, size, problems, err := find(paths, options.Stdin != nil)
	if err != nil {
		return nil, err
	}
	opener := input.Opener{Stdin: options.Stdin}
	if options.Progress != nil {
		opener.Progress = options.Progress(size)
	}
	in := &Inputs{Warnings: problems}
	var unusable diag.Tally
	for _, part := range readInParts(files, opener) {
		if part.pastLimit != nil {
			return nil, part.pastLimit
		}
		in.add(part.Inputs)
		for _, problem := range part.unusable {
			unusable.Add(problem)
		}
	}
	if in.Used == 0 {
		for _, log := range in.Environments {
			unusable.Add(diag.At(log.File, 0, errNothing))
		}
	}
	in.Warnings = append(in.Warnings, unusable.Problems()...)
	if in.Used > 0 {
		in.Used += len(in.Environments)
		return in, nil
	}
	if len(in.Warnings) == 0 {
		return nil, diag.Problem{File: paths[0], Cause: "the folder has no file", Cure: "check the path"}
	}
	var all []error
	for _, w := range in.Warnings {
		all = append(all, w)
	}
	return nil, errors.Join(all...)
}

func find(paths []string, hasStdin bool) (files []input.File, size int64, problems []diag.Problem, err error) {
	var walker input.Walker
	for _, path := range paths {
		if path == input.Stdin && hasStdin {
			files = slices.DeleteFunc(files, func(f input.File) bool { return f.Path == path }) // it can be read once
			files = append(files, input.File{Path: path})
			continue
		}
		found, err := walker.Files(path)
		if err != nil {
			return nil, 0, nil, err
		}
		for _, file := range found {
			size += file.Size()
		}
		files = append(files, found...)
	}
	return files, size, walker.Problems, nil
}

// A reader reads some of the files, one after another.
type reader struct {
	*Inputs
	unusable  []diag.Problem
	pastLimit error

	opener  input.Opener
	limit   *measure.LogLimit
	buffers textfile.Buffers
	logs    nccllog.Reader
}

func newReader(opener input.Opener, limit *measure.LogLimit) *reader {
	opener.Buffer = bufio.NewReaderSize(nil, input.BufferSize)
	return &reader{Inputs: &Inputs{}, opener: opener, limit: limit}
}

// readInParts gives each processor a run of the files, and returns what they read in the files' order.
func readInParts(files []input.File, opener input.Opener) (parts []*reader) {
	const mostParts = 8
	each := len(files)/min(runtime.GOMAXPROCS(0), mostParts) + 1
	limit := measure.NewLogLimit(files)
	var running sync.WaitGroup
	for own := range slices.Chunk(files, each) {
		in := newReader(opener, limit)
		parts = append(parts, in)
		running.Go(func() { in.pastLimit = in.readFiles(own) })
	}
	running.Wait()
	return parts
}

func (in *reader) readFiles(files []input.File) error {
	for _, file := range files {
		if err := in.limit.Begin(file.Path); err != nil {
			return err
		}
		logs := len(in.Logs)
		benchmarks := len(in.Benchmarks)
		results := len(in.Results)
		in.Files = append(in.Files, file.Path)
		if err := in.readFile(file.Path); err != nil {
			in.unusable = append(in.unusable, diag.At(file.Path, 0, err))
		}
		in.limit.Keep(countRows(in.Logs[logs:], in.Benchmarks[benchmarks:], in.Results[results:]))
	}
	return in.limit.Err()
}

func countRows(logs []*nccllog.Log, benchmarks []Benchmark, results []Result) int {
	rows := len(results)
	for _, log := range logs {
		rows += measure.ResultsPerProcess * len(log.Processes)
	}
	for i := range benchmarks {
		rows += measure.ResultsPerProcess + len(benchmarks[i].Rows)
	}
	return rows
}

func (in *Inputs) add(more *Inputs) {
	in.Logs = append(in.Logs, more.Logs...)
	in.Benchmarks = append(in.Benchmarks, more.Benchmarks...)
	in.Results = append(in.Results, more.Results...)
	in.Environments = append(in.Environments, more.Environments...)
	in.Files = append(in.Files, more.Files...)
	in.Used += more.Used
	in.Warnings = append(in.Warnings, more.Warnings...)
}

// readFile keeps what a damaged file holds before the damage.
func (in *reader) readFile(path string) error {
	file, err := in.opener.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	text := in.buffers.Decode(file)
	head, _ := text.Peek(headSize)
	before := in.size()
	environments := len(in.Environments)
	switch {
	case nccltests.IsJSON(head), nccltests.IsRCCLResults(head):
		err = in.readJSON(path, text)
	case isSummary(head):
		err = in.readSummary(path, text)
	default:
		err = in.readLog(path, text)
	}
	if in.size() > before {
		in.Used++
	} else if err == nil && len(in.Environments) == environments {
		return errNothing
	}
	return err
}

// headSize is how much of a file tells its kind.
const headSize = 1024

func (in *Inputs) size() int { return len(in.Logs) + len(in.Benchmarks) + len(in.Results) }

func (in *Inputs) readJSON(path string, r io.Reader) error {
	tests, _, err := nccltests.Read(path, r)
	if err == nil {
		in.addBenchmarks(path, tests)
	}
	return err
}

func (in *reader) readLog(path string, text *bufio.Reader) error {
	parser := nccltests.NewParser(path)
	in.logs.SawHost = parser.AddHost
	lines := in.buffers.Lines(path, text, nccllog.MaxLine).AsLog()
	log, err := in.logs.Read(path, lines, in.limit.Feed(parser, lines))
	in.Warnings = append(in.Warnings, lines.Clipped()...)
	tests, skipped := parser.Finish()
	in.addBenchmarks(path, tests)
	switch {
	case len(log.Processes) > 0, len(log.Assignments) > 0 && len(tests) > 0:
		in.Logs = append(in.Logs, log)
	case len(log.Assignments) > 0:
		in.Environments = append(in.Environments, log)
	}
	var tally diag.Tally
	for _, problem := range skipped {
		tally.Add(problem)
	}
	in.Warnings = append(in.Warnings, tally.Problems()...)
	return err
}

func (in *Inputs) addBenchmarks(path string, tests []nccltests.Test) {
	for _, test := range tests {
		if len(test.Rows) > 0 || len(test.Hosts) > 0 || test.Failure != "" {
			in.Benchmarks = append(in.Benchmarks, Benchmark{File: path, Test: test})
		}
	}
}
