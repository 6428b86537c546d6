package view

import (
	"encoding/json"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto/kinetotest"
)

func TestMetricsAreThoseOfPandas(t *testing.T) {
	values := []float64{4, math.NaN(), 1, 1, 10}
	want := map[Metric]float64{
		"mean": 4, "median": 2.5, "min": 1, "max": 10, "sum": 16, "prod": 40, "std": math.Sqrt(18), "var": 18, "sem": math.Sqrt(18) / 2,
		"skew": math.Sqrt2, "kurt": 1.5, "first": 4, "last": 10, "count": 4, "nunique": 3,
	}
	for i, c := range aggregated(number("x", 0, func(v float64) float64 { return v }), KnownMetrics()...) {
		assert.InDelta(t, want[KnownMetrics()[i]], c.Cell(values).Number(), 1e-12, c.Name)
	}
}

func TestADoubtfulOperationKeepsItsRowAndLosesItsFigures(t *testing.T) {
	traces := kinetotest.Job{Ranks: 2, Operations: 5, Step: []kinetotest.Call{{Name: "allreduce", Elements: 1000}}, Late: 1}.Simulate().Traces(t)
	traces[1].Kernels[2].Start += 5e6
	job := collectives.Analyze(traces, collectives.Options{})
	r := New(job, job.Summarize(), nil, Options{Metrics: DefaultMetrics})
	cells := func(t table.Table, name string) (column []string) {
		for row := range t.Rows {
			column = append(column, row[slices.IndexFunc(t.Columns, func(c table.Column) bool { return c.Name == name })].String())
		}
		return column
	}
	assert.Equal(t, []string{"15.1", "15.1", "", "15.1", "15.1"}, cells(r.implicitSync(), "comm_latency"))
	assert.Equal(t, []string{"0", "0", "", "0", "0"}, cells(r.implicitSync(), "rank_1_wait_time"))
	assert.Equal(t, []string{"4"}, cells(r.implicitSyncSummary(), "count"))
	assert.Equal(t, []string{"4", "4"}, cells(r.stragglers(), "num_collectives"))
	assert.Equal(t, []string{"doubtful"}, cells(r.flagged(), "flag"))
	assert.True(t, job.HasFindings(job.Summarize()))
}

// FuzzReport holds that whatever can be read can be reported, with every kernel in it.
func FuzzReport(f *testing.F) {
	for detail := range kinetotest.Bare + 1 {
		run := kinetotest.Job{Ranks: 2, Operations: 3, Detail: detail, Step: []kinetotest.Call{{Name: "_allgather_base", Elements: 8}, {Name: "all_to_allv", Elements: 8}, {Name: "send", Elements: 8}}}.Simulate()
		var a, b strings.Builder
		require.NoError(f, run.Write(&a, 0))
		require.NoError(f, run.Write(&b, 1))
		f.Add(a.String(), b.String())
	}
	reader := kineto.NewReader()
	f.Fuzz(func(t *testing.T, a, b string) {
		var traces []*kineto.Trace
		for rank, text := range []string{a, b} {
			trace, err := reader.Read("t", strings.NewReader(text))
			if err != nil {
				return
			}
			trace.Rank, traces = rank, append(traces, trace)
		}
		requireReportable(t, traces)
	})
}

func requireReportable(t *testing.T, traces []*kineto.Trace) {
	t.Helper()
	job := collectives.Analyze(traces, collectives.Options{})
	r := New(job, job.Summarize(), nil, Options{Detailed: true, Heatmap: true, Metrics: DefaultMetrics})
	sheets, _ := r.Sheets()
	for _, s := range sheets {
		require.NoError(t, table.WriteCSV(io.Discard, s.Table))
	}
	require.NoError(t, r.WriteSummary(io.Discard))
	require.NoError(t, r.Page().Write(io.Discard))
	require.NoError(t, json.NewEncoder(io.Discard).Encode(r.JSON()))
	kernels, ids := 0, map[string]bool{}
	for _, trace := range traces {
		kernels += len(trace.Kernels)
	}
	for _, op := range r.job.Operations {
		kernels, ids[op.ID()] = kernels-len(op.Members), true
		if op.Kind != collectives.Send {
			require.IsIncreasing(t, op.Ranks())
		}
	}
	require.Zero(t, kernels)
	require.Len(t, ids, len(r.job.Operations))
}

func TestKernelsThatMakeNoSenseAreStillReported(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	text := func(options ...string) string { return options[random.IntN(len(options))] }
	n := func(options ...int64) int64 { return options[random.IntN(len(options))] }
	for range 60 {
		var calls []*kineto.Call
		for range 1 + random.IntN(5) {
			splits := text("", "[]", "[1, 2]", "[0, 0, 0]", "[1, ..., 2]", "[9, 9, ...]", "x")
			calls = append(calls, &kineto.Call{
				KernelName: text("ncclKernel_SendRecv", "nccl"), Stream: n(-1, 7, 8), DType: text("", "Float", "?"), In: n(-1, 0, 6, 1<<50), Out: n(-1, 0, 6, 18),
				Collective: text("", "allreduce", "all_gather", "reduce_scatter", "all_to_allv", "all_to_allv", "send", "recv", "broadcast", "coalesced", "barrier"),
				Group:      text("", "0", "0", "all"), GroupRanks: text("", "[]", "[0, 1]", "[2, 0, 1]", "[0, 0]", "[0, 2, ..., 8]"), InSplits: splits, OutSplits: splits,
				GroupSize: int32(n(-1, 0, 1, 2, 3, 5)), RankStart: int32(n(-1, 0)), RankStride: int32(n(-1, 0, 1)), Peer: int32(n(-1, 0, 1, 9)), PeerIndex: int32(n(-1, 0, 7)),
			})
		}
		var traces []*kineto.Trace
		numbered, scale := random.IntN(2) == 0, n(1, 1000, 1e15)
		for rank := range 1 + random.IntN(4) {
			trace := &kineto.Trace{Header: kineto.Header{Rank: rank, WorldSize: int(n(-1, 4)), Devices: int(n(0, 1, 2)), Host: text("", "a", "b"), Base: n(0, 4e18)}}
			for i := range random.IntN(40) {
				k := kineto.Kernel{Call: calls[random.IntN(len(calls))], Start: scale * random.Int64N(3000), Duration: n(0, 1, 50_000, 1e14), Seq: -1, Step: -1}
				if numbered {
					k.Seq = int64(i)
				}
				trace.Kernels = append(trace.Kernels, k)
			}
			traces = append(traces, trace)
		}
		requireReportable(t, traces)
	}
}
