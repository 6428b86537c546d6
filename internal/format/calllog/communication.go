package calllog

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// A Label is the variables that a job was run with, as text.
type Label struct {
	// Algorithm is SU_ALGO, joined by _ to NCCL_PROTO if that was set.
	Algorithm      string
	BatchSize      string
	SequenceLength string
}

// An AllReduce is a row of a communication CSV: one call on one rank.
type AllReduce struct {
	*Label // shared by a run of rows
	Bytes  uint64
}

// CommunicationHeader starts a comm_*.csv.
const CommunicationHeader = "Algorithm,Batch_size,Sequence_length,Communication"

const (
	algorithmColumn = iota
	batchColumn
	lengthColumn
	bytesColumn
)

var communicationLayout = csvfile.Layout{Columns: []csvfile.Column{
	algorithmColumn: {Name: "Algorithm", Required: true},
	batchColumn:     {Name: "Batch_size", Required: true},
	lengthColumn:    {Name: "Sequence_length", Required: true},
	bytesColumn:     {Name: "Communication", Aliases: []string{"Communication (bytes)"}, Required: true},
}}

// Communication streams a comm_*.csv, however it was saved. The cells say all
// that its name does, so the name does not matter.
//
// Rows as the plugin writes them take a short cut. From the first that is not,
// the tolerant reader has the rest of the file.
type Communication struct {
	name    string
	row     AllReduce
	skipped diag.Tally
	err     error
	rounded error

	plain     *bufio.Reader
	labels    map[string]*Label
	plainRows int

	table *csvfile.Reader
	raw   Label
}

// NewCommunication reads r, which messages call name.
func NewCommunication(name string, r io.Reader) (*Communication, error) {
	c := &Communication{name: name, plain: textfile.Decode(r), labels: map[string]*Label{}}
	if head, _ := c.plain.Peek(len(CommunicationHeader) + 1); string(head) == CommunicationHeader+"\n" {
		_, err := c.plain.Discard(len(head))
		return c, err
	}
	c.table, c.err = csvfile.NewReader(name, c.plain, communicationLayout)
	return c, c.err
}

// Next advances to the next row.
func (r *Communication) Next() bool {
	if r.table == nil && r.err == nil {
		line, err := r.plain.ReadSlice('\n')
		if err == nil && r.takePlain(line[:len(line)-1]) {
			r.plainRows++
			return true
		}
		rest := io.Reader(r.plain)
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			rest = textfile.Failing{Err: err}
		}
		r.table, r.err = csvfile.NewReader(r.name, io.MultiReader(withHeader(line), rest), communicationLayout)
	}
	for r.err == nil && r.table.Next() {
		err := r.table.Fault()
		if err == nil {
			r.row.Bytes, err = r.table.Size(bytesColumn)
		}
		if err != nil && r.table.Rounding(bytesColumn) != nil {
			r.rounded = RoundedError{r.place(r.table.Problem(err))}
			return false
		}
		if err != nil {
			r.skipped.Add(r.place(r.table.Problem(err)))
			continue
		}
		raw := Label{r.table.Text(algorithmColumn), r.table.Text(batchColumn), r.table.Text(lengthColumn)}
		if raw != r.raw || raw == (Label{}) {
			r.raw = raw
			r.row.Label = readLabel(r.table)
		}
		return true
	}
	return false
}

func withHeader(line []byte) io.Reader {
	return strings.NewReader(CommunicationHeader + "\n" + string(line))
}

func (r *Communication) takePlain(line []byte) bool {
	const mostLabels = 1000 // each costs a tolerant reader
	comma := bytes.LastIndexByte(line, ',')
	size, err := strconv.ParseUint(string(line[comma+1:]), 10, 64)
	if err != nil || comma < 0 {
		return false
	}
	label := r.labels[string(line[:comma])]
	if label == nil {
		if len(r.labels) == mostLabels || bytes.Contains(line, []byte("\r")) {
			return false
		}
		one, err := csvfile.NewReader(r.name, withHeader(line), communicationLayout)
		if err != nil || !one.Next() || one.Fault() != nil || one.Len() != len(communicationLayout.Columns) {
			return false
		}
		label = readLabel(one)
		r.labels[string(line[:comma])] = label
	}
	r.row = AllReduce{Label: label, Bytes: size}
	return true
}

func readLabel(t *csvfile.Reader) *Label {
	// The apostrophe is what keeps a spreadsheet from running a cell.
	text := func(column int) string { return textfile.Shorten(strings.TrimPrefix(t.Text(column), "'")) }
	// 1,024 and 1024.0 are one label.
	number := func(column int) string {
		if n, err := t.Int(column); err == nil {
			return strconv.Itoa(n)
		}
		return text(column)
	}
	return &Label{text(algorithmColumn), number(batchColumn), number(lengthColumn)}
}

// place allows for the rows that the tolerant reader did not see.
func (r *Communication) place(p diag.Problem) diag.Problem {
	if p.Line > 0 {
		p.Line += r.plainRows
	}
	return p
}

// Row is the current one.
func (r *Communication) Row() AllReduce { return r.row }

// Skipped accounts for the rows so far that could not be read.
func (r *Communication) Skipped() []diag.Problem {
	problems := r.skipped.Problems()
	if r.table != nil {
		for _, p := range r.table.Skipped() {
			problems = append(problems, r.place(p))
		}
	}
	return problems
}

// Err is what ended the reading early, or nil.
func (r *Communication) Err() error {
	err := r.err
	if err == nil && r.table != nil {
		err = r.table.Err()
	}
	if err == nil {
		return r.rounded
	}
	return r.place(diag.At(r.name, 0, err))
}
