//go:build realnccl

package realnccl

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/host/hosttest"
)

type benchTiming struct {
	TimeUS float64 `json:"time_us"`
	Wrong  *int
}

type benchJSON struct {
	Tables []struct {
		Collective string
		Simulated  bool
		Ranks      []struct {
			Host  string
			Group int
		}
		Rows []struct {
			Bytes      int
			OutOfPlace benchTiming `json:"out_of_place"`
			InPlace    benchTiming `json:"in_place"`
		}
	}
}

func bench(t *testing.T, flags string, more ...string) []string {
	t.Helper()
	return slices.Concat(nccltune(t, "bench", "--calls", "3"), strings.Fields(flags), more)
}

var asRoot = setup{env: slightNoise.env}

func assertAmong(t *testing.T, truth []float64, us float64, what string) {
	t.Helper()
	nearest := min(max(us, slices.Min(truth)), slices.Max(truth))
	assert.InEpsilon(t, nearest, us, 0.01, what)
}

// checkBench holds each time against the truth of the kernels of that size.
func checkBench(t *testing.T, o outcome, tables, ranks int) benchJSON {
	t.Helper()
	// The ranks of an all-to-all can differ, and then wait for each other, so that has a range.
	truth := map[string][]float64{}
	for _, r := range asRecorded(where(o.truth, "ranks", fmt.Sprint(ranks))) {
		key := r.join("collective", "bytes")
		truth[key] = append(truth[key], r.number(map[bool]string{true: "kernel_time_us", false: "own_time_us"}[r.isTransfer()]))
	}
	result := decode[benchJSON](t, o.stdout)
	require.Len(t, result.Tables, tables)
	for _, table := range result.Tables {
		assert.True(t, table.Simulated)
		require.NotEmpty(t, table.Rows)
		for _, row := range table.Rows {
			key := fmt.Sprint(strings.Replace(table.Collective, "alltoall", "sendrecv", 1), " ", row.Bytes)
			inPlace := truth[key]
			// In place, older releases leave out the send to oneself.
			if less := truth[fmt.Sprint("sendrecv ", row.Bytes/ranks*(ranks-1))]; table.Collective == "alltoall" && less != nil {
				inPlace = less
			}
			assertAmong(t, truth[key], row.OutOfPlace.TimeUS, key)
			assertAmong(t, inPlace, row.InPlace.TimeUS, key+" in place")
			assert.Zero(t, *row.OutOfPlace.Wrong, key)
		}
	}
	return result
}

func TestBenchTimesEqualTheTruth(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		const sizes = "--json --sizes 1KiB-64MiB --factor 256 "
		checkBench(t, r.run(t, setup{}, bench(t, sizes+"--shapes 1x3 --collectives all")), 7, 3)
		checkBench(t, r.run(t, setup{}, bench(t, sizes+"--shapes 1x2 --collectives allgather,reduce --graphs --datatype bf16")), 2, 2)

		o := r.run(t, asRoot, bench(t, sizes+"--shapes 2x2 --split MOD2 --collectives reducescatter,sendrecv", "--launcher", mpirun))
		ranks := checkBench(t, o, 2, 2).Tables[0].Ranks
		assert.Equal(t, "[{node0 0} {node0 1} {node1 0} {node1 1}]", fmt.Sprint(ranks))
	})
}

func TestBenchChecksEveryDatatype(t *testing.T) {
	r := newest(t)
	corrupt := setup{machine: "[[fault]]\nmin_bytes = '1MiB'\neffect = 'corrupt'"}
	for _, datatype := range strings.Fields("int8 uint32 int64 half double f8e4m3 f8e5m2") {
		o := r.try(t, corrupt, bench(t, "--json --shapes 1x2 --sizes 4KiB-256MiB --factor 256 --collectives allreduce,allgather --datatype "+datatype))
		assert.Equal(t, 1, o.status, o.stderr)
		for _, table := range decode[benchJSON](t, o.stdout).Tables {
			require.Len(t, table.Rows, 3)
			for _, row := range table.Rows {
				assert.Equal(t, row.Bytes >= mib, *row.OutOfPlace.Wrong > 0, "%s %s %d", datatype, table.Collective, row.Bytes)
				assert.Equal(t, row.Bytes >= mib, *row.InPlace.Wrong > 0, "%s %s %d", datatype, table.Collective, row.Bytes)
			}
		}
	}
}

func TestBareBenchFindsTheNodeAndImports(t *testing.T) {
	r := newest(t)
	rules := file(t, "rules.conf", "allreduce,1M,1M,tree,simple,-1,-1,-1")
	o := r.run(t, setup{machine: "gpus = 3\nnics = 3"}, bench(t, "--sizes 1MiB-2MiB --config", rules))
	assert.Contains(t, o.stderr, "using this node: 1 node of 3 GPUs")
	assert.Equal(t, "tree simple", where(o.truth, "bytes", "1048576")[0].join("algorithm", "protocol"))

	imported := r.run(t, setup{}, nccltune(t, "import", file(t, "bench.log", o.stdout)))
	rows := readRows(t, file(t, "imported.csv", imported.stdout))
	require.Len(t, rows, 4)
	assert.Equal(t, "allreduce 1048576 1 3 yes", rows[0].join("collective", "size_bytes", "nodes", "ranks", "simulated"))
}

func TestBenchKeepsWhatItMeasuredBeforeItStopped(t *testing.T) {
	r := newest(t)
	for machine, want := range map[string]string{
		"memory = '2GiB'": "two buffers of 1 GiB do not fit the GPU's memory",
		"[[fault]]\nmin_bytes = '1GiB'\neffect = 'crash'": "in allreduce of 1 GiB",
		"[[fault]]\nmin_bytes = '1GiB'\neffect = 'hang'":  "made no progress for 10s in allreduce of 1 GiB",
	} {
		o := r.try(t, setup{machine: machine}, bench(t, "--json --shapes 1x2 --factor 1024 --timeout 10s --dir", t.TempDir()))
		assert.Equal(t, 2, o.status)
		assert.Contains(t, o.stderr, want)
		assert.Len(t, decode[benchJSON](t, o.stdout).Tables[0].Rows, 2)
	}
}

func TestAJobCannotUseTheBenchmarksTuner(t *testing.T) {
	r := newest(t)
	s := setup{env: []string{"NCCL_TUNER_PLUGIN=" + hosttest.Path(t, "libnccltune-switch.so")}}
	o := r.try(t, s, job(t, "1 2 ar:1024"))
	assert.Contains(t, o.stderr, "ncclGroupEnd gave 5")

	library, err := os.ReadFile(hosttest.Path(t, "libnccl-tuner.so"))
	require.NoError(t, err)
	assert.False(t, bytes.Contains(library, []byte("nccltune_switcher")))
}
