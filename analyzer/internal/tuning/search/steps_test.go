package search

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// builtIn is quiet with the built-in benchmark, and sizes between.
func builtIn() *fixture {
	f := quiet()
	f.plan.Benchmark, f.plan.Refine = nil, true
	return f
}

// edit changes each outcome of the cluster.
func (f *fixture) edit(change func(runner.Trial, *runner.Outcome)) {
	f.runner = runner.Func(func(ctx context.Context, trial runner.Trial) (runner.Outcome, error) {
		outcome, err := f.Run(ctx, trial)
		change(trial, &outcome)
		return outcome, err
	})
}

func pairsIn(all []rules.Rule) (names []string) {
	for _, r := range all {
		names = append(names, r.Pair.String())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func TestEightLaunchesServeAllCollectivesAndEndWithTheFileAndTheBaseline(t *testing.T) {
	f := builtIn()
	f.SampleNoise = 0.04
	f.plan.Collectives = threeCollectives
	f.plan.Sizes.Max = 1 << 20
	found := f.tune(t).Groups.Rules()
	require.Len(t, f.Trials, 8)
	for _, c := range threeCollectives {
		assert.True(t, slices.ContainsFunc(f.Trials[0].Steps, func(s runner.Step) bool { return s.Collective == c }))
	}
	file, baseline := f.Trials[6], f.Trials[7]
	assert.Equal(t, rules.Digest(found), rules.Digest(file.Candidates))
	assert.True(t, baseline.NoTuner)
	for _, step := range slices.Concat(file.Steps, baseline.Steps) {
		assert.True(t, step.Setting == nccl.DefaultSetting && !step.Baseline && step.Calls > 0 && step.Check)
	}
	for _, r := range found {
		assert.Positive(t, r.Evidence.GainLow)
	}
}

func TestSlowLaunchesFavourNothing(t *testing.T) {
	f := builtIn()
	want := f.tune(t).Groups.Rules()
	f = builtIn()
	f.RunNoise = 0.5
	got := f.tune(t).Groups.Rules()
	require.Equal(t, rules.Digest(want), rules.Digest(got))
	assert.InDelta(t, want[0].Evidence.Gain, got[0].Evidence.Gain, 1e-6)
}

func TestAFailureCostsOneLaunchAndNoMeasurement(t *testing.T) {
	whole := builtIn()
	whole.Withheld = pairs(t, "nvls/simple")
	want := whole.tune(t)
	for failure, more := range map[runner.Failure]int{runner.Crashed: 1, runner.Hung: 1, runner.WrongResults: 0} {
		f := builtIn()
		f.Faults = map[nccl.Pair]runner.Failure{pairs(t, "nvls/simple")[0]: failure}
		result := f.tune(t)
		assert.Equal(t, pairsIn(want.Groups.Rules()), pairsIn(result.Groups.Rules()))
		assert.Len(t, f.Trials, len(whole.Trials)+more)
		require.Len(t, result.Failures, 1)
		assert.Equal(t, "nvls/simple", result.Failures[0].Setting.String())
		assert.True(t, result.IsComplete())
	}

	f := builtIn()
	const measured = 40
	f.edit(func(_ runner.Trial, o *runner.Outcome) {
		if len(f.Trials) == 1 {
			o.Measured, o.InStep = o.Measured[:measured], true
			o.Fail(runner.Crashed, "crashed")
		}
	})
	f.tune(t)
	block := len(nccl.AllReduce.Pairs()) + 1
	assert.Less(t, len(f.Trials[1].Steps), len(f.Trials[0].Steps)-measured+block)
}

func TestAPairThatCorruptsOnceLateIsInNoRule(t *testing.T) {
	require.Contains(t, pairsIn(builtIn().tune(t).Groups.Rules()), "nvls/simple")
	for _, phase := range []string{"validating", "loading the rules as a job does"} {
		f := builtIn()
		done := false
		f.edit(func(trial runner.Trial, o *runner.Outcome) {
			for i, step := range trial.Steps {
				forcesNVLS := func(r rules.Rule) bool { return r.Algorithm == nccl.NVLS && r.Bytes.Contains(step.Bytes) }
				isNVLS := step.Setting.Algorithm == nccl.NVLS || slices.ContainsFunc(trial.Candidates, forcesNVLS)
				if trial.Phase == phase && isNVLS && !done {
					o.Measured[i].Wrong, done = 1, true
				}
			}
		})
		result := f.tune(t)
		require.True(t, done)
		assert.NotContains(t, pairsIn(result.Groups.Rules()), "nvls/simple")
	}
}

func TestAClusterThatFailsByItselfBlamesNoCandidate(t *testing.T) {
	for want, change := range map[string]func(runner.Trial, *runner.Outcome){
		"with no rules, the benchmark on 1x8 crashed": func(_ runner.Trial, o *runner.Outcome) {
			o.Measured, o.InStep = nil, true
			o.Fail(runner.Crashed, "crashed")
		},
		"with no rules, allreduce of 1 KiB on 1x8 computed wrong results": func(_ runner.Trial, o *runner.Outcome) {
			o.Measured[0].Wrong = 1
		},
	} {
		f := builtIn()
		f.edit(change)
		_, err := f.search().Tune(t.Context(), f.targets(), nil)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, f.warnings)
	}
}

func TestANodeThatDiesInACandidatesStepDoesNotBanIt(t *testing.T) {
	f := builtIn()
	f.edit(func(_ runner.Trial, o *runner.Outcome) {
		o.InStep = len(f.Trials) == 1
		o.Measured = o.Measured[:map[bool]int{true: 2}[o.InStep]]
		o.Fail(runner.Crashed, "crashed")
	})
	s := f.search()
	_, err := s.Tune(t.Context(), f.targets(), nil)
	assert.ErrorContains(t, err, "with no rules")
	assert.Len(t, f.Trials, 2)
	assert.Empty(t, s.result.Failures)
}

func TestOnlyWhatIsSeenToRunCounts(t *testing.T) {
	f := builtIn()
	f.Ignored = pairs(t, "nvls/simple")
	f.plan.Sizes = rules.Range{Min: 1 << 10, Max: 64 << 20}
	f.edit(func(trial runner.Trial, o *runner.Outcome) {
		for i, step := range trial.Steps {
			if step.Setting.Channels > 0 {
				o.Measured[i].Applied, o.Measured[i].Micros = false, 0.001
			}
		}
	})
	found := f.tune(t).Groups.Rules()
	require.NotEmpty(t, found)
	for _, r := range found {
		assert.True(t, r.Channels == 0 && r.Algorithm != nccl.NVLS, r)
	}
}

func TestSizesThatDoNotFitAreLeftOutAndNamed(t *testing.T) {
	f := builtIn()
	f.Memory = 2 << 10
	result := f.tune(t)
	require.NoError(t, result.Err())
	assert.Equal(t, []uint64{4 << 10}, result.Untuned[0].Sizes)
	require.NotEmpty(t, result.Groups.Rules())
	for _, r := range result.Groups.Rules() {
		assert.LessOrEqual(t, r.Bytes.Max, f.Memory)
	}
}

func TestNothingMeasuredIsAnErrorWithItsCause(t *testing.T) {
	for cause, set := range map[string]func(*fixture){
		"no size fits the GPU's memory": func(f *fixture) { f.Memory = 8 },
		"NCCL offers nothing but":       func(f *fixture) { f.Withheld = pairs(t, "tree", "nvls", "ll128", "simple") },
		"one element for each rank":     func(f *fixture) { f.plan.Sizes = rules.Range{Min: 1, Max: 2} },
	} {
		f := builtIn()
		set(f)
		assert.ErrorContains(t, f.tune(t).Err(), cause)
	}
}

func TestARuleIsTrimmedWhereItLoses(t *testing.T) {
	const dip = 2560
	covers := func(r rules.Rule) bool { return r.Bytes.Contains(dip) }
	require.True(t, slices.ContainsFunc(builtIn().tune(t).Groups.Rules(), covers))
	f := builtIn()
	f.edit(func(trial runner.Trial, o *runner.Outcome) {
		for i, step := range trial.Steps {
			if trial.Phase == "validating" && step.Bytes == dip && step.Baseline {
				o.Measured[i].Micros /= 3
			}
		}
	})
	found := f.tune(t).Groups.Rules()
	assert.False(t, slices.ContainsFunc(found, covers))
	assert.Len(t, found, 2)
}

func TestAGainThatTheFileDoesNotGiveIsDropped(t *testing.T) {
	f := builtIn()
	f.edit(func(trial runner.Trial, o *runner.Outcome) {
		for i := range o.Measured {
			if trial.NoTuner {
				o.Measured[i].Micros /= 2
			}
		}
	})
	result := f.tune(t)
	assert.Empty(t, result.Groups.Rules())
	assert.Contains(t, result.Checks[0].Why, "loaded as a job loads it")
}

func TestANoisyClusterIsNotSaidToHaveNothingToGain(t *testing.T) {
	f := builtIn()
	f.Seed, f.SampleNoise = 0, 0.6
	g := f.tune(t).Groups[0]
	assert.Empty(t, g.Rules)
	assert.Equal(t, optimize.TooNoisy, g.Conclusion())
}

func TestASmallBudgetStillValidates(t *testing.T) {
	for launches := 1; launches <= 7; launches++ {
		f := builtIn()
		f.SampleNoise = 0.02
		f.plan.Budget.Launches = launches
		result := f.tune(t)
		assert.LessOrEqual(t, len(f.Trials), launches)
		assert.False(t, result.IsComplete())
		assert.Equal(t, launches > 1, len(result.Groups.Rules()) > 0, launches)
	}
	f := builtIn()
	f.StartSeconds, f.plan.Budget.Time = 30, 100*time.Second
	assert.NotEmpty(t, f.tune(t).Groups.Rules())
	assert.Len(t, f.Trials, 3)
}

func TestAWorkloadsOwnSizesAreMeasured(t *testing.T) {
	f := builtIn()
	uses := []optimize.Use{{Collective: nccl.AllReduce, Nodes: 1, Ranks: 8, Bytes: 1700, Calls: 1, Micros: 20}}
	_, err := f.search().Tune(t.Context(), f.targets(), uses)
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(f.Trials[0].Steps, func(s runner.Step) bool { return s.Bytes == 1700 && s.Calls > 0 }))
}

func TestVerifyingInSteps(t *testing.T) {
	f := builtIn()
	f.Withheld = pairs(t, "ll128")
	f.Faults = map[nccl.Pair]runner.Failure{pairs(t, "tree/simple")[0]: runner.Crashed}
	checks := f.verify(t, `allreduce,0,1024,ring,simple,-1,1,8
allreduce,1025,1500,ring,ll128,-1,1,8
allreduce,1501,2000,tree,simple,-1,1,8
allreduce,2001,4096,nvls,simple,-1,1,8
allreduce,2001,4096,tree,ll,-1,1,8
allreduce,0,-1,tree,ll,-1,2,16
`)
	for i, want := range []struct {
		status Status
		why    string
	}{{Stale, "more time at 1 KiB"}, {Stale, "does not offer"}, {Stale, "crashed"}, {Holds, ""}, {Holds, ""}, {NotTested, "no launch"}} {
		assert.Equal(t, want.status, checks[i].Status, i)
		assert.Contains(t, checks[i].Why, want.why)
	}
	assert.Len(t, f.Trials, 7)
}

func TestTheJobStillGuardsRulesFoundInSteps(t *testing.T) {
	f := builtIn()
	f.plan.Job.Command, f.plan.Job.Metric = []string{"job"}, "wall"
	f.edit(func(trial runner.Trial, o *runner.Outcome) {
		if trial.Job && !trial.NoTuner {
			o.Metric *= 2
		}
	})
	result := f.tune(t)
	assert.True(t, result.Job.Harmed())
	assert.Empty(t, result.Groups.Rules())
}
