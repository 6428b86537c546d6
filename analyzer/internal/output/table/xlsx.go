package table

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf16"

	"github.com/klauspost/compress/flate"
	"github.com/xuri/excelize/v2"
)

// A Sheet is a table in a workbook.
type Sheet struct {
	Table
	// Keys is how many leading columns identify a row. They stay in view, and
	// are repeated on every part of a table too wide for one sheet.
	Keys   int
	Charts []Chart
}

// excelLimits are the rows (with the header) and columns of a sheet, and the
// UTF-16 units of a cell.
var excelLimits = limits{excelize.TotalRows, excelize.MaxColumns, excelize.TotalCellChars}

type limits struct{ rows, columns, text int }

// WriteXLSX writes a workbook with frozen headers, filters, fitted widths and
// number formats. A table past Excel's limits continues on further sheets, and
// text past them ends in a mark; the notes, which are for the user, say where.
func WriteXLSX(w io.Writer, sheets ...Sheet) (notes []string, err error) {
	return writeXLSX(w, excelLimits, sheets)
}

type workbook struct {
	file   *excelize.File
	limits limits
	styles map[styleKey]int
	opened bool            // the sheet that a new file comes with is in use
	taken  map[string]bool // sheet names, in lower case
	notes  []string
}

func writeXLSX(w io.Writer, l limits, sheets []Sheet) (notes []string, err error) {
	b := workbook{file: excelize.NewFile(), limits: l, styles: map[styleKey]int{}, taken: map[string]bool{}}
	defer func() { err = errors.Join(err, b.file.Close()) }()
	b.file.SetZipWriter(func(io.Writer) excelize.ZipWriter {
		// Straight to w, past the buffer in which excelize would hold the whole
		// file. The standard deflate would take as long as making the sheets.
		z := zip.NewWriter(w)
		z.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) {
			return flate.NewWriter(w, flate.DefaultCompression)
		})
		return z
	})
	for _, s := range sheets {
		if err := b.add(s); err != nil {
			return nil, fmt.Errorf("sheet %s: %w", s.Name, err)
		}
	}
	return b.notes, b.file.Write(w)
}

// A part is as much of a table as fits one sheet.
type part struct {
	name        string
	columns     []int
	first, rows int
}

func (b *workbook) add(s Sheet) error {
	s.Keys = min(s.Keys, len(s.Columns), b.limits.columns/2)
	l := measure(s.Table)
	parts := b.split(s, l.rows)
	cut := 0
	for i, p := range parts {
		if i > 0 {
			s.Charts = nil
		}
		n, err := b.writePart(s, l, p)
		if err != nil {
			return err
		}
		cut += n
	}
	if len(parts) > 1 {
		const text = "%s has %d rows and %d columns, more than one sheet holds: it continues on the sheets up to %q"
		b.notes = append(b.notes, fmt.Sprintf(text, s.Name, l.rows, len(s.Columns), parts[len(parts)-1].name))
	}
	if cut > 0 {
		const text = "%s: text past Excel's %d characters a cell is cut, and marked %q (cells cut: %d); " +
			"CSV output keeps all of it"
		b.notes = append(b.notes, fmt.Sprintf(text, s.Name, b.limits.text, cutMark, cut))
	}
	return nil
}

func (b *workbook) split(s Sheet, rows int) (parts []part) {
	for from := s.Keys; from == s.Keys || from < len(s.Columns); from += b.limits.columns - s.Keys {
		var columns []int
		for i := range s.Keys {
			columns = append(columns, i)
		}
		for i := from; i < len(s.Columns) && len(columns) < b.limits.columns; i++ {
			columns = append(columns, i)
		}
		for first := 0; first == 0 || first < rows; first += b.limits.rows - 1 {
			parts = append(parts, part{b.claimName(s.Name), columns, first, min(rows-first, b.limits.rows-1)})
		}
	}
	return parts
}

// claimName returns the nearest name that Excel accepts and no sheet has.
func (b *workbook) claimName(wanted string) string {
	wanted = strings.Map(func(r rune) rune {
		if r < ' ' || strings.ContainsRune(`:\/?*[]'`, r) {
			return '_'
		}
		return r
	}, wanted)
	if wanted == "" {
		wanted = "table"
	}
	name := firstUnits(wanted, excelize.MaxSheetNameLength)
	for n := 2; b.taken[strings.ToLower(name)]; n++ {
		suffix := fmt.Sprintf(" (%d)", n)
		name = firstUnits(wanted, excelize.MaxSheetNameLength-len(suffix)) + suffix
	}
	b.taken[strings.ToLower(name)] = true
	return name
}

// firstUnits returns as much of s as takes n UTF-16 units, which Excel counts.
func firstUnits(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for i, r := range s {
		n -= utf16.RuneLen(r)
		if n < 0 {
			return s[:i]
		}
	}
	return s
}

const cutMark = "[cut]"

// writePart returns how many cells it had to cut.
func (b *workbook) writePart(s Sheet, l layout, p part) (cut int, err error) {
	out, err := b.startPart(s, l, p)
	if err != nil {
		return 0, err
	}
	text := func(t string) string {
		if firstUnits(t, b.limits.text) == t {
			return t
		}
		cut++
		return firstUnits(t, b.limits.text-len(cutMark)) + cutMark
	}
	values := make([]any, len(p.columns))
	styles := make([]int, len(p.columns))
	for i, c := range p.columns {
		header, err := b.style(styleKey{true, l.columns[c].format})
		if err != nil {
			return 0, err
		}
		if styles[i], err = b.style(styleKey{false, l.columns[c].format}); err != nil {
			return 0, err
		}
		values[i] = excelize.Cell{StyleID: header, Value: text(s.Columns[c].Name)}
	}
	if err := out.SetRow("A1", values, excelize.RowOpts{Height: l.headerHeight()}); err != nil {
		return 0, err
	}
	n := -p.first
	for row := range s.Rows {
		n++
		if n <= 0 {
			continue
		}
		if n > p.rows {
			break
		}
		for i, c := range p.columns {
			switch {
			case c >= len(row) || row[c].kind == kindEmpty:
				values[i] = nil
			case row[c].kind == kindText:
				values[i] = text(row[c].text)
			default:
				values[i] = excelize.Cell{StyleID: styles[i], Value: row[c].Number()}
			}
		}
		if err := out.SetRow(cellName(0, n), values); err != nil {
			return 0, err
		}
	}
	return cut, out.Flush()
}

// startPart makes the sheet, with everything but its cells.
func (b *workbook) startPart(s Sheet, l layout, p part) (*excelize.StreamWriter, error) {
	var err error
	if !b.opened {
		b.opened = true
		err = b.file.SetSheetName(b.file.GetSheetName(0), p.name)
	} else {
		_, err = b.file.NewSheet(p.name)
	}
	if err != nil {
		return nil, err
	}
	if len(p.columns) > 0 {
		if err := b.file.AutoFilter(p.name, "A1:"+cellName(len(p.columns)-1, p.rows), nil); err != nil {
			return nil, err
		}
	}
	if len(p.columns) > fittedColumns {
		sizes := excelize.SheetPropsOptions{DefaultColWidth: new(float64(l.sharedWidth)), DefaultRowHeight: new(15.0)}
		if err := b.file.SetSheetProps(p.name, &sizes); err != nil {
			return nil, err
		}
	}
	out, err := b.file.NewStreamWriter(p.name)
	if err != nil {
		return nil, err
	}
	for i, c := range p.columns[:min(len(p.columns), fittedColumns)] {
		if err := out.SetColWidth(i+1, i+1, float64(l.columns[c].width)); err != nil {
			return nil, err
		}
	}
	panes := excelize.Panes{
		Freeze: true, XSplit: s.Keys, YSplit: 1, TopLeftCell: cellName(s.Keys, 1), ActivePane: "bottomLeft",
	}
	if s.Keys > 0 {
		panes.ActivePane = "bottomRight"
	}
	if err := out.SetPanes(&panes); err != nil {
		return nil, err
	}
	return out, b.addCharts(s, l, p)
}

// A styleKey has no format for a column of text.
type styleKey struct {
	header bool
	format string
}

// style indents numbers, which would otherwise touch the text beside them.
func (b *workbook) style(key styleKey) (id int, err error) {
	if id, ok := b.styles[key]; ok {
		return id, nil
	}
	s := &excelize.Style{Alignment: &excelize.Alignment{}}
	if key.format != "" {
		s.CustomNumFmt = &key.format
		s.Alignment = &excelize.Alignment{Horizontal: "right", Indent: 1}
	}
	if key.header {
		s.Font = &excelize.Font{Bold: true, Family: "Calibri", Size: 11}
		s.Fill = excelize.Fill{Type: "pattern", Pattern: 1, Color: []string{"DDE6F0"}}
		s.Alignment.WrapText = true
		s.Alignment.Vertical = "top"
		s.Alignment.Indent *= 2 // past the filter's button
	}
	b.styles[key], err = b.file.NewStyle(s)
	return b.styles[key], err
}

// cellName counts from 0, the header being row 0.
func cellName(column, row int) string {
	name, _ := excelize.CoordinatesToCellName(column+1, row+1) // parts are within the limits
	return name
}
