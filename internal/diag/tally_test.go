package diag

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestATallyCountsLinesOrFiles(t *testing.T) {
	var lines, files Tally
	for i := range 7 {
		lines.Add(Problem{File: "f", Line: i + 1, Cause: "skipped"})
		files.Add(Problem{File: fmt.Sprint("f", i), Cause: "skipped"})
	}
	assert.EqualError(t, lines.Problems()[5], "f: skipped 2 more lines")
	assert.EqualError(t, files.Problems()[5], "skipped 2 more files")
}
