package calllog

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

// A RoundedError is a number that has lost digits. No part of its file can be
// used: without such rows, it would lack just the large calls.
type RoundedError struct{ error }

func (e RoundedError) Unwrap() error { return e.error }

// hasRewrittenNumbers looks for what the plugin never writes, and a spreadsheet or a script
// may: quotes, exponents, and whole numbers such as 1024.0.
func hasRewrittenNumbers(head []byte) bool {
	signs := []string{`"`, "E+", "e+", ".0,", ".0\n"}
	return slices.ContainsFunc(signs, func(sign string) bool { return bytes.Contains(head, []byte(sign)) })
}

var (
	textColumns = []string{
		"host", "digest", "comm", "collective", "offered", "nccl_algorithm", "nccl_protocol",
		"algorithm", "protocol", "datatype", "untimed",
	}
	decimalColumns = []string{"time", "nccl_time_us", "gpu_time_us", "gpu_start_us"}
	launchColumns  = []string{"gpu_start_us", "launch", "untimed"}
)

// rewrite makes the line that the plugin wrote from the tolerant reader's row.
func (t *rows) rewrite() ([]byte, error) {
	var cells []string
	err := t.resaved.Fault()
	for i := 0; i < len(t.columns) && err == nil; i++ {
		text := t.resaved.Text(i)
		switch column := t.columns[i]; {
		case !t.extended && slices.Contains(launchColumns, column):
			continue
		case text == "" || slices.Contains(textColumns, column):
		case t.resaved.Rounding(i) != nil && (column == "time" || !slices.Contains(decimalColumns, column)):
			t.fatal = RoundedError{t.resaved.Rounding(i)}
			return nil, t.fatal
		case slices.Contains(decimalColumns, column):
			var f float64
			f, err = t.resaved.Float(i)
			text = strconv.FormatFloat(f, 'f', 6, 64)
		default:
			var n uint64
			n, err = t.resaved.Size(i)
			text = strconv.FormatUint(n, 10)
		}
		cells = append(cells, text)
	}
	return []byte(strings.Join(cells, ",")), err
}
