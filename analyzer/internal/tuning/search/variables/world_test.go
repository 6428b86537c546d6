package variables

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

var (
	hosts       = runner.Hosts{Count: 2, GPUs: 8}
	collectives = []nccl.Collective{nccl.AllReduce, nccl.AllGather, nccl.AllToAll}
)

// values are the numbers that some variables are set to. One that is absent is 0.
type values map[string]int

func valuesOf(all nccl.Variables) values {
	v := values{}
	for _, one := range all {
		v[one.Name], _ = strconv.Atoi(one.Value)
	}
	return v
}

// An effect multiplies the time of a call.
type effect func(v values, c nccl.Collective, bytes uint64) float64

// A world is a simulated cluster whose times depend on variables, and a plan to search them.
type world struct {
	plan     plan.Plan
	user     nccl.Variables
	workload []optimize.Use
	effects  []effect
	// jobCost multiplies the job's metric.
	jobCost func(values) float64
	fails   func(values) runner.Failure
	setup   func(nccl.Variables) runner.Setup
	// untimedSends is as on releases of NCCL that cannot time a job's all-to-all, and unchecked as with nccl-tests' -c 0.
	untimedSends, unchecked bool

	runNoise, sampleNoise, outliers float64
	random                          *rand.Rand

	trials   []runner.Trial
	warnings []string
}

// newWorld has the noise of nccl-sim, and variables V0, V1 and so on, each with some values from 1.
func newWorld(seed uint64, counts ...int) *world {
	w := &world{plan: plan.New(), runNoise: 0.03, sampleNoise: 0.04, random: rand.New(rand.NewPCG(seed, 7))}
	w.plan.Collectives = collectives
	w.fails = func(values) runner.Failure { return "" }
	for i, count := range counts {
		var states []nccl.Variable
		for value := range count {
			states = append(states, nccl.Variable{Name: name(i), Value: strconv.Itoa(value + 1)})
		}
		w.plan.Vary = append(w.plan.Vary, states)
	}
	return w
}

func name(i int) string { return fmt.Sprint("V", i) }

// transferShare is the part of a call's time that is not latency.
func transferShare(bytes uint64) float64 { return float64(bytes) / (float64(bytes) + 3<<20) }

func (w *world) micros(v values, c nccl.Collective, bytes uint64) float64 {
	micros := 30 / (1 - transferShare(bytes))
	for _, e := range w.effects {
		micros *= e(v, c, bytes)
	}
	return micros
}

func (w *world) targets() (all []runner.Target) {
	if w.plan.Job.Sweep {
		return []runner.Target{w.plan.JobTarget()}
	}
	for _, c := range w.plan.Collectives {
		all = append(all, w.plan.Target(hosts, c))
	}
	return all
}

// jobCalls are those of the simulated job, which spends as long computing.
var jobCalls = []runner.Step{
	{Collective: nccl.AllReduce, Bytes: 64 << 20, Calls: 10}, {Collective: nccl.AllReduce, Bytes: 4 << 10, Calls: 40},
	{Collective: nccl.AllGather, Bytes: 16 << 20, Calls: 20}, {Collective: nccl.AllToAll, Bytes: 32 << 20, Calls: 20},
}

func (w *world) Run(_ context.Context, trial runner.Trial) (runner.Outcome, error) {
	w.trials = append(w.trials, trial)
	v := valuesOf(trial.Variables)
	outcome := runner.Outcome{Number: len(w.trials), Seconds: 1, Origin: measure.Origin{Simulated: true}}
	if w.setup != nil {
		outcome.Setup = w.setup(trial.Variables)
	}
	if failure := w.fails(v); failure != "" {
		outcome.Fail(failure, string(failure))
		return outcome, nil
	}
	slowness := math.Exp(w.runNoise * w.random.NormFloat64())
	time := func(c nccl.Collective, bytes uint64) runner.Timing {
		micros := w.micros(v, c, bytes) * slowness * math.Exp(w.sampleNoise*w.random.NormFloat64())
		if w.random.Float64() < w.outliers {
			micros *= 1 + 2*w.random.Float64()
		}
		timing := runner.Timing{Place: runner.Place{Shape: measure.NewShape(c, 2, 16), Bytes: bytes}, Micros: micros}
		if w.unchecked {
			timing.Wrong = measure.Unchecked
		}
		return timing
	}
	for _, step := range trial.Steps {
		outcome.Measured = append(outcome.Measured, runner.Measured{Micros: time(step.Collective, step.Bytes).Micros})
	}
	if trial.Job {
		w.runJob(trial, time, slowness, &outcome)
	} else if len(trial.Steps) == 0 {
		for _, bytes := range trial.Sizes() {
			outcome.Timings = append(outcome.Timings, time(trial.Collective, bytes), time(trial.Collective, bytes))
		}
	}
	return outcome, nil
}

func (w *world) runJob(trial runner.Trial, time func(nccl.Collective, uint64) runner.Timing, slowness float64, outcome *runner.Outcome) {
	v := valuesOf(trial.Variables)
	for _, call := range jobCalls {
		outcome.Metric += float64(call.Calls) * (w.micros(v, call.Collective, call.Bytes) + w.micros(nil, call.Collective, call.Bytes))
		t := time(call.Collective, call.Bytes)
		if trial.Observe && w.untimedSends && isSends(call.Collective) {
			outcome.Seen = append(outcome.Seen, measure.Observation{Shape: t.Shape, Bytes: t.Bytes, Calls: call.Calls})
		} else if trial.Observe {
			outcome.Timings = append(outcome.Timings, t)
			outcome.Seen = append(outcome.Seen, measure.Observation{Shape: t.Shape, Bytes: t.Bytes, Micros: t.Micros, Calls: call.Calls})
		}
	}
	outcome.Metric *= math.Sqrt(slowness)
	if w.jobCost != nil {
		outcome.Metric *= w.jobCost(v)
	}
}

func (w *world) request() Request {
	warn := func(p diag.Problem) { w.warnings = append(w.warnings, p.Cause) }
	budget := &runner.Budget{Runner: w, Limit: w.plan.Budget, Warn: warn}
	budget.Expect(MostLaunches(&w.plan, w.targets()))
	return Request{
		Runner: budget, Budget: budget, Plan: &w.plan, Targets: w.targets(), Workload: w.workload, Warn: warn, User: w.user,
	}
}

func (w *world) search(tb testing.TB) *Findings {
	tb.Helper()
	found, err := Search(tb.Context(), w.request())
	require.NoError(tb, err)
	return found
}

func kept(f *Findings) string { return rules.States(f.Kept).String() }
