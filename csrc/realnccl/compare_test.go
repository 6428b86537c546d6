//go:build realnccl

package realnccl

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type comparison struct {
	Rows []struct {
		Bytes  int
		OldRan string `json:"old_ran"`
		NewRan string `json:"new_ran"`
	}
	Step struct {
		OldUS                   float64 `json:"old_us"`
		Transfer, Waiting, Rest comparedPart
	}
	Differences []difference
}

type comparedPart struct {
	OldUS float64 `json:"old_us"`
	NewUS float64 `json:"new_us"`
}

type difference struct{ What, Name, Old, New string }

func compared(t *testing.T, old, now string) comparison {
	t.Helper()
	command := nccltune(t, "compare", old, now, "--json")
	text, err := exec.CommandContext(t.Context(), command[0], command[1:]...).Output()
	require.NoError(t, err)
	return decode[comparison](t, string(text))
}

func TestCompareSplitsARecordedStep(t *testing.T) {
	r := newest(t)
	old, now := t.TempDir(), t.TempDir()
	o := r.run(t, setup{}, recorded(t, old, "1 2 x8{ sleep:3 ar:1048576 ag:4194304 sync }"))
	rules := file(t, "rules.conf", "allreduce,0,-1,tree,simple,-1,-1,-1\n")
	r.run(t, setup{}, recorded(t, now, "1 2 x8{ sleep:3 @1{ sleep:2 } ar:1048576 ag:4194304 sync }", "--config", rules))

	c := compared(t, old, now)
	var transfer float64
	for _, kernel := range where(o.truth, "comm_rank", "0") {
		transfer += kernel.number("own_time_us") / 8
	}
	assert.InEpsilon(t, transfer, c.Step.Transfer.OldUS, 0.02)
	assert.InEpsilon(t, 3000, c.Step.Rest.OldUS, 0.02)
	assert.InEpsilon(t, 1000, c.Step.Waiting.NewUS, 0.02, "one of the two ranks waits 2 ms")
	assert.Contains(t, c.Differences, difference{"rule", "allreduce, any shape, any size", "none", "tree/simple"})
	assert.Contains(t, c.Rows[1].NewRan, "tree/simple")
}

func TestCompareReadsTheSetupInNCCLsLog(t *testing.T) {
	all := releases(t)
	logOf := func(r release, s setup) string {
		o := r.run(t, s.with("NCCL_DEBUG=INFO"), job(t, "1 2 ar:1024"))
		const table = "# Collective test starting: all_reduce_perf\n" +
			"        1024           256     float     sum      -1    10.00    0.10    0.10      0\n"
		return file(t, "run.log", o.stdout+table)
	}
	old := logOf(all[len(all)-1], setup{})
	now := logOf(all[0], plugin(t, "allreduce,0,-1,tree,simple,-1,-1,-1\n").with("NCCL_BUFFSIZE=8388608"))

	found := map[string]difference{}
	for _, d := range compared(t, old, now).Differences {
		found[d.What+d.Name] = d
	}
	assert.Equal(t, difference{"variable", "NCCL_BUFFSIZE", "unset", "8388608"}, found["variableNCCL_BUFFSIZE"])
	assert.Equal(t, "none", found["rules"].Old)
	assert.Regexp(t, "^[0-9a-f]{16}$", found["rules"].New)
	assert.Equal(t, len(all) > 1, found["release"].New != "")
}
