//go:build realnccl

package realnccl

import (
	"bytes"
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/rules"
)

const largeSends = "ring:67108864"

// requireFasterSends holds the variables of a rules file against the truth of a 2x2 job.
func (r release) requireFasterSends(t *testing.T, path string) {
	t.Helper()
	config, err := rules.Load(path)
	require.NoError(t, err)
	require.Equal(t, "NCCL_NCHANNELS_PER_NET_PEER=8", rules.States(config.Variables).String())
	assert.Equal(t, "channels for each peer: from 4 to 8", config.Variables[0].Evidence.Log)

	steps := job(t, "2 2 "+largeSends)
	overNetwork := func(o outcome) row { return where(o.truth, "transport", "net")[0] }
	before := overNetwork(r.run(t, setup{}, steps))
	after := overNetwork(r.run(t, setup{}, append(nccltune(t, "run", "--config", path, "--"), steps...)))
	assert.Equal(t, "8", after["channels"])
	assert.Less(t, after.number("own_time_us"), 0.6*before.number("own_time_us"))
}

func TestVariablesReachSendsThroughTheBenchmark(t *testing.T) {
	r := newest(t)
	flags := strings.Fields("--variables --shapes 2x2 --collectives sendrecv --sizes 64MiB --budget 20")
	_, path, _ := r.tune(t, slightNoise, flags, []string{"--launcher", mpirun})
	r.requireFasterSends(t, path)
}

func TestVariablesReachSendsThroughTheJob(t *testing.T) {
	r := newest(t)
	flags := strings.Fields("--variables --budget 20 --job-sweep --")
	_, path, _ := r.tune(t, slightNoise, flags, job(t, "2 2 x4{ "+largeSends+" sync }"))
	r.requireFasterSends(t, path)
}

// NCCL refuses an all-gather under NCCL_ALGO=Tree, so the benchmark must need none of its own.
func TestYourHarmfulVariableIsUnsetByATuningThatResumes(t *testing.T) {
	r := newest(t)
	s := setup{machine: slightNoise.machine, env: []string{"NCCL_ALGO=Tree", "NCCL_MAX_NCHANNELS=1"}}
	flags := "--vary NCCL_MAX_NCHANNELS=unset --shapes 1x2 --collectives sendrecv --sizes 16MiB --budget"
	dir := t.TempDir()
	tune := append(nccltune(t, "tune", "--dir", dir), strings.Fields(flags)...)
	r.run(t, s, append(tune, "1"))
	assert.Contains(t, r.run(t, s, append(tune, "11")).stdout, "1 of them from the journal")
	config, err := rules.Load(filepath.Join(dir, "rules.toml"))
	require.NoError(t, err)
	require.Equal(t, "NCCL_MAX_NCHANNELS=unset", rules.States(config.Variables).String())
	assert.Equal(t, "NCCL no longer reads it", config.Variables[0].Evidence.Log)
}

// NCCL compiles each name into the library.
func TestTheCatalogueKnowsWhichReleasesReadAVariable(t *testing.T) {
	text, err := os.ReadFile("../../analyzer/internal/tuning/catalogue/catalogue.toml")
	require.NoError(t, err)
	entries := regexp.MustCompile(`(?m)^name = "(\w+)"\nsince = "2\.(\d+)"`).FindAllSubmatch(text, -1)
	require.Len(t, entries, bytes.Count(text, []byte("[[variable]]")))
	eachRelease(t, func(t *testing.T, r release) {
		names := variablesIn(t, filepath.Join(r.prefix, "lib/libnccl.so.2"))
		for _, entry := range entries {
			if bytes.Contains(entry[1], []byte("NVLS")) && !r.hasNVLS() {
				continue
			}
			since, _ := strconv.Atoi(string(entry[2]))
			assert.Equal(t, since <= r.minor, slices.Contains(names, string(entry[1])), "%s", entry[1])
		}
	})
}

func variablesIn(t *testing.T, library string) []string {
	t.Helper()
	file, err := elf.Open(library)
	require.NoError(t, err)
	defer file.Close()
	data, err := file.Section(".rodata").Data()
	require.NoError(t, err)
	return regexp.MustCompile(`NCCL_\w+`).FindAllString(string(data), -1)
}
