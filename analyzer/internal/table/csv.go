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
		for i := range t.Columns {
			if i > 0 {
				buf = append(buf, ',')
			}
			if i < len(row) && row[i].IsNumber() {
				buf = row[i].appendNumber(buf)
			} else if i < len(row) {
				buf = appendCSVText(buf, row[i].text)
			}
		}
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
