package process

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
)

func TestAHangEndsItsWholeProcessGroup(t *testing.T) {
	dir := t.TempDir()
	script := `trap '' TERM; sleep 600 & echo $! > "$0"; trap - TERM; wait`
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var outcome runner.Outcome
	err := execute(ctx, launch.Command{Argv: []string{"sh", "-c", script, filepath.Join(dir, "pid")}, Env: os.Environ()}, filepath.Join(dir, "log"), 2*time.Second, &outcome)
	require.NoError(t, err)
	assert.Equal(t, runner.Hung, outcome.Failure)
	assert.Equal(t, "was still running after 2s", outcome.Reason)
	pid, err := os.ReadFile(filepath.Join(dir, "pid"))
	require.NoError(t, err)
	assert.Eventually(t, func() bool {
		status, err := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/status")
		return err != nil || strings.Contains(string(status), "zombie")
	}, 30*time.Second, 10*time.Millisecond)
}

func TestALauncherInsideAScriptGetsTimeToEndItsRanks(t *testing.T) {
	dir := t.TempDir()
	script := `(trap 'sleep 0.5; touch "$0"; exit' TERM; sleep 600 & wait); echo finished`
	var outcome runner.Outcome
	err := execute(t.Context(), launch.Command{Argv: []string{"sh", "-c", script, filepath.Join(dir, "ended")}, Env: os.Environ()}, filepath.Join(dir, "log"), 2*time.Second, &outcome)
	require.NoError(t, err)
	assert.FileExists(t, filepath.Join(dir, "ended"))
}

func TestValuesStaySingleArguments(t *testing.T) {
	r := Runner{Library: "/a b/libnccl-tuner.so", Plan: &plan.Plan{
		Launcher:  []string{"launch", "--name", "x y; {nodes}", "env", "{env}"},
		Benchmark: []string{"/my tests/{collective}_perf", "$HOME"}, Datatype: "a b",
	}}
	calls := runner.Calls{Collective: nccl.ReduceScatter, First: 8, Last: 64, Factor: 2}
	c := r.Command(runner.Trial{
		Target: runner.Target{Hosts: runner.Hosts{Count: 2, GPUs: 4}, Calls: calls}, Folder: "/d",
		Variables: []launch.Variable{{Name: "NCCL_BUFFSIZE", Value: "1 2"}},
	})
	assert.Equal(t, []string{"launch", "--name", "x y; 2", "env"}, c.Argv[:4])
	assert.Subset(t, c.Argv, []string{"LD_LIBRARY_PATH=/a b", "NCCL_BUFFSIZE=1 2"})
	assert.Equal(t, "/my tests/reduce_scatter_perf|$HOME|-b|8|-e|64|-f|2|-g|1|-n|20|-w|5|-c|1|-d|a b", strings.Join(c.Argv[len(c.Argv)-18:], "|"))
	assert.Equal(t, "none", c.Env.Get(launch.ProfilerVariable), "timed with the profiler off")
	assert.Empty(t, c.Env.Get("NCCL_ALGO"))
}

func TestTuningLinesStayInTheOutput(t *testing.T) {
	r := Runner{Plan: &plan.Plan{Benchmark: []string{"tests"}}, Library: "/libnccl-tuner.so", Env: []string{"NCCL_DEBUG_FILE=nccl.%p.log"}}
	assert.Empty(t, r.Command(runner.Trial{Observe: true, Folder: "/d"}).Env.Get("NCCL_DEBUG_FILE"))
}

func TestOnlyARecordedJobGetsPlainBroadcasts(t *testing.T) {
	r := Runner{Plan: &plan.Plan{Job: plan.Job{Command: []string{"train"}}}, Library: "/libnccl-tuner.so"}
	for observe, want := range map[bool]string{true: "0", false: ""} {
		c := r.Command(runner.Trial{Target: r.Plan.JobTarget(), Observe: observe, Folder: "/d"})
		assert.Equal(t, want, c.Env.Get("NCCL_ALLGATHERV_ENABLE"))
	}
}
