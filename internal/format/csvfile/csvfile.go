// Package csvfile reads a table as people save it: UTF-8 or UTF-16, any line end;
// commas, semicolons or tabs; decimal commas and thousands separators; a title
// above the header; columns renamed in case, reordered or added.
//
// Its opinion is that a silent misread is the worst fault. Where a cell could
// mean two things, and the rest of the file does not settle it, it is an error
// that names the line and the cure.
package csvfile

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// A Column is one that the caller wants. Names match after textfile.Fold.
type Column struct {
	Name     string
	Aliases  []string
	Required bool
	// Stem, folded, marks a misspelling: a header that holds it, where this column
	// is absent, is an error and not an extra column.
	Stem string
}

// A Layout says what a file should hold. With no Columns the file is a bare
// grid: every row is handed out, and column i is its i-th cell.
type Layout struct {
	Columns []Column
	// Positional files need no header, the columns being in the order above.
	// They are configs: # starts a comment anywhere, and a row is one line.
	Positional bool
}

// A Reader streams the data rows of a table, like bufio.Scanner. Its methods
// name a column by its index in the Layout.
type Reader struct {
	name    string
	layout  Layout
	records *records
	marks   decimalMarks
	at      []int // for each column its cell, or -1
	width   int   // the most cells a row may have
	header  int   // line of the header in force, or 0
	skipped diag.Tally
	rows    int
	commas  int // in the first row

	cells []string
	line  int
	fault error
}

// NewReader finds the table in r, which messages call name.
func NewReader(name string, r io.Reader, layout Layout) (*Reader, error) {
	lines := textfile.NewLines(name, r, MaxLine)
	t := &Reader{name: name, layout: layout, records: newRecords(lines, layout.Positional), width: len(layout.Columns)}
	if slices.ContainsFunc(t.records.ahead, func(line string) bool { return strings.Contains(line, "\x00") }) {
		return nil, diag.Problem{File: name, Cause: "this is not a text file", Cure: "save the table as CSV"}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	t.followHeader()
	t.marks = sniffDecimalMarks(t.records)
	for i := range layout.Columns {
		t.at = append(t.at, i)
	}
	if len(layout.Columns) == 0 {
		return t, nil
	}
	return t, t.findHeader()
}

// Next advances to the next data row. A faulty row is handed out too: see Fault.
func (t *Reader) Next() bool {
	for {
		t.cells, t.line, t.fault = t.records.next(t.cells)
		if t.line == 0 {
			return false
		}
		if t.fault == nil && len(t.layout.Columns) > 0 && t.passOver() {
			continue
		}
		if t.fault == nil && len(t.layout.Columns) > 0 && len(t.cells) > t.width {
			t.fault = diag.Problem{
				Cause: fmt.Sprintf("the row has %d cells, but there are only %d columns", len(t.cells), t.width),
				Cure:  "remove the extra cells, or put quotes around a value that holds the separator",
			}
		}
		t.rows++
		if t.rows == 1 {
			t.commas = t.records.commas
		} else if t.fault == nil && t.hasSplitNumber() {
			t.fault = diag.Problem{
				Cause: "the row has a cell more than the first, as if a number had a comma in it",
				Cure:  "put quotes around the number, or give every row the same cells",
			}
		}
		return true
	}
}

// hasSplitNumber catches 1,451.2 spilling into a spare column at the end, where
// the count of cells alone would not.
func (t *Reader) hasSplitNumber() bool {
	last := len(t.cells) - 1
	hasExtraComma := t.header > 0 && t.Separator() == ',' && t.records.commas > t.commas
	return hasExtraComma && last > 0 && !slices.Contains(t.at, last) && looksNumeric(t.cells[last-1]+","+t.cells[last])
}

// passOver deals with the rows among the data that are not data.
func (t *Reader) passOver() bool {
	if isComment(t.cells) {
		if slices.ContainsFunc(t.cells[1:], looksNumeric) {
			t.skip(t.line, "a row that starts with #")
		}
		return true
	}
	if t.header > 0 && len(t.cells[0]) <= len("grand total") && isTotal(t.cells[0]) {
		t.skip(t.line, "a row of totals")
		return true
	}
	if slices.ContainsFunc(t.cells, func(c string) bool { return c != "" && c[0] >= '0' && c[0] <= '9' }) {
		return false
	}
	if at, missing := t.match(t.cells); len(missing) == 0 { // files joined end to end
		t.fault = t.adopt(t.cells, at, t.line)
		return t.fault == nil
	}
	belowHeader := t.header > 0 && t.rows == 0 && t.line == t.header+1
	startsLikeUnits := t.cells[0] == "" || strings.ContainsAny(t.cells[0][:1], "([-")
	if belowHeader && startsLikeUnits && !strings.ContainsAny(strings.Join(t.cells, ""), "0123456789") {
		t.skip(t.line, "a row of units")
		return true
	}
	return false
}

func isTotal(cell string) bool {
	return strings.EqualFold(cell, "total") || strings.EqualFold(cell, "totals") ||
		strings.EqualFold(cell, "grand total")
}

func (t *Reader) skip(line int, what string) {
	t.skipped.Add(diag.Problem{File: t.name, Line: line, Cause: "skipped " + what})
}

// Fault is what is wrong with the current row as a whole, or nil. Its cells
// mean nothing then.
func (t *Reader) Fault() error {
	if t.fault == nil {
		return nil
	}
	return t.Problem(t.fault)
}

// Problem places err on the current row.
func (t *Reader) Problem(err error) diag.Problem { return diag.At(t.name, t.line, err) }

// Err is what ended the reading early, or nil.
func (t *Reader) Err() error { return t.records.lines.Err() }

// Skipped accounts for the rows so far that held something but were not data.
func (t *Reader) Skipped() []diag.Problem { return t.skipped.Problems() }

// Line is where the current row starts.
func (t *Reader) Line() int { return t.line }

// HasHeader reports whether a header names the columns.
func (t *Reader) HasHeader() bool { return t.header > 0 }

// Separator is what stands between this file's cells.
func (t *Reader) Separator() byte { return t.records.separator }

// Len is the number of cells in the current row, up to its last filled one.
func (t *Reader) Len() int { return len(t.cells) }

// Has reports whether the file has the column.
func (t *Reader) Has(column int) bool { return column >= len(t.at) || t.at[column] >= 0 }

// Text is the trimmed cell; empty if the row or the file lacks it. Bytes that
// are not UTF-8 are spelt out, as by textfile.Valid.
func (t *Reader) Text(column int) string { return textfile.Valid(t.cell(column)) }

func (t *Reader) cell(column int) string {
	if column < len(t.at) {
		column = t.at[column]
	}
	if column < 0 || column >= len(t.cells) {
		return ""
	}
	return t.cells[column]
}

// FormatRow spells a new row with this file's separator and column order. The
// cells, one for each column of the Layout, must need no quotes; those of
// columns that the file lacks are left out.
func (t *Reader) FormatRow(cells []string) string {
	row := make([]string, t.width)
	for column, cell := range cells {
		if t.Has(column) {
			row[t.at[column]] = cell
		}
	}
	return strings.Join(row, string(t.Separator()))
}
