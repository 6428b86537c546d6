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

var errNewer = diag.Problem{Cause: "the recording has a newer format than this release reads", Cure: "upgrade nccltune"}

// rows hands out a recording's lines as the plugin spelt them. One that has been
// through a spreadsheet goes through the tolerant reader, and is spelt again.
type rows struct {
	name    string
	columns []string
	header  string
	lines   *textfile.Lines
	resaved *csvfile.Reader
	spelt   []byte
	cells   cells
	skipped diag.Tally
	fatal   error

	origins     memo[Origin]
	second      [11]byte
	secondMicro int64
}

func newRows(name string, r io.Reader, header string) (*rows, error) {
	t := &rows{name: name, columns: strings.Split(header, ","), header: header}
	in := textfile.Decode(r)
	if head, _ := in.Peek(len(header) + 1); string(head) == header+"\n" {
		t.lines = textfile.NewLines(name, in, MaxLine)
		return t, nil
	}
	var layout csvfile.Layout
	for _, column := range t.columns {
		layout.Columns = append(layout.Columns, csvfile.Column{Name: column, Required: true})
	}
	var err error
	t.resaved, err = csvfile.NewReader(name, in, layout)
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
		*c = cells{rest: line}
		if parse(c); !c.bad {
			return true
		}
		if len(bytes.TrimSpace(line)) > 0 && string(line) != t.header { // files joined end to end
			t.skipped.Add(diag.At(t.name, t.Line(), t.diagnose(c, line)))
		}
	}
	return false
}

func (t *rows) diagnose(c *cells, line []byte) error {
	if n := bytes.Count(line, []byte(",")) + 1; n != len(t.columns) {
		return diag.Problem{Cause: "skipped a row of " + diag.Count(n, "cell") + ", where " + strconv.Itoa(len(t.columns)) + " belong", Cure: "a crash can cut the last row short"}
	}
	return diag.Problem{Cause: "skipped a row with the unreadable cell " + diag.Quote(c.culprit), Cure: "use the file as the plugin wrote it"}
}

func (t *rows) nextLine() ([]byte, bool) {
	if t.lines != nil {
		ok := t.lines.Scan()
		return t.lines.Bytes(), ok
	}
	for t.resaved.Next() {
		err := t.respell()
		if err == nil {
			return t.spelt, true
		}
		t.skipped.Add(t.resaved.Problem(err))
	}
	return nil, false
}

var (
	textColumns    = []string{"host", "digest", "comm", "collective", "offered", "nccl_algorithm", "nccl_protocol", "algorithm", "protocol", "datatype"}
	decimalColumns = []string{"time", "nccl_time_us", "gpu_time_us"}
)

func (t *rows) respell() error {
	if err := t.resaved.Fault(); err != nil {
		return err
	}
	t.spelt = t.spelt[:0]
	for i, column := range t.columns {
		if i > 0 {
			t.spelt = append(t.spelt, ',')
		}
		switch text := t.resaved.Text(i); {
		case text == "" || slices.Contains(textColumns, column):
			t.spelt = append(t.spelt, text...)
		case slices.Contains(decimalColumns, column):
			f, err := t.resaved.Float(i)
			if err != nil {
				return err
			}
			t.spelt = strconv.AppendFloat(t.spelt, f, 'f', 6, 64)
		default:
			n, err := t.resaved.Size(i)
			if err != nil {
				return err
			}
			t.spelt = strconv.AppendUint(t.spelt, n, 10)
		}
	}
	return nil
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
		o.Nodes, o.Ranks = c.count(), c.count()
		return o
	})
}

// time reads the first cell. Rows of one second differ in its last digits only.
func (t *rows) time(c *cells) int64 {
	const seconds, length = len("1766640000."), len("1766640000.000000")
	if len(c.rest) <= length || c.rest[length] != ',' || c.rest[seconds-1] != '.' {
		return c.micro(c.next())
	}
	if second := [seconds]byte(c.rest); second != t.second {
		if t.secondMicro, t.second = c.micro(c.rest[:seconds]), second; c.bad {
			t.second[seconds-1] = 0
		}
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
