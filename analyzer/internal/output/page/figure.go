package page

import (
	"fmt"
	"html/template"
	"image/color"
	"io"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// palette is Okabe and Ito's, which colour-blind readers can tell apart,
// after a near-black for the baseline.
var palette = []color.NRGBA{
	{0x1c, 0x24, 0x30, 0xff}, {0x00, 0x72, 0xb2, 0xff}, {0xd5, 0x5e, 0x00, 0xff}, {0x00, 0x9e, 0x73, 0xff},
	{0xcc, 0x79, 0xa7, 0xff}, {0xe6, 0x9f, 0x00, 0xff}, {0x56, 0xb4, 0xe9, 0xff}, {0x8c, 0x6d, 0x31, 0xff},
	{0x7b, 0x4f, 0xc4, 0xff}, {0x8a, 0x94, 0xa0, 0xff},
}

func colour(i int) color.NRGBA { return palette[i%len(palette)] }

type legendEntry struct {
	Name, Class string
	Color       template.CSS
}

func newLegendEntry(name, class string, c color.NRGBA) legendEntry {
	digits := fmt.Sprintf("#%02x%02x%02x%02x", c.R, c.G, c.B, c.A)
	return legendEntry{name, class, template.CSS(digits)} //nolint:gosec // only digits
}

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

// writeFigure keeps the title and the legend in HTML, where they wrap and
// never cover the data.
func writeFigure(w io.Writer, title string, p *plot.Plot, legend []legendEntry) error {
	canvas := vgsvg.New(500, 290)
	p.Draw(draw.Crop(draw.New(canvas), 2, -6, 2, -6))
	var svg strings.Builder
	if _, err := canvas.WriteTo(&svg); err != nil {
		return err
	}
	_, element, _ := strings.Cut(svg.String(), "<svg")
	return templates.ExecuteTemplate(w, "figure", struct {
		Title  string
		SVG    template.HTML
		Legend []legendEntry
	}{title, template.HTML(`<svg role="img"` + element), legend}) //nolint:gosec // vgsvg escapes text
}
