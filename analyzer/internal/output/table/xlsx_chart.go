package table

import (
	"fmt"
	"slices"

	"github.com/xuri/excelize/v2"
)

// A Chart draws columns of its own sheet as stacked bars, one for each row. An empty table has none.
type Chart struct {
	Title   string
	X       string   // the column of labels
	Y       []string // a column for each series
	YLabel  string
	MaxRows int // if set, only the first rows are drawn
}

var chartColours = []string{"0072B2", "D55E00", "009E73", "CC79A7", "E69F00", "8A94A0"}

// addCharts puts charts under a short table and beside a long one, where they
// are seen without scrolling far.
func (b *workbook) addCharts(s Sheet, l layout, p part) error {
	const shortTable, rowsPerChart = 24, 20
	if p.rows == 0 {
		return nil
	}
	column := s.Keys
	row := p.rows + 2
	if l.rows > shortTable && len(p.columns)+1 < b.limits.columns {
		column = len(p.columns) + 1
		row = 1
	}
	for i, c := range s.Charts {
		chart, err := c.build(s, p)
		if err != nil {
			return err
		}
		if err := b.file.AddChart(p.name, cellName(column, row+i*rowsPerChart), chart); err != nil {
			return err
		}
	}
	return nil
}

func (c Chart) build(s Sheet, p part) (*excelize.Chart, error) {
	rows := p.rows
	if c.MaxRows > 0 {
		rows = min(rows, c.MaxRows)
	}
	var missing error
	cells := func(name string, from, to int) string {
		i := slices.IndexFunc(p.columns, func(i int) bool { return s.Columns[i].Name == name })
		letters, err := excelize.ColumnNumberToName(i + 1)
		if err != nil {
			missing = fmt.Errorf("chart %q: no column %q", c.Title, name)
		}
		return fmt.Sprintf("'%s'!$%s$%d:$%[2]s$%[4]d", p.name, letters, from+1, to+1)
	}
	title := func(text string, size float64) excelize.ChartTitle {
		if text == "" {
			return excelize.ChartTitle{}
		}
		return excelize.ChartTitle{
			Paragraph: []excelize.RichTextRun{{Text: text, Font: &excelize.Font{Size: size, Color: "1C2430"}}},
		}
	}
	ink := excelize.Font{Color: "1C2430"}
	chart := &excelize.Chart{
		Type:       excelize.ColStacked,
		Title:      title(c.Title, 13),
		Dimension:  excelize.ChartDimension{Width: 720, Height: 360},
		Format:     excelize.GraphicOptions{Positioning: "oneCell"},
		Legend:     excelize.ChartLegend{Position: "bottom"},
		VaryColors: new(false),
		XAxis:      excelize.ChartAxis{Title: title(c.X, 10), Font: ink},
		YAxis:      excelize.ChartAxis{Title: title(c.YLabel, 10), Font: ink, MajorGridLines: true, Minimum: new(0.0)},
	}
	if len(c.Y) == 1 {
		chart.Legend.Position = "none"
	}
	for i, y := range c.Y {
		fill := excelize.Fill{Type: "pattern", Pattern: 1, Color: []string{chartColours[i%len(chartColours)]}}
		chart.Series = append(chart.Series, excelize.ChartSeries{
			Name: cells(y, 0, 0), Categories: cells(c.X, 1, rows), Values: cells(y, 1, rows), Fill: fill,
		})
	}
	return chart, missing
}
