package view

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
)

func testTitle(t nodes.Test) string {
	if t.Alone {
		return t.Name + ", alone"
	}
	return t.Name + ", in pairs"
}

// slowest is the cell with the least bandwidth among those that passed.
func slowest(t nodes.Test) (least nodes.Cell) {
	for _, cell := range t.Cells {
		if cell.Bandwidth > 0 && (least.Bandwidth == 0 || cell.Bandwidth < least.Bandwidth) {
			least = cell
		}
	}
	return least
}

func countRuns(t nodes.Test) (runs, failed int) {
	for _, cell := range t.Cells {
		runs += len(cell.Passed) + len(cell.Failed)
		failed += len(cell.Failed)
	}
	return runs, failed
}

// orBlank leaves a cell empty where no run passed.
func orBlank(gbps float64) float64 {
	if gbps == 0 {
		return math.NaN()
	}
	return gbps
}

func testsTable(tests []nodes.Test) table.Table {
	columns := []table.Column{
		{Name: "test"}, {Name: "nodes"}, {Name: "runs"}, {Name: "failed"},
		{Name: "typical GB/s", Decimals: 1}, {Name: "slowest", Decimals: 1}, {Name: "on"},
	}
	return table.New("tests", columns, table.Map(tests, func(t nodes.Test) []table.Cell {
		runs, failed := countRuns(t)
		least := slowest(t)
		return []table.Cell{
			table.Text(testTitle(t)), table.Int(len(t.Hosts)), table.Int(runs), table.Int(failed),
			table.Float(orBlank(t.Typical)), table.Float(orBlank(least.Bandwidth)), table.Text(strings.Join(least.Hosts, " ")),
		}
	}))
}

// testPlot is a bar for each node, or the matrix of pairs. The matrix shades what
// a pair loses, so that the slow ones stand out.
func testPlot(t nodes.Test) page.Block {
	if t.Alone {
		return page.BarPlot{
			Title: testTitle(t), LabelAxis: "node", Value: page.Axis{Label: "GB/s"},
			Labels: table.Map(t.Cells, func(c nodes.Cell) string { return c.Hosts[0] }),
			Series: []page.BarSeries{{
				Name: "bus bandwidth", Values: table.Map(t.Cells, func(c nodes.Cell) float64 { return c.Bandwidth }),
			}},
		}
	}
	losses := map[[2]int]float64{}
	for _, cell := range t.Cells {
		a, _ := slices.BinarySearch(t.Hosts, cell.Hosts[0])
		b, _ := slices.BinarySearch(t.Hosts, cell.Hosts[1])
		loss := 1.0
		if t.Typical > 0 {
			loss = max(1-cell.Bandwidth/t.Typical, 0)
		}
		losses[[2]int{a, b}] = loss
		losses[[2]int{b, a}] = loss
	}
	return page.Heatmap{
		Title:   fmt.Sprintf("%s: the loss from %.1f GB/s", testTitle(t), t.Typical),
		RowAxis: "node", ColumnAxis: "partner", Rows: t.Hosts, Columns: t.Hosts,
		At: func(row, column int) float64 {
			if loss, ran := losses[[2]int{row, column}]; ran {
				return loss
			}
			return math.NaN()
		},
		Show: func(loss float64) string { return fmt.Sprintf("%.0f%%", 100*loss) },
	}
}
