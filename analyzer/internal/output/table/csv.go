package table

import (
	"encoding/csv"
	"io"
	"strings"
)

// WriteCSV writes a header and every digit of every row. Text that a
// spreadsheet would run as a formula gets a leading apostrophe.
func WriteCSV(w io.Writer, t Table) error {
	out := csv.NewWriter(w)
	record := make([]string, len(t.Columns))
	for i, column := range t.Columns {
		record[i] = csvText(Text(column.Name))
	}
	_ = out.Write(record) // Error reports it
	for row := range t.Rows {
		clear(record)
		for i := range min(len(row), len(record)) {
			record[i] = csvText(row[i])
		}
		if err := out.Write(record); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

func csvText(c Cell) string {
	if c.text != "" && strings.IndexByte("=+-@\t\r", c.text[0]) >= 0 {
		return "'" + c.text
	}
	return c.String()
}
