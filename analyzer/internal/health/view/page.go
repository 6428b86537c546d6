package view

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/health"
	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
)

// mostPlots keeps a page of thousands of runs small. The rest are in its tables.
const mostPlots = 24

// Page begins with the verdict.
func (v View) Page() *page.Page {
	p := &page.Page{Title: "NCCL diagnosis", Subtitle: v.Scope}
	verdict := page.Callout{Tone: page.Info, Title: v.Verdict()}
	switch {
	case len(v.Findings) > 0:
		verdict.Tone = page.Bad
	case v.Conclusive():
		verdict.Tone = page.Good
	}
	if v.Simulated {
		verdict.Text = simulatedLabel
	}
	p.Add(verdict)
	if len(v.Exclude()) > 0 {
		p.Add(page.Paragraph("To leave the nodes out:"), page.Code(v.excludeFlag()))
	}
	v.addFindings(p)
	v.addNodes(p)
	v.addBenchmarks(p)
	v.addFacts(p)
	if len(v.Notes)+len(v.Warnings) > 0 {
		warnings := table.Map(v.Warnings, v.warningText)
		p.Add(page.Heading("Worth a look"), page.List(slices.Concat(v.Notes, warnings)))
	}
	if len(v.Limits) > 0 {
		p.Add(page.Heading("What this input cannot show"), page.List(v.Limits))
	}
	return p
}

// addFindings folds all but the first few, so that the plots are not far down.
func (v View) addFindings(p *page.Page) {
	const unfolded = 4
	if len(v.Findings) > 0 {
		p.Add(page.Heading("Findings"))
	}
	var rest []page.Block
	for i, f := range v.Findings {
		title := fmt.Sprintf("%s: %s", f.Kind, f.Summary)
		text := fmt.Sprintf("Cost: %s Try: %s", f.Cost, f.Cure)
		if who := describeExtent(f.Extent); who != "" {
			text = "In " + who + ". " + text
		}
		blocks := []page.Block{
			page.Callout{Tone: page.Warning, Title: title, Text: text},
			page.Code(strings.Join(table.Map(f.Evidence, evidenceText), "\n")),
		}
		if i < unfolded {
			p.Add(blocks...)
		} else {
			rest = append(rest, blocks...)
		}
	}
	if rest != nil {
		p.Add(page.Details{Summary: fmt.Sprintf("%d more", len(v.Findings)-unfolded), Blocks: rest})
	}
}

func (v View) addNodes(p *page.Page) {
	if v.Nodes == nil || len(v.Nodes.Tests) == 0 {
		return
	}
	p.Add(page.Heading("Nodes and pairs"), page.Table{Table: testsTable(v.Nodes.Tests)})
	p.Add(page.Paragraph("In a matrix, a slow node is a dark row, and a slow link one dark cell. " +
		"A pair that failed has lost 100%, and one that did not run is blank."))
	timed := slices.DeleteFunc(slices.Clone(v.Nodes.Tests), func(t nodes.Test) bool { return t.Typical == 0 })
	// Tests of single nodes come first in a verdict, but a matrix tells more than their bars.
	pairs := slices.DeleteFunc(slices.Clone(timed), func(t nodes.Test) bool { return t.Alone })
	alone := slices.DeleteFunc(timed, func(t nodes.Test) bool { return !t.Alone })
	p.Add(page.SideBySide(table.Map(lists.First(slices.Concat(pairs, alone), mostPlots), testPlot)))
}

func (v View) addBenchmarks(p *page.Page) {
	if len(v.Benchmarks) == 0 {
		return
	}
	p.Add(page.Heading("Bus bandwidth"))
	for _, b := range lists.First(mostTellingFirst(v.Benchmarks), mostPlots) {
		p.Add(page.Paragraph(benchmarkText(b)+" "+b.Reason), curvePlot(b))
		var details []string
		if !v.LogsRemoved {
			details = append(details, "From "+diag.Place(b.File, b.Line))
		}
		details = append(details, table.Map(b.References, v.referenceText)...)
		for _, dip := range b.Dips {
			details = append(details, "Dip: "+dipText(dip))
		}
		p.Add(page.List(details))
		if len(b.Tune) > 0 {
			p.Add(page.Code(tuneText(b)))
		}
	}
	if len(v.Benchmarks) > mostPlots {
		p.Add(page.Table{Table: benchmarksTable(v.Benchmarks), MaxRows: len(v.Benchmarks)})
	}
}

func curvePlot(b health.Benchmark) page.LinePlot {
	point := func(p health.Point) page.Point { return page.Point{X: float64(p.Bytes), Y: p.BusGBps} }
	size := func(x float64) string { return nccl.FormatSize(uint64(x)) }
	plot := page.LinePlot{
		Title:  b.Title(),
		X:      page.Axis{Label: "size", Scale: page.Log2, Show: size},
		Y:      page.Axis{Label: "bus bandwidth, GB/s", FromZero: true},
		Series: []page.Series{{Name: "measured", Points: table.Map(b.Curve, point)}},
	}
	from := float64(b.Curve[0].Bytes)
	to := float64(b.Curve[len(b.Curve)-1].Bytes)
	for _, r := range b.References {
		level := []page.Point{{X: from, Y: r.GBps}, {X: to, Y: r.GBps}}
		plot.Series = append(plot.Series, page.Series{Name: basisNames[r.Basis], Points: level})
	}
	// A point would lie under the curve's own. The bands of neighbouring powers of two meet.
	for _, dip := range b.Dips {
		bytes := float64(dip.Bytes)
		band := page.Band{Name: "dips", From: bytes / math.Sqrt2, To: bytes * math.Sqrt2, Series: len(plot.Series)}
		plot.Bands = append(plot.Bands, band)
	}
	return plot
}

func benchmarksTable(all []health.Benchmark) table.Table {
	columns := []table.Column{
		{Name: "table"}, {Name: "test"}, {Name: "peak GB/s", Decimals: 1}, {Name: "rating"}, {Name: "dips"},
	}
	return table.New("benchmarks", columns, table.Map(all, func(b health.Benchmark) []table.Cell {
		return []table.Cell{
			table.Text(diag.Place(b.File, b.Line)), table.Text(b.Title()), table.Float(b.Peak.BusGBps),
			table.Text(string(b.Rating)), table.Int(len(b.Dips)),
		}
	}))
}

func (v View) addFacts(p *page.Page) {
	var rows [][]table.Cell
	for _, f := range slices.Concat(v.Facts, v.Variables) {
		for _, value := range f.Values {
			rows = append(rows, table.Map([]string{factLabel(f.Name), value.Text, describeExtent(value.Extent)}, table.Text))
		}
	}
	if rows != nil {
		columns := []table.Column{{Name: "what"}, {Name: "value"}, {Name: "said by"}}
		p.Add(page.Heading("What NCCL found"), page.Table{Table: table.New("facts", columns, rows)})
	}
}
