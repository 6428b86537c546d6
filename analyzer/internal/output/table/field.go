package table

import "iter"

// A Field is a column with the formula of its cell, so that a table of rows of
// type T reads as a list of names and formulas.
type Field[T any] struct {
	Column
	Cell func(T) Cell
}

// Of makes a table whose cells are worked out as they are written.
func Of[T any](rows iter.Seq[T], fields []Field[T]) Table {
	t := Table{Rows: func(yield func([]Cell) bool) {
		cells := make([]Cell, len(fields))
		for row := range rows {
			Fill(cells, fields, row)
			if !yield(cells) {
				return
			}
		}
	}}
	for _, field := range fields {
		t.Columns = append(t.Columns, field.Column)
	}
	return t
}

// Fill sets the first cells to a row's fields.
func Fill[T any](cells []Cell, fields []Field[T], row T) {
	for i := range fields {
		cells[i] = fields[i].Cell(row)
	}
}
