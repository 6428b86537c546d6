package page

import (
	"image/color"
	"io"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
)

// A Point that its axes cannot show (NaN, or 0 on a log scale) is left out.
type Point struct {
	X, Y      float64
	Low, High float64 // optional: an interval of Y, drawn as a whisker
	Note      string  // optional: shown with its values
}

// A Series is one curve. The first of a plot is drawn in black.
type Series struct {
	Name   string
	Points []Point
	NoLine bool
	Muted  bool // grey, whatever its place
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

const bandAlpha = 0x24

func (b LinePlot) write(w io.Writer) error {
	p := newPlot(b.X.Label, b.Y.Label)
	p.Add(newGrid())
	figure := Figure{Title: b.Title}
	for i, s := range b.Series {
		points := b.shown(s)
		for _, pt := range points {
			extend(&p.X, pt.X)
			extend(&p.Y, pt.Y)
		}
		if len(points) > 0 {
			entry := numberedEntry(i, s.Name, b.colour(i))
			entry.Line = true
			figure.Legend = append(figure.Legend, entry)
		}
	}
	if len(figure.Legend) == 0 {
		return nil
	}
	for i, band := range b.Bands {
		if band.Name != "" && b.firstBand(band.Name) == i {
			c := colour(band.Series)
			c.A = 2 * bandAlpha
			figure.Legend = append(figure.Legend, LegendEntry{Key: b.bandKey(band), Name: band.Name, Color: c})
		}
	}
	if b.Y.Reference != 0 {
		extend(&p.Y, b.Y.Reference)
	}
	b.X.apply(&p.X)
	b.Y.apply(&p.Y)
	return writePlot(w, figure, p, func(m *marks) {
		b.drawBands(m, p)
		if b.Y.Reference != 0 {
			m.printf(`<path class="reference" d="M%.2f,%.2fH%.2f"/>`, m.x(p.X.Min), m.y(b.Y.Reference), m.x(p.X.Max))
		}
		for i := range slices.Backward(b.Series) { // the first is drawn on top
			b.drawSeries(m, p, i)
		}
	})
}

func (b LinePlot) colour(series int) color.NRGBA {
	if b.Series[series].Muted {
		return palette[len(palette)-1]
	}
	return colour(series)
}

func extend(axis *plot.Axis, v float64) {
	axis.Min = min(axis.Min, v)
	axis.Max = max(axis.Max, v)
}

func (b LinePlot) shown(s Series) []Point {
	return slices.DeleteFunc(slices.Clone(s.Points), func(pt Point) bool {
		return !b.X.shows(pt.X) || !b.Y.shows(pt.Y)
	})
}

func (b LinePlot) firstBand(name string) int {
	return slices.IndexFunc(b.Bands, func(band Band) bool { return band.Name == name })
}

// bandKey is the same for the bands of one name.
func (b LinePlot) bandKey(band Band) string { return "band" + strconv.Itoa(b.firstBand(band.Name)) }

func (b LinePlot) drawBands(m *marks, p *plot.Plot) {
	for _, band := range b.Bands {
		from := max(band.From, p.X.Min)
		to := min(band.To, p.X.Max)
		if from >= to {
			continue
		}
		fill := colour(band.Series)
		fill.A = bandAlpha
		m.printf(`<rect data-series="%s" fill="%s" %s/>`, b.bandKey(band), hex(fill), m.box(from, p.Y.Min, to, p.Y.Max))
	}
}

func (b LinePlot) drawSeries(m *marks, p *plot.Plot, index int) {
	s := b.Series[index]
	points := b.shown(s)
	m.printf(`<g data-series="%d" fill="%s" stroke="%[2]s">`, index, hex(b.colour(index)))
	if !s.NoLine {
		m.printf(`<polyline class="curve" points="`)
		for _, pt := range points {
			m.printf("%.2f,%.2f ", m.x(pt.X), m.y(pt.Y))
		}
		m.printf(`"/>`)
	}
	for _, pt := range points {
		if pt.Low < pt.High { // a wide interval ends at the plot's edge, so that it does not flatten the curves
			m.printf(`<path class="interval" d="M%.2f,%.2fV%.2f"/>`,
				m.x(pt.X), m.y(max(pt.Low, p.Y.Min)), m.y(min(pt.High, p.Y.Max)))
		}
		text := tooltip(s.Name, labelled(b.X.Label, b.X.format(pt.X)), labelled(b.Y.Label, b.Y.format(pt.Y)), pt.Note)
		m.printf(`<circle class="point" cx="%.2f" cy="%.2f" r="2">%s</circle>`, m.x(pt.X), m.y(pt.Y), text)
	}
	m.printf("</g>\n")
}
