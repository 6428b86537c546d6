package collectives

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto/kinetotest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may choose others
	_ = flag.Set("rapid.checks", "40")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

type calls = []kinetotest.Call

func allReduce(elements int64, width int) kinetotest.Call {
	return kinetotest.Call{Name: "allreduce", Elements: elements, Width: width}
}

// requireTrueMatches fails unless the operations are exactly the simulated ones.
func requireTrueMatches(t require.TestingT, run kinetotest.Run, j *Job) {
	type key struct{ op, leader int }
	ops, keys := map[key]*Operation{}, map[*Operation]key{}
	for _, r := range j.Ranks {
		for i, truth := range run.Kernels[r.Rank] {
			k, op := key{truth.Op, truth.Leader}, r.Members[i].Operation
			if ops[k] == nil {
				_, taken := keys[op]
				require.False(t, taken, "rank %d: operation %v is merged with %v", r.Rank, k, keys[op])
				ops[k], keys[op] = op, k
			}
			require.Equal(t, ops[k].ID(), op.ID(), "rank %d: operation %v is split", r.Rank, k)
			require.True(t, op.Counted() || len(op.Members) == 1, "operation %v is flagged: %s", k, op.Flag.Reason())
		}
	}
}

func TestMatchingSurvivesLossOffsetsAndDrift(t *testing.T) {
	steps := []calls{
		{allReduce(1<<20, 0)},
		{allReduce(64, 0)},
		{allReduce(1<<20, 0), allReduce(1<<22, 0), {Name: "_allgather_base", Elements: 1 << 18}},
		{allReduce(1<<20, 0), allReduce(1<<20, 2), {Name: "broadcast", Elements: 100}},
	}
	rapid.Check(t, func(t *rapid.T) {
		job := kinetotest.Job{
			Ranks: 2 * rapid.IntRange(1, 3).Draw(t, "pairs"), Operations: rapid.IntRange(45, 120).Draw(t, "operations"),
			Step: rapid.SampledFrom(steps).Draw(t, "step"), Seed: rapid.Uint64().Draw(t, "seed"), Late: 1,
			Detail: kinetotest.Detail(rapid.IntRange(0, 3).Draw(t, "detail")),
		}
		offsets := rapid.SliceOfN(rapid.SampledFrom([]int64{0, 150e3, -5e6, 40e6, 3e9}), job.Ranks, job.Ranks).Draw(t, "offsets")
		drift := rapid.SampledFrom([]float64{0, 50e-6}).Draw(t, "drift")
		job.Clock = func(rank int, at int64) int64 {
			return at + offsets[rank] + int64(float64(rank%2)*drift*float64(at-1e12))
		}
		loss, window := rapid.SampledFrom([]float64{0, 0.03}).Draw(t, "loss"), rapid.IntRange(0, 2).Draw(t, "window")
		random := rand.New(rand.NewPCG(job.Seed, 2))
		job.Lost = func(rank, op int) bool {
			return random.Float64() < loss || op < rank*window || op >= job.Operations-(job.Ranks-rank)*window
		}
		run := job.Simulate()
		j := Analyze(run.Traces(t), Options{})
		requireTrueMatches(t, run, j)
		for rank, offset := range offsets {
			assert.InDelta(t, offset-offsets[0], j.Ranks[rank].Clock.Offset, 25_000)
		}
		assert.Equal(t, 1, j.Summarize().Latest.Trace.Rank)
	})
}

func TestDriftIsCorrectedOverALongTrace(t *testing.T) {
	for _, detail := range []kinetotest.Detail{kinetotest.WithSeq, kinetotest.Bare} {
		run := kinetotest.Job{
			Ranks: 2, Operations: 4000, Step: calls{allReduce(64, 0)}, Detail: detail, Late: -1,
			Clock: func(rank int, at int64) int64 { return at + int64(rank)*(7e6+(at-1e12)/2500) },
		}.Simulate()
		j := Analyze(run.Traces(t), Options{})
		requireTrueMatches(t, run, j)
		assert.InEpsilon(t, 400e-6, j.Ranks[1].Clock.Drift, 0.01)
		for _, op := range j.Operations {
			require.Less(t, op.LastEnd-op.FirstEnd, int64(5000))
		}
		assert.False(t, j.Summarize().Straggler)
	}
}

func TestGroupsAreInferredFromStreams(t *testing.T) {
	run := kinetotest.Job{
		Ranks: 8, Operations: 90, Step: calls{allReduce(1<<20, 0), allReduce(1<<20, 4), allReduce(1<<20, 2)}, Detail: kinetotest.Annotations, Late: -1,
	}.Simulate()
	j := Analyze(run.Traces(t), Options{})
	requireTrueMatches(t, run, j)
	var groups []string
	for _, g := range j.Groups {
		groups = append(groups, fmt.Sprint(g.Ranks))
	}
	assert.ElementsMatch(t, []string{"[0 1 2 3 4 5 6 7]", "[0 1 2 3]", "[4 5 6 7]", "[0 1]", "[2 3]", "[4 5]", "[6 7]"}, groups)
	assert.Contains(t, fmt.Sprint(j.Caveats), "7 groups were inferred")
	assert.InEpsilon(t, 1.5*(4<<20)/float64(run.Transfer(1))*1e9, j.Operations[1].BusBandwidth(), 1e-9)
}

func TestTracesOfDifferentRunsAreNotAveraged(t *testing.T) {
	job := kinetotest.Job{Ranks: 2, Operations: 200, Step: calls{allReduce(64, 0)}, Late: -1}
	traces := job.Simulate().Traces(t)
	job.Seed++
	traces[1] = job.Simulate().Traces(t)[1]
	j, flagged := Analyze(traces, Options{}), 0
	for _, op := range j.Operations {
		if op.Flag != Sound {
			flagged++
		}
	}
	assert.Greater(t, flagged, 150)
	assert.Contains(t, fmt.Sprint(j.Caveats), "doubtful")
}

func TestCutSplitListsAreRebuiltFromTheReceivers(t *testing.T) {
	const ranks, elements = 34, 512
	run := kinetotest.Job{Ranks: ranks, Operations: 2, Step: calls{{Name: "all_to_allv", Elements: elements}}, Late: -1}.Simulate()
	j := Analyze(run.Traces(t), Options{})
	cut := func(rank int) bool { return rank >= 29 && rank < ranks-1 }
	for from := range ranks {
		for to, got := range j.Traffic.From[from] {
			want := Flow{float64(2 * 4 * elements * kinetotest.Rows(from, to)), 2}
			if cut(from) && cut(to) { // in neither list
				want = Flow{}
			}
			require.Equal(t, want, got, "%d to %d", from, to)
		}
	}
	assert.Len(t, j.Traffic.From, ranks)
	assert.Equal(t, 2*4, j.Traffic.Partial)
	assert.False(t, j.Operations[0].Exchange.Complete)
	assert.Equal(t, 5, j.Groups[0].Nodes)
}

func TestStragglerAmongManySmallGroups(t *testing.T) {
	run := kinetotest.Job{Ranks: 128, Operations: 40, Step: calls{allReduce(1<<20, 8)}, Late: 77}.Simulate()
	s := Analyze(run.Traces(t), Options{}).Summarize()
	assert.Less(t, s.Latest.Caused/s.Caused, 0.3)
	assert.True(t, s.Straggler)
	assert.Equal(t, 77, s.Latest.Trace.Rank)

	run.Late = -1
	s = Analyze(run.Simulate().Traces(t), Options{}).Summarize()
	assert.False(t, s.Straggler)
	assert.Nil(t, s.LateNode)
}

func TestALateNode(t *testing.T) {
	traces := kinetotest.Job{Ranks: 24, Operations: 80, Step: calls{allReduce(1<<20, 0)}, Late: -1}.Simulate().Traces(t)
	for rank, trace := range traces {
		for i := range trace.Kernels {
			if k := &trace.Kernels[i]; rank/8 != 1 {
				k.Start, k.Duration = k.Start-50_000, k.Duration+50_000
			}
		}
	}
	s := Analyze(traces, Options{}).Summarize()
	assert.False(t, s.Straggler)
	require.NotNil(t, s.LateNode)
	assert.Equal(t, "node1 ranks 8-15", s.LateNode.Host+" "+s.LateNode.Ranks.String())
}
