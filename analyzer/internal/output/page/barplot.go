package page

import (
	"cmp"
	"io"
	"math"

	"gonum.org/v1/plot"
)

// A BarSeries has a value for each label of its plot. A value that is
// negative, infinite or NaN is left out.
type BarSeries struct {
	Name   string
	Values []float64
}

// A BarPlot draws a bar for each label, its series stacked. With no label it
// draws nothing. It stays legible with a thousand bars by naming only some.
type BarPlot struct {
	Title      string
	LabelAxis  string
	Labels     []string
	Value      Axis // always linear, and from zero
	Series     []BarSeries
	Horizontal bool // suits up to about fifteen long labels; the first is on top
}

func (b BarPlot) write(w io.Writer) error {
	if len(b.Labels) == 0 {
		return nil
	}
	p := newPlot(b.LabelAxis, b.Value.Label)
	grid := newGrid()
	labels := &p.X
	values := &p.Y
	most := labelsAcross(b.Labels)
	if b.Horizontal {
		labels, values = values, labels
		labels.Label.Text = b.LabelAxis
		values.Label.Text = b.Value.Label
		most = 18
		labels.Scale = plot.InvertedScale{Normalizer: plot.LinearScale{}}
		grid.Horizontal.Color = nil
	} else {
		grid.Vertical.Color = nil
	}
	p.Add(grid)
	labelAxis(labels, b.Labels, most)
	values.Min = 0
	values.Max = 0
	for bar := range b.Labels {
		for _, piece := range b.pieces(bar) {
			values.Max = max(values.Max, piece.to)
		}
	}
	if values.Max == 0 {
		values.Max = 1
	}
	b.Value.Scale = Linear
	b.Value.apply(values)

	figure := Figure{Title: b.Title}
	for i, s := range b.Series {
		if s.Name != "" {
			figure.Legend = append(figure.Legend, numberedEntry(i, s.Name, colour(i+1)))
		}
	}
	return writePlot(w, figure, p, func(m *marks) {
		for bar := range b.Labels {
			b.drawBar(m, bar, values.Max)
		}
	})
}

// A piece is one series' part of a bar.
type piece struct {
	series   int
	from, to float64
}

func (b BarPlot) pieces(bar int) (pieces []piece) {
	from := 0.0
	for i, s := range b.Series {
		if bar < len(s.Values) && s.Values[bar] >= 0 && !math.IsInf(s.Values[bar], 0) {
			pieces = append(pieces, piece{i, from, from + s.Values[bar]})
			from += s.Values[bar]
		}
	}
	return pieces
}

// drawBar makes the bar's whole lane answer the pointer, since a short bar is hard to hit.
func (b BarPlot) drawBar(m *marks, bar int, axisEnd float64) {
	half := 0.38
	if len(b.Labels) > 100 { // gaps under a pixel only shimmer
		half = 0.5
	}
	at := float64(bar)
	direction := "y"
	box := func(half, from, to float64) string { return m.box(at-half, from, at+half, to) }
	if b.Horizontal {
		direction = "x"
		box = func(half, from, to float64) string { return m.box(from, at-half, to, at+half) }
	}
	m.printf(`<g data-stack="%s">%s<rect class="lane" %s/>`, direction, b.tooltip(bar), box(0.5, 0, axisEnd))
	for _, p := range b.pieces(bar) {
		m.printf(`<rect data-series="%d" fill="%s" %s/>`, p.series, hex(colour(p.series+1)), box(half, p.from, p.to))
	}
	m.printf("</g>\n")
}

func (b BarPlot) tooltip(bar int) string {
	lines := []string{labelled(b.LabelAxis, b.Labels[bar])}
	pieces := b.pieces(bar)
	for _, p := range pieces {
		s := b.Series[p.series]
		lines = append(lines, labelled(cmp.Or(s.Name, b.Value.Label), b.Value.format(s.Values[bar])))
	}
	if len(pieces) > 1 {
		lines = append(lines, labelled("total", b.Value.format(pieces[len(pieces)-1].to)))
	}
	return tooltip(lines...)
}

const longestLabel = 40

// labelAxis puts label i at i, and names at most that many of them.
func labelAxis(axis *plot.Axis, labels []string, most int) {
	step := 1
	for len(labels) > step*max(most, 1) {
		step *= 2
	}
	var ticks plot.ConstantTicks
	for i := 0; i < len(labels); i += step {
		label := []rune(labels[i])
		if len(label) > longestLabel {
			label = append(label[:longestLabel-1], '…')
		}
		ticks = append(ticks, plot.Tick{Value: float64(i), Label: string(label)})
	}
	axis.Min = -0.5
	axis.Max = float64(len(labels)) - 0.5
	axis.Tick.Marker = ticks
}

// labelsAcross is how many of the labels fit side by side under a plot.
func labelsAcross(labels []string) int {
	const characters = 48
	longest := 0
	for _, label := range labels {
		longest = max(longest, min(len([]rune(label)), longestLabel))
	}
	return characters / (longest + 1)
}
