package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

// pageSeries is how many series get a section.
const pageSeries = 40

// Page has the answer first, and then the series with the worst losses.
func (v View) Page() *page.Page {
	p := &page.Page{Title: "What changed", Subtitle: "From " + describeSide(v.Old) + " to " + describeSide(v.New)}
	p.Add(page.Callout{Tone: v.tone(), Title: v.headline(), Text: strings.Join(v.answers(), " ")}, v.facts())
	if caveats := v.caveats(); len(caveats) > 0 {
		p.Add(page.List(caveats))
	}
	if v.Step != nil {
		p.Add(page.Heading("Where the time went"), page.Table{Table: v.stepTable()},
			page.SideBySide{v.stepPlot(), page.List(v.stepNotes())})
	}
	if len(v.Differences) > 0 {
		p.Add(page.Heading("What else differs"), page.Table{Table: differencesTable(v.Differences), MaxRows: terminalLines})
	}
	v.addSeries(p)
	if lines := v.unpaired(); len(lines) > 0 {
		p.Add(page.Heading("What only one side has"), firstLines(lines))
	}
	if len(v.Warnings) > 0 {
		p.Add(page.Details{
			Summary: diag.Count(len(v.Warnings), "warning"),
			Blocks:  []page.Block{firstLines(table.Map(v.Warnings, diag.Problem.Error))},
		})
	}
	return p
}

func firstLines(lines []string) page.List {
	const most = 100
	if len(lines) <= most {
		return lines
	}
	return append(lines[:most:most], fmt.Sprintf("And %d more%s", len(lines)-most, whereAll))
}

func (v View) tone() page.Tone {
	switch {
	case v.HasRegression():
		return page.Bad
	case v.IsEmpty():
		return page.Warning
	case v.Count(compare.Faster) > 0 || v.Step != nil && v.Step.Verdict == compare.Faster:
		return page.Good
	}
	return page.Info
}

func (v View) facts() (facts page.Facts) {
	if s := v.Step; s != nil {
		note := table.Micros(s.Old.Micros) + " to " + table.Micros(s.New.Micros) + ", " + showVerdict(s.Change)
		facts = append(facts, page.Fact{Label: "time of the " + v.stepName(), Value: showChange(s.Value), Note: note})
	}
	for _, verdict := range []compare.Verdict{compare.Slower, compare.Faster, compare.Same, compare.Unclear} {
		fact := page.Fact{Label: "sizes: " + string(verdict), Value: strconv.Itoa(v.Count(verdict))}
		if row, found := v.largest(verdict); found && hasChanged(row) {
			fact.Note = "up to " + showChange(row.Value)
		}
		facts = append(facts, fact)
	}
	return facts
}

func (v View) stepPlot() page.BarPlot {
	plot := page.BarPlot{
		Title: "Time of the " + v.stepName(), Labels: []string{"old", "new"}, Horizontal: true,
		Value: page.Axis{Show: table.Micros},
	}
	for _, part := range v.stepParts() {
		if !part.isDetail {
			plot.Series = append(plot.Series, page.BarSeries{Name: part.name, Values: []float64{part.old, part.new}})
		}
	}
	return plot
}

func (v View) addSeries(p *page.Page) {
	all := v.bySeries()
	slices.SortStableFunc(all, func(a, b []compare.Row) int { return cmp.Compare(sortWeight(b), sortWeight(a)) })
	for _, rows := range lists.First(all, pageSeries) {
		p.Add(page.Heading(rows[0].Series.String()))
		if len(rows) > 1 {
			p.Add(page.SideBySide{ratioPlot(rows), timePlot(rows)})
		}
		p.Add(page.Table{Table: seriesTable(rows)})
	}
	if len(all) > pageSeries {
		p.Add(page.Paragraph(fmt.Sprintf("And %d more collectives and shapes%s", len(all)-pageSeries, whereAll)))
	}
}

// sortWeight puts losses first, then gains, and then what did not change.
func sortWeight(rows []compare.Row) (most float64) {
	for _, r := range rows {
		switch r.Verdict {
		case compare.Slower:
			most = max(most, 1+r.Value)
		case compare.Faster:
			most = max(most, -r.Value)
		}
	}
	return most
}

var sizeAxis = page.Axis{Label: "size", Scale: page.Log2, Show: showSize}

func timePlot(rows []compare.Row) page.LinePlot {
	old := page.Series{Name: "old"}
	now := page.Series{Name: "new"}
	for _, r := range rows {
		old.Points = append(old.Points, page.Point{X: float64(r.Bytes), Y: r.Old.Micros, Note: r.Old.DescribeRan()})
		now.Points = append(now.Points, page.Point{X: float64(r.Bytes), Y: r.New.Micros, Note: r.New.DescribeRan()})
	}
	return page.LinePlot{
		Title: "Time (lower is better)", Series: []page.Series{old, now},
		X: sizeAxis, Y: page.Axis{Label: "time", Scale: page.Log10, Show: table.Micros},
	}
}

// ratioPlot has a series for each verdict.
func ratioPlot(rows []compare.Row) page.LinePlot {
	plot := page.LinePlot{
		Title: "New time over old, with its interval (below 1 is better)",
		X:     sizeAxis, Y: page.Axis{Label: "new / old", Scale: page.Log2, Reference: 1},
	}
	for _, verdict := range []compare.Verdict{compare.Same, compare.Faster, compare.Slower, compare.Unclear} {
		series := page.Series{Name: string(verdict), NoLine: true, Muted: verdict == compare.Unclear}
		for _, r := range rows {
			if r.Verdict == verdict {
				series.Points = append(series.Points, page.Point{
					X: float64(r.Bytes), Y: 1 + r.Value, Low: 1 + r.Low, High: 1 + r.High,
					Note: showChange(r.Value) + " " + showInterval(r.Change),
				})
			}
		}
		plot.Series = append(plot.Series, series)
	}
	return plot
}
