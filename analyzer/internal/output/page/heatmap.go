package page

import (
	"image/color"
	"io"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A Heatmap shades a matrix, its first row on top. Past 64 rows or columns it
// shows the mean of square blocks, and says so. With no cell it draws nothing.
type Heatmap struct {
	Title               string
	RowAxis, ColumnAxis string
	Rows, Columns       []string
	At                  func(row, column int) float64 // not negative; NaN is left blank
	Show                func(float64) string          // optional: spells a value in the legend
}

// shades run from light to dark, in equal steps of value.
var shades = []color.NRGBA{
	{0xe3, 0xee, 0xf8, 0xff}, {0xb5, 0xd3, 0xea, 0xff}, {0x7c, 0xb3, 0xda, 0xff},
	{0x44, 0x8f, 0xc6, 0xff}, {0x1a, 0x66, 0xa8, 0xff}, {0x0a, 0x3a, 0x70, 0xff},
}

// heatGrid is a Heatmap reduced to what can be seen.
type heatGrid struct {
	means                [][]float64
	block, rows, columns int
	top                  float64
}

func (b Heatmap) write(w io.Writer) error {
	if len(b.Rows) == 0 || len(b.Columns) == 0 {
		return nil
	}
	grid := b.reduce()
	p := newPlot(b.ColumnAxis, b.RowAxis)
	p.Add(grid)
	labelAxis(&p.X, b.Columns, labelsAcross(b.Columns))
	labelAxis(&p.Y, b.Rows, 16)
	p.Y.Scale = plot.InvertedScale{Normalizer: plot.LinearScale{}}
	if b.Show == nil {
		b.Show = func(v float64) string { return strconv.FormatFloat(v, 'g', 3, 64) }
	}
	var legend []legendEntry
	for i, shade := range shades {
		if i == 0 || grid.top > 0 {
			upTo := grid.top * float64(i+1) / float64(len(shades))
			legend = append(legend, newLegendEntry("≤ "+b.Show(upTo), "area", shade))
		}
	}
	if side := strconv.Itoa(grid.block); grid.block > 1 {
		b.Title += " (means of " + side + " × " + side + " blocks)"
	}
	return writeFigure(w, b.Title, p, legend)
}

func (b Heatmap) reduce() heatGrid {
	const most = 64
	g := heatGrid{rows: len(b.Rows), columns: len(b.Columns)}
	g.block = (max(g.rows, g.columns) + most - 1) / most
	for top := 0; top < g.rows; top += g.block {
		var line []float64
		for left := 0; left < g.columns; left += g.block {
			var sum, n float64
			for row := top; row < min(top+g.block, g.rows); row++ {
				for column := left; column < min(left+g.block, g.columns); column++ {
					if v := b.At(row, column); v >= 0 && !math.IsInf(v, 0) {
						sum += v
						n++
					}
				}
			}
			line = append(line, sum/n)
			if n > 0 {
				g.top = max(g.top, sum/n)
			}
		}
		g.means = append(g.means, line)
	}
	return g
}

// Plot draws one path for each shade, which keeps the SVG small.
func (g heatGrid) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	left := func(j int) vg.Length { return x(float64(min(j*g.block, g.columns)) - 0.5) }
	top := func(i int) vg.Length { return y(float64(min(i*g.block, g.rows)) - 0.5) }
	paths := make([]vg.Path, len(shades))
	for i, line := range g.means {
		for j, v := range line {
			if math.IsNaN(v) {
				continue
			}
			shade := 0
			if v > 0 {
				shade = min(max(int(math.Ceil(v/g.top*float64(len(shades))))-1, 0), len(shades)-1)
			}
			addRectangle(&paths[shade], left(j), top(i), left(j+1), top(i+1))
		}
	}
	for i, path := range paths {
		c.SetColor(shades[i])
		c.Fill(path)
	}
}
