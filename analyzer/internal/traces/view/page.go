package view

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

// A page is the same length for a thousand ranks as for sixteen: its tables
// show the rows that matter most, and the sheets have the rest.
const (
	briefRows  = 12
	foldedRows = 100
)

// Page answers first, and then shows why.
func (r *Report) Page() *page.Page {
	p := &page.Page{Title: "Collective report", Subtitle: r.scope()}
	if gpu := r.job.Ranks[0].GPU; gpu != "" {
		p.Subtitle += ", on " + gpu
	}
	if r.summary.Kernels > 0 {
		p.Add(r.facts())
	}
	if answers := r.answers(); len(answers) > 0 {
		p.Add(page.List(answers))
	}
	for _, caveat := range r.job.Caveats {
		p.Add(page.Callout{Tone: page.Warning, Text: caveat})
	}
	if warnings := r.warnings(); len(warnings) > 0 {
		p.Add(page.Details{
			Summary: diag.Count(len(warnings), "warning") + " about the files",
			Blocks:  []page.Block{page.List(lists.First(warnings, foldedRows))},
		})
	}
	r.addSteps(p)
	if r.summary.Kernels == 0 {
		return p
	}
	p.Add(page.Heading("Where the time goes"), page.SideBySide{r.timePlot(), r.overlapPlot()},
		page.Table{Table: r.timeBrief()})
	if r.summary.Latest != nil {
		p.Add(page.Heading("Who is late"),
			page.Paragraph("A rank that arrives late waits least, and makes the others wait."),
			page.SideBySide{r.waitPlot(), r.causedPlot()},
			page.Table{Table: r.rankBrief(r.latestRanks()), MaxRows: briefRows})
	}
	if r.summary.Lateness != nil {
		p.Add(page.Heading("Why it is late"),
			page.Paragraph("What "+r.nameLate()+" did on its way there, and the ranks that waited did not."),
			page.Table{Table: r.latenessBrief(briefRows)})
	}
	r.addSizes(p)
	if len(r.job.Traffic.From) > 0 {
		p.Add(page.Heading("All-to-all traffic"), r.trafficPlot())
	}
	p.Add(page.Heading("Details"))
	for _, s := range r.sheets() {
		if title := foldedSheets[s.name]; title != "" && s.wanted && (s.name != "nccl_flagged" || len(r.unsound) > 0) {
			p.Add(page.Details{Summary: title, Blocks: []page.Block{page.Table{Table: s.make(), MaxRows: foldedRows}}})
		}
	}
	p.Add(page.Paragraph(r.bandwidthUnit() +
		" Waiting is the part of a kernel before the last rank's began; transfer is the rest."))
	return p
}

var foldedSheets = map[string]string{
	"time_by_step":    "Time by step and rank",
	"overlap_by_step": "Overlap with compute, by rank and step", "nccl_summary_channels": "Channels used",
	"nccl_summary_sendrecv": "Sends and receives", "nccl_summary_all2allv_transfer": "All-to-all transfers",
	"nccl_flagged": "Flagged operations", "traces": "Traces and clocks",
}

func (r *Report) facts() page.Facts {
	s := r.summary
	waiting := page.Fact{Label: "Waiting for other ranks", Value: "unknown", Note: "needs two traces"}
	if r.canSplit() {
		waiting.Value = r.share(s.Waiting)
		waiting.Note = "of communication; " + r.share(s.Transfer) + " is transfer"
	}
	straggler := page.Fact{Label: "Straggler", Value: "unknown"}
	if s.Straggler {
		straggler.Value = fmt.Sprintf("rank %d", s.Latest.Trace.Rank)
		straggler.Note = "causes " + diag.Percent(s.Latest.Caused/s.Caused) + " of the waiting"
	} else if n := s.LateNode; n != nil {
		straggler.Value = nameNode(n)
		straggler.Note = "causes " + diag.Percent(n.Caused/s.Caused) + " of the waiting"
	} else if r.sharesCollectives() {
		straggler.Value = "none"
	}
	tune := page.Fact{Label: "Tune first", Value: "nothing known"}
	if r.allBypasses() {
		tune.Value = "nothing"
		tune.Note = "no rule touches these kernels"
	}
	if sizes := r.tunable(); len(sizes) > 0 {
		tune.Value = showSize(float64(sizes[0].Bytes))
		tune.Note = fmt.Sprintf("%s, %s of communication", sizes[0].Kind, r.share(sizes[0].Moving))
	}
	total := page.Fact{
		Label: "Communication per rank", Value: showTime(r.perRank(s.Total())),
		Note: showTime(r.perRank(s.Exposed())) + " exposed",
	}
	if len(s.Steps) > 1 {
		total.Note = "in the whole profile; " + total.Note
	}
	if s.Lateness != nil && straggler.Note != "" {
		straggler.Note += ", by " + causePhrases[s.Lateness.Causes[0].Kind]
	}
	return page.Facts{r.stepFact(), total, waiting, straggler, tune}
}

var timeAxis = page.Axis{Show: func(ns float64) string {
	for _, unit := range []struct {
		size float64
		name string
	}{{1e9, " s"}, {1e6, " ms"}, {1e3, " us"}} {
		if ns >= unit.size {
			return strconv.FormatFloat(ns/unit.size, 'g', 6, 64) + unit.name
		}
	}
	return strconv.FormatFloat(ns, 'g', 6, 64)
}}

func series[T any](name string, rows []T, value func(T) float64) page.BarSeries {
	return page.BarSeries{Name: name, Values: table.Map(rows, value)}
}

// splitSeries are in one order everywhere, so that a colour has one meaning.
func splitSeries[T any](r *Report, rows []T, scale float64, timeOf func(T) collectives.Time) []page.BarSeries {
	all := []page.BarSeries{
		series("transfer", rows, func(t T) float64 { return scale * timeOf(t).Transfer }),
		series("waiting", rows, func(t T) float64 { return scale * timeOf(t).Waiting }),
		series("no partner to compare with", rows, func(t T) float64 { return scale * timeOf(t).Unsplit }),
	}
	switch {
	case !r.canSplit():
		all[2].Name = "transfer and waiting"
		return all[2:]
	case r.summary.Unsplit == 0:
		return all[:2]
	}
	return all
}

func (r *Report) timePlot() page.BarPlot {
	rows := lists.First(r.summary.Collectives, briefRows)
	return page.BarPlot{
		Title: "Time per rank, by collective", Value: timeAxis, Horizontal: true,
		Labels: table.Map(rows, func(t collectiveTime) string { return t.Name }),
		Series: splitSeries(r, rows, r.perRank(1), func(t collectiveTime) collectives.Time { return t.Time }),
	}
}

func (r *Report) rankPlot(title string, all ...page.BarSeries) page.BarPlot {
	labels := table.Map(r.job.Ranks, func(rank *collectives.Rank) string { return strconv.Itoa(rank.Rank) })
	return page.BarPlot{Title: title, LabelAxis: "rank", Labels: labels, Value: timeAxis, Series: all}
}

func (r *Report) overlapPlot() page.BarPlot {
	return r.rankPlot("Overlap with compute, by rank",
		series("beside compute", r.summary.Ranks, func(t rankTime) float64 { return t.Hidden }),
		series("exposed", r.summary.Ranks, rankTime.Exposed))
}

func (r *Report) waitPlot() page.BarPlot {
	return r.rankPlot("Wait by rank",
		splitSeries(r, r.summary.Ranks, 1, func(t rankTime) collectives.Time { return t.Time })...)
}

func (r *Report) causedPlot() page.BarPlot {
	// In order of size, since one bar among a thousand could not be seen.
	ranks := lists.First(r.latestRanks(), briefRows)
	return page.BarPlot{
		Title: "Waiting caused in the other ranks", Value: timeAxis, Horizontal: true,
		Labels: table.Map(ranks, func(t *rankTime) string { return fmt.Sprintf("rank %d", t.Trace.Rank) }),
		Series: []page.BarSeries{series("", ranks, func(t *rankTime) float64 { return t.Caused })},
	}
}

func (r *Report) addSizes(p *page.Page) {
	if len(r.summary.Sizes)+len(r.summary.Exchanges) == 0 {
		return
	}
	p.Add(page.Heading("Sizes worth tuning"), r.bandwidthPlot())
	if sizes := r.tunable(); len(sizes) > 0 {
		p.Add(page.Table{Table: r.tuningBrief(sizes), MaxRows: briefRows},
			page.Paragraph("Share is the size's transfer as a part of all communication time: "+
				"the most that tuning it could save. The same traces give the workload to tune for:"),
			page.Code("nccltune workload TRACES"))
	}
}

// bandwidthPlot has a curve for each collective and placement, of the sizes that take most time.
func (r *Report) bandwidthPlot() page.LinePlot {
	const curves, points = 9, 400
	plot := page.LinePlot{
		Title: "Bus bandwidth by size", X: page.Axis{Label: "size", Scale: page.Log2, Show: showSize},
		Y:      page.Axis{Label: "GB/s", FromZero: true},
		Series: []page.Series{{}}, // in place of the baseline, which is black
	}
	sizes := slices.Collect(pointers(slices.Concat(r.summary.Sizes, r.summary.Exchanges)))
	sizes = slices.DeleteFunc(sizes, func(t *sizeTime) bool { return math.IsNaN(t.BusBandwidth) })
	slices.SortStableFunc(sizes, func(a, b *sizeTime) int { return cmp.Compare(b.Moving, a.Moving) })
	groups := lists.GroupBy(lists.First(sizes, points), func(t *sizeTime) collectives.Class {
		return collectives.Class{Kind: t.Kind, Shape: t.Shape, Bypass: t.Bypass}
	})
	if len(groups) > curves || len(sizes) > points {
		plot.Title += ", for the sizes that take most time"
	}
	for _, group := range lists.First(groups, curves) {
		s := page.Series{Name: group[0].Kind.String()}
		if bypass := group[0].Bypass; bypass != "" {
			s.Name += " (" + string(bypass) + ")"
		}
		if t := group[0]; t.Ranks > 0 {
			s.Name += ", " + diag.Count(t.Ranks, "rank")
			if t.Nodes > 0 {
				s.Name += " on " + diag.Count(t.Nodes, "node")
			}
		}
		slices.SortFunc(group, func(a, b *sizeTime) int { return cmp.Compare(a.Bytes, b.Bytes) })
		for _, t := range group {
			s.Points = append(s.Points, page.Point{X: float64(t.Bytes), Y: r.gigabytes(t.BusBandwidth)})
		}
		plot.Series = append(plot.Series, s)
	}
	return plot
}

func (r *Report) trafficPlot() page.Heatmap {
	plot := page.Heatmap{
		Title: "Bytes sent by all_to_allv", RowAxis: "from rank", ColumnAxis: "to rank", Show: showSize,
	}
	var rows [][]collectives.Flow
	for _, rank := range r.job.Ranks {
		if row := r.job.Traffic.From[rank.Rank]; row != nil {
			rows = append(rows, row)
			plot.Rows = append(plot.Rows, strconv.Itoa(rank.Rank))
		}
	}
	for rank := range r.job.WorldSize {
		plot.Columns = append(plot.Columns, strconv.Itoa(rank))
	}
	plot.At = func(from, to int) float64 {
		if rows[from][to].Count == 0 {
			return math.NaN()
		}
		return rows[from][to].Bytes
	}
	return plot
}
