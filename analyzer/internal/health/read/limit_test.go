package read

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/analyzer/internal/input"
)

func TestNoFileIsBegunOnceTheAllowanceIsSpent(t *testing.T) {
	log := input.File{Path: "../../../../examples/sweep/tree-1.log"}
	for allowed, filesRead := range map[int64]int{1: 1, 1000: 3} {
		in := newReader(input.Opener{})
		in.readFiles([]input.File{log, log, log}, input.NewAllowance(allowed, 0, 1))
		assert.Len(t, in.Benchmarks, filesRead)
		assert.Equal(t, filesRead < 3, in.wasStopped)
	}
}
