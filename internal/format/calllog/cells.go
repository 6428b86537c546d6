package calllog

import (
	"encoding"
	"math"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// These methods read the cells of the current row. After a fault they go on
// returning values that mean nothing, so that callers check once.

// Both kinds of recording start with these columns.
const (
	timeColumn = iota
	formatColumn
	hostColumn
	rankColumn
	numCommonColumns
)

func (t *rows) text(column int) string {
	switch {
	case t.resaved != nil:
		return t.resaved.Text(column)
	case t.at[column] < 0:
		return ""
	}
	return t.cells[t.at[column]]
}

func (t *rows) require(column int, readable bool) {
	if !readable && t.fault == nil {
		t.fault = diag.Problem{
			Cause: "skipped a row with the unreadable cell " + diag.Quote(t.text(column)),
			Cure:  "use the file as the plugin wrote it",
		}
	}
}

// resavedNumber keeps the tolerant reader's fault, which says more than require's.
func resavedNumber[T uint64 | float64](t *rows, read func(int) (T, error), column int) T {
	n, err := read(column)
	if t.fault == nil {
		t.fault = err
	}
	return n
}

func (t *rows) whole(column int) uint64 {
	if t.resaved != nil {
		return resavedNumber(t, t.resaved.Size, column)
	}
	n, err := strconv.ParseUint(t.text(column), 10, 64)
	t.require(column, err == nil)
	return n
}

// optionalWhole also reports whether the cell is filled.
func (t *rows) optionalWhole(column int) (uint64, bool) {
	if t.text(column) == "" {
		return 0, false
	}
	return t.whole(column), true
}

func (t *rows) count(column int) int {
	n := t.whole(column)
	t.require(column, n <= math.MaxInt32)
	return int(n)
}

func (t *rows) optionalCount(column int) int {
	if t.text(column) == "" {
		return Unknown
	}
	return t.count(column)
}

func (t *rows) decimal(column int) float64 {
	n := t.signedDecimal(column)
	t.require(column, n >= 0)
	return n
}

// signedDecimal is 0 for an empty cell.
func (t *rows) signedDecimal(column int) float64 {
	limit := 1e16
	if column == timeColumn {
		limit = 1e12 // seconds, whose microseconds must fit an int64
	}
	var n float64
	var err error
	switch {
	case t.text(column) == "":
	case t.resaved != nil:
		n = resavedNumber(t, t.resaved.Float, column)
	default:
		n, err = strconv.ParseFloat(t.text(column), 64)
	}
	t.require(column, err == nil && math.Abs(n) < limit)
	return n
}

func (t *rows) unixMicro() int64 {
	t.require(timeColumn, t.text(timeColumn) != "")
	return int64(math.Round(t.decimal(timeColumn) * 1e6))
}

func (t *rows) hexadecimal(column int) string {
	return strings.TrimPrefix(strings.ToLower(t.text(column)), "0x")
}

// parseName leaves its target alone if the cell is empty.
func (t *rows) parseName(column int, target encoding.TextUnmarshaler) {
	text := t.text(column)
	t.require(column, text == "" || target.UnmarshalText([]byte(text)) == nil)
}

func (t *rows) collective(column int) nccl.Collective {
	text := t.text(column)
	for c := range nccl.Gather + 1 {
		if text == c.String() { // as the plugin spells it, which is quicker than any spelling
			return c
		}
	}
	c, err := nccl.ParseCollective(text)
	t.require(column, err == nil)
	return c
}

// pair reads an algorithm's column, and the protocol's after it.
func (t *rows) pair(column int) nccl.Pair {
	p := nccl.DefaultPair
	t.parseName(column, &p.Algorithm)
	t.parseName(column+1, &p.Protocol)
	return p
}

// origin reads what calls and timings both say of theirs. The ranks follow the nodes.
func (t *rows) origin(commColumn, nodesColumn int) *Origin {
	if t.count(formatColumn) > Version && t.fault == nil {
		t.fatal = diag.Problem{
			File: t.name, Line: t.Line(),
			Cause: "the recording has a newer format than this release reads", Cure: "upgrade nccltune",
		}
	}
	o := &Origin{
		Host: t.text(hostColumn), Rank: t.optionalCount(rankColumn), CommRank: Unknown,
		Nodes: t.count(nodesColumn), Ranks: t.count(nodesColumn + 1), HasComm: t.text(commColumn) != "",
	}
	if o.HasComm {
		var err error
		o.Comm, err = strconv.ParseUint(t.hexadecimal(commColumn), 16, 64)
		t.require(commColumn, err == nil)
	}
	return o
}

// A cache knows what a range of cells meant the last time. Most rows repeat one of a few.
type cache[T Origin | Choice | Execution] struct {
	meanings map[string]*T
	key      []byte
}

// get calls read if the cells from first to last are new.
func (c *cache[T]) get(t *rows, first, last int, read func() *T) *T {
	const limit = 1 << 16
	c.key = c.key[:0]
	for column := first; column <= last; column++ {
		c.key = append(c.key, t.text(column)...)
		c.key = append(c.key, 0)
	}
	if meaning := c.meanings[string(c.key)]; meaning != nil {
		return meaning
	}
	if c.meanings == nil || len(c.meanings) == limit {
		c.meanings = map[string]*T{}
	}
	meaning := read()
	if t.fault == nil {
		c.meanings[string(c.key)] = meaning
	}
	return meaning
}
