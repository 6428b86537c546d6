package table

import (
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// WriteTerminal writes aligned columns, numbers to the right. It holds the
// whole table, which is therefore one of a size that people read.
func WriteTerminal(w io.Writer, t Table) error {
	widths := make([]int, len(t.Columns))
	numeric := make([]bool, len(t.Columns))
	lines := [][]string{make([]string, len(t.Columns))}
	for i, col := range t.Columns {
		lines[0][i] = Printable(col.Name)
	}
	for row := range t.Rows {
		line := make([]string, len(t.Columns))
		for i, cell := range row {
			line[i] = Printable(t.Columns[i].Display(cell))
			numeric[i] = numeric[i] || cell.IsNumber()
		}
		lines = append(lines, line)
	}
	for _, line := range lines {
		for i, s := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(s))
		}
	}
	var out strings.Builder
	for _, line := range lines {
		for i, s := range line {
			pad := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(s))
			line[i] = s + pad
			if numeric[i] {
				line[i] = pad + s
			}
		}
		out.WriteString(strings.TrimRight(strings.Join(line, "  "), " ") + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// Printable makes text from an input safe for one line of a terminal.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t' || r == '\n':
			return ' '
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return utf8.RuneError
		}
		return r
	}, s)
}
