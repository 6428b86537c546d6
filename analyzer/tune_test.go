package analyzer

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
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
	o := finish(t, built(t, dir, nil, "tune", "plan.toml", "--dry-run", "--launcher", "srun", "--shapes", "2x8,4x8", "--graphs"))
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
