package nccltests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyPlainRowsAreCounted(t *testing.T) {
	for line, want := range map[string]int{
		row: 2, "[1,0]<stdout>:" + row: 2, "1024 256 half sum 12345 0.10 0.10 0": 1,
		"0 0 float sum -1 0.10 0.00 0.00 0": 0, "step 7 8 loss 0.5 0.1 0.2 0.3": 0,
	} {
		assert.Equal(t, want, CountResults([]byte(line)), line)
	}
}

func TestTooManyResultsAreRefusedBeforeTheyAreParsed(t *testing.T) {
	header, _, _ := strings.Cut(rcclCSV, "\n")
	_, _, err := Read("f", strings.NewReader(header+strings.Repeat("\n1", MaxRows+2000)))
	assert.ErrorContains(t, err, "f: there are more than the limit of 2000000 results")
}

func TestAParserKeepsNoRowsPastTheLimit(t *testing.T) {
	p := NewParser("log")
	p.reader.kept = MaxRows - 5
	for line := range 100 {
		p.Add(line+1, []byte(row))
	}
	tests, skipped := p.Finish()
	assert.Len(t, tests[0].Rows, 6)
	assert.Contains(t, skipped[0].Cause, "limit of 2000000 results")
}
