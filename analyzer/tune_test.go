package analyzer

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/output/page/pagetest"
	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

// onSimulator names nccl-sim as the benchmark, with noise that repeats.
func onSimulator(t *testing.T, flags string) string {
	t.Helper()
	return "--benchmark='" + hosttest.Path(t, host.Simulator) + "' --collective {collective} --ledger ledger " + flags
}

func textOf(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func TestTuneOnAReplayOfRealMeasurements(t *testing.T) {
	dir := filepath.Dir(tempFile(t, "l4.csv", succeed(t, "import", corpus.Path(t, "tuning", "sweeps", "l4x4-pcie")).stdout))
	common := []string{onSimulator(t, "--replay l4.csv --withhold ll128"), "--sizes=8-128M", "--factor=8", "--refine=false"}
	o := finish(t, built(t, dir, nil, append([]string{"tune", "--shapes=1x4"}, common...)...))
	require.Zero(t, o.status, o.stderr)
	assert.Contains(t, o.stdout, "SIMULATED")
	assert.Contains(t, o.stdout, "export NCCL_TUNER_CONFIG_FILE=")
	assert.Contains(t, o.stderr, " left)")
	config := textOf(t, dir, "nccltune-tuning", "rules.toml")
	assert.Equal(t, "ring/ll", settingsAt(t, config, 128*mebibyte))
	assert.NotContains(t, config, "ll128")
	assert.Contains(t, config, "simulated = true")
	assert.Equal(t, "ring/ll", settingsAt(t, succeed(t, "optimize", "--dry-run", filepath.Join(dir, "nccltune-tuning", "measurements.csv")).stdout, 128*mebibyte))

	view := pagetest.Open(t, filepath.Join(dir, "nccltune-tuning", "report.html"))
	assert.Equal(t, 2, view.Drawings)
	for _, want := range []string{"simulated cluster", "rule: ring/ll", "What was rejected", "holds", "NCCL_TUNER_CONFIG_DIGEST"} {
		assert.Contains(t, view.Text, want)
	}

	stale := tempFile(t, "stale.conf", "allreduce,64M,1G,tree,simple,-1,1,4\n")
	for path, status := range map[string]int{stale: 1, tempFile(t, "good.conf", "allreduce,64M,1G,ring,ll,-1,1,4\n"): 0} {
		o = finish(t, built(t, dir, nil, append([]string{"tune", "verify", path}, common...)...))
		assert.Equal(t, status, o.status, o.stdout+o.stderr)
	}
}

func TestTuneResumesAfterAKill(t *testing.T) {
	dir := t.TempDir()
	args := []string{"tune", onSimulator(t, "--cluster 0"), "--shapes=1x8", "--sizes=1M-4M", "--budget=40"}
	for _, signal := range []os.Signal{os.Interrupt, os.Kill} {
		cmd := built(t, dir, nil, args...)
		progress, err := cmd.StderrPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		lines := bufio.NewScanner(progress)
		for range 2 { // the second phase has begun
			require.True(t, lines.Scan())
		}
		require.NoError(t, cmd.Process.Signal(signal))
		for lines.Scan() {
			t.Log(lines.Text())
		}
		_ = cmd.Wait()
	}
	o := finish(t, built(t, dir, nil, args...))
	require.Zero(t, o.status, o.stderr)
	assert.Contains(t, o.stdout, "of them from the journal")
	keys := map[string]bool{}
	for line := range strings.Lines(textOf(t, dir, "nccltune-tuning", "journal.jsonl")) {
		key, _, _ := strings.Cut(line, `"outcome"`)
		assert.False(t, keys[key], key)
		keys[key] = true
	}
}

func TestAKilledTuningTakesItsLaunchWithIt(t *testing.T) {
	dir := t.TempDir()
	cmd := built(t, dir, nil, "tune", "--shapes=1x8", "--benchmark=sh -c 'sleep 600 & echo $! > pid.new; mv pid.new pid; wait'")
	require.NoError(t, cmd.Start())
	require.Eventually(t, func() bool {
		_, err := os.Stat(filepath.Join(dir, "pid"))
		return err == nil
	}, time.Minute, 10*time.Millisecond)
	time.Sleep(time.Second) // for the watcher, which starts just after the launch
	require.NoError(t, cmd.Process.Kill())
	_ = cmd.Wait()
	assert.Eventually(t, func() bool {
		status, err := os.ReadFile("/proc/" + strings.TrimSpace(textOf(t, dir, "pid")) + "/status")
		return err != nil || strings.Contains(string(status), "zombie")
	}, time.Minute, 10*time.Millisecond)
}

func TestTuneThroughOpenMPI(t *testing.T) {
	if _, err := exec.LookPath("ompi_info"); err != nil {
		corpus.Missing(t, "Open MPI is not installed")
	}
	dir := t.TempDir()
	o := finish(t, built(t, dir, []string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"}, "tune",
		"--launcher=mpirun --oversubscribe --bind-to none -n {ranks} --mca oob_tcp_if_include lo --mca btl self",
		onSimulator(t, "--cluster 3 --run-noise 0 --sample-noise 0.002 --withhold ll128,simple"), "--shapes=1x4", "--sizes=1K", "--budget=24"))
	require.Zero(t, o.status, o.stderr)
	assert.Equal(t, "tree/ll", settingsAt(t, textOf(t, dir, "nccltune-tuning", "rules.toml"), 1024), o.stdout)
}

func TestTuneInitAndDryRun(t *testing.T) {
	dir := t.TempDir()
	require.Zero(t, finish(t, built(t, dir, nil, "tune", "init")).status)
	assert.Equal(t, 2, finish(t, built(t, dir, nil, "tune", "init")).status, "it keeps an existing plan")
	o := finish(t, built(t, dir, nil, "tune", "plan.toml", "--dry-run", "--benchmark", "/opt/nccl-tests/build",
		"--launcher", "srun", "--shapes", "2x8,4x8", "--graphs"))
	require.Zero(t, o.status, o.stderr)
	assert.Contains(t, o.stdout, "--nodes=4 --ntasks=32 --ntasks-per-node=8 /opt/nccl-tests/build/all_reduce_perf -b 1024 -e 1073741824 -f 2 -g 1 -n 20 -w 5 -c 1 -d float -G 1")
	assert.Contains(t, o.stdout, "At most 280 launches")
	assert.NoDirExists(t, filepath.Join(dir, "nccltune-tuning"))
}

func TestTuneRerunExample(t *testing.T) {
	dir := t.TempDir()
	const sim = "nccl-sim -g 8 --cluster 3 --ledger ledger"
	cmd := exec.Command(filepath.Join(corpus.Checkout(t), "examples", "tune-rerun.sh"), "out", sim+" --job", sim)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+filepath.Dir(hosttest.Path(t, host.Simulator))+":"+os.Getenv("PATH"))
	o := finish(t, cmd)
	require.Zero(t, o.status, o.stderr)
	assert.Contains(t, o.stdout, "Predicted saving on the workload")
	assert.Contains(t, o.stdout, "These inputs come from a simulator")
	assert.Contains(t, settingsAt(t, textOf(t, dir, "out", "rules.conf"), 16<<10), "nvls/simple")

	// The two recordings are measurements too.
	o = succeed(t, "optimize", "--dry-run", filepath.Join(dir, "out", "before"), filepath.Join(dir, "out", "after"))
	assert.Regexp(t, `16 KiB +[\d.]+ us +[\d.]+ us +nvls/simple +[\d.]+%`, o.stderr)
}

func TestTuneReplacesNoInputAndNoOtherOutput(t *testing.T) {
	dir := filepath.Dir(tempFile(t, "plan.toml", "# a plan of comments alone is also a file of no rules\n"))
	for _, output := range []string{"t/measurements.csv", "t/../t/report.html", "t/journal.jsonl", "plan.toml"} {
		o := finish(t, built(t, dir, nil, "tune", "plan.toml", onSimulator(t, ""), "--shapes=1x8", "--dir=t", "-o", output))
		assert.Equal(t, 2, o.status, output)
		assert.Contains(t, o.stderr, "name another output", output)
		assert.NoDirExists(t, filepath.Join(dir, "t"), "it is refused before any launch")
	}
}

func TestTuneWithNoCandidateThatRunsExitsTwo(t *testing.T) {
	o := finish(t, built(t, t.TempDir(), nil, "tune", onSimulator(t, "--fault ignore:default"), "--shapes=1x8", "--sizes=1K"))
	assert.Equal(t, 2, o.status)
	assert.Contains(t, o.stderr, "nccltune: nothing was measured for allreduce, 1 node, 8 ranks, at 1 KiB: NCCL ran none of the 6 candidates")
	assert.NotContains(t, o.stdout, "to gain")
	assert.NotContains(t, o.stdout, "needs no plugin")
}

func TestAJobSweepSaysWhatItWasTimedUnder(t *testing.T) {
	job := []string{"--", hosttest.Path(t, host.Simulator), "--job", "--steps=3", "-g8", "--cluster=3", "--ledger=ledger"}
	for _, c := range []struct {
		env, flags []string
		want       string
	}{
		{nil, nil, "timed under NCCL_ALLGATHERV_ENABLE=0, which changes how NCCL runs broadcasts. Give --job-metric"},
		{nil, []string{"--job-metric=wall", "--job-runs=2"}, "The job as a whole was compared without it."},
		{[]string{"NCCL_ALLGATHERV_ENABLE=0"}, nil, ""},
	} {
		o := finish(t, built(t, t.TempDir(), c.env, slices.Concat([]string{"tune", "--job-sweep"}, c.flags, job)...))
		require.Zero(t, o.status, o.stderr)
		assert.Contains(t, o.stdout, c.want)
		assert.Equal(t, c.env == nil, strings.Contains(o.stdout, "timed under"))
		assert.Equal(t, c.env == nil, strings.Contains(o.stderr, "ALLGATHERV"))
	}
}

// NCCL counts an NVLink domain as one node, however many hosts it has.
func TestTuneOnMultiNodeNVLink(t *testing.T) {
	dir := t.TempDir()
	for rank := range 16 {
		rows := "time,format,host,rank,comm,comm_rank,nodes,ranks,collective,bytes,datatype,algorithm,protocol,channels,seq,gpu_time_us,dropped\n" +
			fmt.Sprintf("1700000000.000000,1,host%d,%d,00000000000000aa,%d,1,16,allreduce,4096,float32,ring,ll,1,0,30.000,0\n", rank/4, rank, rank)
		require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("timings_host%d_%d_1.csv", rank/4, rank)), []byte(rows), 0o600))
	}
	recorded, err := filepath.Glob(filepath.Join(dir, "timings_*"))
	require.NoError(t, err)
	oneHostOnly := "--workload=" + recorded[0]
	workload := "--workload=" + dir
	dir = t.TempDir()
	cluster := onSimulator(t, "--cluster 3 --gpus-per-node {gpus_per_node} --hosts-per-domain 18 --run-noise 0.003 --sample-noise 0.003")
	for _, flags := range [][]string{{workload}, {workload, "--shapes=4x4"}, {oneHostOnly, "--shapes=4x4"}, {"--shapes=4x4", "--sizes=4K"}} {
		o := finish(t, built(t, dir, nil, append([]string{"tune", cluster, "--restart"}, flags...)...))
		require.Zero(t, o.status, o.stderr)
		assert.Contains(t, o.stderr, "allreduce on 4x4: probing")
		assert.NotContains(t, o.stderr, "check the launcher")
		assert.Contains(t, o.stdout, "allreduce, 1 node, 16 ranks")
	}
	tuned := filepath.Join(dir, "nccltune-tuning", "rules.toml")
	require.Contains(t, textOf(t, tuned), "nodes = 1\nranks = 16\n")

	byHand := tempFile(t, "rules.toml", strings.ReplaceAll(textOf(t, tuned), "hosts = 4\n", ""))
	for _, args := range [][]string{{tuned}, {byHand, "--shapes=4x4"}, {byHand, workload}} {
		o := finish(t, built(t, dir, nil, append([]string{"tune", "verify", cluster, "--sizes=4K"}, args...)...))
		require.Zero(t, o.status, o.stdout+o.stderr)
		assert.Contains(t, o.stderr, "allreduce on 4x4: validating")
		assert.Contains(t, o.stdout, "0 stale, 0 not tested")
	}
}

func TestTuneInitPrintsThePlanForADash(t *testing.T) {
	t.Chdir(t.TempDir())
	printed := succeed(t, "tune", "init", "-").stdout
	assert.NoFileExists(t, "-")
	succeed(t, "tune", "init")
	written, err := os.ReadFile("plan.toml")
	require.NoError(t, err)
	assert.Equal(t, string(written), printed)
}
