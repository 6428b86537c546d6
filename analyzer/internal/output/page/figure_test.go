package page

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/output/page/pagetest"
)

func TestFiguresAnswerTheReader(t *testing.T) {
	const markup = `</title><b>x</b>`
	stacked := []BarSeries{{"transfer", []float64{3, 0.001}}, {"wait", []float64{1.5, 0}}}
	p := Page{Blocks: []Block{
		LinePlot{Title: "lines", X: Axis{Label: "size", Scale: Log2}, Y: Axis{Label: "GB/s"}, Series: []Series{
			{Name: "ring", Points: []Point{{X: 1024, Y: 1.23456}, {X: 1 << 24, Y: 40}}},
			{Name: markup, Points: []Point{{X: 1024, Y: 1.24, Note: "unclear"}, {X: 1 << 24, Y: 80}}},
		}, Bands: []Band{{Name: "rule", From: 2048, To: 4096}, {Name: "rule", From: 8192, To: 16384}}},
		BarPlot{LabelAxis: "rank", Labels: []string{"0", "1"}, Series: stacked},
		BarPlot{Labels: []string{"a", "b"}, Series: stacked, Horizontal: true},
		Heatmap{
			RowAxis: "from", ColumnAxis: "to", Rows: numbered(65), Columns: numbered(2),
			At: func(row, column int) float64 { return float64(row + column) },
		},
	}}
	path := filepath.Join(t.TempDir(), "page.html")
	require.NoError(t, output.NewWriter().Write(path, p.Write))
	tab := pagetest.Load(t, path)

	lines := tab.Figure(0)
	ring := "ring\nsize: 1024\nGB/s: 1.235"
	other := markup + "\nsize: 1024\nGB/s: 1.24\nunclear"
	assert.Equal(t, "ring\nsize: 16777216\nGB/s: 40", lines.PointAt(`[data-series="0"] circle:last-child`))
	assert.Equal(t, ring+"\n\n"+other, lines.PointAt("circle"), "points that lie on each other")
	assert.Empty(t, lines.PointAt("figcaption"))
	lines.Click(".legend label")
	assert.Equal(t, 2, lines.Drawn("circle"))
	assert.Equal(t, other, lines.PointAt("circle"), "a hidden series has no tooltip")
	tab.Press(" ")
	assert.Equal(t, 4, lines.Drawn("circle"), "the keyboard shows it again")
	assert.Equal(t, 2, lines.Drawn("rect[data-series]"))
	lines.Click(".legend li:last-child label")
	assert.Zero(t, lines.Drawn("rect[data-series]"), "all bands of one name")

	bars := tab.Figure(1)
	assert.Equal(t, "rank: 0\ntransfer: 3\nwait: 1.5\ntotal: 4.5", bars.PointAt(`[data-series="1"]`))
	assert.Contains(t, bars.PointAt("[data-stack]:last-of-type .lane"), "transfer: 0.001", "a bar too short to see")
	assert.Equal(t, 4, bars.Drawn("[data-series]"), "a legend acts on its own figure only")
	bars.Click(".legend label")
	assert.InDelta(t, bars.Box(".lane").Bottom, bars.Box(`[data-series="1"]`).Bottom, 0.1, "the rest stands on the axis")

	lying := tab.Figure(2)
	lying.Click(".legend label")
	assert.InDelta(t, lying.Box(".lane").Left, lying.Box(`[data-series="1"]`).Left, 0.1)

	assert.Equal(t, "from: 0 to 1\nto: 0 to 1\n1", tab.Figure(3).PointAt(".cells rect"))
}
