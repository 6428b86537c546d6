package view

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
)

// Sheets has the columns of the JSON.
func (v View) Sheets() []table.Sheet {
	sheets := []table.Sheet{sheet("summary", 0, v.summaryTable()), sheet("rows", sizeKeys, v.rowsTable())}
	if v.Step != nil {
		sheets = append(sheets, sheet("step", 1, v.stepSheet()))
	}
	return append(sheets,
		sheet("only_old", sizeKeys, unpairedTable(v.OnlyOld)),
		sheet("only_new", sizeKeys, unpairedTable(v.OnlyNew)),
		sheet("differences", 1, differencesTable(v.Differences)))
}

func sheet(name string, keys int, t table.Table) table.Sheet {
	t.Name = name
	return table.Sheet{Table: t, Keys: keys}
}

func (v View) summaryTable() table.Table {
	lines := []string{"old: " + describeSide(v.Old), "new: " + describeSide(v.New), v.headline()}
	lines = append(lines, v.answers()...)
	if v.Step != nil {
		lines = append(lines, v.stepNotes()...)
	}
	lines = append(lines, v.caveats()...)
	for _, warning := range v.Warnings {
		lines = append(lines, "warning: "+warning.Error())
	}
	return table.Of(slices.Values(lines), []table.Field[string]{text("summary", func(line string) string { return line })})
}

// sizeKeys is how many of the sizeFields stay in view.
const sizeKeys = 4

func sizeFields[T any](size func(T) compare.Size) []table.Field[T] {
	return []table.Field[T]{
		text("collective", func(row T) string { return size(row).Collective }),
		countOrEmpty("nodes", func(row T) uint64 { return uint64(size(row).Nodes) }),
		countOrEmpty("ranks", func(row T) uint64 { return uint64(size(row).Ranks) }),
		countOrEmpty("bytes", func(row T) uint64 { return size(row).Bytes }),
		text("variant", func(row T) string { return size(row).Variant.String() }),
	}
}

// countOrEmpty is a count that is left empty if it is 0.
func countOrEmpty[T any](name string, value func(T) uint64) table.Field[T] {
	return table.Field[T]{Column: table.Column{Name: name}, Cell: func(row T) table.Cell {
		if value(row) == 0 {
			return table.Cell{}
		}
		return table.Int(value(row))
	}}
}

func (v View) rowsTable() table.Table {
	type row = compare.Row
	return table.Of(slices.Values(v.Rows), append(sizeFields(func(r row) compare.Size { return r.Size }),
		number("old_us", nil, func(r row) float64 { return roundDigits(r.Old.Micros) }),
		number("new_us", nil, func(r row) float64 { return roundDigits(r.New.Micros) }),
		number("change", nil, func(r row) float64 { return roundDigits(r.Value) }),
		number("change_low", nil, func(r row) float64 { return roundDigits(r.Low) }),
		number("change_high", nil, func(r row) float64 { return roundDigits(r.High) }),
		text("verdict", func(r row) string { return string(r.Verdict) }),
		text("single_run", func(r row) string { return table.YesNo(r.SingleRun) }),
		countOrEmpty("old_runs", func(r row) uint64 { return uint64(r.Old.Runs) }),
		countOrEmpty("new_runs", func(r row) uint64 { return uint64(r.New.Runs) }),
		text("old_ran", func(r row) string { return r.Old.DescribeRan() }),
		text("new_ran", func(r row) string { return r.New.DescribeRan() }),
		text("note", note)))
}

func unpairedTable(sizes []compare.Unpaired) table.Table {
	type row = compare.Unpaired
	return table.Of(slices.Values(sizes), append(sizeFields(func(u row) compare.Size { return u.Size }),
		number("time_us", nil, func(u row) float64 { return roundDigits(u.Micros) }),
		countOrEmpty("runs", func(u row) uint64 { return uint64(u.Runs) })))
}

func (v View) stepSheet() table.Table {
	return table.Of(slices.Values(v.stepRows()), []table.Field[stepPart]{
		text("part", func(p stepPart) string { return p.name }),
		number("old_us", nil, func(p stepPart) float64 { return roundDigits(p.old) }),
		number("new_us", nil, func(p stepPart) float64 { return roundDigits(p.new) }),
		number("change_us", nil, func(p stepPart) float64 { return roundDigits(p.change()) }),
	})
}
