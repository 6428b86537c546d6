package read

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto/kinetotest"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/analyzer/internal/workload/analysis"
	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/nccl"
)

func TestTracesCountEachCallOnce(t *testing.T) {
	run := kinetotest.Job{Ranks: 16, Operations: 9, Late: 3, Step: []kinetotest.Call{
		{Name: "_allgather_base", Elements: 1000}, {Name: "allreduce", Elements: 50_000, Width: 8}, {Name: "broadcast", Elements: 10},
	}}.Simulate()
	w := read(t, analysis.Options{}, run.Dir(t))
	assert.Equal(t, []string{
		"allreduce, 1 node, 8 ranks: 6 x 200000, measured 120",
		"allgather, 2 nodes, 16 ranks: 3 x 64000, measured 45.3",
		"broadcast, 2 nodes, 16 ranks: 3 x 40, measured 45.003",
	}, spell(w))
	assert.Equal(t, []int{3, 9}, []int{w.Arrivals[0].Rank, int(w.Arrivals[0].Last)})
	assert.InDelta(t, 9*300, w.Arrivals[0].DelayMicros, 9*100)
	assert.Equal(t, []any{"trace", uint64(9)}, []any{w.Inputs[15].Kind, w.Inputs[15].Rows})
	assert.Contains(t, warnings(w), "simulated")

	var text strings.Builder
	require.NoError(t, run.Write(&text, 0))
	symmetric := folder(t, "t.json", strings.ReplaceAll(text.String(), "ncclDevKernel", "ncclSymkDevKernel"))
	assert.Empty(t, read(t, analysis.Options{}, symmetric).Dominant(1))
	_, err := Workload([]string{"-"}, Options{Stdin: strings.NewReader(text.String())}, analysis.New(analysis.Options{}))
	assert.ErrorContains(t, err, "give its file")
}

func TestRealTraces(t *testing.T) {
	w := read(t, analysis.Options{}, corpus.Path(t, "traces", "v100-dlrm-8rank"))
	assert.False(t, w.Simulated)
	assert.True(t, read(t, analysis.Options{}, corpus.Path(t, "traces", "synthetic-groups-8rank")).Simulated)
	top := w.Dominant(workload.DominantShare)[0]
	assert.Equal(t, "allreduce, 1 node, 8 ranks", top.Key.String())
	assert.EqualValues(t, 4*394241, top.Bytes)
	assert.InDelta(t, 32.09, top.BusGBps, 0.005)
	assert.Equal(t, []uint64{8, 5}, []uint64{w.Total.Calls, w.Untunable.Calls})

	w = read(t, analysis.Options{Shape: nccl.Shape{Nodes: 2, Ranks: 16}}, corpus.Path(t, "traces", "a100-3streams-rank0of16", "rank0_trace.json.gz"))
	assert.Equal(t, "allreduce, 2 nodes, 16 ranks", w.Groups[0].Key.String())
	assert.Contains(t, warnings(w), "lower bounds")
}
