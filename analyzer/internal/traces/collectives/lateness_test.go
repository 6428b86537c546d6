package collectives

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto/kinetotest"
)

// A workload is what one rank does in a step. Times are microseconds.
type workload struct {
	loading, copying float64
	gemm, norm       float64
	gemmBlocks       int
	extraKernels     int
}

var usualWork = workload{loading: 200, copying: 50, gemm: 400, norm: 100, gemmBlocks: 64}

// A training is a simulated job. In each step a rank loads a batch, copies it to
// the GPU, and runs some layers, each followed by an all-reduce.
type training struct {
	ranks, steps, layers int
	// overlapped says that compute goes on beside the all-reduces, as with DDP.
	overlapped bool
	work       func(rank, step int) workload
	clockAhead func(rank int) float64
}

func (j training) summarize(t *testing.T, options Options) *Summary {
	t.Helper()
	const transfer = 80
	random := rand.New(rand.NewPCG(1, 2))
	scripts := kinetotest.Scripts(j.ranks)
	ahead := make([]float64, j.ranks)
	for rank := range ahead {
		if j.clockAhead != nil {
			ahead[rank] = j.clockAhead(rank)
		}
	}
	now := 1000.0
	for step := range j.steps {
		start := now
		launched := make([]float64, j.ranks)
		free := make([]float64, j.ranks) // when the compute stream is
		run := func(rank int, name string, duration float64, blocks int) {
			duration *= 0.98 + 0.04*random.Float64()
			at := ahead[rank]
			scripts[rank].Run(item{Name: name, Launched: at + launched[rank], Start: at + free[rank], Duration: duration, Blocks: blocks})
			free[rank] += duration + 1
		}
		for rank, s := range scripts {
			w := j.work(rank, step)
			s.Event("user_annotation", "enumerate(DataLoader)", ahead[rank]+start, w.loading, "")
			launched[rank] = start + w.loading
			free[rank] = launched[rank] + 8
			run(rank, "Memcpy HtoD", w.copying, 0)
		}
		for range j.layers {
			arrivals := make([]float64, j.ranks)
			for rank := range scripts {
				w := j.work(rank, step)
				run(rank, "gemm", w.gemm, w.gemmBlocks)
				run(rank, "norm", w.norm, 8)
				for range w.extraKernels {
					run(rank, "expert", 100, 8)
				}
				arrivals[rank] = max(free[rank], now)
			}
			now = slices.Max(arrivals) + transfer
			for rank, s := range scripts {
				s.AllReduce(ahead[rank]+launched[rank], ahead[rank]+arrivals[rank], ahead[rank]+now)
				if !j.overlapped {
					free[rank] = now + 1
				}
			}
		}
		now += 10
		for rank, s := range scripts {
			s.Step(step, ahead[rank]+start, now-start)
		}
	}
	return Analyze(kinetotest.Read(t, scripts...), options).Summarize()
}

func only(ranks rankset.Set, change func(*workload)) func(rank, step int) workload {
	return func(rank, _ int) workload {
		w := usualWork
		if ranks.Has(rank) {
			change(&w)
		}
		return w
	}
}

func TestCausesOfLatenessAreToldApart(t *testing.T) {
	for name, c := range map[string]struct {
		change     func(*workload)
		kind       CauseKind
		culprit    string
		widespread bool
	}{
		"a slow GPU":      {func(w *workload) { w.gemm *= 1.4; w.norm *= 1.4 }, SlowerKernels, "gemm", true},
		"one slow kernel": {func(w *workload) { w.norm *= 3 }, SlowerKernels, "norm", false},
		"more kernels":    {func(w *workload) { w.extraKernels = 2 }, MoreWork, "expert", false},
		"a larger grid":   {func(w *workload) { w.gemm *= 1.5; w.gemmBlocks = 96 }, MoreWork, "gemm", false},
		"data loading":    {func(w *workload) { w.loading += 1500 }, LateLaunch, "enumerate(DataLoader)", false},
		"a long copy":     {func(w *workload) { w.copying += 1500 }, Copies, "Memcpy HtoD", false},
	} {
		for _, overlapped := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", overlapped ", overlapped), func(t *testing.T) {
				s := training{
					ranks: 4, steps: 3, layers: 4, overlapped: overlapped, work: only(rankset.Set{2}, c.change),
					clockAhead: func(rank int) float64 { return float64(rank/2) * 7300 },
				}.summarize(t, Options{})
				l := s.Lateness
				require.NotNil(t, l)
				assert.Equal(t, rankset.Set{2}, l.Ranks)
				assert.InEpsilon(t, s.Latest.Delay, l.Delay, 1e-9)
				top := l.Causes[0]
				assert.Equal(t, c.kind, top.Kind)
				assert.Greater(t, top.Time, 0.9*l.Delay)
				assert.Equal(t, c.culprit, top.Culprits[0].Annotation+top.Culprits[0].Name)
				assert.Equal(t, c.widespread, top.Widespread)
				if c.widespread {
					assert.InDelta(t, 1.4, top.Slowdown, 0.02)
				}
			})
		}
	}
}

func TestTwoCausesKeepTheirSharesInASample(t *testing.T) {
	// Each step has 4 times 150 us of slower kernels, and every fourth 800 us of loading: 3 to 1.
	s := training{ranks: 2, steps: 60, layers: 4, work: func(rank, step int) workload {
		w := usualWork
		w.gemm += 150 * float64(rank)
		if step%4 == 0 {
			w.loading += 800 * float64(rank)
		}
		return w
	}}.summarize(t, Options{})
	l := s.Lateness
	require.Greater(t, l.Operations, mostOperationsCompared)
	assert.Equal(t, []CauseKind{SlowerKernels, LateLaunch}, []CauseKind{l.Causes[0].Kind, l.Causes[1].Kind})
	assert.InDelta(t, 0.75, l.Causes[0].Time/l.Delay, 0.05)
	assert.InDelta(t, 0.25, l.Causes[1].Time/l.Delay, 0.05)
}

func TestALateNodeIsComparedWithTheOtherNodes(t *testing.T) {
	node := rankset.Set{4, 5, 6, 7}
	job := training{ranks: 16, steps: 30, layers: 1, work: only(node, func(w *workload) { w.loading += 900 })}
	s := job.summarize(t, Options{GPUsPerNode: 4})
	require.NotNil(t, s.LateNode)
	assert.Equal(t, node, s.Lateness.Ranks)
	assert.Equal(t, LateLaunch, s.Lateness.Causes[0].Kind)
	assert.InEpsilon(t, 30*900e3, s.Lateness.Causes[0].Time, 0.02)
}

func TestRanksThatTakeTurnsAreExplainedTogether(t *testing.T) {
	s := training{ranks: 4, steps: 8, layers: 2, work: func(rank, step int) workload {
		return only(rankset.Set{step % 4}, func(w *workload) { w.loading += 900 })(rank, step)
	}}.summarize(t, Options{})
	assert.False(t, s.Straggler)
	assert.Empty(t, s.Lateness.Ranks)
	assert.Equal(t, LateLaunch, s.Lateness.Causes[0].Kind)
	assert.InEpsilon(t, 8*900e3, s.Lateness.Causes[0].Time, 0.02)
}

// lateBy has rank 1 arrive 1000 us late at the second of two all-reduces, after what fill adds.
func lateBy(t *testing.T, fill func(late *kinetotest.Script)) Cause {
	t.Helper()
	scripts := kinetotest.Scripts(2)
	for _, s := range scripts {
		s.AllReduce(0, 10, 100)
	}
	fill(scripts[1])
	scripts[0].AllReduce(20, 100, 1200)
	return Analyze(kinetotest.Read(t, scripts...), Options{}).Summarize().Lateness.Causes[0]
}

func TestOtherCausesOfLateness(t *testing.T) {
	queued := lateBy(t, func(s *kinetotest.Script) { s.AllReduce(20, 1100, 1200) })
	assert.Equal(t, OtherIdle, queued.Kind, "the launch was in time")

	receiving := lateBy(t, func(s *kinetotest.Script) {
		s.Run(item{Name: "ncclDevKernel_SendRecv", Launched: 20, Start: 100, Duration: 1000, Args: s.Metadata("recv")})
		s.AllReduce(30, 1100, 1200)
	})
	assert.Equal(t, Cause{Kind: OtherCommunication, Time: 1e6, Culprits: []Culprit{{Name: "sendrecv", Time: 1e6}}}, receiving)

	busyCPU := lateBy(t, func(s *kinetotest.Script) {
		s.Event("user_annotation", "epoch", 0, 2000, "")
		s.Event("user_annotation", "log metrics", 100, 700, "")
		s.Event("cpu_op", "aten::item", 100, 600, "")
		s.Event("cpu_op", "aten::_local_scalar_dense", 110, 580, "")
		s.Event("python_function", "train.py(7): save", 800, 300, "")
		s.AllReduce(1095, 1100, 1200)
	})
	assert.Equal(t, []Culprit{
		{"aten::item", "log metrics", 600e3}, {"train.py(7): save", "epoch", 300e3}, {"", "log metrics", 100e3},
	}, busyCPU.Culprits)
}

func TestATraceThatBeginsLate(t *testing.T) {
	scripts := kinetotest.Scripts(2)
	scripts[0].AllReduce(0, 10, 1100)
	scripts[1].AllReduce(1000, 1010, 1100)
	assert.Equal(t, BeforeTrace, Analyze(kinetotest.Read(t, scripts...), Options{}).Summarize().Lateness.Causes[0].Kind)
}

func TestPictureGroupsRanksAndSetsTheLatestApart(t *testing.T) {
	s := training{ranks: 12, steps: 3, layers: 1, work: func(rank, step int) workload {
		w := usualWork
		if rank == 5 {
			w.loading += 500 * float64(1+step%2)
		}
		return w
	}}.summarize(t, Options{})
	p := s.PictureOfLongestStep(4, 100)
	assert.EqualValues(t, 1, p.Step.Number)
	var rows []rankset.Set
	for _, row := range p.Rows {
		rows = append(rows, row.Ranks)
	}
	assert.Equal(t, []rankset.Set{{0, 1, 2, 3}, {5}, {4, 6, 7}, {8, 9, 10, 11}}, rows)
	loading, waiting := p.Rows[1].Work[0], p.Rows[0].Communication[0]
	assert.Equal(t, []State{AwaitingLaunch, Waiting}, []State{loading.State, waiting.State})
	assert.Equal(t, "enumerate(DataLoader)", loading.Subject.Annotation)
	assert.InDelta(t, 1200e3, loading.Length(), 40e3)
	assert.InDelta(t, 1000e3, waiting.Length(), 40e3)
}

func TestRanksThatAreNearlyAsLateAreNamed(t *testing.T) {
	s := training{ranks: 8, steps: 3, layers: 1, work: func(rank, _ int) workload {
		w := usualWork
		w.loading += map[int]float64{1: 2950, 3: 1500, 4: 2950, 6: 3000}[rank]
		return w
	}}.summarize(t, Options{})
	assert.Equal(t, 6, s.Latest.Trace.Rank)
	assert.Equal(t, rankset.Set{1, 4}, s.NearlyAsLate)

	alone := training{ranks: 8, steps: 3, layers: 1, work: only(rankset.Set{6}, func(w *workload) { w.loading += 3000 })}
	assert.Empty(t, alone.summarize(t, Options{}).NearlyAsLate)
}

func TestJitterIsNoCause(t *testing.T) {
	s := training{ranks: 8, steps: 3, layers: 4, work: only(nil, nil)}.summarize(t, Options{})
	require.Greater(t, s.Waiting, s.Total()/20)
	assert.Nil(t, s.Lateness)
}
