package page

import (
	"math"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/output/page/pagetest"
)

func numbered(n int) (labels []string) {
	for i := range n {
		labels = append(labels, strconv.Itoa(i))
	}
	return labels
}

func TestBarsAndHeatmapsInABrowser(t *testing.T) {
	const evil = `</svg><b>x</b>`
	series := []BarSeries{{evil, []float64{3, math.NaN(), 1}}, {"wait", []float64{1, 2}}}
	p := Page{Blocks: []Block{SideBySide{
		BarPlot{Title: evil, Labels: []string{evil, "b", "c"}, Series: series, Horizontal: true},
		BarPlot{Labels: numbered(16), Series: series},
		BarPlot{Labels: []string{"nothing"}},
		BarPlot{Title: "absent"},
		Heatmap{Rows: []string{evil, "b"}, Columns: []string{evil}, At: func(r, _ int) float64 { return float64(r) }},
		Heatmap{Rows: numbered(1000), Columns: numbered(1000), At: func(r, c int) float64 { return float64(r + 2*c) }},
	}}}
	path := filepath.Join(t.TempDir(), "page.html")
	require.NoError(t, output.NewWriter().Write(path, p.Write))

	view := pagetest.Open(t, path)
	assert.Equal(t, 5, view.Drawings)
	assert.Contains(t, view.Text, "means of 16 × 16 blocks")
	assert.NotContains(t, view.Text, "absent")
}

func TestHeatmapBlocksIgnoreBlanks(t *testing.T) {
	g := Heatmap{Rows: numbered(65), Columns: numbered(2), At: func(r, c int) float64 {
		if c == 1 {
			return math.NaN()
		}
		return float64(r)
	}}.reduce()
	assert.Equal(t, []float64{0.5}, g.means[0])
	assert.Equal(t, []float64{64}, g.means[32])
}
