// Package table is the typed table that analyses produce, and its writers.
// Numbers stay numbers and text stays text in every one of them.
package table

import (
	"iter"
	"math"
	"slices"
	"strconv"
)

// A Table streams its rows, so that a large one need never exist whole. Rows
// may be ranged over more than once, and may reuse the slice that it yields.
// A row shorter than Columns ends in empty cells.
type Table struct {
	Name    string // of the sheet or file
	Columns []Column
	Rows    iter.Seq[[]Cell]
}

// New makes a table of rows held in memory.
func New(name string, columns []Column, rows [][]Cell) Table {
	return Table{Name: name, Columns: columns, Rows: slices.Values(rows)}
}

// A Column says how people should see its numbers. Files for programs get
// every digit regardless.
type Column struct {
	Name     string
	Decimals int                  // shown of a Float
	Show     func(float64) string // if set, replaces Decimals on a terminal or page
}

type kind uint8

// The zero Cell is empty.
const (
	kindEmpty kind = iota
	kindText
	kindInt
	kindFloat
)

// A Cell is one value.
type Cell struct {
	text string
	bits uint64
	kind kind
}

// Text makes a cell that no writer will let turn into a formula or markup.
func Text(s string) Cell { return Cell{kind: kindText, text: s} }

// Int makes a whole number.
func Int[T int | int32 | int64 | uint32 | uint64](n T) Cell {
	if n > 0 && int64(n) < 0 {
		return Float(float64(n))
	}
	return Cell{kind: kindInt, bits: uint64(n)}
}

// Float makes a number, or an empty cell of NaN or an infinity.
func Float(f float64) Cell {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return Cell{}
	}
	return Cell{kind: kindFloat, bits: math.Float64bits(f)}
}

// IsNumber reports whether c is an Int or a Float.
func (c Cell) IsNumber() bool { return c.kind == kindInt || c.kind == kindFloat }

// Number is the value of an Int or a Float.
func (c Cell) Number() float64 {
	if c.kind == kindInt {
		return float64(int64(c.bits))
	}
	return math.Float64frombits(c.bits)
}

// String gives every digit.
func (c Cell) String() string {
	if c.IsNumber() {
		return string(c.appendNumber(nil))
	}
	return c.text
}

func (c Cell) appendNumber(b []byte) []byte {
	if c.kind == kindInt {
		return strconv.AppendInt(b, int64(c.bits), 10)
	}
	return strconv.AppendFloat(b, c.Number(), 'f', -1, 64)
}

// Display is the cell as people should read it in this column.
func (col Column) Display(c Cell) string {
	switch {
	case c.IsNumber() && col.Show != nil:
		return col.Show(c.Number())
	case c.kind == kindFloat:
		return strconv.FormatFloat(c.Number(), 'f', col.Decimals, 64)
	}
	return c.String()
}

// YesNo shows a truth.
func YesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

// Micros shows a time given in microseconds, in a unit that suits it.
func Micros(us float64) string {
	switch size := math.Abs(us); {
	case size >= 1e6:
		return strconv.FormatFloat(us/1e6, 'f', 2, 64) + " s"
	case size >= 1e3:
		return strconv.FormatFloat(us/1e3, 'f', 2, 64) + " ms"
	}
	return strconv.FormatFloat(us, 'f', 1, 64) + " us"
}
