package table

import (
	"io"
	"strings"
)

// WriteCSV writes a header and every digit of every row. Text that a
// spreadsheet would run as a formula gets a leading apostrophe.
func WriteCSV(w io.Writer, t Table) error {
	var buf []byte
	for i, col := range t.Columns {
		if i > 0 {
			buf = append(buf, ',')
		}
		buf = appendCSVText(buf, col.Name)
	}
	buf = append(buf, '\n')
	for row := range t.Rows {
		commas := 0
		for i := range min(len(row), len(t.Columns)) {
			// A sheet with columns for each rank is mostly empty.
			if c := &row[i]; c.kind != KindEmpty {
				if buf, commas = appendCommas(buf, i-commas), i; c.kind == KindText {
					buf = appendCSVText(buf, c.text)
				} else {
					buf = c.appendNumber(buf)
				}
			}
		}
		buf = appendCommas(buf, len(t.Columns)-1-commas)
		if buf = append(buf, '\n'); len(buf) >= 64<<10 {
			if _, err := w.Write(buf); err != nil {
				return err
			}
			buf = buf[:0]
		}
	}
	_, err := w.Write(buf)
	return err
}

func appendCommas(b []byte, n int) []byte {
	const commas = ",,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,"
	for ; n > 0; n -= len(commas) {
		b = append(b, commas[:min(n, len(commas))]...)
	}
	return b
}

func appendCSVText(b []byte, s string) []byte {
	if s == "" {
		return b
	}
	if strings.IndexByte("=+-@\t\r", s[0]) >= 0 {
		s = "'" + s
	}
	if !strings.ContainsAny(s, ",\"\r\n") {
		return append(b, s...)
	}
	return append(append(append(b, '"'), strings.ReplaceAll(s, `"`, `""`)...), '"')
}
