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
	// MaxJSON is the largest file of JSON.
	MaxJSON = 256 << 20
	// MaxRows counts results, and also rank lines and the entries of a list in JSON.
	MaxRows = 2_000_000
	// MaxTests counts runs.
	MaxTests = 100_000
)

var (
	errTooManyRows = diag.Problem{
		Cause: fmt.Sprintf("there are more than the limit of %d results", MaxRows), Cure: "give fewer runs at a time",
	}
	errTooManyTests = diag.Problem{
		Cause: fmt.Sprintf("there are more than the limit of %d runs", MaxTests), Cure: "give fewer runs at a time",
	}
)

// keep is for whatever text a Test takes from a line.
func keep(text string) string { return textfile.Shorten(text) }

func readJSONText(name string, r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, MaxJSON+1))
	if err != nil {
		return nil, diag.At(name, 0, err)
	}
	if len(text) > MaxJSON {
		return nil, diag.Problem{
			File: name, Cause: fmt.Sprintf("the file is over the limit of %d MiB", MaxJSON>>20),
			Cure: "give the text output instead",
		}
	}
	return text, nil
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
