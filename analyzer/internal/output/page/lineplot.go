package page

import (
	"io"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Scale is how an Axis spaces its values.
type Scale int

// Log2 suits message sizes.
const (
	Linear Scale = iota
	Log2
	Log10
)

// An Axis of a LinePlot.
type Axis struct {
	Label    string
	Scale    Scale
	FromZero bool
	Show     func(float64) string // optional: spells a tick
}

// A Point that its axes cannot show (NaN, or 0 on a log scale) is left out.
type Point struct{ X, Y float64 }

// A Series is one curve. The first of a plot is drawn in black.
type Series struct {
	Name   string
	Points []Point
	NoLine bool
}

// A Band shades a range of X in the colour of the series with that index.
type Band struct {
	Name     string
	From, To float64
	Series   int
}

// A LinePlot draws curves over shaded ranges. With no point it draws nothing.
type LinePlot struct {
	Title  string
	X, Y   Axis
	Series []Series
	Bands  []Band
}

func (b LinePlot) write(w io.Writer) error {
	p := newPlot(b.X.Label, b.Y.Label)
	p.Add(bands(b.Bands), newGrid())
	var legend []legendEntry
	for i, s := range slices.Backward(b.Series) { // the first is drawn on top
		var xys plotter.XYs
		for _, pt := range s.Points {
			if b.X.shows(pt.X) && b.Y.shows(pt.Y) {
				xys = append(xys, plotter.XY(pt))
			}
		}
		if len(xys) == 0 {
			continue
		}
		line, dots, err := plotter.NewLinePoints(xys)
		if err != nil {
			return err
		}
		line.Color = colour(i)
		line.Width = 1.4
		dots.Color = colour(i)
		dots.Shape = draw.CircleGlyph{}
		dots.Radius = 2
		p.Add(dots)
		if !s.NoLine {
			p.Add(line)
		}
		legend = slices.Insert(legend, 0, newLegendEntry(s.Name, "line", colour(i)))
	}
	if len(legend) == 0 {
		return nil
	}
	named := map[string]bool{"": true}
	for _, band := range b.Bands {
		if !named[band.Name] {
			named[band.Name] = true
			c := colour(band.Series)
			c.A = 2 * bandAlpha
			legend = append(legend, newLegendEntry(band.Name, "area", c))
		}
	}
	b.X.apply(&p.X)
	b.Y.apply(&p.Y)
	return writeFigure(w, b.Title, p, legend)
}

func (a Axis) shows(v float64) bool {
	return !math.IsNaN(v) && !math.IsInf(v, 0) && (a.Scale == Linear || v > 0)
}

func (a Axis) apply(axis *plot.Axis) {
	if a.Scale == Linear {
		if a.FromZero {
			axis.Min = min(axis.Min, 0)
		}
		axis.Max += (axis.Max - axis.Min) / 25
	} else {
		axis.Scale = plot.LogScale{}
		axis.Min /= 1.5
		axis.Max *= 1.5
	}
	axis.Tick.Marker = plot.TickerFunc(a.ticks)
}

// ticks are round numbers: at most eight, whatever the range.
func (a Axis) ticks(low, high float64) (ticks []plot.Tick) {
	const most = 8
	add := func(v float64) {
		label := strconv.FormatFloat(v, 'g', 8, 64)
		if a.Show != nil {
			label = a.Show(v)
		}
		ticks = append(ticks, plot.Tick{Value: v, Label: label})
	}
	if a.Scale == Linear {
		step := math.Pow(10, math.Floor(math.Log10((high-low)/most)))
		for _, times := range []float64{2, 2.5, 2} {
			if (high-low)/step >= most {
				step *= times
			}
		}
		first := math.Ceil(low / step)
		for i := 0.0; i <= most && (first+i)*step <= high; i++ {
			add((first+i)*step + 0) // adding 0 turns -0 into 0
		}
		return ticks
	}
	base := 2.0
	if a.Scale == Log10 && high/low >= 100 {
		base = 10
	}
	first := math.Ceil(math.Log(low) / math.Log(base))
	last := math.Floor(math.Log(high) / math.Log(base))
	step := max(1, math.Ceil((last-first+1)/most))
	for e := math.Ceil(first/step) * step; e <= last; e += step {
		add(math.Pow(base, e))
	}
	return ticks
}

const bandAlpha = 0x24

type bands []Band

func (bs bands) Plot(c draw.Canvas, p *plot.Plot) {
	x, _ := p.Transforms(&c)
	for _, b := range bs {
		from := max(b.From, p.X.Min)
		to := min(b.To, p.X.Max)
		if from >= to {
			continue
		}
		fill := colour(b.Series)
		fill.A = bandAlpha
		c.FillPolygon(fill, []vg.Point{
			{X: x(from), Y: c.Min.Y}, {X: x(to), Y: c.Min.Y}, {X: x(to), Y: c.Max.Y}, {X: x(from), Y: c.Max.Y},
		})
	}
}
