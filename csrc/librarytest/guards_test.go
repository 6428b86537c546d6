package librarytest

import (
	"debug/elf"
	"fmt"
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

// scenarioIn prepares one of csrc/host/scenarios.c, in a folder of its own.
func scenarioIn(t testing.TB, name, rules string, env ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(hosttest.Path(t, "test/scenarios"), name, hosttest.Path(t, host.Library), config(t, rules))
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), env...)
	return cmd
}

// scenarioRules are those that the scenarios need, and some more.
func scenarioRules(padding int) string {
	var text strings.Builder
	for ranks := 1; ranks <= 64; ranks++ {
		fmt.Fprintf(&text, "allreduce,0,4096,tree,ll,%d,-1,%d\n", ranks, ranks)
	}
	for i := range padding {
		fmt.Fprintf(&text, "allgather,%d,%d,ring,ll,-1,-1,-1\n", 100*i, 100*i+50)
	}
	return text.String()
}

func TestHostIsNotHurt(t *testing.T) {
	// Enough rules to keep Go busy for longer than it takes to be preempted.
	for name, padding := range map[string]int{
		"handlers": 40000, "sigwait": 0, "calling-thread": 0, "busy-thread-mask": 40000, "fork": 3000,
		"reload": 0, "late-variable": 0, "threads": 0, "cycles": 0, "odd-arguments": 0,
		"racing-handlers": 0, "tight-limits": 1000, "fork-before-use": 0, "pthread-exit": 0,
	} {
		t.Run(name, func(t *testing.T) {
			out, err := scenarioIn(t, name, scenarioRules(padding)).CombinedOutput()
			assert.NoError(t, err, "%s", out)
		})
	}
}

func TestGoIgnoresTheHostsVariables(t *testing.T) {
	for _, variable := range []string{
		"GOMEMLIMIT=4G", "GOMEMLIMIT=1", "GOGC=1", "GOMAXPROCS=100000", "GOTRACEBACK=crash",
		"GODEBUG=cgocheck=2", "GODEBUG=fips140=nonsense", "GODEBUG=asyncpreemptoff=0",
		"GODEBUG=gctrace=1,inittrace=1,schedtrace=1,cpu.nonsense=off",
	} {
		out, err := scenarioIn(t, "handlers", scenarioRules(0), variable).CombinedOutput()
		assert.NoError(t, err, variable)
		assert.Empty(t, string(out), variable)
	}
}

func TestRecorderKeepsOutOfReusedDescriptors(t *testing.T) {
	for _, name := range []string{"reused-descriptors", "reused-descriptors-old-kernel"} {
		cmd := scenarioIn(t, name, scenarioRules(0), "NCCL_TUNER_LOG_DIR=out")
		out, err := cmd.Output()
		require.NoError(t, err, name)
		calls, dropped := onlyCalls(t, filepath.Join(cmd.Dir, "out"))
		assert.Equal(t, string(out), fmt.Sprintln(len(calls), "calls"), name)
		assert.Zero(t, dropped, name)
	}
}

func TestExportsAreThePluginsAlone(t *testing.T) {
	f, err := elf.Open(hosttest.Path(t, host.Library))
	require.NoError(t, err)
	defer f.Close()
	symbols, err := f.DynamicSymbols()
	require.NoError(t, err)
	var exported []string
	for _, s := range symbols {
		if s.Section != elf.SHN_UNDEF && elf.ST_BIND(s.Info) != elf.STB_LOCAL {
			exported = append(exported, s.Name)
		}
	}
	assert.ElementsMatch(t, []string{"ncclTunerPlugin_v2", "ncclTunerPlugin_v3", "ncclTunerPlugin_v4", "ncclTunerPlugin_v5", "ncclTunerPlugin_v6", "ncclProfiler_v4", "ncclProfiler_v5"}, exported)
}
