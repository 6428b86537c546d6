package view

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

func (r *Report) stepFact() page.Fact {
	mean := r.summary.MeanStep()
	if mean.Duration == 0 {
		return page.Fact{Label: "Step time", Value: "unknown"}
	}
	fact := page.Fact{
		Label: "Step time", Value: showTime(mean.Duration),
		Note: diag.Percent(mean.Exposed()/mean.Duration) + " is exposed communication",
	}
	if !r.marksSteps() {
		fact.Label = "Profiled time"
	}
	return fact
}

func (r *Report) addSteps(p *page.Page) {
	steps := r.summary.Steps
	if len(steps) == 0 {
		return
	}
	p.Add(page.Heading("Where a step goes"), page.SideBySide{r.stepPlot(), page.Table{Table: r.stepBrief()}})
	p.Add(r.timeline(), page.Paragraph("A lane shows the GPU's work above its communication. "+
		"A lane of several ranks shows what most of them do. Point at a box for its kernel, or for what the CPU did."))
}

// stepPlot has a bar for each step or, where there is only one, for each rank.
func (r *Report) stepPlot() page.BarPlot {
	plot := page.BarPlot{Title: "Time by step, as the mean of the ranks", LabelAxis: "step", Value: timeAxis}
	var bars []breakdown
	if steps := r.summary.Steps; len(steps) == 1 {
		plot.Title = "Time of the step, by rank"
		plot.LabelAxis = "rank"
		for _, rank := range steps[0].Ranks {
			plot.Labels = append(plot.Labels, strconv.Itoa(rank.Rank.Rank))
			bars = append(bars, rank.Breakdown)
		}
	} else {
		const most = 200
		if len(steps) > most {
			plot.Title += fmt.Sprintf(", for the first %d", most)
		}
		for i, step := range lists.First(steps, most) {
			label := strconv.FormatInt(step.Number, 10)
			if !r.marksSteps() {
				label = fmt.Sprintf("window %d", i+1)
			}
			plot.Labels = append(plot.Labels, label)
			bars = append(bars, step.Breakdown)
		}
	}
	plot.Series = make([]page.BarSeries, idlePart.color+1) // those that stay empty are not drawn
	parts := r.toldParts()
	if slices.ContainsFunc(bars, func(b breakdown) bool { return b.Unseen > 0 }) {
		parts = append(parts, unsplitPart, unseenPart) // which the mean of the other ranks lacks
	}
	for _, part := range parts {
		plot.Series[part.color] = series(part.name, bars, part.of)
	}
	return plot
}

var stateSeries = []page.TimelineSeries{
	collectives.Computing:      {Name: "compute", Color: computePart.color},
	collectives.Copying:        {Name: "copy", Color: 4},
	collectives.AwaitingLaunch: {Name: "idle behind a late launch", Color: idlePart.color},
	collectives.Transferring:   {Name: "transfer", Color: transferPart.color},
	collectives.Waiting:        {Name: "waiting", Color: waitingPart.color},
	collectives.Communicating:  {Name: "communication, not split", Color: unsplitPart.color},
}

func (r *Report) timeline() page.Timeline {
	const lanes, columns = 16, 480
	picture := r.summary.PictureOfLongestStep(lanes, columns)
	t := page.Timeline{Title: "Timeline", Time: timeAxis, End: float64(picture.Duration), Series: stateSeries}
	if r.marksSteps() {
		t.Title = fmt.Sprintf("Timeline of the longest step, number %d", picture.Step.Number)
	} else if len(r.summary.Steps) > 1 {
		t.Title = "Timeline of the longest profiling window"
	}
	for _, row := range picture.Rows {
		slice := func(s collectives.Stretch) page.Slice {
			details := []string{nameWork(s.Subject.Name, s.Subject.Annotation)}
			if s.Share < 0.95 {
				details = append(details, "for "+diag.Percent(s.Share)+" of this box")
			}
			return page.Slice{Series: int(s.State), From: float64(s.Start), To: float64(s.End), Details: details}
		}
		tracks := [][]page.Slice{table.Map(row.Work, slice), table.Map(row.Communication, slice)}
		t.Lanes = append(t.Lanes, page.Lane{Name: row.Ranks.String(), Tracks: tracks})
	}
	return t
}
