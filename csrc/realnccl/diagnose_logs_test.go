//go:build realnccl

package realnccl

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/host/hosttest"
)

var logsSetUp = []string{"NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=INIT,ENV,GRAPH,NET"}

type logDiagnosis struct {
	Findings []struct{ Kind string }
	Setup    []struct {
		Name   string
		Values []struct{ Value string }
	}
}

// diagnoseLog gives the kinds of a log's findings, and the usual value of each fact.
func diagnoseLog(t *testing.T, log string) (kinds []string, facts map[string]string) {
	t.Helper()
	command := nccltune(t, "diagnose", "--json", file(t, "job.log", log))
	text, err := exec.Command(command[0], command[1:]...).Output()
	require.NoError(t, err)
	var d logDiagnosis
	require.NoError(t, json.Unmarshal(text, &d))
	for _, f := range d.Findings {
		kinds = append(kinds, f.Kind)
	}
	facts = map[string]string{}
	for _, fact := range d.Setup {
		facts[fact.Name] = fact.Values[0].Value
	}
	return kinds, facts
}

// sharedCPUs is the finding of a machine that has only one, which no job here asks for.
func sharedCPUs(kind string) bool { return kind == "cpu_binding" }

func TestDiagnoseReadsTheLogOfEveryRelease(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		kinds, facts := diagnoseLog(t, r.run(t, setup{env: logsSetUp}, job(t, "2 1 ar:1048576")).stdout)
		assert.Empty(t, slices.DeleteFunc(kinds, sharedCPUs))
		assert.True(t, strings.HasSuffix(r.prefix, "nccl-"+facts["release"]), facts["release"])
		assert.Subset(t, facts, map[string]string{
			"shape": "2 nodes, 2 ranks", "network": "Simulated", "gpudirect": "on", "tuner": "none",
		})

		spoilt := setup{env: logsSetUp}.with("NCCL_NET_GDR_LEVEL=LOC", "NCCL_TUNER_PLUGIN=libabsent.so", "NCCL_ALGO=Ring")
		oneCPU := []string{"taskset", "-c", "0"}
		kinds, _ = diagnoseLog(t, r.run(t, spoilt, append(oneCPU, job(t, "2 1 env:1:NCCL_CROSS_NIC=1 ar:1048576")...)).stdout)
		assert.Equal(t, []string{"no_gdr", "missing_plugin", "cpu_binding", "hosts_differ"}, kinds)
	})
}

func TestDiagnoseFindsFallbacksInStockLogs(t *testing.T) {
	r := newest(t)
	for want, c := range map[string]struct{ machine, shape, variable string }{
		"socket_fallback":  {"nics = 0", "2 1", "NCCL_IB_DISABLE=1"},
		"shm_fallback":     {"", "1 2", "NCCL_P2P_DISABLE=1"},
		"nvls_off":         {"", "1 5", "NCCL_NVLS_ENABLE=0"},
		"mnnvl_off":        {`base = "gb200"`, "2 1", "NCCL_CUMEM_ENABLE=0"},
		"invalid_variable": {"", "1 2", "NCCL_BUFFSIZE=big"},
	} {
		s := setup{machine: c.machine, env: logsSetUp}.with(c.variable)
		kinds, _ := diagnoseLog(t, r.run(t, s, job(t, c.shape+" ar:1048576")).stdout)
		assert.Equal(t, []string{want}, slices.DeleteFunc(kinds, sharedCPUs))
	}
}

// checkLabelledLog has a launcher label the lines of two ranks that have no GPUDirect.
func checkLabelledLog(t *testing.T, r release, s setup, launcher, label string) {
	t.Helper()
	perf := []string{hosttest.Path(t, "nogpu/perf"), "all_reduce", "-b", "1048576", "-e", "1048576", "-n", "1"}
	s = s.with("NCCL_DEBUG=INFO", "NCCL_NET_GDR_LEVEL=LOC", "NOGPU_RANKS_PER_NODE=1")
	log := r.run(t, s, append(strings.Fields(launcher), perf...)).stdout
	require.Contains(t, log, label)
	kinds, facts := diagnoseLog(t, log)
	assert.Equal(t, []string{"no_gdr"}, slices.DeleteFunc(kinds, sharedCPUs))
	assert.Equal(t, "2 nodes, 2 ranks", facts["shape"])
}

func labelledLogUnderSlurm(t *testing.T, r release, s slurm) {
	t.Helper()
	checkLabelledLog(t, r, s.on(), "srun --label --nodes=2 --ntasks-per-node=1", "\n1: node1:")
}

func TestDiagnoseReadsOpenMPIsTags(t *testing.T) {
	const launcher = "mpirun --oversubscribe --bind-to none --tag-output --timestamp-output -np 2"
	checkLabelledLog(t, newest(t), slightNoise, launcher, "<stdout>:")
}

func TestTuneWarnsOfABrokenSetUpAtItsFirstLaunch(t *testing.T) {
	r := newest(t)
	tune := nccltune(t, "tune", "--shapes", "1x2", "--sizes", "1MiB-2MiB", "--budget", "2")
	broken := r.try(t, slightNoise.with("NCCL_P2P_DISABLE=1"), tune)
	assert.Equal(t, 1, strings.Count(broken.stderr, "shm_fallback"), broken.stderr)
	assert.NotContains(t, r.try(t, slightNoise, tune).stderr, "nccltune diagnose")
}
