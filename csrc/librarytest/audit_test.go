package librarytest

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

func pose(t *testing.T, version, allGatherV string) []calllog.Timing {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.Command(hosttest.Path(t, "test/posing"), hosttest.Path(t, host.Library), version)
	cmd.Env = append(os.Environ(), "NCCL_TUNER_LOG_DIR="+dir, "NCCL_ALLGATHERV_ENABLE="+allGatherV)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	timings := readTimings(t, dir)
	require.Len(t, timings, 121)
	return timings
}

func TestOverwrittenTimestampsAreWithheld(t *testing.T) {
	for _, version := range []string{"22803", "23203", "0"} {
		for _, row := range pose(t, version, "0")[:120] {
			if row.Sequence >= 10 && row.Sequence < 100 {
				assert.Zero(t, row.Micros, row.Sequence)
				assert.Contains(t, row.Untimed, "out of order")
			} else {
				assert.InDelta(t, row.Sequence+1, row.Micros, 0)
			}
		}
	}
}

func TestTransfersAreTimedToTheirLastChannel(t *testing.T) {
	assert.InDelta(t, 150010, pose(t, "23203", "0")[120].Micros, 0)
}

func TestTimestampsAreAskedForOnlyWhereSafe(t *testing.T) {
	for version, safe := range map[string]bool{"22809": true, "22902": false, "23203": false, "0": false} {
		for _, value := range []string{"", "1", "off"} {
			assert.Equal(t, safe, pose(t, version, value)[0].Micros > 0, "%s with %q", version, value)
		}
	}
}
