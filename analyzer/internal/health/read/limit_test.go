package read

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
)

func TestNoFileIsBegunOnceTheAllowanceIsSpent(t *testing.T) {
	log := input.File{Path: "../../../../examples/sweep/tree-1.log"}
	for allowed, filesRead := range map[int]int{1: 1, 1000: 3} {
		in := newReader(input.Opener{}, measure.NewLogLimit(nil))
		in.limit.Keep(measure.MaxSamples - allowed)
		err := in.readFiles([]input.File{log, log, log})
		assert.Len(t, in.Benchmarks, filesRead)
		assert.Equal(t, filesRead < 3, err != nil)
	}
}
