package view

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
)

type column[T any] = table.Field[T]

func named[T any](name string, decimals int, cell func(T) table.Cell) column[T] {
	return column[T]{Column: table.Column{Name: name, Decimals: decimals}, Cell: cell}
}

// text leaves the cell empty for "".
func text[T any](name string, value func(T) string) column[T] {
	return named(name, 0, func(row T) table.Cell { return textCell(value(row)) })
}

// whole leaves the cell empty for Unknown.
func whole[T any, N int | int32 | int64](name string, value func(T) N) column[T] {
	return named(name, 0, func(row T) table.Cell { return wholeCell(value(row)) })
}

// number leaves the cell empty for NaN.
func number[T any](name string, decimals int, value func(T) float64) column[T] {
	return named(name, decimals, func(row T) table.Cell { return table.Float(value(row)) })
}

// shown is a number that people see through a function.
func shown[T any](name string, show func(float64) string, value func(T) float64) column[T] {
	c := number(name, 0, value)
	c.Show = show
	return c
}

// instant shows nanoseconds as microseconds.
func instant[T any](name string, value func(T) int64) column[T] {
	return named(name, 3, func(row T) table.Cell { return microsCell(value(row)) })
}

func textCell(s string) table.Cell {
	if s == "" {
		return table.Cell{}
	}
	return table.Text(s)
}

func wholeCell[N int | int32 | int64](n N) table.Cell {
	if n == collectives.Unknown {
		return table.Cell{}
	}
	return table.Int(n)
}

// microsCell divides before it converts, since nanoseconds since the epoch do
// not fit a float64.
func microsCell(ns int64) table.Cell {
	switch {
	case ns%1000 == 0:
		return table.Int(ns / 1000)
	case ns < 1<<53:
		return table.Float(micros(ns))
	}
	return table.Float(float64(ns/1000) + micros(ns%1000))
}

func micros(ns int64) float64 { return float64(ns) / 1e3 }

// mebibytes is what TraceLens calls MB.
func mebibytes(bytes int64) float64 {
	if bytes == collectives.Unknown {
		return math.NaN()
	}
	return float64(bytes) / (1 << 20)
}

func (r *Report) gigabytes(bytes float64) float64 {
	if r.Binary {
		return bytes / (1 << 30)
	}
	return bytes / 1e9
}

// via uses columns of a part of the row.
func via[T, U any](part func(T) U, columns ...column[U]) []column[T] {
	return table.Map(columns, func(c column[U]) column[T] {
		return column[T]{Column: c.Column, Cell: func(row T) table.Cell { return c.Cell(part(row)) }}
	})
}

// ofFirst uses columns that are the same for all in a group.
func ofFirst[T any](columns ...column[T]) []column[[]T] {
	return via(func(group []T) T { return group[0] }, columns...)
}

func list[T any](columns ...column[T]) []column[T] { return columns }

// orUnknown shows an empty cell as TraceLens does in the keys of its summaries.
func orUnknown[T any](c column[T]) column[T] {
	return named(c.Name, c.Decimals, func(row T) table.Cell { return cmp.Or(c.Cell(row), table.Text("Unknown")) })
}

// ifCounted empties the columns for an operation whose match is not trusted.
func ifCounted(columns ...column[*operation]) []column[*operation] {
	out := slices.Clone(columns)
	for i, c := range columns {
		out[i].Cell = func(op *operation) table.Cell {
			if !op.Counted() {
				return table.Cell{}
			}
			return c.Cell(op)
		}
	}
	return out
}

func tableOf[T any](rows iter.Seq[T], parts ...[]column[T]) table.Table {
	return table.Of(rows, slices.Concat(parts...))
}

func sum[T any](rows []T, value func(T) float64) (total float64) {
	for _, row := range rows {
		total += value(row)
	}
	return total
}

// largestFirst orders groups by their sum.
func largestFirst[T any](groups [][]T, value func(T) float64) iter.Seq[[]T] {
	sums := make([]float64, len(groups))
	order := make([]int, len(groups))
	for i, g := range groups {
		sums[i] = sum(g, value)
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(sums[b], sums[a]), a-b) })
	return func(yield func([]T) bool) {
		for _, i := range order {
			if !yield(groups[i]) {
				return
			}
		}
	}
}

func counted(ops []*operation) iter.Seq[*operation] {
	return func(yield func(*operation) bool) {
		for _, op := range ops {
			if op.Counted() && !yield(op) {
				return
			}
		}
	}
}

func pointers[T any](rows []T) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for i := range rows {
			if !yield(&rows[i]) {
				return
			}
		}
	}
}

func countOf[T any](name string) column[[]T] {
	return whole(name, func(group []T) int { return len(group) })
}
