package load

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/format/inspector"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// contents are the files of one side, by what they hold.
type contents struct {
	*Inputs
	options Options
	path    string
	// piped is all that came through a pipe, which can be read only once.
	piped []byte

	traces                                []string
	timings, calls, inspected, ruleCopies []string
	tunings                               []string // folders
	tables, benchmarks, benchJSON         []string
	logs                                  []setupLog

	logReader nccllog.Reader
	limit     *measure.LogLimit
	side      *compare.Side
}

// kinds are in order of preference.
func (c *contents) kinds() (kinds []compare.Kind) {
	if len(c.traces) > 0 {
		kinds = append(kinds, compare.Traces)
	}
	if len(c.timings)+len(c.calls)+len(c.inspected) > 0 {
		kinds = append(kinds, compare.Recordings)
	}
	if len(c.tunings)+len(c.tables)+len(c.benchmarks)+len(c.benchJSON) > 0 {
		kinds = append(kinds, compare.Benchmarks)
	}
	return kinds
}

const kindsCure = "give the output of nccl-tests or `nccltune bench`, a performance CSV, a tuning's folder, " +
	"recordings or PyTorch traces"

var errNoTimes = diag.Problem{Cause: "this holds no times of collectives", Cure: kindsCure}

// sortFiles fails unless the path holds something to compare.
func (in *Inputs) sortFiles(path string, options Options) (*contents, error) {
	c := &contents{Inputs: in, options: options, path: path}
	files, err := c.find()
	if err != nil {
		return nil, diag.At(path, 0, err)
	}
	for _, file := range files {
		in.Files = append(in.Files, file.Path)
		if !file.Named && isTuning(file.Path) {
			c.tunings = append(c.tunings, filepath.Dir(file.Path))
		}
	}
	files = slices.DeleteFunc(files, func(file input.File) bool {
		return slices.ContainsFunc(c.tunings, func(tuning string) bool { return isBelow(tuning, file.Path) })
	})
	c.limit = measure.NewLogLimit(files)
	c.limit.AreMeasurements = true
	var skipped diag.Tally
	for _, file := range files {
		if err := c.limit.Begin(file.Path); err != nil {
			return nil, err
		}
		switch err := c.classify(file); {
		case err == nil:
		case file.Named:
			return nil, diag.At(file.Path, 0, err)
		case errors.Is(err, errNoTimes):
			skipped.Add(diag.Problem{File: file.Path, Cause: "skipped a file with no times of collectives"})
		default:
			skipped.Add(diag.At(file.Path, 0, err))
		}
	}
	if err := c.limit.Err(); err != nil {
		return nil, err
	}
	in.Warnings = append(in.Warnings, skipped.Problems()...)
	if len(c.kinds()) == 0 {
		return nil, diag.At(path, 0, errNoTimes)
	}
	return c, nil
}

func isBelow(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

func (c *contents) find() ([]input.File, error) {
	named := []input.File{{Path: c.path, Named: true}}
	if c.path == input.Stdin && c.options.Stdin != nil {
		return named, c.keepPiped()
	}
	if info, err := os.Stat(c.path); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return named, c.keepPiped()
	}
	var walker input.Walker
	files, err := walker.Files(c.path)
	c.Warnings = append(c.Warnings, walker.Problems...)
	return files, err
}

// maxPiped is the most that a side may have if it comes through a pipe.
const maxPiped = 256 << 20

func (c *contents) keepPiped() error {
	pipe, err := input.Opener{Stdin: c.options.Stdin}.Open(c.path)
	if err != nil {
		return err
	}
	defer pipe.Close()
	c.piped, err = io.ReadAll(io.LimitReader(pipe, maxPiped+1))
	if len(c.piped) > maxPiped {
		return diag.Problem{Cause: fmt.Sprintf("a pipe may carry %d MiB", maxPiped>>20), Cure: "give the file"}
	}
	return err
}

func (c *contents) open(path string) (io.ReadCloser, error) {
	if c.piped != nil && path == c.path {
		return io.NopCloser(bytes.NewReader(c.piped)), nil
	}
	return input.Open(path)
}

var (
	benchJSONStart = regexp.MustCompile(`^\s*\{\s*"tables"`)
	// testsJSONStart also fits a file of nccl-tests from which some keys were cut.
	testsJSONStart = regexp.MustCompile(`(?s)^\s*\{.*"(out_of_place|in_place|nccl_version"\s*:\s*\d+.*"args)"`)
	// tableHead is a line of cells that names a column of a performance CSV or of a manifest.
	tableHead = regexp.MustCompile(`(?im)^[^#\n]*(collective.*[,;\t|].*algo|algo.*[,;\t|].*(collective|proto))`)
	ownOutput = regexp.MustCompile(`(?i)\.(html|xlsx)$`)
)

// classify puts a file on the list for what it holds.
func (c *contents) classify(file input.File) error {
	source, err := c.open(file.Path)
	if err != nil {
		return err
	}
	defer source.Close()
	text := textfile.Decode(source)
	head, err := text.Peek(16 << 10)
	if err != nil && !errors.Is(err, io.EOF) && len(head) == 0 {
		return err
	}
	recorded := calllog.Sort([]string{file.Path})
	isRulesCopy, _ := filepath.Match(workload.RulesCopy("", "*"), filepath.Base(file.Path))
	firstLine, _, _ := bytes.Cut(head, []byte("\n"))
	var list *[]string
	switch {
	case kineto.Recognize(head) && c.piped != nil:
		return diag.Problem{Cause: "a trace cannot come through a pipe", Cure: "give its file, which may be gzipped"}
	case kineto.Recognize(head):
		list = &c.traces
	case recorded.Timings != nil || bytes.Contains(firstLine, []byte("gpu_time_us")):
		list = &c.timings
	case recorded.Calls != nil || bytes.Contains(firstLine, []byte("nccl_algorithm")):
		list = &c.calls
	case isRulesCopy && !file.Named:
		list = &c.ruleCopies
	case inspector.Recognize(head):
		list = &c.inspected
	case benchJSONStart.Match(head):
		list = &c.benchJSON
	case nccltests.IsJSON(head) || testsJSONStart.Match(head) || nccltests.IsRCCLResults(head):
		list = &c.benchmarks
	case !file.Named && (recorded.Communication != nil || ownOutput.MatchString(file.Path)):
		return nil
	case file.Named && bytes.HasPrefix(head, []byte("PK\x03\x04")): // the reader of tables says what to do
		list = &c.tables
	case textfile.IsBinary(head):
		return errNoTimes
	default:
		return c.classifyText(file, text, bytes.Clone(head))
	}
	*list = append(*list, file.Path)
	return nil
}

// classifyText leaves a named file that is no log to the reader of tables, which says what it lacks.
func (c *contents) classifyText(file input.File, text io.Reader, head []byte) error {
	log, err := c.readSetupLog(file.Path, text)
	isCSV := strings.HasSuffix(strings.TrimSuffix(strings.ToLower(file.Path), ".gz"), ".csv")
	switch {
	case log.hasTests:
		c.benchmarks = append(c.benchmarks, file.Path)
	case log.hasProcesses:
	case tableHead.Match(head) || isCSV && file.Named:
		c.tables = append(c.tables, file.Path)
		return nil
	case err != nil:
		return err
	default:
		return errNoTimes
	}
	c.logs = append(c.logs, log)
	return nil
}
