package read

import (
	"bytes"
	"cmp"
	"fmt"
	"io"

	"github.com/nccltune/nccltune/analyzer/internal/input/recording"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

func (r *reader) readLog(file *recording.File, text io.ReadCloser) error {
	defer text.Close()
	var (
		skipped diag.Tally
		folded  foldedLines
		isLog   bool
	)
	lines := textfile.NewLogLines(file.Path, text, nccllog.MaxLine)
	for lines.Scan() {
		if !bytes.Contains(lines.Bytes(), []byte(" NCCL ")) {
			continue
		}
		line, ok := nccllog.Parse(lines.Text())
		if !ok {
			continue
		}
		isLog = true
		var leftOut int
		line.Message, leftOut = nccllog.CutRepeated(line.Message)
		used, fault := r.analysis.AddLogLine(line)
		folded.add(lines.Number(), leftOut)
		if used {
			file.Rows++
			file.Dropped += uint64(leftOut)
		} else if fault != nil {
			skipped.Add(diag.At(file.Path, lines.Number(), fault))
		}
	}
	if !isLog {
		return cmp.Or[error](lines.Err(), errUnrecognized)
	}
	r.warn(skipped.Problems()...)
	r.warn(folded.problems(file)...)
	r.warn(lines.Clipped()...)
	if file.Rows == 0 && skipped.Problems() == nil {
		r.warn(diag.Problem{
			File:  file.Path,
			Cause: "this log has no COLL or TUNING line about a call",
			Cure: "run with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,COLL,TUNING, " +
				"or check NCCL's set-up in this log with `nccltune diagnose`",
		})
	}
	return r.KeepPartial(file, lines.Err())
}

// foldedLines counts the lines of NCCL's that Ray left out of a log.
type foldedLines struct{ first, count int }

func (f *foldedLines) add(line, leftOut int) {
	if leftOut > 0 {
		f.first = cmp.Or(f.first, line)
		f.count += leftOut
	}
}

func (f *foldedLines) problems(file *recording.File) []diag.Problem {
	if f.count == 0 {
		return nil
	}
	effect := "so shapes and counts may be wrong"
	if file.Dropped > 0 {
		effect = fmt.Sprintf("%d of them about calls of any size, so the counts and the ranking are wrong", file.Dropped)
	}
	return []diag.Problem{{
		File: file.Path, Line: f.first,
		Cause: fmt.Sprintf(`Ray has folded the log ("repeated ... across cluster"), and it is missing %s, %s`,
			diag.Count(f.count, "line"), effect),
		Cure: "run with RAY_DEDUP_LOGS=0, or give the workers' own logs",
	}}
}
