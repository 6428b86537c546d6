//go:build realnccl

package realnccl

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/host/hosttest"
)

type tuningJSON struct {
	Launches int
	Checks   []struct {
		Status string
		Rule   struct {
			Collective   string
			Nodes, Ranks struct{ Min, Max int }
			Evidence     struct{ Simulated bool }
		}
	}
}

// holding lists the collectives that have a validated rule.
func (j tuningJSON) holding(t *testing.T) []string {
	t.Helper()
	collectives := map[string]bool{}
	for _, check := range j.Checks {
		if check.Status == "holds" {
			collectives[check.Rule.Collective] = true
		}
	}
	return slices.Sorted(maps.Keys(collectives))
}

var slightNoise = setup{
	machine: "noise = 0.005\nrun_noise = 0.002\n",
	env:     []string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"},
}

func benchmark(t *testing.T) []string {
	t.Helper()
	return []string{"--benchmark", hosttest.Path(t, "nogpu/perf") + " {collective}", "--arguments", "-n 3"}
}

const mpirun = "mpirun --oversubscribe --bind-to none -np {ranks} env NOGPU_RANKS_PER_NODE={gpus_per_node}"

// tune returns the result, and the path of the rules.
func (r release) tune(t *testing.T, s setup, args ...[]string) (tuningJSON, string, outcome) {
	t.Helper()
	dir := t.TempDir()
	o := r.run(t, s, slices.Concat(nccltune(t, "tune", "--json", "--dir", dir), slices.Concat(args...)))
	return decode[tuningJSON](t, o.stdout), filepath.Join(dir, "rules.toml"), o
}

// requireGain holds the rules against the truth: no operation of a job is slower, and some are much faster.
func (r release) requireGain(t *testing.T, s setup, rules, steps string) {
	t.Helper()
	before := where(r.run(t, s, job(t, steps)).truth, "comm_rank", "0")
	after := where(r.run(t, s, append(nccltune(t, "run", "--config", rules, "--"), job(t, steps)...)).truth, "comm_rank", "0")
	require.Len(t, after, len(before))
	best := map[string]float64{}
	for i, tuned := range after {
		gain := 1 - tuned.number("own_time_us")/before[i].number("own_time_us")
		assert.Greater(t, gain, -0.04, "%v against %v", tuned, before[i])
		best[tuned["collective"]] = max(best[tuned["collective"]], gain)
	}
	for collective, gain := range best {
		assert.Greater(t, gain, 0.1, collective)
	}
}

func TestTuneFindsAndValidatesRules(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		result, rules, _ := r.tune(t, slightNoise, benchmark(t), []string{"--shapes", "1x2", "--factor", "4", "--budget", "40"})
		require.Equal(t, []string{"allreduce"}, result.holding(t))
		assert.True(t, result.Checks[0].Rule.Evidence.Simulated)
		r.requireGain(t, slightNoise, rules, "1 2"+ladder("ar", kib, 1<<30, 4))

		verified := r.run(t, slightNoise, slices.Concat(nccltune(t, "tune", "verify", rules, "--json"), benchmark(t)))
		assert.Equal(t, []string{"allreduce"}, decode[tuningJSON](t, verified.stdout).holding(t))
	})
}

func TestTuneOnTheJobItself(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		steps := ladder("ar ag rs bc rd", 16*kib, 64*mib, 64)
		result, rules, o := r.tune(t, slightNoise, []string{"--job-sweep", "--"}, job(t, "1 2 x12{"+steps+"sync }"))
		require.Equal(t, []string{"allgather", "allreduce", "broadcast", "reduce", "reducescatter"}, result.holding(t))
		assert.Contains(t, o.stderr, "NCCL_ALLGATHERV_ENABLE=0")
		r.requireGain(t, slightNoise, rules, "1 2"+steps)
	}, release.hasTimings)
}

func TestTuneUnderOpenMPIOnTwoNodes(t *testing.T) {
	r := newest(t)
	flags := []string{"--launcher", mpirun, "--shapes", "2x1", "--collectives", "allgather", "--factor", "16", "--budget", "20"}
	result, rules, _ := r.tune(t, slightNoise, benchmark(t), flags)
	require.Equal(t, []string{"allgather"}, result.holding(t))
	r.requireGain(t, slightNoise, rules, "2 1"+ladder("ag", kib, 1<<30, 16))
}

func TestTuneOnMultiNodeNVLink(t *testing.T) {
	r := newest(t)
	rack := slightNoise
	rack.machine += "base = 'gb200'\n"
	const steps = "3 1 x3{ ar:65536 ar:1048576 }"
	recording := t.TempDir()
	recorded := r.run(t, rack, recorded(t, recording, steps))
	require.Equal(t, "1 3", recorded.truth[0].join("nodes", "ranks"))

	flags := []string{"--launcher", mpirun, "--workload", recording}
	result, rules, o := r.tune(t, rack, benchmark(t), flags, []string{"--budget", "36"})
	require.Equal(t, []string{"allreduce"}, result.holding(t))
	assert.NotEmpty(t, where(o.truth, "host", "node2"), "launches on three hosts")
	assert.Equal(t, 1, result.Checks[0].Rule.Nodes.Max)
	r.requireGain(t, rack, rules, steps)

	verified := r.run(t, rack, slices.Concat(nccltune(t, "tune", "verify", rules, "--json"), benchmark(t), flags))
	assert.Equal(t, []string{"allreduce"}, decode[tuningJSON](t, verified.stdout).holding(t))
	assert.NotEmpty(t, where(verified.truth, "host", "node2"))
}

func TestTuneSaysWhenNoCallReachesATuner(t *testing.T) {
	sweep := nccltune(t, "tune", "--dir", t.TempDir(), "--job-sweep", "--")
	o := newest(t).try(t, setup{}, append(sweep, job(t, "1 2 x3{ a2a:4096 }")...))
	assert.Equal(t, 2, o.status, o.stdout)
	assert.Contains(t, o.stderr, "the plugin was loaded, but no call reached it")
}

func TestTuneSaysWhenItCouldMeasureNothing(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		sweep := nccltune(t, "tune", "--dir", t.TempDir(), "--job-sweep", "--")
		o := r.try(t, slightNoise, append(sweep, job(t, "1 2 x12{ a2a:4096 ar:1048576 sync }")...))
		assert.Equal(t, 2, o.status, o.stdout)
		assert.NotContains(t, o.stdout+o.stderr, "needs no plugin")
		assert.Contains(t, o.stderr, map[bool]string{true: "all-to-all", false: "2.27"}[r.hasTimings()])
	}, release.miscounts)
}
