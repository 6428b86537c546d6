// Package read finds the files of a workload, tells their kinds by content, and
// streams what they hold to an analysis.
package read

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/input/recording"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/analyzer/internal/traces/traceset"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/rules"
)

// An Analysis makes a workload of what is read.
type Analysis interface {
	recording.Sink
	AddAllReduce(calllog.AllReduce) error
	AddLogLine(nccllog.Line) (used bool, fault error)
	AddTraces([]*kineto.Trace)
	AddRules(*rules.Config)
	Finish(workload.Sources, recording.Result) *workload.Workload
}

// Options may all be left out.
type Options struct {
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Progress is told the size of all the files. What it returns is told of the bytes that are read.
	Progress func(total int64) func(bytes int64)
}

var errUnrecognized = diag.Problem{
	Cause: "this is not a recording, a communication CSV, an NCCL log, a PyTorch trace or Inspector output",
	Cure:  "see `nccltune workload --help`",
}

// A reader is the state of one call of Workload.
type reader struct {
	*recording.Reader
	analysis   Analysis
	opener     input.Opener
	sources    workload.Sources
	counts     []*recording.File // one for each of the Inputs
	traces     traceset.Set
	traceFiles []*recording.File
}

// Workload reads files and folders, in memory that does not grow with their
// length. It fails only if a named file is unusable, or there is no call in any;
// whatever else is wrong is in the Warnings.
func Workload(paths []string, options Options, analysis Analysis) (*workload.Workload, error) {
	r := &reader{Reader: recording.NewReader(analysis), analysis: analysis}
	defer r.Close()
	files, size, err := r.find(paths, options.Stdin != nil)
	if err != nil {
		return nil, err
	}
	r.opener.Stdin = options.Stdin
	if options.Progress != nil {
		r.opener.Progress = options.Progress(size)
	}
	if err := r.readAll(files); err != nil {
		return nil, err
	}
	recorded, err := r.Finish()
	if err != nil {
		return nil, err
	}
	r.warn(recorded.Warnings...)
	for i, file := range r.counts {
		r.sources.Inputs[i].Rows = file.Rows
		r.sources.Inputs[i].Dropped = file.Dropped
	}
	w := analysis.Finish(r.sources, recorded)
	if len(w.Groups) == 0 {
		return nil, noCalls(w.Warnings)
	}
	return w, nil
}

func noCalls(warnings []diag.Problem) error {
	var all []error
	for _, w := range warnings {
		all = append(all, w)
	}
	return errors.Join(append(all, diag.Problem{
		Cause: "the inputs hold no call",
		Cure:  "record the job with `nccltune run --record`; NCCL shows a tuner nothing of a one-rank job",
	})...)
}

// find goes into folders, and takes the copies of rules that it meets.
func (r *reader) find(paths []string, hasStdin bool) (files []input.File, size int64, err error) {
	var walker input.Walker
	for _, path := range paths {
		if path == input.Stdin && hasStdin {
			files = append(files, input.File{Path: path, Named: true})
			continue
		}
		found, err := walker.Files(path)
		if err != nil {
			return nil, 0, err
		}
		for _, f := range found {
			size += f.Size()
			r.sources.Simulated = r.sources.Simulated || calllog.IsSimulated(filepath.Dir(f.Path))
		}
		files = append(files, found...)
	}
	r.warn(walker.Problems...)
	for _, f := range files {
		r.sources.Files = append(r.sources.Files, f.Path)
	}
	return r.withoutCompressedCopies(slices.DeleteFunc(files, r.takeRules)), size, nil
}

// takeRules goes before any rules of the same digest that the user named, since
// the copy's lines are those of the run.
func (r *reader) takeRules(f input.File) bool {
	if isCopy, _ := filepath.Match(workload.RulesCopy("", "*"), filepath.Base(f.Path)); !isCopy {
		return false
	}
	config, err := rules.Load(f.Path)
	if err == nil {
		r.analysis.AddRules(config)
	}
	return err == nil
}

func (r *reader) withoutCompressedCopies(files []input.File) []input.File {
	listed := map[string]bool{}
	for _, f := range files {
		listed[f.Path] = true
	}
	var copies diag.Tally
	files = slices.DeleteFunc(files, func(f input.File) bool {
		plain, compressed := strings.CutSuffix(f.Path, ".gz")
		if compressed && listed[plain] {
			const cause = "skipped a file that is also there uncompressed"
			copies.Add(diag.Problem{File: f.Path, Cause: cause, Cure: "rename it if it is of another run"})
		}
		return compressed && listed[plain]
	})
	r.warn(copies.Problems()...)
	return files
}

func (r *reader) readAll(files []input.File) error {
	var skipped diag.Tally
	for _, f := range files {
		err := r.readFile(f.Path)
		switch {
		case err == nil:
		case f.Named:
			return diag.At(f.Path, 0, err)
		case errors.Is(err, errUnrecognized):
			skipped.Add(diag.Problem{File: f.Path, Cause: "skipped a file that is no workload"})
		default:
			skipped.Add(diag.At(f.Path, 0, err))
		}
	}
	r.warn(skipped.Problems()...)
	return r.readTraces()
}

func (r *reader) readFile(path string) error {
	source, err := r.opener.Open(path)
	if err != nil {
		return err
	}
	text := bufio.NewReaderSize(source, 64<<10)
	head, _ := text.Peek(32 << 10) // an error comes again when the file is read
	head, err = textfile.Decode(bytes.NewReader(head)).Peek(16 << 10)
	if errors.Is(err, textfile.ErrUnmarked) {
		return errors.Join(err, source.Close())
	}
	i := slices.IndexFunc(formats, func(f format) bool { return f.recognize(head) })
	if i < 0 {
		_ = source.Close() // it was only read
		return errUnrecognized
	}
	file := &recording.File{Path: path}
	if err := formats[i].read(r, file, input.ReadCloser{Reader: text, Closer: source}); err != nil {
		return err
	}
	r.counts = append(r.counts, file)
	r.sources.Inputs = append(r.sources.Inputs, workload.Input{Path: path, Kind: formats[i].kind})
	return nil
}

func (r *reader) warn(problems ...diag.Problem) {
	r.sources.Warnings = append(r.sources.Warnings, problems...)
}
