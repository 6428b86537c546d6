package view

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

// A page unfolds so many groups, and plots so many.
const (
	openGroups    = 4
	plottedGroups = 40
)

// Page is the workload with plots.
func (v View) Page() *page.Page {
	p := &page.Page{Title: "NCCL workload", Subtitle: v.headline()}
	dominant := len(v.Dominant(v.Share))
	untunable := diag.Percent(share(v.Untunable.Micros, v.Total.Micros))
	p.Add(page.Facts{
		{Label: "Communication time", Value: table.Micros(v.Total.Micros), Note: v.basis()},
		{Label: "Calls", Value: strconv.FormatUint(v.Total.Calls, 10), Note: showBytes(v.Total.TotalBytes)},
		{Label: "Sizes worth tuning", Value: strconv.Itoa(dominant), Note: v.percent() + " of the tunable time"},
		{Label: untunableLabel, Value: untunable, Note: v.untunable()},
	})
	for _, f := range v.findings() {
		p.Add(f)
	}
	add := func(heading string, t table.Table, most int, before ...page.Block) {
		if !isEmpty(t) {
			p.Add(page.Heading(heading))
			p.Add(append(before, page.Table{Table: t, MaxRows: most})...)
		}
	}
	add("Where ranks disagree", v.disagreementsTable(forPeople), 0)
	add(v.worthTuning(), v.dominantTable(forPeople), 25)
	if caveat := v.caveat(); caveat != "" {
		p.Add(page.Paragraph(caveat))
	}
	add("Collectives", v.groupsTable(forPeople), 0)
	for i, g := range lists.First(v.Groups, plottedGroups) {
		if i < openGroups {
			p.Add(page.Heading(g.String()))
			p.Add(v.groupBlocks(g)...)
		} else {
			p.Add(page.Details{Summary: g.String(), Blocks: v.groupBlocks(g)})
		}
	}
	add("Rules", v.rulesTable(forPeople), 0)
	add("Who arrives last", v.arrivalsTable(forPeople), 16,
		page.Paragraph("A collective cannot end before its last rank enters it, "+
			"so the rank that spends the least time in it came last."), v.arrivalsPlot())
	add("Communication CSVs", v.runsTable(forPeople), 0, page.SideBySide{
		v.runsPlot("Mean size of an all-reduce", meanBytes),
		v.runsPlot("Bytes in all", func(r workload.Run) float64 { return r.TotalBytes }),
	})
	inputs := page.Table{Table: v.inputsTable(forPeople)}
	p.Add(page.Details{Summary: diag.Count(len(v.Inputs), "input"), Blocks: []page.Block{inputs}})
	if len(v.Warnings) > 0 {
		p.Add(page.Heading("Warnings"), page.List(table.Map(v.Warnings, diag.Problem.Error)))
	}
	return p
}

func (v View) groupBlocks(g workload.Group) []page.Block {
	all := bins(g)
	histogram := func(title string, show func(float64) string, value func(line) float64) page.Block {
		return page.BarPlot{
			Title: title, LabelAxis: "size, from", Value: page.Axis{Show: show},
			Labels: table.Map(all, func(l line) string { return showBytes(float64(l.Bytes)) }),
			Series: []page.BarSeries{{Values: table.Map(all, value)}},
		}
	}
	plots := page.SideBySide{
		histogram("Time, "+v.basisName(g.Basis), table.Micros, func(l line) float64 { return l.Micros }),
		histogram("Calls", nil, func(l line) float64 { return float64(l.Calls) }),
		histogram("Share of its "+showBytes(g.TotalBytes), diag.Percent,
			func(l line) float64 { return share(l.TotalBytes, g.TotalBytes) }),
	}
	if bandwidth := bandwidthSeries(g); len(bandwidth.Points) > 0 {
		plots = append(plots, page.LinePlot{
			Title: "Achieved bus bandwidth", X: page.Axis{Label: "size", Scale: page.Log2, Show: showBytes},
			Y: page.Axis{Label: "GB/s", FromZero: true}, Series: []page.Series{bandwidth},
		})
	}
	if len(g.Sizes) == 1 {
		plots = nil // one bar says no more than the table
	}
	return []page.Block{
		plots, page.Paragraph(v.dominantTitle(len(g.Dominant(v.Share)), "its time:")),
		page.Table{Table: v.groupDominantTable(g), MaxRows: 12},
	}
}

func bandwidthSeries(g workload.Group) page.Series {
	const mostPoints = 300
	s := page.Series{Name: "from the least time over the ranks"}
	for i, size := range g.Sizes {
		if size.BusGBps > 0 && i%(len(g.Sizes)/mostPoints+1) == 0 {
			s.Points = append(s.Points, page.Point{X: float64(size.Bytes), Y: size.BusGBps})
		}
	}
	return s
}

func (v View) arrivalsPlot() page.Block {
	byRank := slices.Clone(v.Arrivals)
	slices.SortStableFunc(byRank, func(a, b workload.Arrival) int { return cmp.Compare(a.Rank, b.Rank) })
	return page.BarPlot{
		Title: "How long each rank kept the others waiting", LabelAxis: "rank", Value: page.Axis{Show: table.Micros},
		Labels: table.Map(byRank, func(a workload.Arrival) string { return strconv.Itoa(a.Rank) }),
		Series: []page.BarSeries{{Values: table.Map(byRank, func(a workload.Arrival) float64 { return a.DelayMicros })}},
	}
}

// runsPlot has a series for each algorithm.
func (v View) runsPlot(title string, value func(workload.Run) float64) page.Block {
	const mostSeries = 12
	plot := page.LinePlot{
		Title: title,
		X:     page.Axis{Label: "batch size x sequence length", Scale: page.Log2},
		Y:     page.Axis{Scale: page.Log2, Show: showBytes},
	}
	for _, r := range v.Runs {
		i := slices.IndexFunc(plot.Series, func(s page.Series) bool { return s.Name == r.Algorithm })
		if i < 0 && len(plot.Series) < mostSeries {
			i = len(plot.Series)
			plot.Series = append(plot.Series, page.Series{Name: r.Algorithm, NoLine: true})
		}
		if i >= 0 {
			batchSize, length := r.Numbers()
			plot.Series[i].Points = append(plot.Series[i].Points, page.Point{X: batchSize * length, Y: value(r)})
		}
	}
	return plot
}
