//go:build realnccl

package realnccl

import (
	"html"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

// vendorSteps meet every kind of answer that csrc/host/vendor.c gives.
const vendorSteps = "0 2 ar:1024 ar:1048576 ar:67108864 ar:268435456 ag:1048576"

// installed puts a build of that tuner on the loader's path under a name.
func installed(t *testing.T, built, name string) setup {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.Symlink(hosttest.Path(t, "test/"+built), filepath.Join(dir, name)))
	return setup{env: []string{"LD_LIBRARY_PATH=" + dir}}
}

func namedVendor(t *testing.T, versions string) setup {
	t.Helper()
	return installed(t, "libnccl-tuner-v"+versions+".so", "libnccl-tuner-cloud.so").with("NCCL_TUNER_PLUGIN=cloud")
}

func vendorInNetworkPlugin(t *testing.T) setup {
	t.Helper()
	return installed(t, "libnccl-net-vendor.so", "libnccl-net-cloud.so").with("NCCL_NET_PLUGIN=cloud")
}

func vendorOfOurName(t *testing.T) setup {
	t.Helper()
	return installed(t, "libnccl-tuner-v3.so", host.Library)
}

// traced also returns the calls that the vendor's tuner got, from all ranks.
func (r release) traced(t *testing.T, s setup, command []string) (outcome, []string) {
	t.Helper()
	path := file(t, "trace", "")
	o := r.run(t, s.with("VENDOR_TRACE="+path), command)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return o, slices.Sorted(strings.Lines(string(text)))
}

func matching(lines []string, pattern string) []string {
	wanted := regexp.MustCompile(pattern)
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !wanted.MatchString(line) })
}

func TestChainedTunerRunsAsItDoesAlone(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		plain := r.run(t, setup{}, job(t, vendorSteps)).ran()
		for name, s := range map[string]setup{
			"v2 by its short name":            namedVendor(t, "2"),
			"v3 as libnccl-tuner.so":          vendorOfOurName(t),
			"v6 by its short name":            namedVendor(t, "6"),
			"v2, v3 and v6 in network plugin": vendorInNetworkPlugin(t),
		} {
			alone, calls := r.traced(t, s, job(t, vendorSteps))
			isAsked := r.minor >= 30 || !strings.HasPrefix(name, "v6")
			require.Equal(t, isAsked, !slices.Equal(plain, alone.ran()), name)

			dir := t.TempDir()
			chained, chainedCalls := r.traced(t, s, recorded(t, dir, vendorSteps, "--no-timings"))
			assert.Contains(t, chained.stderr, "the baseline is the tuner ", name)
			assert.Equal(t, alone.ran(), chained.ran(), name)
			assert.Equal(t, calls, chainedCalls, name)
			assertRecordedAsRun(t, dir, chained)
			if name == "v6 by its short name" && isAsked {
				assert.NotEmpty(t, matching(calls, "^chunk "))
				assert.NotEqual(t, plain[0], alone.ran()[0], "the constants are edited")
				assert.Equal(t, r.minor >= 32, len(matching(calls, "pipe_ops=0")) > 0)
			}
		}
	})
}

// assertRecordedAsRun holds each recorded call against the truth.
func assertRecordedAsRun(t *testing.T, dir string, o outcome) {
	t.Helper()
	calls := readRows(t, filepath.Join(dir, "calls_*.csv"))
	require.NotEmpty(t, calls)
	for _, call := range calls {
		ran := where(where(o.truth, "collective", call["collective"]), "bytes", call["bytes"])[0]
		pair := call.join("algorithm", "protocol")
		if pair == "default default" {
			pair = call.join("nccl_algorithm", "nccl_protocol")
		}
		assert.Equal(t, ran.join("algorithm", "protocol"), pair, call)
		assert.Contains(t, []string{"0", ran["channels"]}, call["channels"], call)
	}
}

func TestRulesGoBeforeTheBaseline(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		// The baseline takes Tree/LL too, at 2 MiB, so its chunk size must follow who chose last.
		rules := file(t, "rules", "allreduce,1M,1M,tree,ll,2,-1,-1\nallreduce,16M,16M,ring,simple,4,-1,-1")
		const steps = "2 1 ar:1048576 ar:2097152 ar:1048576 [ ar:16777216 ar:262144 ]"
		dir := t.TempDir()
		o, calls := r.traced(t, vendorInNetworkPlugin(t), recorded(t, dir, steps, "--no-timings", "--config", rules))
		channels := map[bool]string{true: "1", false: "3"}[r.minor >= 30]
		ran := o.ran()
		assert.Equal(t, []string{
			"allreduce 1048576 tree ll 2", "allreduce 2097152 tree ll " + channels, "allreduce 1048576 tree ll 2",
		}, ran[:3])
		assert.Len(t, matching(ran[3:], "16777216 ring simple|262144 tree ll"), 2)
		assert.Empty(t, matching(calls, "^choose .* bytes=(1048576|16777216) pipe_ops=[1-9]"))
		if r.minor >= 30 {
			assert.Len(t, matching(calls, "^chunk .* bytes=(2097152|262144) pair=0/0"), 4)
			assert.Len(t, matching(calls, "^chunk "), 4)
		}
		unrecorded := slices.Concat(nccltune(t, "run", "--config", rules, "--"), job(t, steps))
		quick, quickCalls := r.traced(t, vendorInNetworkPlugin(t), unrecorded) // the short cut, before 2.30
		assert.Equal(t, ran, quick.ran())
		assert.Equal(t, calls, quickCalls)
		recordedCalls := cells(readRows(t, filepath.Join(dir, "calls_*.csv")), "bytes", "rule", "algorithm", "channels")
		assert.Subset(t, recordedCalls, []string{"1048576 1 tree 2", "2097152 0 tree " + channels, "16777216 2 ring 4"})
	})
}

func TestRankThatCannotLoadTheBaselineFails(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		s := plugin(t, "").with("NCCL_TUNER_BASELINE=/absent/libnccl-tuner.so", "NCCL_DEBUG=WARN")
		o := r.try(t, s, job(t, "0 2 ar:1024"))
		assert.NotZero(t, o.status)
		assert.Empty(t, o.truth)
		assert.Contains(t, o.stdout, "cannot load the baseline tuner /absent/libnccl-tuner.so")
	})
}

// The launcher here stands for a container: only the ranks have the network plugin.
func TestTunerThatOnlyTheRanksSee(t *testing.T) {
	r := newest(t)
	network := hosttest.Path(t, "test/libnccl-net-vendor.so")
	container := []string{"--", "sh", file(t, "enter", "NCCL_NET_PLUGIN="+network+` exec "$@"`)}

	sweep := nccltune(t, "tune", "--dir", t.TempDir(), "--job-sweep", "--budget", "1")
	o := r.try(t, setup{}.with("NCCL_DEBUG=WARN"), slices.Concat(sweep, container, job(t, "1 2 x3{ ar:1048576 sync }")))
	assert.Equal(t, 1, strings.Count(o.stderr, "but gains are measured without it"), o.stderr)

	o = r.try(t, setup{}, slices.Concat(nccltune(t, "doctor"), container))
	flag := regexp.MustCompile(`--baseline \S+\+\w+`).FindString(o.stdout)
	require.NotEmpty(t, flag, o.stdout)
	o = r.run(t, setup{}, slices.Concat(nccltune(t, "run"), strings.Fields(flag), container, job(t, "1 2 ar:1048576")))
	assert.Regexp(t, "tree ll [13]$", o.ran()[0])
}

// untunedLaunch is the command of `tune` that stands for what the user ran.
func (r release) untunedLaunch(t *testing.T, s setup, flags ...string) []string {
	t.Helper()
	preview := slices.Concat(nccltune(t, "tune", "--dry-run", "--dir", t.TempDir()), flags, []string{"--"}, job(t, vendorSteps))
	lines := strings.Split(r.run(t, s, preview).stdout, "\n")
	last := -1
	for i, line := range lines {
		if strings.HasSuffix(line, "what ran before") || strings.HasSuffix(line, "runs with no plugin") {
			last = i
		}
	}
	require.NotEqual(t, -1, last, lines)
	return []string{"sh", "-c", lines[last+1]}
}

func TestTuneMeasuresAgainstWhatTheUserRan(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		metric := []string{"--job-sweep", "--job-metric", "wall"}
		s := vendorInNetworkPlugin(t)
		o, calls := r.traced(t, s, r.untunedLaunch(t, s, append(metric, "--baseline", "none")...))
		assert.Empty(t, calls, "no tuner at all")
		assert.Len(t, o.ran(), 5)

		// Before 2.28 the user's "none" left the network plugin's tuner loaded.
		s = s.with("NCCL_TUNER_PLUGIN=none")
		_, usual := r.traced(t, s, job(t, vendorSteps))
		assert.Equal(t, r.minor < 28, len(usual) > 0)
		_, calls = r.traced(t, s, r.untunedLaunch(t, s, metric...))
		assert.Equal(t, usual, calls)

		s = vendorOfOurName(t)
		o = r.run(t, s.with("NCCL_DEBUG=INFO"), r.untunedLaunch(t, s, metric...))
		assert.Contains(t, o.ran(), "allreduce 1048576 tree ll 3")
		assert.NotContains(t, o.stdout, "TUNER/nccltune")
		o = r.run(t, s, r.untunedLaunch(t, s, "--job-sweep")) // in which nccltune is the profiler
		assert.Contains(t, o.ran(), "allreduce 1048576 tree ll 3")
	})
}

func TestBenchKeepsTheBaselineUnderOpenMPI(t *testing.T) {
	r := newest(t)
	rules := file(t, "rules", "allreduce,1M,1M,ring,simple,4,-1,-1")
	command := bench(t, "--shapes 2x1 --sizes 1MiB-2MiB --config "+rules, "--launcher", mpirun)
	ran := r.run(t, asRoot.with(vendorOfOurName(t).env...), command).ran()
	assert.Subset(t, ran, []string{"allreduce 1048576 ring simple 4", "allreduce 2097152 tree ll 3"})
}

func TestTuneImprovesOnTheBaseline(t *testing.T) {
	r := newest(t)
	s := slightNoise.with(vendorInNetworkPlugin(t).env...)
	flags := []string{"--shapes", "1x2", "--sizes", "128KiB-256KiB"}
	result, rules, o := r.tune(t, s, flags)
	require.Equal(t, []string{"allreduce"}, result.holding(t))
	assert.Contains(t, decode[struct{ Baseline string }](t, o.stdout).Baseline, "libnccl-net-cloud.so")
	r.requireGain(t, s, rules, "1 2 ar:131072 ar:262144 ar:134217728")

	page, err := os.ReadFile(filepath.Join(filepath.Dir(rules), "report.html"))
	require.NoError(t, err)
	exports := regexp.MustCompile(`export [^\n<]*\n`).FindAllString(string(page), -1)
	script := html.UnescapeString(strings.Join(exports, "")) + `exec "$@"`
	ran := r.run(t, s, slices.Concat([]string{"sh", "-c", script, "sh"}, job(t, "1 2 ar:262144 ar:134217728"))).ran()
	assert.NotRegexp(t, "tree ll 1$", ran[0], "the job script's lines apply the rules")
	assert.Regexp(t, " ll 1$", ran[1], "and keep the baseline")
}

// NCCL's profiler does not name a broadcast's pair, so the benchmark must break a tie as that release does.
func TestTuneKnowsWhichOfTheBaselinesTiedPairsRan(t *testing.T) {
	r := newest(t)
	s := slightNoise.with(vendorInNetworkPlugin(t).env...)
	ran := strings.Fields(r.run(t, s, job(t, "1 2 bc:67108864:0")).ran()[0])
	_, rules, _ := r.tune(t, s, strings.Fields("--shapes 1x2 --collectives broadcast --sizes 64MiB --budget 1"))
	journal, err := os.ReadFile(filepath.Join(filepath.Dir(rules), "journal.jsonl"))
	require.NoError(t, err)
	baselineStep := regexp.MustCompile(`"ran":\{"algorithm":"(\w+)","protocol":"(\w+)"`).FindStringSubmatch(string(journal))
	require.NotNil(t, baselineStep, string(journal))
	assert.Equal(t, ran[2:4], baselineStep[1:])
}
