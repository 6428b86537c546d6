package analyzer

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

const slowerBaseline = "the baseline has become slower"

// The rule is of an earlier release, so its time is in the measurements beside it.
func TestVerifyWarnsOfASlowerBaseline(t *testing.T) {
	times := func(factor int) string {
		const rows = "\nallreduce,1024,default,default,-1,1,8,%d\nallreduce,1024,ring,simple,-1,1,8,%d\n" +
			"allreduce,1024,ring,ll,-1,1,8,%[1]d\n"
		return latencyHeader + fmt.Sprintf(rows, 100*factor, 60*factor)
	}
	path := tempFile(t, "rules.conf", "# evidence = {gain = 0.4}\nallreduce,0,1024,ring,simple,-1,1,8\n")
	dir := filepath.Dir(path)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "measurements.csv"), []byte(times(1)), 0o600))
	benchmark := quietBenchmark(t, dir) + " --replay " + tempFile(t, "now.csv", times(2))

	o := succeed(t, "tune", "verify", path, "--benchmark", benchmark, "--sizes", "1K-1K", "--dir", dir)
	assert.Regexp(t, slowerBaseline+`: .* takes (19|20)\d\.\d us at 1 KiB, where it took 100.0 us`, o.stderr)
	assert.Contains(t, o.stdout, "1 hold, 0 stale, 0 not tested.\nThe baseline itself has become slower: it takes up to 2.0 times")
}

func TestVerifyWarnsOfASlowerBaselineInTheBuiltInBenchmark(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "rules.toml")
	launcher := hosttest.Path(t, host.Simulator) + " --launch --cluster 12 --ledger " + filepath.Join(dir, "ledger")
	run := func(args ...string) outcome {
		return succeed(t, append(args, "--launcher", launcher, "--shapes", "2x8", "--sizes", "128K-128K", "--dir", dir)...)
	}
	run("tune")
	assert.NotContains(t, run("tune", "verify", path).stderr, slowerBaseline)

	text, err := os.ReadFile(path)
	require.NoError(t, err)
	evidence := regexp.MustCompile(`baseline_us = ([\d.]+)`)
	require.Regexp(t, evidence, string(text))
	micros, err := strconv.ParseFloat(string(evidence.FindSubmatch(text)[1]), 64)
	require.NoError(t, err)
	halved := evidence.ReplaceAll(text, fmt.Appendf(nil, "baseline_us = %.2f", micros/2))
	require.NoError(t, os.WriteFile(path, halved, 0o600))
	o := run("tune", "verify", path, "--json")
	assert.Contains(t, o.stderr, slowerBaseline)
	assert.Contains(t, o.stdout, `"slower_baseline"`)
}
