//go:build realnccl

package realnccl

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// twoGPUs keeps a bare `tune` small.
var twoGPUs = setup{machine: slightNoise.machine + "gpus = 2\nnics = 2\n", env: slightNoise.env}

func TestBareTuneFindsRulesInEightLaunches(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		flags := strings.Fields("--collectives allreduce,allgather --sizes 4KiB-64KiB --factor 4")
		result, rules, o := r.tune(t, twoGPUs, flags)
		assert.Contains(t, o.stderr, "using this node: 1 node of 2 GPUs")
		require.Equal(t, []string{"allgather", "allreduce"}, result.holding(t))
		assert.LessOrEqual(t, result.Launches, 8)
		r.requireGain(t, twoGPUs, rules, "1 2"+ladder("ar ag", 3*kib, 128*kib, 2))
	})
}

func TestBuiltInTuneUnderOpenMPI(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		flags := []string{"--launcher", mpirun, "--shapes", "2x1", "--sizes", "16KiB-64KiB", "--factor", "4"}
		result, rules, _ := r.tune(t, twoGPUs, flags)
		require.Equal(t, []string{"allreduce"}, result.holding(t))
		r.requireGain(t, twoGPUs, rules, "2 1"+ladder("ar", 16*kib, 64*kib, 2))

		verified := r.run(t, twoGPUs, slices.Concat(nccltune(t, "tune", "verify", rules, "--json"), flags))
		assert.Equal(t, []string{"allreduce"}, decode[tuningJSON](t, verified.stdout).holding(t))
	})
}

func TestACandidateThatFailsCostsOneLaunch(t *testing.T) {
	r := newest(t)
	faulty := twoGPUs
	for pair, effect := range map[string]string{"tree/ll128": "corrupt", "tree/ll": "crash", "tree/simple": "hang"} {
		faulty.machine += "[[fault]]\npair = '" + pair + "'\neffect = '" + effect + "'\n"
	}
	result, rules, _ := r.tune(t, faulty, strings.Fields("--sizes 4KiB-64KiB --factor 4 --timeout 15s"))
	require.Equal(t, []string{"allreduce"}, result.holding(t))
	assert.LessOrEqual(t, result.Launches, 8+3)
	text, err := os.ReadFile(rules)
	require.NoError(t, err)
	assert.NotContains(t, string(text), `"tree"`)
	r.requireGain(t, faulty, rules, "1 2 check"+ladder("ar", 4*kib, 64*kib, 4))
}
