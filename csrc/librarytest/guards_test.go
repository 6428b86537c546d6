package librarytest

import (
	"debug/elf"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

func TestHostIsNotHurt(t *testing.T) {
	// Enough rules to keep Go busy for longer than it takes to be preempted.
	for scenario, padding := range map[string]int{
		"handlers": 40000, "sigwait": 0, "calling-thread": 0, "busy-thread-mask": 40000, "fork": 3000,
		"reload": 0, "late-variable": 0, "threads": 0, "cycles": 0, "odd-arguments": 0,
	} {
		t.Run(scenario, func(t *testing.T) {
			var text strings.Builder
			for ranks := 1; ranks <= 64; ranks++ {
				fmt.Fprintf(&text, "allreduce,0,4096,tree,ll,%d,-1,%d\n", ranks, ranks)
			}
			for i := range padding {
				fmt.Fprintf(&text, "allgather,%d,%d,ring,ll,-1,-1,-1\n", 100*i, 100*i+50)
			}
			out, err := exec.Command(hosttest.Path(t, "test/scenarios"), scenario, hosttest.Path(t, host.Library), config(t, text.String())).CombinedOutput()
			assert.NoError(t, err, "%s", out)
		})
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
