package process

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/format/calllog"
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
		Variables: nccl.Variables{{Name: "NCCL_BUFFSIZE", Value: "1 2"}},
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

func TestOverlappingAndWithheldTimesAreNamedAndNotUsed(t *testing.T) {
	calls := calllog.CallsHeader + "\n"
	timings := strings.Replace(calllog.TimingsHeader, "gpu_time_us,", "gpu_time_us,gpu_start_us,launch,untimed,", 1) + "\n"
	for step := range 3 {
		for i, c := range []struct {
			collective, micros, untimed string
			launch                      int
		}{{"allreduce", "20.000", "", 0}, {"allgather", "50.000", "", 1}, {"reducescatter", "50.000", "", 1}, {"reduce", "", "not seen to finish", 2}} {
			calls += fmt.Sprintf("1700000000.%d%d0000,1,a,0,,00000000000000aa,0,1,2,%s,4096,1,0,,ring,ll,0,default,default,0,9.00,0\n", step, i, c.collective)
			timings += fmt.Sprintf("1700000000.%d%d0000,1,a,0,00000000000000aa,0,1,2,%s,4096,float32,ring,ll,1,%d,%s,%d.000,%d,%s,0\n",
				step, i, c.collective, step, c.micros, 1000*step+100*c.launch, 3*step+c.launch+1, c.untimed)
		}
	}
	r := Runner{Plan: &plan.Plan{}}
	trial := runner.Trial{Target: r.Plan.JobTarget(), Observe: true, Folder: runner.Folder(t.TempDir())}
	require.NoError(t, os.CopyFS(string(trial.Folder), fstest.MapFS{
		"output.log":                {},
		"recording/calls_a_1_1.csv": {Data: []byte(calls)}, "recording/timings_a_1_1.csv": {Data: []byte(timings)},
	}))
	var outcome runner.Outcome
	require.NoError(t, r.read(trial, &outcome))
	require.Len(t, outcome.Timings, 1)
	assert.Equal(t, nccl.AllReduce, outcome.Timings[0].Collective)
	assert.Equal(t, "reducescatter, 1 node, 2 ranks, at 4 KiB: no GPU time: it runs in a group with other calls, and their times overlap; "+
		"allgather, 1 node, 2 ranks, at 4 KiB: no GPU time: it runs in a group with other calls, and their times overlap; "+
		"reduce, 1 node, 2 ranks, at 4 KiB: no GPU time: not seen to finish", runner.DescribeUntuned(outcome.Seen))
}

func TestAGroupHasItsSummedSizeWithNoTunerToo(t *testing.T) {
	timings := strings.Replace(calllog.TimingsHeader, "gpu_time_us,", "gpu_time_us,gpu_start_us,launch,untimed,", 1) + "\n"
	for seq := range 6 {
		timings += fmt.Sprintf("1700000000.%d00000,1,a,0,0xaa,0,1,2,allreduce,4096,float32,ring,ll,1,%d,50.000,%d.000,%d,,0\n", seq, seq, seq/2*100, seq/2+1)
	}
	r := Runner{Plan: &plan.Plan{}}
	trial := runner.Trial{Target: r.Plan.JobTarget(), NoTuner: true, Observe: true, Folder: runner.Folder(t.TempDir())}
	require.NoError(t, os.CopyFS(string(trial.Folder), fstest.MapFS{"output.log": {}, "recording/timings_a_1_1.csv": {Data: []byte(timings)}}))
	var outcome runner.Outcome
	require.NoError(t, r.read(trial, &outcome))
	require.Len(t, outcome.Timings, 1)
	assert.EqualValues(t, 8192, outcome.Timings[0].Bytes)
	assert.InDelta(t, 50, outcome.Timings[0].Micros, 1e-9)
}

func TestOnlyARecordedJobGetsPlainBroadcasts(t *testing.T) {
	r := Runner{Plan: &plan.Plan{Job: plan.Job{Command: []string{"train"}}}, Library: "/libnccl-tuner.so"}
	for observe, want := range map[bool]string{true: "0", false: ""} {
		c := r.Command(runner.Trial{Target: r.Plan.JobTarget(), Observe: observe, Folder: "/d"})
		assert.Equal(t, want, c.Env.Get("NCCL_ALLGATHERV_ENABLE"))
	}
}
