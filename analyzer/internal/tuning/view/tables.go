package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

func showSize(bytes float64) string { return nccl.FormatSize(optimize.ToSize(bytes)) }

var showMetric = map[measure.Metric]func(float64) string{
	measure.Cost:      func(v float64) string { return fmt.Sprintf("%.4g", v) },
	measure.Latency:   table.Micros,
	measure.Bandwidth: func(v float64) string { return fmt.Sprintf("%.2f GB/s", v) },
}

var gainColumns = []table.Column{{Name: "gain", Show: showGain}, {Name: "95% interval"}}

// showGain spares the reader a gain of -150%.
func showGain(gain float64) string {
	if ratio, isLarge := optimize.TimesSlower(gain); isLarge {
		return fmt.Sprintf("%.1f times slower", ratio)
	}
	return diag.Percent(gain)
}

func timesInterval(g *optimize.Gain) string {
	least, _ := optimize.TimesSlower(g.High)
	most, _ := optimize.TimesSlower(g.Low)
	return fmt.Sprintf("%.2f to %.2f times", least, most)
}

// gainCells are empty for nil.
func gainCells(g *optimize.Gain) []table.Cell {
	if g == nil {
		return []table.Cell{{}, {}}
	}
	interval := fmt.Sprintf("[%s, %s]", diag.Percent(g.Low), diag.Percent(g.High))
	if _, isLarge := optimize.TimesSlower(g.Value); isLarge {
		interval = "[" + timesInterval(g) + "]"
	}
	return []table.Cell{table.Float(g.Value), table.Text(interval)}
}

// sizeTable has a row for each measured size of a group.
func sizeTable(g *optimize.Group) table.Table {
	show := showMetric[g.Metric]
	columns := []table.Column{
		{Name: "size", Show: showSize}, {Name: "default", Show: show}, {Name: "best", Show: show}, {Name: "setting"},
		gainColumns[0], gainColumns[1], {Name: "verdict"},
	}
	sizes := g.Rows()
	if slices.ContainsFunc(sizes, mayLoseItsRule) {
		columns = append(columns, table.Column{Name: "if withheld"})
		columns = append(columns, table.Column{Name: "gain then", Show: diag.Percent})
	}
	var rows [][]table.Cell
	for _, size := range sizes {
		row := []table.Cell{table.Int(size.Bytes)}
		row = append(row, costCell(g, size.Bytes, size.Default), costCell(g, size.Bytes, size.Best))
		if size.Best == nil {
			row = append(row, table.Cell{}, table.Cell{}, table.Cell{})
		} else {
			row = append(row, table.Text(size.Best.Setting.String()))
			row = append(row, gainCells(size.Best.Gain)...)
		}
		row = append(row, table.Text(string(size.Verdict)))
		if mayLoseItsRule(size) && size.Fallback == nil {
			row = append(row, table.Text("default"), table.Float(0))
		} else if mayLoseItsRule(size) {
			row = append(row, table.Text(size.Fallback.Setting.String()), gainCells(size.Fallback.Gain)[0])
		}
		rows = append(rows, row)
	}
	return table.New("sizes", columns, rows)
}

// costCell turns a cost back into the unit of the column that it came from.
func costCell(g *optimize.Group, bytes uint64, o *optimize.Outcome) table.Cell {
	if o == nil {
		return table.Cell{}
	}
	if g.Metric == measure.Bandwidth {
		return table.Float(g.BusBandwidth(bytes, o.Cost))
	}
	return table.Float(o.Cost)
}

func mayLoseItsRule(r optimize.Row) bool {
	return (r.Verdict == optimize.Ruled || r.Verdict == optimize.Provisional) && r.Best != nil && r.Best.MayBeWithheld()
}

func ruleTable(g *optimize.Group) table.Table {
	var rows [][]table.Cell
	for i, r := range g.Rules {
		var notes []string
		if g.IsFallback(i) {
			notes = append(notes, "fallback")
		}
		if r.Evidence.Provisional {
			notes = append(notes, "provisional")
		}
		if r.Evidence.Simulated {
			notes = append(notes, "simulated")
		}
		gain := optimize.GainIn(r.Evidence)
		row := append([]table.Cell{table.Text(r.Bytes.Sizes()), table.Text(r.Setting.String())}, gainCells(gain)...)
		rows = append(rows, append(row, table.Text(strings.Join(notes, ", "))))
	}
	columns := []table.Column{{Name: "rule for"}, {Name: "setting"}, gainColumns[0], gainColumns[1], {Name: "note"}}
	return table.New("rules", columns, rows)
}

func checkTable(checks []*search.Check) table.Table {
	var rows [][]table.Cell
	for _, c := range checks {
		calls := c.Rule.Collective.String() + ", " + c.Rule.Shape()
		row := []table.Cell{table.Text(calls), table.Text(c.Rule.Bytes.Sizes()), table.Text(c.Rule.Setting.String())}
		row = append(row, gainCells(c.Gain)...)
		rows = append(rows, append(row, table.Int(c.Runs), table.Text(string(c.Status)), table.Text(c.Why)))
	}
	return table.New("validation", []table.Column{
		{Name: "calls"}, {Name: "sizes"}, {Name: "setting"}, gainColumns[0], gainColumns[1],
		{Name: "runs"}, {Name: "status"}, {Name: "why"},
	}, rows)
}
