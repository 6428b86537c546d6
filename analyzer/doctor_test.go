package analyzer

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

// alteredLibrary is a copy of the real one, under its own name in another folder.
func alteredLibrary(t *testing.T, alter func([]byte) []byte) string {
	t.Helper()
	library, err := os.ReadFile(hosttest.Path(t, host.Library))
	require.NoError(t, err)
	return tempFile(t, host.Library, string(alter(library)))
}

func TestDoctor(t *testing.T) {
	library := hosttest.Path(t, host.Library)
	const plugin = "NCCL_TUNER_PLUGIN="
	replaced := func(old, with string) string {
		return alteredLibrary(t, func(b []byte) []byte { return bytes.ReplaceAll(b, []byte(old), []byte(with)) })
	}
	tuned := tempFile(t, "r.toml", "[[rule]]\ncollective = 'allreduce'\nchannels = 3\nnccl_version = '2.27.3'\n")
	for _, c := range []struct {
		env, flags string
		problem    bool
		want       string
	}{
		{"", "", false, "loads as tuner v6"},
		{"NCCL_TUNER_LOG_DIR=out", "", false, "out can be written"},
		{plugin + host.Library + " LD_LIBRARY_PATH=" + filepath.Dir(library), "--nccl 2.27.3", false, library + " loads as tuner v4"},
		{plugin + library, "--nccl 2.27.3", true, "NCCL 2.27.3 cannot load a path"},
		{plugin + library, "--nccl " + tempFile(t, "libnccl.so.2.27.5", ""), false, "NCCL 2.27.5 at "},
		{"", "--nccl 2.20.5", true, "too old"},
		{plugin + host.Library, "", true, "put its folder in LD_LIBRARY_PATH"},
		{plugin + "/absent.so", "", true, "/absent.so: no such file"},
		{plugin + "none", "", true, "open no library"},
		{plugin + alteredLibrary(t, func(b []byte) []byte { b[18] = 8; return b }), "", true, "wrong architecture: it is built for mips"},
		{plugin + alteredLibrary(t, func(b []byte) []byte { return b[:5000] }), "", true, "cut short"},
		{plugin + replaced("GLIBC_2.", "GLIBC_9."), "", true, "needs glibc 9."},
		{plugin + replaced("nccltune\x00", "stranger\x00"), "", true, `another tuner, "stranger"`},
		{"NCCLTUNE_LIBRARY_DIGEST=12", "", true, "and 12 where the job is launched"},
		{"NCCL_TUNER_CONFIG_FILE=absent", "", true, "no rules would be loaded"},
		{"NCCL_TUNER_CONFIG_DIGEST=12", "", true, "would fail as it creates a communicator"},
		{"GOMEMLIMIT=4G", "", true, "GOMEMLIMIT=4G is malformed"},
		{"GOMEMLIMIT=4GiB", "", false, "0 problems"},
		{"NCCL_ALGO=Ring", "", true, "NCCL_ALGO=Ring overrides 1 rule, from line 1"},
		{"NCCL_ALGO=ring;allreduce:tree", "", false, "overrides no rule"},
		{"NCCL_CONF_FILE=" + tempFile(t, "nccl.conf", "NCCL_PROTO=^LL128\n"), "", true, "overrides 1 rule, from line 2"},
		{"NCCL_CTA_POLICY=1", "", true, "prefers NVLS"},
		{"NCCL_CTA_POLICY=0", "", false, "0 problems"},
		{"NCCL_MAX_NCHANNELS=2", "", true, "below the 4 channels"},
		{"NCCL_TUNER_CONFIG_FILE=" + tuned, "--nccl 2.28.9", true, "tuned on NCCL 2.27.3, and this is 2.28.9"},
		{"NCCL_TUNER_CONFIG_FILE=" + tuned, "--nccl 2.27.3", false, "1 rule from"},
		{"NCCL_PROFILER_PLUGIN=" + library, "", true, "nowhere to record"},
		{"NCCL_PROFILER_PLUGIN=" + library, "--record out", false, "no GPU times would be recorded"},
		{"NCCL_ALLGATHERV_ENABLE=0 NCCL_PROFILER_PLUGIN=" + library, "--record out", false, "can be written\nnote     library"},
		{"NCCL_PROFILER_PLUGIN=" + library, "--record out --nccl 2.28.9", false, "can be written\nnote     library"},
		{"GODEBUG=gctrace=1,asyncpreemptoff=0", "", false, "and answers"},
	} {
		dir := jobFolder(t)
		o := finish(t, built(t, dir, append([]string{"NCCL_TUNER_CONFIG_FILE=my rules"}, strings.Fields(c.env)...), strings.Fields("doctor --nccl 2.30.7 "+c.flags)...))
		assert.Contains(t, o.stdout, c.want, o.stderr)
		assert.Equal(t, map[bool]int{true: 1}[c.problem], o.status, o.stdout)
		assert.NoDirExists(t, filepath.Join(dir, "out"))
	}
}

func TestTightLimitsAreCaughtBeforehand(t *testing.T) {
	for limit, want := range map[string]string{
		"-v 3000000": "`ulimit -v` is 2.86 GiB", "-d 1048576": "`ulimit -d` is 1 GiB", "-n 30": "`ulimit -n` is 30",
	} {
		script := "ulimit " + limit + `; exec "$0" "$@"`
		o := finish(t, exec.Command("sh", "-c", script, hosttest.Path(t, "nccltune"), "doctor"))
		assert.Equal(t, 1, o.status, o.stderr)
		assert.Contains(t, o.stdout, want)
		o = finish(t, exec.Command("sh", "-c", script, hosttest.Path(t, "nccltune"), "run", "true"))
		assert.Zero(t, o.status)
		assert.Contains(t, o.stderr, "warning: "+want)
	}
}

func TestDoctorComparesNodes(t *testing.T) {
	dir, doctor := jobFolder(t), []string{"doctor", "--config", "my rules", "--nccl", "2.30.7"}
	o := underMPI(t, dir, doctor, "--tag-output")
	assert.Zero(t, o.status, o.stdout, o.stderr)
	assert.Contains(t, o.stdout, "on all 4 processes of 1 node")

	other := alteredLibrary(t, func(b []byte) []byte { return append(b, 0) })
	o = underMPI(t, dir, doctor, "sh", "-c", `case $OMPI_COMM_WORLD_RANK in
		1) export NCCL_TUNER_PLUGIN="$0";;
		2) export NCCL_TUNER_CONFIG_FILE=/dev/null;;
		3) exit;;
		esac; exec "$@"`, other)
	assert.Equal(t, 1, o.status, o.stderr)
	assert.Regexp(t, `on \S+ \(rank 1\): .* where the job is launched`, o.stdout)
	assert.Regexp(t, `differ in their rules: .*e3b0c44298fc1c14 on \S+ \(rank 2\)`, o.stdout)
	assert.Contains(t, o.stdout, "differ in their library")
	assert.Contains(t, o.stdout, "only 3 of 4 ranks answered")

	o = underMPI(t, dir, []string{"run", "--config", "my rules"}, hosttest.Path(t, "nccltune"), "doctor", "--nccl", "2.30.7")
	assert.Zero(t, o.status, o.stdout, o.stderr)
	assert.Contains(t, o.stdout, "(rank 3): 0 problems")
}
