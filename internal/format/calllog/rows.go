package calllog

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// MaxLine is the longest line that is read. A file may have any number.
const MaxLine = csvfile.MaxLine

// maxRow is longer than any row that the plugin writes. A longer one is skipped.
const maxRow = 2 << 10

var errNewer = diag.Problem{Cause: "the recording has a newer format than this release reads", Cure: "upgrade nccltune"}

// rows hands out a recording's lines as the plugin wrote them. One that has been
// through a spreadsheet goes through the tolerant reader, and is rewritten.
type rows struct {
	name     string
	columns  []string
	header   string
	lines    *textfile.Lines
	resaved  *csvfile.Reader
	extended bool // it has more columns than the first release wrote
	cells    cells
	skipped  diag.Tally
	budget   textfile.Budget
	fatal    error

	origins     memo[Origin]
	second      [11]byte
	secondMicro int64
}

// newRows takes the headers that releases have written. Each has the columns of the one before.
func newRows(name string, r io.Reader, headers ...string) (*rows, error) {
	t := &rows{name: name}
	in := textfile.Decode(r)
	head, _ := in.Peek(in.Size()) // an error comes again when the file is read
	isResaved := hasRewrittenNumbers(head)
	for i, header := range headers {
		t.header = header
		t.columns = strings.Split(header, ",")
		t.extended = i > 0
		if !isResaved && bytes.HasPrefix(head, []byte(header+"\n")) {
			t.lines = textfile.NewDecodedLines(name, in, MaxLine)
			return t, nil
		}
	}
	var layout csvfile.Layout
	for _, column := range t.columns {
		required := slices.Contains(strings.Split(headers[0], ","), column)
		layout.Columns = append(layout.Columns, csvfile.Column{Name: column, Required: required})
	}
	var err error
	t.resaved, err = csvfile.NewReader(name, in, layout)
	t.extended = err == nil && t.extended && t.resaved.Has(slices.Index(t.columns, "launch"))
	return t, err
}

// next feeds lines to parse until it accepts one.
func (t *rows) next(parse func(*cells)) bool {
	for t.fatal == nil {
		line, ok := t.nextLine()
		if !ok {
			return false
		}
		c := &t.cells
		*c = cells{rest: line, budget: &t.budget}
		if len(line) > maxRow {
			c.fail(longestCell(line))
		} else {
			parse(c)
		}
		if err := t.budget.Err(); err != nil {
			t.fatal = diag.At(t.name, t.Line(), err)
		}
		if !c.bad {
			return true
		}
		if len(bytes.TrimSpace(line)) > 0 && string(line) != t.header { // files joined end to end
			t.skipped.Add(diag.At(t.name, t.Line(), t.diagnose(c, line)))
		}
	}
	return false
}

func longestCell(line []byte) []byte {
	return slices.MaxFunc(bytes.Split(line, []byte(",")), func(a, b []byte) int { return len(a) - len(b) })
}

func (t *rows) diagnose(c *cells, line []byte) error {
	if n := bytes.Count(line, []byte(",")) + 1; t.lines != nil && n != len(t.columns) {
		return diag.Problem{
			Cause: "skipped a row of " + diag.Count(n, "cell") + ", where " + strconv.Itoa(len(t.columns)) + " belong",
			Cure:  "a crash can cut the last row short",
		}
	}
	return diag.Problem{
		Cause: "skipped a row with the unreadable cell " + diag.Quote(c.culprit),
		Cure:  "use the file as the plugin wrote it",
	}
}

func (t *rows) nextLine() ([]byte, bool) {
	if t.lines != nil {
		ok := t.lines.Scan()
		return t.lines.Bytes(), ok
	}
	for t.fatal == nil && t.resaved.Next() {
		line, err := t.rewrite()
		if err == nil {
			return line, true
		}
		t.skipped.Add(t.resaved.Problem(err))
	}
	return nil, false
}

// origin reads the n cells from the format to the number of ranks, which few
// rows differ in. between reads those after the rank and before the nodes.
func (t *rows) origin(c *cells, n int, between func(*cells, *Origin)) *Origin {
	if o, length := t.origins.startOf(c.rest); o != nil {
		c.rest = c.rest[length:]
		return o
	}
	return t.origins.of(c, c.take(n), func(c *cells) *Origin {
		if c.count() > Version && !c.bad {
			t.fatal = diag.At(t.name, t.Line(), errNewer)
			c.fail(nil)
		}
		o := &Origin{Host: string(c.next()), Rank: c.optional(), CommRank: Unknown}
		between(c, o)
		o.Nodes = c.count()
		o.Ranks = c.count()
		return o
	})
}

// time reads the first cell. Rows of one second differ in its last digits only.
func (t *rows) time(c *cells) int64 {
	const seconds, length = len("1766640000."), len("1766640000.000000")
	if len(c.rest) <= length || c.rest[length] != ',' || c.rest[seconds-1] != '.' {
		return c.millionths(c.next())
	}
	if second := [seconds]byte(c.rest); second != t.second {
		micro := c.millionths(c.rest[:seconds])
		if c.bad {
			return 0
		}
		t.second = second
		t.secondMicro = micro
	}
	micro := t.secondMicro + int64(c.whole(c.rest[seconds:length]))
	c.rest = c.rest[length+1:]
	return micro
}

// Line is the number of the current row's line.
func (t *rows) Line() int {
	if t.lines != nil {
		return t.lines.Number()
	}
	return t.resaved.Line()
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
	if t.lines != nil {
		return errors.Join(t.fatal, t.lines.Err())
	}
	return errors.Join(t.fatal, t.resaved.Err())
}
