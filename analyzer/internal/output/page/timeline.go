package page

import (
	"html"
	"io"
	"strconv"
)

// A Timeline draws what each of several things does over one stretch of time.
type Timeline struct {
	Title  string
	Time   Axis // always linear, from zero to End
	End    float64
	Series []TimelineSeries
	Lanes  []Lane
}

// A TimelineSeries is one colour of a Timeline. One with no Slice is not in the legend.
type TimelineSeries struct {
	Name  string
	Color int // the place that it has among a BarPlot's series, so that the two can agree
}

// A Lane has one track or more, each of slices that do not overlap.
type Lane struct {
	Name   string
	Tracks [][]Slice
}

// A Slice is a box on a track.
type Slice struct {
	Series   int
	From, To float64
	Details  []string // lines of its tooltip
}

// The measures of a Timeline, in pixels.
const (
	timelineWidth = 1120
	laneNameWidth = 130
	trackHeight   = 13
	laneGap       = 9
	timeAxisRoom  = 24
)

func (t Timeline) write(w io.Writer) error {
	if len(t.Lanes) == 0 || t.End <= 0 {
		return nil
	}
	height := float64(timeAxisRoom)
	for _, lane := range t.Lanes {
		height += lane.height()
	}
	const rightMargin = 30
	m := &marks{
		x: func(v float64) float64 { return laneNameWidth + v/t.End*(timelineWidth-laneNameWidth-rightMargin) },
		y: func(v float64) float64 { return v },
	}
	m.printf(`<svg role="img" width="%d" height="%.0f" font-size="12" fill="#1c2430">`, timelineWidth, height)
	t.Time.Scale = Linear
	for _, tick := range t.Time.ticks(0, t.End) {
		m.printf(`<path d="M%.2f 0V%.0f" stroke="#e8e8e8"/>`, m.x(tick.Value), height-timeAxisRoom+4)
		m.printf(`<text x="%.2f" y="%.0f" text-anchor="middle">%s</text>`,
			m.x(tick.Value), height-6, html.EscapeString(tick.Label))
	}
	drawn := make([]bool, len(t.Series))
	top := 0.0
	for _, lane := range t.Lanes {
		t.drawLane(m, lane, top, drawn)
		top += lane.height()
	}
	figure := Figure{Title: t.Title, SVG: Drawing(m.String() + "</svg>"), Wide: true}
	for i, s := range t.Series {
		if drawn[i] {
			figure.Legend = append(figure.Legend, numberedEntry(i, s.Name, colour(s.Color+1)))
		}
	}
	return figure.write(w)
}

func (l Lane) height() float64 { return float64(len(l.Tracks)*trackHeight + laneGap) }

func (t Timeline) drawLane(m *marks, lane Lane, top float64, drawn []bool) {
	const longestName = 20
	name := []rune(lane.Name)
	if len(name) > longestName {
		name = append(name[:longestName-1], '…')
	}
	bottom := top + lane.height() - laneGap
	m.printf(`<text x="%d" y="%.1f" text-anchor="end">%s</text>`,
		laneNameWidth-8, (top+bottom)/2+4, html.EscapeString(string(name)))
	m.printf(`<rect fill-opacity=".04" %s/>`, m.box(0, top, t.End, bottom))
	for _, track := range lane.Tracks {
		for _, s := range track {
			series := t.Series[s.Series]
			drawn[s.Series] = true
			when := t.Time.format(s.To-s.From) + ", from " + t.Time.format(s.From)
			lines := append([]string{labelled(lane.Name, series.Name), when}, s.Details...)
			m.printf(`<rect data-series=%q fill="%s" %s>%s</rect>`+"\n", strconv.Itoa(s.Series),
				hex(colour(series.Color+1)), m.box(s.From, top, s.To, top+trackHeight), tooltip(lines...))
		}
		top += trackHeight
	}
}
