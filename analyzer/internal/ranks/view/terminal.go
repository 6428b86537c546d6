package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/divergence"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/internal/lists"
)

// Terminal gives the findings, and then how each check ended.
func (r Report) Terminal() string {
	const mostFindings = 20
	const mostRuntimes = 10
	const widestLabel = 40
	var out table.Screen
	line := func(indent, text string) { fmt.Fprintln(&out, indent+table.Printable(text)) }
	line("", r.scope()+".")
	if len(r.Findings) == 0 {
		line("\n", r.allClear())
	}
	for _, f := range lists.First(r.Findings, mostFindings) {
		line("\n", title(f))
		line("  ", f.Summary)
		width := 0
		for _, side := range shownSides(f) {
			width = min(max(width, len(sideLabel(side))), widestLabel)
		}
		for _, side := range shownSides(f) {
			line("    ", fmt.Sprintf("%-*s  %s", width, sideLabel(side), side.Value))
		}
		for _, remark := range remarks(f) {
			line("  ", remark)
		}
	}
	if rest := len(r.Findings) - mostFindings; rest > 0 {
		line("\n", fmt.Sprintf("And %d more, which --json lists.", rest))
	}
	if r.MayDifferByDesign() {
		line("\n", byDesignAdvice)
	}
	if advice := r.dumpAdvice(); advice != "" {
		line("\n", advice)
	}
	show := func(t table.Table) {
		out.Lines("")
		out.Table(t)
	}
	show(checksTable(r.Checks))
	if rows := widest(r.Compiles.Runtimes, mostRuntimes); len(rows) > 0 {
		show(runtimesTable(rows))
	}
	return out.String()
}

// widest returns the first n graphs by spread, leaving out those with none.
func widest(rows []divergence.Runtime, n int) []divergence.Runtime {
	rows = slices.DeleteFunc(slices.Clone(rows), func(row divergence.Runtime) bool { return row.DeltaMS == 0 })
	slices.SortStableFunc(rows, func(a, b divergence.Runtime) int { return cmp.Compare(b.DeltaMS, a.DeltaMS) })
	return lists.First(rows, n)
}

func columns(names ...string) []table.Column {
	return table.Map(names, func(name string) table.Column { return table.Column{Name: name, Decimals: 3} })
}

func texts(values ...string) []table.Cell { return table.Map(values, table.Text) }

func checksTable(checks []finding.Check) table.Table {
	var rows [][]table.Cell
	for _, c := range checks {
		if c.Set != nil {
			c.Name += " of " + c.Set.String()
		}
		rows = append(rows, texts(c.Name, string(c.Outcome), c.Detail))
	}
	return table.New("checks", columns("check", "outcome", "detail"), rows)
}

func runtimesTable(runtimes []divergence.Runtime) table.Table {
	var rows [][]table.Cell
	for _, r := range runtimes {
		rows = append(rows, []table.Cell{
			table.Text(r.Graph),
			table.Text(strings.TrimSpace(r.Function + " " + strings.TrimPrefix(r.Phase, "inference"))),
			table.Float(r.DeltaMS), table.Float(r.StddevNS / 1e6),
			table.Float(r.FastestMS), table.Text(r.FastestRanks.String()),
			table.Float(r.SlowestMS), table.Text(r.SlowestRanks.String()),
		})
	}
	return table.New("runtime",
		columns("graph", "function", "delta ms", "std dev ms", "fastest ms", "on", "slowest ms", "on"), rows)
}
