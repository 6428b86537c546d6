package view

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
)

// Sheets leaves out those that would be empty.
func (v View) Sheets() []table.Sheet {
	first := v.Groups[0]
	return slices.DeleteFunc([]table.Sheet{
		{Table: v.summaryTable()},
		{Table: v.dominantTable(forSheets), Keys: 4},
		{Table: v.groupsTable(forSheets), Keys: 3},
		{Table: v.histogramTable(), Keys: 5, Charts: []table.Chart{{
			Title: "Time by size: " + first.String(), X: "from", Y: []string{"time_us"},
			YLabel: "us, " + v.basisName(first.Basis), MaxRows: len(filledBins(first)),
		}}},
		{Table: v.sizesTable(), Keys: 4},
		{Table: v.rulesTable(forSheets), Keys: 2},
		{Table: v.arrivalsTable(forSheets), Keys: 1, Charts: []table.Chart{{
			Title: "Waiting caused by each rank", X: "rank", Y: []string{"delay_us"},
			YLabel: "us", MaxRows: 32,
		}}},
		{Table: v.runsTable(forSheets), Keys: 3},
		{Table: v.disagreementsTable(forSheets)},
		{Table: v.inputsTable(forSheets)},
	}, func(s table.Sheet) bool { return isEmpty(s.Table) })
}

func isEmpty(t table.Table) bool {
	for range t.Rows {
		return false
	}
	return true
}

func (v View) summaryTable() table.Table {
	var rows [][]table.Cell
	add := func(topic, text string) { rows = append(rows, []table.Cell{table.Text(topic), table.Text(text)}) }
	add("Traffic", v.headline())
	add("Worth tuning", v.worthTuning())
	add("No tuner can touch", v.untunable())
	for _, f := range v.findings() {
		add(f.Title, f.Text)
	}
	if caveat := v.caveat(); caveat != "" {
		add("Caveat", caveat)
	}
	for _, w := range v.Warnings {
		add("Warning", w.Error())
	}
	return table.New("summary", []table.Column{{Name: "topic"}, {Name: "finding"}}, rows)
}
