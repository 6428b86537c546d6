package table

import (
	"math"
	"strings"
	"unicode/utf8"
)

// A layout is how a table should look in a workbook.
type layout struct {
	rows        int
	columns     []columnLayout
	sharedWidth int // of the columns past fittedColumns
	headerLines int
}

type columnLayout struct {
	width  int    // in characters
	format string // of its numbers, if it has any
}

const (
	maxWidth     = 60
	maxLastWidth = 200 // a wide last column hides no other
	// Columns past these share one width, since excelize looks through all the
	// widths for each cell. Such tables have columns for each rank.
	fittedColumns = 96
	// filterButton is the room that a header loses to its filter.
	filterButton = 3
)

func measure(t Table) layout {
	type content struct {
		text              int
		largest           float64
		numbers, fraction bool
	}
	l := layout{headerLines: 1}
	seen := make([]content, len(t.Columns))
	for row := range t.Rows {
		l.rows++
		for i, c := range row {
			if c.IsNumber() {
				seen[i].largest = max(seen[i].largest, math.Abs(c.Number()))
				seen[i].numbers = true
				seen[i].fraction = seen[i].fraction || c.kind == kindFloat
			} else if len(c.text) > seen[i].text {
				seen[i].text = max(seen[i].text, utf8.RuneCountInString(c.text))
			}
		}
	}
	for i, col := range t.Columns {
		format, width := numberFormat(col, seen[i].largest, seen[i].fraction)
		width = max(width, seen[i].text, longestWord(col.Name)+filterButton, (len(col.Name)+1)/2+filterButton)
		width = min(width+2, maxLastWidth)
		if i < len(t.Columns)-1 {
			width = min(width, maxWidth)
		}
		if !seen[i].numbers {
			format = ""
		}
		if len(col.Name)+filterButton+2 > width {
			l.headerLines = max(l.headerLines, 2)
		}
		if i >= fittedColumns {
			l.sharedWidth = max(l.sharedWidth, min(width, maxWidth/2))
		}
		l.columns = append(l.columns, columnLayout{width, format})
	}
	return l
}

// numberFormat also returns the characters that the largest number takes.
func numberFormat(col Column, largest float64, fraction bool) (format string, width int) {
	decimals := col.Decimals
	if col.Show != nil {
		if strings.HasSuffix(col.Show(0.5), "%") {
			return "0.0%", len(col.Show(largest)) + 1
		}
		decimals = max(decimals, 2) // a unit that varies by cell is no format
	}
	digits := int(math.Log10(max(largest, 1))) + 1
	format = "#,##0"
	width = 1 + digits + (digits-1)/3
	if fraction && decimals > 0 {
		format += "." + strings.Repeat("0", decimals)
		width += 1 + decimals
	}
	return format, width
}

func longestWord(s string) (n int) {
	for word := range strings.FieldsSeq(s) {
		n = max(n, utf8.RuneCountInString(word))
	}
	return n
}

// headerHeight is in points.
func (l layout) headerHeight() float64 { return 2 + 15*float64(l.headerLines) }
