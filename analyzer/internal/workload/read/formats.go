package read

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input/recording"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/analyzer/internal/traces/traceset"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/format/inspector"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/lists"
)

// A format is a kind of input, which its first bytes tell.
type format struct {
	kind      string
	recognize func(head []byte) bool
	// read closes the file, perhaps later.
	read func(*reader, *recording.File, io.ReadCloser) error
}

// formats are tried in order. A log can start with anything, so it is last.
var formats = []format{
	{"calls", hasColumns("ncclalgorithm", "regbuff"), (*reader).ReadCalls},
	{"timings", hasColumns("gputimeus", "commrank"), (*reader).AddTimings},
	{"communication", isCommunication, (*reader).readCommunication},
	{"trace", kineto.Recognize, (*reader).noteTrace},
	{"inspector", inspector.Recognize, (*reader).AddInspector},
	{"log", isText, (*reader).readLog},
}

// hasColumns looks for a line that is little more than a header with those names.
func hasColumns(names ...string) func([]byte) bool {
	isHeader := func(line []byte) bool {
		var columns []string
		for cell := range bytes.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(",;\t|", r) }) {
			columns = append(columns, strings.TrimSuffix(textfile.Fold(string(cell)), "bytes"))
		}
		return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(columns, name) })
	}
	return func(head []byte) bool {
		const mostLines = 60
		lines := bytes.FieldsFunc(head, func(r rune) bool { return r == '\n' || r == '\r' })
		return slices.ContainsFunc(lists.First(lines, mostLines), isHeader)
	}
}

// isCommunication lets one column be missing, so that the reader can name it.
func isCommunication(head []byte) bool {
	return hasColumns("algorithm", "batchsize", "sequencelength")(head) ||
		hasColumns("communication", "batchsize")(head) || hasColumns("communication", "sequencelength")(head)
}

func isText(head []byte) bool { return !textfile.IsBinary(lists.First(head, 512)) }

func (r *reader) readCommunication(file *recording.File, text io.ReadCloser) error {
	defer text.Close()
	rows, err := calllog.NewCommunication(file.Path, text)
	if err != nil {
		return err
	}
	for rows.Next() {
		if err := r.analysis.AddAllReduce(rows.Row()); err != nil {
			return r.KeepPartial(file, err)
		}
		file.Rows++
	}
	r.warn(rows.Skipped()...)
	return r.KeepPartial(file, rows.Err())
}

// noteTrace leaves a trace for later: they are read in parallel, and as one job.
func (r *reader) noteTrace(file *recording.File, text io.ReadCloser) error {
	defer text.Close()
	info, err := os.Stat(file.Path)
	if err != nil || !info.Mode().IsRegular() {
		return diag.Problem{Cause: "a trace cannot come through a pipe", Cure: "give its file, which may be gzipped"}
	}
	r.traceFiles = append(r.traceFiles, file)
	r.traces.Files = append(r.traces.Files, traceset.File{Path: file.Path, Size: info.Size(), Rank: kineto.Unknown})
	return nil
}

func (r *reader) readTraces() error {
	if len(r.traceFiles) == 0 {
		return nil
	}
	loaded, err := r.traces.Load(traceset.Options{Progress: r.opener.Progress})
	r.warn(r.traces.Problems...)
	if err != nil {
		return err
	}
	for i, f := range r.traces.Files {
		r.traceFiles[i].Rows = uint64(f.Kernels)
	}
	r.analysis.AddTraces(loaded)
	return nil
}
