//go:build realnccl

package realnccl

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host/hosttest"
	"github.com/nccltune/nccltune/internal/nccl"
)

// The whole job: a real sweep, through the optimizer and the library, changes real NCCL's mind.
func TestSweepChangesNCCLsChoice(t *testing.T) {
	rules, err := exec.Command(hosttest.Path(t, "nccltune"), "optimize", "--dry-run", corpus.Path(t, "tuning", "sweeps", "t4x2-pcie")).Output()
	require.NoError(t, err)
	eachModel(t, func(t *testing.T, r release) {
		before, after := r.start(t).communicator(t4x2), r.start(t, plugin(t, string(rules))...).communicator(t4x2)
		for bytes := uint64(8); bytes <= 2*mib; bytes *= 2 {
			assert.Equal(t, before.choose(nccl.AllReduce, bytes, int8Type), after.choose(nccl.AllReduce, bytes, int8Type))
		}
		for bytes := uint64(8 * mib); bytes <= 512*mib; bytes *= 2 {
			assert.Equal(t, "ring/simple", before.choose(nccl.AllReduce, bytes, int8Type).Pair.String())
			assert.Equal(t, "tree/simple", after.choose(nccl.AllReduce, bytes, int8Type).Pair.String())
		}
	})
}
