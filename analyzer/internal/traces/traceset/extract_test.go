package traceset

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/internal/nccl"
)

func TestSharesIgnoreExtractsAlreadyWritten(t *testing.T) {
	s := Set{Files: []File{{Path: "a"}, {Path: "a" + extractSuffix}, {Path: "b"}, {Path: "c"}, {Path: "d"}}}
	s.Share(nccl.Process{Rank: 1, Count: 2})
	assert.Equal(t, []File{{Path: "b"}, {Path: "d"}}, s.Files)
}
