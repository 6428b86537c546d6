package analyzer

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
)

// The figures come from pairing the ranks' NCCL kernels in order: the shorter of a pair is the
// transfer, and half their difference the mean waiting.
func TestCompareARealJobBeforeAndAfter(t *testing.T) {
	r := compared(t, corpus.Path(t, "published", "nsys-2gpu-before"), corpus.Path(t, "published", "nsys-2gpu-after"))
	require.NotNil(t, r.Step)
	assert.InEpsilon(t, 5777, r.Step.Transfer.OldMicros, 0.03)
	assert.InEpsilon(t, 5478, r.Step.Transfer.NewMicros, 0.03)
	assert.InEpsilon(t, 6924, r.Step.Waiting.OldMicros, 0.03)
	assert.InEpsilon(t, 11393, r.Step.Waiting.NewMicros, 0.03)
	assert.Equal(t, "unclear", r.Step.Verdict, "both are windows of 300 ms")
	assert.False(t, r.Regression)
}

func TestCompareRealSweeps(t *testing.T) {
	runsOf := func(setting string) string {
		dir := t.TempDir()
		for _, run := range []string{"_1.log", "_2.log", "_3.log"} {
			require.NoError(t, os.Symlink(corpus.Path(t, "tuning", "sweeps", "t4x2-pcie", setting+run), filepath.Join(dir, run)))
		}
		return dir
	}
	baseline := runsOf("baseline")
	for _, row := range compared(t, baseline, runsOf("ring")).Rows {
		assert.Contains(t, []string{"same", "unclear"}, row.Verdict, "the default is Ring, at %d bytes", row.Bytes)
	}
	verdicts := map[uint64]string{}
	for _, row := range compared(t, baseline, runsOf("tree")).Rows {
		verdicts[row.Bytes] = row.Verdict
	}
	assert.Equal(t, "slower", verdicts[16<<10])
	assert.Equal(t, "faster", verdicts[64<<20])
}
