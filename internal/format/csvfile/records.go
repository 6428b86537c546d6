package csvfile

import (
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

const (
	// MaxLine is the longest line, or quoted cell, that is read.
	MaxLine = 1 << 20
	// sniffBytes is how much of a file decides its separator and decimal mark.
	sniffBytes = 256 << 10
	separators = ",;\t|"
)

// records cuts lines into cells. It is not encoding/csv because one stray
// quote there swallows the rest of a file, and a config must lose only the
// faulty line.
type records struct {
	lines     *textfile.Lines
	ahead     []string // lines read to sniff, not yet handed out
	line      int      // number of the last line handed out
	separator byte
	commas    int // commas that part cells in the last record's first line
	// showComments hands out comments too, for the Reader to account for.
	showComments bool
	oneLine      bool // a record never spans lines, and # starts a comment anywhere
}

func newRecords(lines *textfile.Lines, oneLine bool) *records {
	r := &records{lines: lines, oneLine: oneLine, separator: ','}
	for size := 0; size < sniffBytes && lines.Scan(); size += len(lines.Bytes()) + 1 {
		r.ahead = append(r.ahead, lines.Text())
	}
	best := 0
	for _, separator := range []byte(separators) {
		if score := r.cleanCells(separator); score > best {
			r.separator = separator
			best = score
		}
	}
	return r
}

// cleanCells scores a separator: the right one leaves the most cells that
// hold no other separator, a number's decimal comma aside.
func (r *records) cleanCells(separator byte) (n int) {
	for _, line := range r.ahead[:min(len(r.ahead), 1000)] {
		cells, _ := split(nil, line, separator, r.oneLine)
		if len(cells) < 2 || isComment(cells) {
			continue
		}
		for _, cell := range cells {
			if cell != "" && (!strings.ContainsAny(cell, separators) || looksNumeric(cell)) {
				n++
			}
		}
	}
	return n
}

func (r *records) nextLine() (line string, ok bool) {
	switch {
	case len(r.ahead) > 0:
		line = r.ahead[0]
		r.ahead = r.ahead[1:]
	case r.lines.Scan():
		line = r.lines.Text()
	default:
		return "", false
	}
	r.line++
	return line, true
}

// next returns the next record that is neither empty nor a comment, and the
// line it starts on; line 0 at the end. A fault concerns that record only.
func (r *records) next(cells []string) (_ []string, line int, fault error) {
	for {
		text, ok := r.nextLine()
		if !ok {
			return nil, 0, nil
		}
		line = r.line
		r.commas = commasOutsideQuotes(text)
		var closed bool
		cells, closed = split(cells[:0], text, r.separator, r.oneLine)
		if !closed && !r.oneLine && !isComment(cells) {
			cells, closed = r.continued(cells, text)
		}
		if isComment(cells) && (!r.showComments || !closed) || closed && len(cells) == 0 {
			continue
		}
		if !closed {
			return cells, line, diag.Problem{Cause: "a quoted cell is never closed", Cure: `add the missing "`}
		}
		return cells, line, nil
	}
}

func commasOutsideQuotes(text string) (commas int) {
	for text != "" {
		outside, rest, _ := strings.Cut(text, `"`)
		commas += strings.Count(outside, ",")
		_, text, _ = strings.Cut(rest, `"`)
	}
	return commas
}

// continued reads on to the end of a quoted cell that holds line breaks.
func (r *records) continued(cells []string, first string) (_ []string, closed bool) {
	const mostLines = 1000
	text := []byte(first)
	for n := 0; !closed && n < mostLines && len(text) < MaxLine; n++ {
		more, ok := r.nextLine()
		if !ok {
			break
		}
		text = append(append(text, '\n'), more...)
		if strings.Contains(more, `"`) {
			cells, closed = split(cells[:0], string(text), r.separator, false)
		}
	}
	return cells, closed
}

// formulaErrors are what a spreadsheet saves in place of a value. One in a first
// cell must not make its row a comment.
var formulaErrors = []string{
	"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!", "#ERROR!",
}

// isComment also covers what editors and exporters put around a table.
func isComment(cells []string) bool {
	if len(cells) == 0 {
		return false
	}
	first := cells[0]
	if strings.HasPrefix(first, "#") && len(first) > 1 {
		return !slices.Contains(formulaErrors, first)
	}
	namesSeparator := strings.HasPrefix(first, "sep=") && len(first) <= len("sep=;")
	return strings.HasPrefix(first, "```") || len(cells) == 1 && (first == "#" || first == "\x1a" || namesSeparator)
}

// split appends the trimmed cells of text, less any empty ones at its end.
func split(cells []string, text string, separator byte, inlineComments bool) (_ []string, closed bool) {
	text = strings.TrimPrefix(text, "\ufeff") // files joined with cat keep their marks
	if strings.HasPrefix(strings.TrimSpace(text), "# ") {
		return append(cells, "#"), true
	}
	closed = true
	for more := true; more && closed; {
		var quoted string
		if rest := strings.TrimLeft(text, " "); strings.HasPrefix(rest, `"`) {
			quoted, text, closed = unquote(rest[1:])
		}
		cell := text
		if end := strings.IndexByte(text, separator); end >= 0 {
			cell = text[:end]
			text = text[end+1:]
		} else {
			more = false
		}
		if inlineComments {
			if before, _, found := strings.Cut(cell, "#"); found {
				cell = before
				more = false
			}
		}
		cells = append(cells, strings.TrimSpace(quoted+cell))
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells, closed
}

func unquote(text string) (cell, rest string, closed bool) {
	for i := 0; i < len(text); i++ {
		if text[i] != '"' {
			continue
		}
		if i+1 == len(text) || text[i+1] != '"' {
			return strings.ReplaceAll(text[:i], `""`, `"`), text[i+1:], true
		}
		i++
	}
	return text, "", false
}
