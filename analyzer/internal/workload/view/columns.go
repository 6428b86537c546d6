package view

import (
	"math"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

func showBytes(n float64) string {
	if n >= math.MaxUint64 {
		return strconv.FormatFloat(n/(1<<40), 'g', 3, 64) + " TiB"
	}
	return nccl.FormatSize(uint64(max(n, 0)))
}

func share(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}

// optional leaves a cell empty for 0, which stands for unknown.
func optional[T int | float64](n T) table.Cell {
	if n == 0 {
		return table.Cell{}
	}
	return table.Float(float64(n))
}

// A column has a name for sheets and one for people; either may be empty, to leave it out there.
type column[T any] struct {
	sheet, shown string
	show         func(float64) string
	decimals     int
	cell         func(T) table.Cell
}

type audience bool

const (
	forSheets audience = true
	forPeople audience = false
)

func build[T any](name string, to audience, rows []T, groups ...[]column[T]) table.Table {
	var fields []table.Field[T]
	for _, c := range slices.Concat(groups...) {
		title := c.shown
		if to == forSheets {
			title = c.sheet
		}
		if title != "" {
			head := table.Column{Name: title, Decimals: c.decimals, Show: c.show}
			fields = append(fields, table.Field[T]{Column: head, Cell: c.cell})
		}
	}
	t := table.Of(slices.Values(rows), fields)
	t.Name = name
	return t
}

func text[T any](sheet, shown string, of func(T) string) column[T] {
	return column[T]{sheet, shown, nil, 0, func(t T) table.Cell { return table.Text(of(t)) }}
}

func count[T any](sheet, shown string, of func(T) uint64) column[T] {
	return column[T]{sheet, shown, nil, 0, func(t T) table.Cell { return table.Int(of(t)) }}
}

func size[T any](sheet, shown string, of func(T) float64) column[T] {
	return column[T]{sheet, shown, showBytes, 0, func(t T) table.Cell { return table.Float(of(t)) }}
}

func micros[T any](sheet, shown string, of func(T) float64) column[T] {
	return column[T]{sheet, shown, table.Micros, 1, func(t T) table.Cell { return table.Float(of(t)) }}
}

func fraction[T any](sheet, shown string, of func(T) float64) column[T] {
	return column[T]{sheet, shown, diag.Percent, 4, func(t T) table.Cell { return table.Float(of(t)) }}
}
