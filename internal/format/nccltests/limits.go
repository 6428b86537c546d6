package nccltests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// The limits on one file.
const (
	// MaxLine is the longest line of a log.
	MaxLine = 1 << 20
	// MaxResultFile is the largest file of JSON, or of rccl-tests' CSV.
	MaxResultFile = 256 << 20
	// MaxRows counts results, and also rank lines and the entries of a list in JSON.
	MaxRows = 2_000_000
	// MaxTests counts runs.
	MaxTests = 100_000
)

var (
	errTooManyRows = diag.Problem{
		Cause: fmt.Sprintf("there are more than the limit of %d results", MaxRows), Cure: "give fewer runs at a time",
	}
	// ErrTooManyTests is the error of a file past MaxTests.
	ErrTooManyTests = diag.Problem{
		Cause: fmt.Sprintf("there are more than the limit of %d runs", MaxTests), Cure: "give fewer runs at a time",
	}
)

// keep is for whatever text a Test takes from a line.
func keep(text string) string { return textfile.Shorten(text) }

// readWhole holds a file of results, and refuses one past a limit before any of it is parsed.
// Each result has the mark once.
func readWhole(name string, r io.Reader, mark string) (text textfile.Blocks, err error) {
	size, err := io.Copy(&text, io.LimitReader(r, MaxResultFile+1))
	if err != nil {
		return nil, diag.At(name, 0, err)
	}
	if size > MaxResultFile {
		return nil, diag.Problem{
			File: name, Cause: fmt.Sprintf("the file is over the limit of %d MiB", MaxResultFile>>20),
			Cure: "give the text output instead",
		}
	}
	const notResults = 1000 // headers, and rows of size 0
	marks := 0
	for _, block := range text {
		marks += bytes.Count(block, []byte(mark))
	}
	if marks > MaxRows+notResults {
		return nil, diag.At(name, 0, errTooManyRows)
	}
	return text, nil
}

func readJSONText(name string, r io.Reader) ([]byte, error) {
	text, err := readWhole(name, r, `"time"`)
	return bytes.Join(text, nil), err
}

// CountResults gives the results on a line of a log, if it is plainly a row. It is far quicker than reading it.
func CountResults(line []byte) int {
	const placements, bandwidthsEach = 2, 2
	numbers := 0 // in a row, just before this cell
	for cell := range bytes.FieldsSeq(line) {
		switch {
		case '1' <= cell[0] && cell[0] <= '9':
			numbers++
		case numbers >= 2 && typeCell.Match(cell):
			_, results, _ := bytes.Cut(line, cell)
			return min(bytes.Count(results, []byte("."))/bandwidthsEach, placements)
		default:
			numbers = 0
		}
	}
	return 0
}

// CountHeadings gives the tests and the ranks that a line of a log plainly announces. Both have limits too.
func CountHeadings(line []byte) (tests, ranks int) {
	_, comment, _ := bytes.Cut(line, []byte("# "))
	comment = bytes.TrimLeft(comment, " ")
	switch {
	case bytes.HasPrefix(comment, []byte("nThread ")):
		return 1, 0
	case bytes.HasPrefix(comment, []byte("Rank ")):
		return 0, 1
	}
	return 0, 0
}

// A list in JSON has at most MaxRows entries. Each takes far more memory than its shortest text.
type list[T any] []T

func (l *list[T]) UnmarshalJSON(text []byte) error {
	if text[0] != '[' {
		return json.Unmarshal(text, (*[]T)(l))
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		if len(*l) == MaxRows {
			return errTooManyRows
		}
		var entry T
		err = decoder.Decode(&entry)
		*l = append(*l, entry)
	}
	return err
}

// entries counts what a test keeps of a log's lines.
func (t *Test) entries() int {
	return len(t.Rows) + len(t.selections) + len(t.nodesByRanks) + len(t.Environment)
}
