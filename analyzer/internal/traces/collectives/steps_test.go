package collectives

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto/kinetotest"
)

type item = kinetotest.Item

// overlappedSteps has steps of 2 ms in which rank 1 computes 500 us longer, while
// rank 0 hides 100 us of its waiting behind another kernel.
func overlappedSteps(steps int) []*kinetotest.Script {
	scripts := kinetotest.Scripts(2)
	for rank, s := range scripts {
		for step := range steps {
			at := 2000 * float64(step)
			arrival := at + 500 + 500*float64(rank)
			s.Step(step, at, 2000)
			s.Run(item{Name: "Memcpy HtoD", Launched: at + 90, Start: at + 100, Duration: 100})
			s.Run(item{Name: "gemm", Launched: at + 100, Start: at + 200, Duration: arrival - at - 200})
			s.AllReduce(at+110, arrival, at+1300)
			s.Run(item{Name: "relu", Launched: at + 120, Start: arrival, Duration: 100})
		}
		s.Step(steps, 2000*float64(steps), 30) // as a profiler leaves when it stops
	}
	return scripts
}

func TestStepsAreBrokenDown(t *testing.T) {
	s := Analyze(kinetotest.Read(t, overlappedSteps(3)...), Options{}).Summarize()
	require.Len(t, s.Steps, 3)
	early := Breakdown{
		Duration: 2000e3, Compute: 500e3, Transfer: 300e3, Waiting: 400e3, Idle: 800e3, Copies: 100e3, LateLaunch: 100e3,
	}
	late := Breakdown{Duration: 2000e3, Compute: 1000e3, Transfer: 200e3, Idle: 800e3, Copies: 100e3, LateLaunch: 100e3}
	early.LateLaunch = 100e3
	assert.Equal(t, early, s.Steps[2].Ranks[0].Breakdown)
	assert.Equal(t, late, s.Steps[2].Ranks[1].Breakdown)
	assert.EqualValues(t, 2, s.Steps[2].Number)
	assert.InDelta(t, 800e3, s.Steps[1].LateLaunch, 0, "a GPU that has run dry waits for the next step's launch")
	assert.InDelta(t, 750e3, s.MeanStep().Compute, 1e-6)
	assert.InDelta(t, s.Exposed(), 2*3*s.MeanStep().Exposed(), 1e-6)
}

func TestStepLastsAsLongAsItsGPUWork(t *testing.T) {
	s := kinetotest.Scripts(1)[0]
	s.Run(item{Name: "earlier", Launched: -50, Start: 0, Duration: 700})
	for step := range 3 {
		s.Step(step, 100*float64(step), 99)
		s.Run(item{Name: "gemm", Launched: 100*float64(step) + 10, Start: 700 + 1000*float64(step), Duration: 1000})
	}
	steps := Analyze(kinetotest.Read(t, s), Options{}).Summarize().Steps
	require.Len(t, steps, 3)
	for _, step := range steps {
		assert.Equal(t, Breakdown{Duration: 1000e3, Compute: 1000e3}, step.Breakdown)
	}
}

func TestProfileWithoutStepsIsOneStep(t *testing.T) {
	s := kinetotest.Scripts(2)[0]
	s.Run(item{Name: "gemm", Start: 1000, Duration: 300})
	s.AllReduce(10, 1400, 2000)
	steps := Analyze(kinetotest.Read(t, s), Options{}).Summarize().Steps
	require.Len(t, steps, 1)
	assert.EqualValues(t, Unknown, steps[0].Number)
	assert.Equal(t, Breakdown{Duration: 1000e3, Compute: 300e3, Unsplit: 600e3, Idle: 100e3}, steps[0].Breakdown)
}

func TestStepsOfExtractsWithoutActivity(t *testing.T) {
	traces := kinetotest.Read(t, overlappedSteps(1)...)
	for _, trace := range traces {
		trace.Activity = nil
	}
	s := Analyze(traces, Options{}).Summarize()
	assert.Equal(t, Breakdown{Duration: 2000e3, Unsplit: 450e3, Unseen: 1550e3}, s.MeanStep())
}

func TestAnOldExtractDoesNotDiluteTheMeanStep(t *testing.T) {
	scripts := kinetotest.Scripts(2)
	for _, s := range scripts {
		s.Step(0, 0, 1000)
		s.Run(item{Name: "gemm", Start: 10, Duration: 600})
		s.AllReduce(20, 700, 900)
	}
	traces := kinetotest.Read(t, scripts...)
	traces[1].Activity = nil
	mean := Analyze(traces, Options{}).Summarize().MeanStep()
	assert.Equal(t, []float64{1000e3, 600e3, 200e3, 0}, []float64{mean.Duration, mean.Compute, mean.Transfer, mean.Unseen})
}
