package page

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/output/page/pagetest"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
)

func TestTextStaysText(t *testing.T) {
	const evil = `</svg><b>x</b><script>1</script>`
	rows := [][]table.Cell{{table.Text(evil)}, {table.Text("second")}}
	p := Page{Title: evil, Blocks: []Block{
		Heading(evil), Paragraph(evil), Code(evil), List{evil}, Callout{Bad, evil, evil}, Facts{{evil, evil, evil}},
		Details{evil, []Block{Table{table.New("t", []table.Column{{Name: evil}}, rows), 1}}},
		SideBySide{LinePlot{
			Title: evil, X: Axis{Label: evil, Scale: Log2},
			Series: []Series{{Name: evil, Points: []Point{{X: 0, Y: 1}, {X: 8, Y: 2, Note: evil}, {X: 16, Y: math.NaN()}}}},
			Bands:  []Band{{Name: evil, From: 0, To: math.Inf(1)}},
		}},
	}}
	path := filepath.Join(t.TempDir(), "page.html")
	require.NoError(t, output.NewWriter().Write(path, p.Write))

	view := pagetest.Open(t, path)
	assert.Equal(t, evil, view.Title)
	assert.Equal(t, 1, view.Drawings)
	assert.GreaterOrEqual(t, strings.Count(view.Text, evil), 16)
	assert.Contains(t, view.Text, "1 more not shown")
	assert.NotContains(t, view.Text, "second")
}
