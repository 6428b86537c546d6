// Package matrix reads the matrix of an alltoallv: a row for each sender,
// a column for each receiver, and in each cell how much is sent.
//
// The matrix may have a title, and labels above and beside it. Labels that
// number the ranks also order them, so a sorted sheet reads as the original.
package matrix

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
)

const (
	// maxRanks is the most that any MSCCL runtime has.
	maxRanks = 1024
	// maxBytes is the largest file that is read.
	maxBytes = 64 << 20
	// maxCount keeps the sum of a row far from overflow.
	maxCount = 1 << 40
	// slack is how many rows or columns of other things may surround the matrix.
	slack = 64
)

type cell struct {
	text  string
	count int
	fault error // why it is no number, or nil
}

type row struct {
	line  int
	cells []cell
}

// at is empty past the row's end.
func (r row) at(column int) cell {
	if column < len(r.cells) {
		return r.cells[column]
	}
	return cell{}
}

func (c cell) isNumber() bool { return c.text != "" && c.fault == nil }

// isWord is true of a label or a note, and false of a number however mistyped.
func (c cell) isWord() bool {
	return c.fault != nil && !unicode.IsDigit(rune(c.text[0])) && strings.ContainsFunc(c.text, unicode.IsLetter)
}

// A grid is a file being reduced to its matrix.
type grid struct {
	name    string
	rows    []row
	header  *row
	first   int // the first column of counts
	skipped []diag.Problem
}

// Read returns the counts by sender and receiver, and what else the file held.
func Read(name string, r io.Reader) (counts [][]int, skipped []diag.Problem, err error) {
	g := &grid{name: name}
	if err := g.load(r); err != nil {
		return nil, nil, err
	}
	g.trim()
	if len(g.rows) == 0 {
		return nil, nil, g.problem(0, "the file has no rows of counts",
			"write a row of numbers for each rank, with a column for each rank")
	}
	g.findNumberedLabels()
	columns, err := g.receivers()
	if err != nil {
		return nil, nil, err
	}
	if g.first > 0 {
		g.rows = inOrder(g.rows, ranking(column(g.rows, g.first-1)))
	}
	counts, err = g.counts(columns)
	return counts, g.skipped, err
}

func (g *grid) problem(line int, cause, cure string) error {
	return diag.Problem{File: g.name, Line: line, Cause: cause, Cure: cure}
}

func (g *grid) tooLarge(line int) error {
	return g.problem(line, fmt.Sprintf("the matrix is larger than the limit of %d ranks", maxRanks),
		"no MSCCL runtime has more")
}

func (g *grid) skip(line int, what string) {
	g.skipped = append(g.skipped, diag.Problem{File: g.name, Line: line, Cause: "skipped " + what})
}

func (g *grid) load(r io.Reader) error {
	limited := &io.LimitedReader{R: r, N: maxBytes + 1}
	t, err := csvfile.NewReader(g.name, limited, csvfile.Layout{})
	if err != nil {
		return err
	}
	for t.Next() {
		if err := t.Fault(); err != nil {
			return err
		}
		if max(len(g.rows), t.Len()) > maxRanks+slack {
			return g.tooLarge(t.Line())
		}
		severalNumbers := len(strings.Fields(t.Text(0))) > 1 && strings.Trim(t.Text(0), "0123456789.e+ ") == ""
		if t.Len() == 1 && len(g.rows) == 0 && severalNumbers {
			return g.problem(t.Line(), "the counts are separated by spaces",
				"separate them with commas, semicolons or tabs")
		}
		cells := make([]cell, t.Len())
		for i := range cells {
			cells[i].text = t.Text(i)
			if cells[i].text != "" {
				cells[i].count, cells[i].fault = t.Int(i)
			}
		}
		g.rows = append(g.rows, row{t.Line(), cells})
	}
	if limited.N == 0 {
		return g.problem(0,
			fmt.Sprintf("the file is larger than the limit of %d MiB", maxBytes>>20), "save the matrix alone")
	}
	return t.Err()
}

func (g *grid) counts(columns []int) ([][]int, error) {
	counts := make([][]int, len(columns))
	warned := false
	for from, r := range g.rows {
		counts[from] = make([]int, len(columns))
		for to, i := range columns {
			switch c := r.at(i); {
			case from == to && (c.text == "" || c.text == "-"):
				if !warned {
					g.skipped = append(g.skipped,
						diag.Problem{File: g.name, Line: r.line, Cause: "blank cells of the diagonal are read as 0"})
				}
				warned = true
			case c.text == "":
				cause := fmt.Sprintf("cell %d, the count from rank %d to rank %d, is empty", i+1, from, to)
				return nil, g.problem(r.line, cause, "write 0 where nothing is sent")
			case c.fault != nil || c.count < 0 || c.count > maxCount:
				return nil, cmp.Or(c.fault,
					g.problem(r.line, fmt.Sprintf("cell %d is %d", i+1, c.count), "write a count from 0 to 2^40"))
			default:
				counts[from][to] = c.count
			}
		}
	}
	return counts, nil
}
