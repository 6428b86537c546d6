//go:build realnccl

package realnccl

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type surveyJSON struct {
	Simulated bool
	Exclude   []string
	Findings  []struct {
		Kind     string
		Hosts    []string
		Evidence []struct{ File, Text string }
	}
	NodeTests []struct {
		Name    string
		Typical float64 `json:"typical_gbps"`
	} `json:"node_tests"`
	Benchmarks []struct {
		Ranks  int
		Rating string
	}
}

func (s surveyJSON) faults() string {
	var all []string
	for _, f := range s.Findings {
		all = append(all, f.Kind+" "+strings.Join(f.Hosts, " "))
	}
	return strings.Join(all, ", ")
}

// survey measures a shape through Open MPI, and expects a finding.
func (r release) survey(t *testing.T, machine, shape string, flags ...string) (surveyJSON, outcome) {
	t.Helper()
	command := nccltune(t, "diagnose", "--json", "--fail-on-findings", "--rounds", "3", "--sizes", "1GiB",
		"--launcher", mpirun, "--shapes", shape)
	o := r.try(t, setup{machine: "noise = 0.01\n" + machine, env: asRoot.env}, append(command, flags...))
	require.Equal(t, 1, o.status, "%s%s", o.stdout, o.stderr)
	result := decode[surveyJSON](t, o.stdout)
	assert.True(t, result.Simulated)
	return result, o
}

func TestDiagnoseMeasuresThisNode(t *testing.T) {
	r := newest(t)
	temporary := t.TempDir()
	s := setup{machine: "gpus = 2\nnics = 2", env: []string{"TMPDIR=" + temporary}}
	page := filepath.Join(t.TempDir(), "page.html")
	shown := r.run(t, s, nccltune(t, "diagnose", "--sizes", "1GiB", "--html", page)).stdout
	html, err := os.ReadFile(page)
	require.NoError(t, err)
	assert.Contains(t, shown, "GB/s  from NCCL's log")
	assert.NotContains(t, shown+string(html), temporary, "the logs are removed, so nothing may cite them")

	o := r.run(t, s, nccltune(t, "diagnose", "--json", "--fail-on-findings", "--sizes", "1GiB"))
	result := decode[surveyJSON](t, o.stdout)
	require.Len(t, result.Benchmarks, 1)
	assert.Equal(t, 2, result.Benchmarks[0].Ranks)
	assert.NotEqual(t, "unknown", result.Benchmarks[0].Rating)
	left, _ := filepath.Glob(filepath.Join(temporary, "nccltune-*"))
	assert.Empty(t, left)
}

func TestDiagnoseFindsASlowNode(t *testing.T) {
	result, o := newest(t).survey(t, "[[slow]]\nnode = 'node1'\ntimes = 1.25", "3x2")
	assert.Equal(t, "slow_node node1", result.faults())
	assert.Equal(t, []string{"node1"}, result.Exclude)
	assert.Len(t, result.Findings[0].Evidence, 2, "it is slow alone and in pairs")
	require.Len(t, result.Benchmarks, 1)
	assert.Equal(t, 4, result.Benchmarks[0].Ranks, "the last run is without it")

	timed := where(where(where(o.truth, "bytes", fmt.Sprint(256*mib)), "collective", "allgather"), "host", "node0")
	fastest := timed[0].number("own_time_us")
	for _, call := range timed {
		assert.Equal(t, "ring net", call.join("algorithm", "transport"))
		fastest = min(fastest, call.number("own_time_us"))
	}
	assert.InEpsilon(t, 256*mib*0.75/fastest/1e3, result.NodeTests[1].Typical, 0.05)
}

func TestDiagnoseFindsASlowLink(t *testing.T) {
	isAtAnEnd := func(r release) bool { return r.minor == 22 || r.minor >= 32 }
	eachRelease(t, func(t *testing.T, r release) {
		result, _ := r.survey(t, "[[slow]]\nlink = ['node0', 'node2']\ntimes = 1.3", "3x1")
		assert.Equal(t, "slow_link node0 node2", result.faults())
		assert.Empty(t, result.Exclude)
	}, isAtAnEnd)
}

func TestDiagnoseGoesOnWithoutNodesThatHangOrCrash(t *testing.T) {
	const machine = `fault = [
  {node = 'node0', effect = 'hang', at_start = true},
  {node = 'node3', effect = 'crash', collective = 'allgather', min_bytes = '1MiB'},
]`
	result, _ := newest(t).survey(t, machine, "4x1", "--timeout", "6s")
	require.Equal(t, "failing_node node0, failing_node node3", result.faults())
	assert.Contains(t, result.Findings[0].Evidence[0].Text, "node0 hung for 6s at start-up")
	assert.Contains(t, result.Findings[1].Evidence[0].Text, "crashed in allgather of 256 MiB")
	assert.DirExists(t, result.Findings[1].Evidence[0].File)
	require.Len(t, result.Benchmarks, 1)
	assert.Equal(t, 2, result.Benchmarks[0].Ranks)
}

func TestDiagnoseChecksTheLogsOfItsOwnRuns(t *testing.T) {
	result, _ := newest(t).survey(t, "nics = 0", "2x1")
	assert.Contains(t, result.faults(), "socket_fallback node0 node1")
}
