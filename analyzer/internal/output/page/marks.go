package page

import (
	"fmt"
	"html"
	"image/color"
	"io"
	"math"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const (
	plotWidth  = 500
	plotHeight = 290
)

// newPlot starts a plot in the pages' look.
func newPlot(xLabel, yLabel string) *plot.Plot {
	p := plot.New()
	p.X.Label.Text = xLabel
	p.Y.Label.Text = yLabel
	grey := color.Gray{Y: 0x99}
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font.Variant = "Sans"
		axis.Label.TextStyle.Font.Size = 11
		axis.Tick.Label.Font.Variant = "Sans"
		axis.Tick.Label.Font.Size = 10
		axis.Color = grey
		axis.Tick.Color = grey
		axis.Padding = 4
		axis.Label.Padding = 4
	}
	return p
}

func newGrid() *plotter.Grid {
	grid := plotter.NewGrid()
	grid.Vertical.Color = color.Gray{Y: 0xe8}
	grid.Horizontal.Color = color.Gray{Y: 0xe8}
	return grid
}

// marks is the SVG of a plot's data. gonum draws the axes and the grid under it, but cannot
// give a shape the text and the series that a Figure needs.
type marks struct {
	strings.Builder
	x, y func(float64) float64 // from a value to its place in the SVG
}

func (m *marks) printf(format string, args ...any) { fmt.Fprintf(m, format, args...) }

// box is the attributes of a rectangle between two corners, given as values.
func (m *marks) box(x0, y0, x1, y1 float64) string {
	return fmt.Sprintf(`x="%.2f" y="%.2f" width="%.2f" height="%.2f"`,
		min(m.x(x0), m.x(x1)), min(m.y(y0), m.y(y1)), math.Abs(m.x(x1)-m.x(x0)), math.Abs(m.y(y1)-m.y(y0)))
}

// tooltip is the element that holds a mark's text. Empty lines are left out.
func tooltip(lines ...string) string {
	var kept []string
	for _, line := range lines {
		if line != "" {
			kept = append(kept, html.EscapeString(line))
		}
	}
	return "<title>" + strings.Join(kept, "\n") + "</title>"
}

// labelled is a line of a tooltip.
func labelled(label, value string) string {
	if label == "" {
		return value
	}
	return label + ": " + value
}

// writePlot writes a figure of the plot's axes, with the marks that drawData makes.
func writePlot(w io.Writer, figure Figure, p *plot.Plot, drawData func(*marks)) error {
	canvas := vgsvg.New(plotWidth, plotHeight)
	area := draw.Crop(draw.New(canvas), 2, -6, 2, -6)
	p.Draw(area)
	var document strings.Builder
	if _, err := canvas.WriteTo(&document); err != nil {
		return err
	}
	_, axes, _ := strings.Cut(document.String(), "<svg")
	axes = strings.TrimSuffix(axes, "</svg>\n")

	dataArea := p.DataCanvas(area)
	toX, toY := p.Transforms(&dataArea)
	data := &marks{
		x: func(v float64) float64 { return toX(v).Points() },
		y: func(v float64) float64 { return plotHeight - toY(v).Points() },
	}
	drawData(data)
	figure.SVG = Drawing(`<svg role="img"` + axes + data.String() + "</svg>")
	return figure.write(w)
}
