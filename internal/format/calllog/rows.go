package calllog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// MaxLine is the longest line that is read. A file may have any number.
const MaxLine = csvfile.MaxLine

// rows streams a recording. A file as the plugin wrote it is only cut at its
// commas, for speed. One that has been through a spreadsheet goes through the
// tolerant reader.
type rows struct {
	name    string
	columns []csvfile.Column
	skipped diag.Tally
	fatal   error // ends the reading
	fault   error // of the current row

	resaved *csvfile.Reader

	lines *textfile.Lines
	at    []int // for each column its cell, or -1
	width int
	cells []string

	origins cache[Origin]
}

func newRows(name string, r io.Reader, header string, optional ...string) (*rows, error) {
	t := &rows{name: name}
	for column := range strings.SplitSeq(header, ",") {
		t.columns = append(t.columns, csvfile.Column{Name: column, Required: true})
	}
	for _, column := range optional {
		t.columns = append(t.columns, csvfile.Column{Name: column})
	}
	in := textfile.Decode(r)
	head, _ := in.Peek(1 << 10) // an error comes again when the file is read
	if first, _, whole := bytes.Cut(head, []byte("\n")); whole && t.adoptHeader(strings.Split(string(first), ",")) {
		t.lines = textfile.NewLines(name, in, MaxLine)
		return t, nil
	}
	var err error
	t.resaved, err = csvfile.NewReader(name, in, csvfile.Layout{Columns: t.columns})
	return t, err
}

// adoptHeader reports whether the cells are a header that the plugin writes.
func (t *rows) adoptHeader(cells []string) bool {
	at := make([]int, len(t.columns))
	found := 0
	for i, column := range t.columns {
		at[i] = slices.Index(cells, column.Name)
		if at[i] >= 0 {
			found++
		} else if column.Required {
			return false
		}
	}
	if found < len(cells) {
		return false
	}
	t.at = at
	t.width = len(cells)
	return true
}

// next gives rows to parse until it finds no fault in one.
func (t *rows) next(parse func()) bool {
	for t.fatal == nil && t.advance() {
		if t.fault == nil {
			parse()
		}
		if t.fault == nil {
			return t.fatal == nil
		}
		t.skipped.Add(diag.At(t.name, t.Line(), t.fault))
	}
	return false
}

func (t *rows) advance() bool {
	if t.resaved != nil {
		more := t.resaved.Next()
		t.fault = t.resaved.Fault()
		return more
	}
	for t.lines.Scan() {
		line := t.lines.Text()
		t.cells = slices.AppendSeq(t.cells[:0], strings.SplitSeq(line, ","))
		// A header can come again, where files are joined end to end.
		if strings.TrimSpace(line) == "" || t.cells[0] == t.columns[0].Name && t.adoptHeader(t.cells) {
			continue
		}
		t.fault = nil
		if len(t.cells) != t.width {
			t.fault = diag.Problem{
				Cause: fmt.Sprintf("skipped a row of %s, where %d belong", diag.Count(len(t.cells), "cell"), t.width),
				Cure:  "a crash can cut the last row short",
			}
		}
		return true
	}
	return false
}

func (t *rows) has(column int) bool {
	if t.resaved != nil {
		return t.resaved.Has(column)
	}
	return t.at[column] >= 0
}

// Line is the number of the current row's line.
func (t *rows) Line() int {
	if t.resaved != nil {
		return t.resaved.Line()
	}
	return t.lines.Number()
}

// Skipped accounts for the rows so far that could not be read.
func (t *rows) Skipped() []diag.Problem {
	switch {
	case t.fatal != nil:
		return nil
	case t.resaved != nil:
		return append(t.skipped.Problems(), t.resaved.Skipped()...)
	}
	return t.skipped.Problems()
}

// Err is what ended the reading early, or nil.
func (t *rows) Err() error {
	if t.resaved != nil {
		return errors.Join(t.fatal, t.resaved.Err())
	}
	return errors.Join(t.fatal, t.lines.Err())
}
