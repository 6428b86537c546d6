//go:build realnccl

package realnccl

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

const kib, mib = 1 << 10, 1 << 20

// A release is one installed NCCL, in a folder such as nccl-2.30.7.
type release struct {
	prefix string
	minor  int
}

func (r release) hasTimings() bool    { return r.minor >= 27 }
func (r release) hasAllGatherV() bool { return r.minor >= 29 }
func (r release) miscounts() bool     { return r.minor < 32 }

// conda-forge builds the older releases with a CUDA that has no NVLS.
func (r release) hasNVLS() bool { return r.minor >= 29 }

func releases(t *testing.T) (all []release) {
	t.Helper()
	for _, prefix := range strings.Fields(os.Getenv("NCCLTUNE_NCCL")) {
		r := release{prefix: prefix}
		_, err := fmt.Sscanf(filepath.Base(prefix), "nccl-2.%d", &r.minor)
		require.NoError(t, err, prefix)
		all = append(all, r)
	}
	require.NotEmpty(t, all, "run `make test-nccl`")
	return all
}

// eachRelease runs a test on the releases that meet every condition, side by side.
func eachRelease(t *testing.T, test func(*testing.T, release), conditions ...func(release) bool) {
	t.Helper()
	t.Parallel()
	for _, r := range releases(t) {
		if slices.ContainsFunc(conditions, func(holds func(release) bool) bool { return !holds(r) }) {
			continue
		}
		t.Run(filepath.Base(r.prefix), func(t *testing.T) {
			t.Parallel()
			test(t, r)
		})
	}
}

// newest is for what does not depend on the release.
func newest(t *testing.T) release {
	t.Helper()
	t.Parallel()
	return slices.MaxFunc(releases(t), func(a, b release) int { return a.minor - b.minor })
}

// A setup is all that surrounds a command on the stand-in.
type setup struct {
	machine string // the text of a machine file
	env     []string
}

func (s setup) with(env ...string) setup {
	s.env = slices.Concat(s.env, env)
	return s
}

func file(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// plugin sets the library up by hand, as docs/plugin.md says.
func plugin(t *testing.T, rules string) setup {
	t.Helper()
	return setup{env: []string{
		"NCCL_TUNER_CONFIG_FILE=" + file(t, "rules", rules),
		"NCCL_TUNER_PLUGIN=" + host.Library,
		"LD_LIBRARY_PATH=" + filepath.Dir(hosttest.Path(t, host.Library)),
	}}
}

func recordingByHand(t *testing.T, rules, dir string) setup {
	t.Helper()
	return plugin(t, rules).with("NCCL_PROFILER_PLUGIN="+host.Library, "NCCL_TUNER_LOG_DIR="+dir)
}

// job is the command for a job of csrc/nogpu/job, such as "1 2 ar:1024".
func job(t *testing.T, steps string) []string {
	t.Helper()
	return append([]string{hosttest.Path(t, "nogpu/job")}, strings.Fields(steps)...)
}

func nccltune(t *testing.T, args ...string) []string {
	t.Helper()
	return append([]string{hosttest.Path(t, "nccltune")}, args...)
}

// recorded wraps a job in `nccltune run --record`.
func recorded(t *testing.T, dir, steps string, flags ...string) []string {
	t.Helper()
	return slices.Concat(nccltune(t, "run", "--record", dir), flags, []string{"--"}, job(t, steps))
}

type outcome struct {
	status         int
	stdout, stderr string
	truth          []row
}

// try runs a command on the stand-in. One that hangs fails the test.
func (r release) try(t *testing.T, s setup, command []string) outcome {
	t.Helper()
	dir := t.TempDir()
	truth := filepath.Join(dir, "truth.csv")
	patience, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	args := []string{"--nccl", r.prefix, "--machine", file(t, "machine.toml", s.machine), "--truth", truth, "--"}
	cmd := exec.CommandContext(patience, hosttest.Path(t, "nccl-nogpu"), append(args, command...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), s.env...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	var stdout, stderr strings.Builder
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err := cmd.Run()
	require.NoError(t, patience.Err(), "%v hung: %s", command, stderr.String())
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		require.NoError(t, err)
	}
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String(), readRows(t, truth)}
}

func (r release) run(t *testing.T, s setup, command []string) outcome {
	t.Helper()
	o := r.try(t, s, command)
	require.Zero(t, o.status, "%v\n%s%s", command, o.stdout, o.stderr)
	return o
}

// A row of a CSV file is read here by its header, and by none of the product's readers.
type row map[string]string

func readRows(t *testing.T, pattern string) (rows []row) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		records, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		require.NoError(t, err, path)
		for _, record := range records[min(1, len(records)):] {
			r := row{}
			for i, name := range records[0] {
				r[name] = record[i]
			}
			rows = append(rows, r)
		}
	}
	return rows
}

func (r row) number(column string) float64 {
	value, _ := strconv.ParseFloat(r[column], 64)
	return value
}

func (r row) join(columns ...string) string {
	var cells []string
	for _, name := range columns {
		cells = append(cells, r[name])
	}
	return strings.Join(cells, " ")
}

func (r row) isTransfer() bool { return r["algorithm"] == "" }

func where(rows []row, column, value string) []row {
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r[column] != value })
}

// cells lists some columns of each row.
func cells(rows []row, columns ...string) []string {
	var lines []string
	for _, r := range rows {
		lines = append(lines, r.join(columns...))
	}
	return lines
}

// ran lists what rank 0 ran, in order.
func (o outcome) ran() []string {
	return cells(where(o.truth, "comm_rank", "0"), "collective", "bytes", "algorithm", "protocol", "channels")
}

// ladder is the steps for some collectives at the sizes from least to most, a factor apart.
func ladder(collectives string, least, most, factor int) string {
	var steps []string
	for _, c := range strings.Fields(collectives) {
		for bytes := least; bytes <= most; bytes *= factor {
			steps = append(steps, fmt.Sprintf("%s:%d", c, bytes))
		}
	}
	return " " + strings.Join(steps, " ") + " "
}
