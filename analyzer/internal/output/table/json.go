package table

import (
	"bufio"
	"encoding/json"
	"io"
)

// WriteJSON writes a list with one object for each row. An empty cell is null.
func WriteJSON(w io.Writer, t Table) error {
	quote := func(s string) []byte {
		text, _ := json.Marshal(s) // a string always marshals
		return text
	}
	keys := make([][]byte, len(t.Columns))
	for i, col := range t.Columns {
		keys[i] = append(quote(col.Name), ": "...)
	}
	out := bufio.NewWriter(w)
	buf := []byte("[")
	before := "\n  {"
	for row := range t.Rows {
		buf = append(buf, before...)
		before = ",\n  {"
		for i, key := range keys {
			if i > 0 {
				buf = append(buf, ", "...)
			}
			buf = append(buf, key...)
			switch {
			case i >= len(row) || row[i].kind == kindEmpty:
				buf = append(buf, "null"...)
			case row[i].IsNumber():
				buf = row[i].appendNumber(buf)
			default:
				buf = append(buf, quote(row[i].text)...)
			}
		}
		if _, err := out.Write(append(buf, '}')); err != nil {
			return err
		}
		buf = buf[:0]
	}
	_, _ = out.Write(append(buf, "\n]\n"...)) // Flush reports it
	return out.Flush()
}
