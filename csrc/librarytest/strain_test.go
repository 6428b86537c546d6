package librarytest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

// The tests named TestStrain also run under ThreadSanitizer, with a tiny ring.

func scenario(t *testing.T, name string, abi int, env ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), hosttest.Path(t, "test/recorded"), name, hosttest.Path(t, host.Library), strconv.Itoa(abi))
	cmd.Env, cmd.Dir, cmd.Stderr = append(os.Environ(), env...), t.TempDir(), os.Stderr
	return cmd
}

func play(t *testing.T, name string, abi int, env ...string) (dir, log string) {
	t.Helper()
	cmd := scenario(t, name, abi, append(env, "NCCL_TUNER_LOG_DIR=out")...)
	out, err := cmd.Output()
	require.NoError(t, err, "%s", out)
	return filepath.Join(cmd.Dir, "out"), string(out)
}

func TestStrainOfThreads(t *testing.T) {
	const communicators, operations = 16, 500
	dir, _ := play(t, "threads", 5)
	calls, dropped := onlyCalls(t, dir)
	assert.EqualValues(t, communicators*operations, uint64(len(calls))+dropped)
	next := map[uint64]uint64{}
	for _, c := range calls {
		require.GreaterOrEqual(t, c.Bytes, next[c.Comm], "in order, and none twice")
		next[c.Comm] = c.Bytes + 1
	}

	seen, rows := map[[2]uint64]bool{}, uint64(0)
	for _, row := range readTimings(t, dir) {
		require.False(t, seen[[2]uint64{row.Comm, row.Sequence}])
		seen[[2]uint64{row.Comm, row.Sequence}], rows = true, rows+1+row.Dropped
		require.Equal(t, []float64{float64(row.Sequence + 1), float64(1 + row.Sequence%8)}, []float64{row.Micros, float64(row.Channels)})
	}
	assert.EqualValues(t, communicators*operations, rows)
}

func TestStrainOfEventOrders(t *testing.T) {
	for abi := 4; abi <= host.NewestProfilerABI; abi++ {
		dir, _ := play(t, "orders", abi)
		assert.ElementsMatch(t, []string{
			"allreduce #0 1024 float32 ring/ll128, 2 channels: 1",
			"allgather #0 800 int8 pat/simple, 2 channels: 2",
			"reducescatter #0 1600 bfloat16 ring/ll, 1 channel: 3",
			"sendrecv #0 80 int32 default, 4 channels: 4",
			"send #0 7 uint8 default, 1 channel: 5",
			"allreduce #1 1 fp8e4m3 collnet_direct/simple, 3 channels: 6",
			"allreduce #2 1024 float32 ring/ll128, 2 channels: 0",
			"allreduce #3 1024 float32 ring/ll128, 1 channel: 0",
			"reduce #0 5  default, 1 channel: 8",
		}, spellTimings(readTimings(t, dir)), abi)
	}
}

func TestStragglersAreRecordedWithoutATime(t *testing.T) {
	dir, _ := play(t, "stragglers", 5)
	timings := readTimings(t, dir)
	assert.Len(t, timings, 1<<15+1)
	assert.Equal(t, []string{"allreduce #32768 1024 float32 ring/ll128, 1 channel: 1"},
		spellTimings(slices.DeleteFunc(timings, func(row calllog.Timing) bool { return row.Micros == 0 })))
}

func TestForkedChildDuplicatesNothing(t *testing.T) {
	dir, _ := play(t, "forks", 5)
	var sizes []uint64
	for _, path := range find(t, dir).Calls {
		calls, _ := readCalls(t, path)
		for _, c := range calls {
			sizes = append(sizes, c.Bytes)
		}
	}
	slices.Sort(sizes)
	assert.Len(t, sizes, 601)
	assert.Len(t, slices.Compact(slices.Clone(sizes)), 601)
	assert.EqualValues(t, 7000, sizes[600], "a child's own communicator has a file of its own")
	assert.Len(t, readTimings(t, dir), 1)
}

func TestStrainOfAFullDisk(t *testing.T) {
	dir, log := play(t, "full-disk", 5, labelled("")...)
	calls, dropped := onlyCalls(t, dir)
	assert.NotEmpty(t, calls)
	assert.EqualValues(t, 3000, uint64(len(calls))+dropped)
	text, err := os.ReadFile(find(t, dir).Communication[0])
	require.NoError(t, err)
	assert.Regexp(t, `^`+calllog.CommunicationHeader+`\n(NCCL,1,2,\d{4}\n)+$`, string(text))
	assert.Equal(t, 1, strings.Count(log, "WARN"), log)
	assert.Contains(t, log, fmt.Sprintf(" %d rows of the recording were dropped", int(dropped)+3001-strings.Count(string(text), "\n")))
}

func TestStrainOfExitingWhileBusy(t *testing.T) {
	dir, _ := play(t, "busy-exit", 5)
	calls, dropped := onlyCalls(t, dir)
	assert.True(t, dropped > 0 || slices.ContainsFunc(calls, func(c calllog.Call) bool { return c.Bytes == 7000 }), "the call from an exit handler")
}

// startWaiting returns once the scenario has made its calls, with its log so far and the rest.
func startWaiting(t *testing.T, cmd *exec.Cmd) (in io.Closer, log string, rest io.Reader) {
	t.Helper()
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	out := bufio.NewReader(pipe)
	for !strings.HasSuffix(log, "done\n") {
		line, err := out.ReadString('\n')
		require.NoError(t, err, log)
		log += line
	}
	return in, log, out
}

func TestStrainOfAFullRing(t *testing.T) {
	cmd := scenario(t, "flood", 5, labelled("")...)
	path := filepath.Join(cmd.Dir, "results", "communication", "comm_1_2_NCCL.csv")
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	held, err := os.Create(path)
	require.NoError(t, err)
	require.NoError(t, syscall.FcntlFlock(held.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})) // stalls the writer

	in, log, rest := startWaiting(t, cmd)
	require.NoError(t, held.Close())
	require.NoError(t, in.Close())
	more, _ := io.ReadAll(rest)
	require.NoError(t, cmd.Wait())
	log += string(more)

	text, err := os.ReadFile(path)
	require.NoError(t, err)
	rows := strings.Count(string(text), "\nNCCL,1,2,")
	assert.Equal(t, rows+1, strings.Count(string(text), "\n"))
	assert.Equal(t, 1, strings.Count(log, "WARN"), log)
	assert.Contains(t, log, fmt.Sprintf(" %d rows of the recording were dropped", 600000-rows))
}

// How soon they get there is for `make bench-record`.
func TestRowsOutliveSIGKILL(t *testing.T) {
	cmd := scenario(t, "linger", 5, "NCCL_TUNER_LOG_DIR=.")
	startWaiting(t, cmd)
	require.Eventually(t, func() bool {
		found, _ := calllog.Find(cmd.Dir)
		lines := 0
		for _, path := range append(found.Calls, found.Timings...) {
			text, _ := os.ReadFile(path)
			lines += strings.Count(string(text), "\n")
		}
		return lines == 1001+2
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, cmd.Process.Kill())
	require.Error(t, cmd.Wait())
	calls, _ := onlyCalls(t, cmd.Dir)
	assert.Len(t, calls, 1000)
	assert.Equal(t, []string{"allreduce #0 1024 float32 ring/ll128, 2 channels: 1"}, spellTimings(readTimings(t, cmd.Dir)))
}
