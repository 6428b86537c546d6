package compare

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

var allReduce = Series{Collective: "allreduce", Shape: nccl.Shape{Nodes: 1, Ranks: 8}}

// sweep is one run, of sizes that double from 1 KiB.
func sweep(series Series, run int, placement string, micros ...float64) (timings []Timing) {
	for i, time := range micros {
		timings = append(timings, Timing{
			Series: series, Bytes: 1024 << i, Run: run, Placement: placement, Micros: []float64{time}, Ran: nccl.DefaultSetting,
		})
	}
	return timings
}

func sideOf(sweeps ...[]Timing) *Side {
	side := &Side{Kind: Benchmarks}
	for _, timings := range sweeps {
		side.Timings = append(side.Timings, timings...)
	}
	return side
}

func compareSides(old, now *Side) *Result { return Compare(old, now, Options{MinChange: 0.02}) }

func verdicts(r *Result) (all []Verdict) {
	for _, row := range r.Rows {
		all = append(all, row.Verdict)
	}
	return all
}

func TestADipThatWentAndALossThatCameStayApart(t *testing.T) {
	r := compareSides(sideOf(sweep(allReduce, 1, "", 10, 40, 30, 40, 50)), sideOf(sweep(allReduce, 1, "", 10.1, 20, 34, 80)))
	assert.Equal(t, []Verdict{Same, Faster, Unclear, Slower}, verdicts(r))
	assert.True(t, r.Rows[1].SingleRun)
	assert.InDelta(t, -0.5, r.Rows[1].Value, 1e-9)
	assert.True(t, r.HasRegression())
	require.Len(t, r.OnlyOld, 1)
	assert.EqualValues(t, 16<<10, r.OnlyOld[0].Bytes)
}

func TestRepeatsShowWhatSingleRunsCannot(t *testing.T) {
	runs := func(factor float64, shifts ...float64) *Side {
		side := sideOf()
		for run, shift := range shifts {
			side.Timings = append(side.Timings, sweep(allReduce, run, "", 100*shift, 200*shift*factor)...)
		}
		return side
	}
	assert.Equal(t, []Verdict{Same, Unclear}, verdicts(compareSides(runs(1, 1), runs(1.1, 1))))
	assert.Equal(t, []Verdict{Same, Unclear}, verdicts(compareSides(runs(1, 1, 1.01, 0.99), runs(1.1, 1))))
	r := compareSides(runs(1, 1, 1.01, 0.99), runs(1.1, 1.005, 0.995, 1))
	assert.Equal(t, []Verdict{Same, Slower}, verdicts(r))
	assert.False(t, r.Rows[1].SingleRun)

	r = Compare(runs(1, 1, 1.01, 0.99), runs(1.1, 1.005, 0.995, 1), Options{MinChange: 0.15})
	assert.Equal(t, []Verdict{Same, Same}, verdicts(r))
	r = compareSides(runs(1, 1, 1.3, 0.8), runs(1, 1, 1.25, 0.82))
	assert.Equal(t, []Verdict{Unclear, Unclear}, verdicts(r), "equal means do not make noisy runs the same")
}

func TestASpikeInOnePlacementIsNoChange(t *testing.T) {
	old := sideOf(sweep(allReduce, 1, "in-place", 10, 20), sweep(allReduce, 1, "out-of-place", 10, 20))
	spiked := sideOf(sweep(allReduce, 1, "in-place", 10, 200), sweep(allReduce, 1, "out-of-place", 10, 20))
	assert.NotContains(t, verdicts(compareSides(old, spiked)), Slower)

	r := compareSides(spiked, sideOf(sweep(allReduce, 1, "out-of-place", 10, 20)))
	assert.Equal(t, []Verdict{Same, Same}, verdicts(r), "only the placements of both sides count")
}

func TestRoundingIsNoChange(t *testing.T) {
	old, now := sweep(allReduce, 1, "", 20), sweep(allReduce, 1, "", 10)
	old[0].Rounding = 0.69
	now[0].Rounding = 0.29
	assert.Equal(t, []Verdict{Unclear}, verdicts(compareSides(sideOf(old), sideOf(now))))
}

func TestVariants(t *testing.T) {
	forced := func(setting string, micros float64) []Timing {
		series := allReduce
		series.Variant[Setting] = setting
		return sweep(series, 1, "", micros)
	}
	r := compareSides(sideOf(forced("default", 20)), sideOf(forced("tree/ll", 10)))
	assert.Equal(t, []Verdict{Faster}, verdicts(r))
	assert.Contains(t, r.Differences, Difference{What: "setting", Old: "default", New: "tree/ll"})

	r = compareSides(sideOf(forced("default", 20)), sideOf(forced("default", 20), forced("tree/ll", 10)))
	assert.Equal(t, []Verdict{Same}, verdicts(r), "a sweep's settings are not repeats")
	require.Len(t, r.OnlyNew, 1)
	assert.Equal(t, "allreduce, 1 node, 8 ranks, tree/ll", r.OnlyNew[0].Series.String())
}

func TestShapes(t *testing.T) {
	on := func(nodes, ranks int) []Timing {
		return sweep(Series{Collective: "allreduce", Shape: nccl.Shape{Nodes: nodes, Ranks: ranks}}, 1, "", 10)
	}
	assert.True(t, compareSides(sideOf(on(1, 8)), sideOf(on(2, 8))).IsEmpty())
	assert.True(t, compareSides(sideOf(on(0, 8)), sideOf(on(1, 8), on(2, 8))).IsEmpty(), "two shapes fit")
	r := compareSides(sideOf(on(0, 8)), sideOf(on(1, 8), on(2, 16)))
	require.Len(t, r.Rows, 1)
	assert.Equal(t, allReduce, r.Rows[0].Series)
}

func TestDynamicSizesAreComparedInClasses(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	job := func(factor float64) *Side {
		side := &Side{Kind: Recordings}
		add := func(bytes uint64) {
			micros := []float64{factor * float64(bytes) / 1e4}
			side.Timings = append(side.Timings, Timing{Series: allReduce, Bytes: bytes, Micros: micros, Ran: nccl.DefaultSetting})
		}
		for range 300 {
			add(1<<20 + random.Uint64N(1<<20))
			add(1_500_000)
		}
		return side
	}
	r := compareSides(job(1), job(2))
	assert.Len(t, r.Rows, 10, "nine classes, and the one fixed size")
	assert.Equal(t, len(r.Rows), r.Count(Slower))
	assert.Empty(t, r.OnlyOld)
}

func TestDifferences(t *testing.T) {
	old, now := sideOf(sweep(allReduce, 1, "", 1, 2, 3)), sideOf(sweep(allReduce, 1, "", 1, 2, 3))
	ring, tree := nccl.Pair{Algorithm: nccl.Ring, Protocol: nccl.LL}, nccl.Pair{Algorithm: nccl.Tree, Protocol: nccl.LL}
	for i := range old.Timings {
		old.Timings[i].Ran = nccl.Setting{Pair: ring}
		now.Timings[i].Ran = nccl.Setting{Pair: tree, Channels: 4}
	}
	now.Timings[2].Ran.Pair = ring // an older log names no channels, which is no difference
	old.Setup = Setup{Releases: []string{"2.27.3"}, Hosts: []string{"a", "b"}, ShowsVariables: true, Digests: []string{None}}
	rule := rules.Rule{Setting: nccl.Setting{Pair: tree}}
	rule.Conditions = rules.Conditions{
		Collective: nccl.AllReduce, Bytes: rules.Range{Max: 2048}, Nodes: rules.Count(1), Ranks: rules.Count(8),
		PipeOps: rules.Any, RegBuff: rules.Any,
	}
	now.Setup = Setup{Releases: []string{"2.29.3"}, Hosts: []string{"a", "b"}, Digests: []string{"12ab"}, Rules: []rules.Rule{rule}}
	old.Setup.SetVariable("NCCL_IB_HCA", "mlx5")
	now.Setup.SetVariable("NCCL_BUFFSIZE", "1024")

	r := compareSides(old, now)
	assert.Equal(t, []Difference{
		{"release", "", "2.27.3", "2.29.3"},
		{"variable", "NCCL_BUFFSIZE", "unset", "1024"},
		{"variable", "NCCL_IB_HCA", "mlx5", ""},
		{"rules", "", "none", "12ab"},
		{"ran", "allreduce, 1 node, 8 ranks, 1 KiB to 2 KiB", "ring/ll", "tree/ll, 4 channels"},
		{"rule", "allreduce, 1 node, 8 ranks, 0 B to 2 KiB", "none", "tree/ll"},
	}, r.Differences)
	assert.Equal(t, []string{"hardware"}, r.Unstated)
}

func TestStepsOfOtherWorkGetNoVerdict(t *testing.T) {
	job := func(micros float64, basis Basis, calls int) *Side {
		return &Side{Steps: []Step{{Micros: micros, Count: 1, Basis: basis, Calls: calls}}}
	}
	assert.Equal(t, Slower, compareSides(job(100, WholeTrace, 30), job(200, WholeTrace, 30)).Step.Verdict)
	for _, now := range []*Side{job(200, WholeTrace, 60), job(200, ProfilerSteps, 0)} {
		r := compareSides(job(100, WholeTrace, 30), now)
		assert.Equal(t, Unclear, r.Step.Verdict)
		assert.NotEmpty(t, r.Step.Doubt)
		assert.False(t, r.HasRegression())
	}
}

func TestSwappingTheSidesMirrorsTheIntervals(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func() *Side {
			side := sideOf()
			for run := range rapid.IntRange(1, 3).Draw(t, "runs") {
				micros := rapid.SliceOfN(rapid.Float64Range(1, 1000), 1, 12).Draw(t, "times")
				side.Timings = append(side.Timings, sweep(allReduce, run, "", micros...)...)
			}
			return side
		}
		old, now := draw(), draw()
		back := compareSides(now, old)
		for i, row := range compareSides(old, now).Rows {
			require.LessOrEqual(t, row.Low, row.Value)
			require.LessOrEqual(t, row.Value, row.High)
			require.InDelta(t, 1/(1+row.High), 1+back.Rows[i].Low, 1e-6)
		}
	})
}
