package analyzer

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

const jobRules = "allreduce,1M,64M,tree,simple,4,-1,-1\nallgather,0,-1,ring,ll128,-1,-1,-1\n"

// built is the real program, which `run` needs since it replaces its process.
// It starts in dir with little but env.
func built(t *testing.T, dir string, env []string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), hosttest.Path(t, "nccltune"), args...)
	cmd.Dir, cmd.Env = dir, append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}, env...)
	return cmd
}

func finish(t *testing.T, cmd *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		require.NoError(t, err)
	}
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func jobFolder(t *testing.T) string { return filepath.Dir(tempFile(t, "my rules", jobRules)) }

func TestRunSetsTheJobUp(t *testing.T) {
	dir := jobFolder(t)
	o := finish(t, built(t, dir, []string{"LD_LIBRARY_PATH=/cuda", "GOMEMLIMIT=4GiB", "NCCL_ALGO=Ring"},
		"run", "--config", "my rules", "--record", "out", "sh", "-c", `env; echo "$1"; exit 7`, "sh", "--config $x"))
	assert.Equal(t, 7, o.status, o.stderr)
	digest := strings.Fields(succeed(t, "check", filepath.Join(dir, "my rules")).stdout)[7]
	assert.Subset(t, strings.Split(o.stdout, "\n"), []string{
		"NCCL_TUNER_PLUGIN=libnccl-tuner.so", "NCCL_PROFILER_PLUGIN=libnccl-tuner.so",
		"LD_LIBRARY_PATH=" + filepath.Dir(hosttest.Path(t, host.Library)) + ":/cuda",
		"NCCL_TUNER_CONFIG_FILE=" + dir + "/my rules", "NCCL_TUNER_CONFIG_DIGEST=" + digest, "NCCL_TUNER_LOG_DIR=" + dir + "/out",
		"GOMEMLIMIT=4GiB", "--config $x",
	})
	assert.NotContains(t, o.stdout, "_OMEMLIMIT")
	assert.Contains(t, o.stderr, "NCCL_ALGO=Ring overrides 1 rule")
	assert.FileExists(t, filepath.Join(dir, "out", "rules_"+digest+".conf"))

	o = finish(t, built(t, dir, []string{"NCCL_PROFILER_PLUGIN=inspector"}, "run", "--record", "new", "--dry-run", "--", "srun", "a b"))
	assert.Contains(t, o.stdout, " srun --kill-on-bad-exit 'a b'\n")
	assert.NotContains(t, o.stdout, "NCCL_PROFILER_PLUGIN")
	assert.NoDirExists(t, filepath.Join(dir, "new"))
}

func TestRunDisablesAllGatherVOnlyForTimings(t *testing.T) {
	const name = "NCCL_ALLGATHERV_ENABLE"
	conf := "NCCL_CONF_FILE=" + tempFile(t, "nccl.conf", name+"=1\n")
	for _, c := range []struct {
		env, args      string
		sets, passesOn bool
	}{
		{"", "--record out mpirun.openmpi a", true, true},
		{"", "--record out --no-timings mpirun.openmpi a", false, false},
		{"NCCL_PROFILER_PLUGIN=other", "--record out mpirun.openmpi a", false, false},
		{name + "=1", "--record out mpirun.openmpi a", false, true},
		{conf, "--record out mpirun.openmpi a", false, false},
		{"", "--record out mpirun.openmpi -x " + name + "=1 a", false, false},
	} {
		o := finish(t, built(t, t.TempDir(), strings.Fields(c.env), strings.Fields("run --dry-run "+c.args)...))
		assert.Equal(t, c.sets, strings.Contains(o.stdout, name+"=0 "), c)
		assert.Equal(t, c.sets, strings.Contains(o.stderr, name+"=0 is set"), c)
		userEnables := strings.Contains(c.env+c.args, name+"=1") || c.env == conf
		assert.Equal(t, userEnables, strings.Contains(o.stderr, "will give no GPU times"), c)
		assert.Equal(t, c.passesOn, strings.Contains(o.stdout, "-x "+name+" "), c)
	}
}

func TestRunWhenTheCommandSetsVariablesItself(t *testing.T) {
	dir, byName := jobFolder(t), "NCCL_TUNER_PLUGIN="+host.Library+" "
	start := func(argv ...string) outcome {
		return finish(t, built(t, dir, nil, append([]string{"run", "--config", "my rules", "--dry-run", "--"}, argv...)...))
	}
	for _, argv := range [][]string{
		{"env", "LD_LIBRARY_PATH=/opt", "torchrun"}, {"srun", "--export=ALL,LD_LIBRARY_PATH=/opt", "a"},
		{"mpiexec.hydra", "-genv", "LD_LIBRARY_PATH", "/opt", "a"}, {"srun", "sh", "-c", "export LD_LIBRARY_PATH=/opt; a"},
	} {
		o := start(argv...)
		assert.Contains(t, o.stdout, "NCCL_TUNER_PLUGIN="+hosttest.Path(t, host.Library), argv)
		assert.Contains(t, o.stderr, "the command replaces LD_LIBRARY_PATH", argv)
	}
	for _, argv := range [][]string{
		{"mpirun.openmpi", "-x", "LD_LIBRARY_PATH=/opt", "a"}, {"sh", "-c", "LD_LIBRARY_PATH=/opt:$LD_LIBRARY_PATH a"}, {"env", "MY_LD_LIBRARY_PATH=/opt", "a"},
	} {
		o := start(argv...)
		assert.Contains(t, o.stdout, byName, argv)
		assert.Empty(t, o.stderr, argv)
	}
	assert.Contains(t, start("mpirun", "-x", "NCCL_TUNER_PLUGIN=libother.so", "a").stderr, "the command sets NCCL_TUNER_PLUGIN itself")
}

func TestRunChecksTheCommandsOwnVariablesAgainstTheRules(t *testing.T) {
	o := finish(t, built(t, jobFolder(t), nil, "run", "--config", "my rules", "--dry-run", "--", "mpirun", "-x", "NCCL_ALGO=Ring", "a"))
	assert.Contains(t, o.stderr, "NCCL_ALGO=Ring overrides 1 rule, from line 1")
}

func TestRunRefusesWhatWouldFailLater(t *testing.T) {
	dir := jobFolder(t)
	for want, c := range map[string]struct{ env, flags []string }{
		`:1: unknown algorithm "rign"`: {nil, []string{"--config", tempFile(t, "bad", "allreduce,0,1,rign,ll,-1,-1,-1")}},
		"absent: no such file":         {nil, []string{"--config", "absent"}},
		"not a shared library":         {nil, []string{"--library", "my rules"}},
		"not a directory":              {nil, []string{"--record", "my rules/out"}},
		"GOMEMLIMIT=4G is malformed":   {[]string{"GOMEMLIMIT=4G"}, nil},
		`DIGEST is "12"`:               {[]string{"NCCL_TUNER_CONFIG_FILE=my rules", "NCCL_TUNER_CONFIG_DIGEST=12"}, nil},
	} {
		o := finish(t, built(t, dir, c.env, append(append([]string{"run"}, c.flags...), "echo", "started")...))
		assert.Equal(t, 2, o.status, want)
		assert.Empty(t, o.stdout)
		assert.Contains(t, o.stderr, want)
	}
}

func TestRunPassesSignalsOn(t *testing.T) {
	cmd := built(t, t.TempDir(), nil, "run", "--", "sh", "-c", "echo ready; exec sleep 600")
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	require.True(t, bufio.NewScanner(out).Scan())
	require.NoError(t, cmd.Process.Signal(syscall.SIGUSR1))
	assert.EqualError(t, cmd.Wait(), "signal: user defined signal 1")
}

// underMPI runs nccltune with 4 ranks of real Open MPI on loopback, between its
// own arguments and the program's.
func underMPI(t *testing.T, dir string, own []string, program ...string) outcome {
	t.Helper()
	if _, err := exec.LookPath("ompi_info"); err != nil {
		corpus.Missing(t, "Open MPI is not installed")
	}
	mpirun := strings.Fields("-- mpirun --oversubscribe --bind-to none -n 4 --mca oob_tcp_if_include lo --mca btl self")
	env := []string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "BATCH_SIZE=8", "SEQUENCE_LENGTH=128", "SU_ALGO=NCCL"}
	return finish(t, built(t, dir, env, append(append(own, mpirun...), program...)...))
}

// hostScript is what one rank's host is told. Rank 2 comes late to every all-reduce.
func hostScript(rank int) string {
	costs := "60 -1 70 30 -1 50" + strings.Repeat(" -1", 15)
	script := fmt.Sprintf("load 6 %[1]s\nload-profiler 5 %[1]s\ninit-profiler 77 1 4 %d\ninit 77 1 4\n", host.Library, rank)
	wait := 300_000
	if rank == 2 {
		wait = 0
	}
	for step := range 10 {
		script += fmt.Sprintf("call 1 4 16777216 1 0 %s\nplay 0 AllReduce %d 16777216 TREE SIMPLE 4 0 %d\n", costs, step, 1_000_000+wait)
		script += fmt.Sprintf("call 1 2 4096 1 0 %s\nplay 0 AllGather %d 1024 RING LL 1 0 10000\n", costs, step)
	}
	return script
}

func TestJobUnderOpenMPI(t *testing.T) {
	dir := jobFolder(t)
	for rank := range 4 {
		require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprint("script", rank)), []byte(hostScript(rank)), 0o600))
	}
	o := underMPI(t, dir, []string{"run", "--config", "my rules", "--record", "out"}, "sh", "-c", `"$0" < script$OMPI_COMM_WORLD_RANK`, hosttest.Path(t, host.Program))
	require.Zero(t, o.status, o.stderr)
	require.NotContains(t, o.stdout, "error")

	var got struct {
		Dominant []struct {
			Collective   string
			Bytes, Calls int
			Micros       float64 `json:"time_us"`
			Basis        string  `json:"time_basis"`
		}
		Rules    []struct{ Status, Why string }
		Arrivals []struct {
			Rank  int
			Delay float64 `json:"delay_us"`
		}
		Runs          []struct{ Rows int }
		Disagreements []struct{ Kind string }
	}
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "workload", filepath.Join(dir, "out"), "--json").stdout), &got))
	assert.Equal(t, "{[{allreduce 16777216 10 10000 measured}] [{fired } {never fired NCCL did not offer ring/ll128}] [{2 3000} {0 0} {1 0} {3 0}] [{40}] []}", fmt.Sprint(got))
}

func TestOneRanksFailureEndsTheJob(t *testing.T) {
	o := underMPI(t, jobFolder(t), []string{"run", "--config", "my rules"}, "sh", "-c", `[ $OMPI_COMM_WORLD_RANK = 1 ] && exit 9; exec sleep 600`)
	assert.Equal(t, 9, o.status, o.stderr)
}
