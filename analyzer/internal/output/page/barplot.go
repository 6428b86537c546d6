package page

import (
	"io"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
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
	labels, values := &p.X, &p.Y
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
	p.Add(grid, b)
	labelAxis(labels, b.Labels, most)
	values.Min = 0
	values.Max = 0
	b.stack(func(_, _ int, _, to float64) { values.Max = max(values.Max, to) })
	if values.Max == 0 {
		values.Max = 1
	}
	b.Value.Scale = Linear
	b.Value.apply(values)

	var legend []legendEntry
	for i, s := range b.Series {
		if s.Name != "" {
			legend = append(legend, newLegendEntry(s.Name, "area", colour(i+1)))
		}
	}
	return writeFigure(w, b.Title, p, legend)
}

func (b BarPlot) stack(piece func(bar, series int, from, to float64)) {
	for bar := range b.Labels {
		from := 0.0
		for i, s := range b.Series {
			if bar < len(s.Values) && s.Values[bar] > 0 && !math.IsInf(s.Values[bar], 0) {
				piece(bar, i, from, from+s.Values[bar])
				from += s.Values[bar]
			}
		}
	}
}

// Plot implements plot.Plotter. gonum's own bars have a width in points,
// which does not follow their number.
func (b BarPlot) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	half := 0.38
	if len(b.Labels) > 100 { // gaps under a pixel only shimmer
		half = 0.5
	}
	paths := make([]vg.Path, len(b.Series))
	b.stack(func(bar, series int, from, to float64) {
		at := float64(bar)
		if b.Horizontal {
			addRectangle(&paths[series], x(from), y(at-half), x(to), y(at+half))
		} else {
			addRectangle(&paths[series], x(at-half), y(from), x(at+half), y(to))
		}
	})
	for i, path := range paths {
		c.SetColor(colour(i + 1))
		c.Fill(path)
	}
}

func addRectangle(path *vg.Path, x0, y0, x1, y1 vg.Length) {
	path.Move(vg.Point{X: x0, Y: y0})
	path.Line(vg.Point{X: x1, Y: y0})
	path.Line(vg.Point{X: x1, Y: y1})
	path.Line(vg.Point{X: x0, Y: y1})
	path.Close()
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
