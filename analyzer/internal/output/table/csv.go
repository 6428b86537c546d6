package table

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"io"
	"strings"
)

// WriteCSV writes a header and every digit of every row. Text that a
// spreadsheet would run as a formula gets a leading apostrophe.
func WriteCSV(w io.Writer, t Table) error {
	out := bufio.NewWriterSize(w, 64<<10)
	var line bytes.Buffer
	encoder := csv.NewWriter(&line)
	commas := bytes.Repeat([]byte(","), len(t.Columns))
	var record []string

	// A sheet with columns for each rank is mostly empty, and encoding its empty
	// cells takes quadratic time. So only the runs of filled ones are encoded.
	writeRow := func(row []Cell) error {
		line.Reset()
		column := 0 // of the last cell in line
		row = row[:min(len(row), len(t.Columns))]
		for i := 0; i < len(row); i++ {
			if row[i].kind == kindEmpty {
				continue
			}
			line.Write(commas[:i-column])
			for record = record[:0]; i < len(row) && row[i].kind != kindEmpty; i++ {
				record = append(record, csvText(row[i]))
			}
			column = i - 1
			_ = encoder.WriteAll([][]string{record}) // a Buffer cannot fail
			line.Truncate(line.Len() - len("\n"))
		}
		line.Write(commas[:max(len(t.Columns)-1-column, 0)])
		line.WriteByte('\n')
		_, err := out.Write(line.Bytes())
		return err
	}

	var header []Cell
	for _, column := range t.Columns {
		header = append(header, Text(column.Name))
	}
	if err := writeRow(header); err != nil {
		return err
	}
	for row := range t.Rows {
		if err := writeRow(row); err != nil {
			return err
		}
	}
	return out.Flush()
}

func csvText(c Cell) string {
	if c.text != "" && strings.IndexByte("=+-@\t\r", c.text[0]) >= 0 {
		return "'" + c.text
	}
	return c.String()
}
