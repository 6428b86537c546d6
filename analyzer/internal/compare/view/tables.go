package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
)

func text[T any](name string, value func(T) string) table.Field[T] {
	return table.Field[T]{Column: table.Column{Name: name}, Cell: func(row T) table.Cell { return table.Text(value(row)) }}
}

func number[T any](name string, show func(float64) string, value func(T) float64) table.Field[T] {
	column := table.Column{Name: name, Show: show, Decimals: 3}
	return table.Field[T]{Column: column, Cell: func(row T) table.Cell { return table.Float(value(row)) }}
}

// seriesTable is for people.
func seriesTable(rows []compare.Row) table.Table {
	type row = compare.Row
	fields := []table.Field[row]{
		number("size", showSize, func(r row) float64 { return float64(r.Bytes) }),
		number("old", table.Micros, func(r row) float64 { return r.Old.Micros }),
		number("new", table.Micros, func(r row) float64 { return r.New.Micros }),
		number("change", showChange, func(r row) float64 { return r.Value }),
		text("interval", func(r row) string { return showInterval(r.Change) }),
		text("runs", func(r row) string { return fmt.Sprintf("%d+%d", r.Old.Runs, r.New.Runs) }),
		text("verdict", func(r row) string { return showVerdict(r.Change) }),
	}
	if slices.ContainsFunc(rows, func(r row) bool { return note(r) != "" }) {
		fields = append(fields, text("note", note))
	}
	return table.Of(slices.Values(rows), fields)
}

func note(r compare.Row) string {
	var notes []string
	if r.Class {
		notes = append(notes, "with nearby sizes")
	}
	if r.Old.Wrong {
		notes = append(notes, "old results are wrong")
	}
	if r.New.Wrong {
		notes = append(notes, "new results are wrong")
	}
	if r.RanDiffers() {
		notes = append(notes, r.Old.DescribeRan()+" -> "+r.New.DescribeRan())
	}
	return strings.Join(notes, "; ")
}

func differencesTable(differences []compare.Difference) table.Table {
	const notStated = "not stated"
	type row = compare.Difference
	return table.Of(slices.Values(differences), []table.Field[row]{
		text("what", func(d row) string { return strings.TrimSpace(d.What + " " + d.Name) }),
		text("old", func(d row) string { return cmp.Or(d.Old, notStated) }),
		text("new", func(d row) string { return cmp.Or(d.New, notStated) }),
	})
}
