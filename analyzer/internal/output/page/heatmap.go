package page

import (
	"image/color"
	"io"
	"math"
	"strconv"

	"gonum.org/v1/plot"
)

// A Heatmap shades a matrix, its first row on top. Past 64 rows or columns it
// shows the mean of square blocks, and says so. With no cell it draws nothing.
type Heatmap struct {
	Title               string
	RowAxis, ColumnAxis string
	Rows, Columns       []string
	At                  func(row, column int) float64 // not negative; NaN is left blank
	Show                func(float64) string          // optional: spells a value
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
	labelAxis(&p.X, b.Columns, labelsAcross(b.Columns))
	labelAxis(&p.Y, b.Rows, 16)
	p.Y.Scale = plot.InvertedScale{Normalizer: plot.LinearScale{}}
	if b.Show == nil {
		b.Show = formatValue
	}
	figure := Figure{Title: b.Title}
	for i, shade := range shades {
		if i == 0 || grid.top > 0 {
			upTo := grid.top * float64(i+1) / float64(len(shades))
			figure.Legend = append(figure.Legend, numberedEntry(i, "≤ "+b.Show(upTo), shade))
		}
	}
	if side := strconv.Itoa(grid.block); grid.block > 1 {
		figure.Title += " (means of " + side + " × " + side + " blocks)"
	}
	return writePlot(w, figure, p, func(m *marks) { b.drawCells(m, grid) })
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

// drawCells makes a series of each shade.
func (b Heatmap) drawCells(m *marks, g heatGrid) {
	for shade, fill := range shades {
		m.printf(`<g class="cells" data-series="%d" fill="%s">`, shade, hex(fill))
		for i, line := range g.means {
			for j, v := range line {
				if !math.IsNaN(v) && g.shade(v) == shade {
					b.drawCell(m, g, i, j)
				}
			}
		}
		m.printf("</g>\n")
	}
}

func (b Heatmap) drawCell(m *marks, g heatGrid, i, j int) {
	top := i * g.block
	left := j * g.block
	bottom := min(top+g.block, g.rows)
	right := min(left+g.block, g.columns)
	box := m.box(float64(left)-0.5, float64(top)-0.5, float64(right)-0.5, float64(bottom)-0.5)
	m.printf("<rect %s>%s</rect>", box, tooltip(
		labelled(b.RowAxis, firstToLast(b.Rows[top:bottom])),
		labelled(b.ColumnAxis, firstToLast(b.Columns[left:right])),
		b.Show(g.means[i][j])))
}

func (g heatGrid) shade(v float64) int {
	if v == 0 {
		return 0
	}
	step := int(math.Ceil(v / g.top * float64(len(shades))))
	return min(max(step-1, 0), len(shades)-1)
}

func firstToLast(labels []string) string {
	if len(labels) == 1 {
		return labels[0]
	}
	return labels[0] + " to " + labels[len(labels)-1]
}
