package search

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner/runnertest"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

func selects(all []rules.Rule, pair nccl.Pair) bool {
	return slices.ContainsFunc(all, func(r rules.Rule) bool { return r.Pair == pair })
}

// failIn makes some pairs fail at one size of the launches of a phase, as often as given.
func (f *fixture) failIn(phase string, failure runner.Failure, times int, failing ...nccl.Pair) {
	f.runner = runner.Func(func(ctx context.Context, trial runner.Trial) (runner.Outcome, error) {
		outcome, err := f.Run(ctx, trial)
		var hit []int
		for i, timing := range outcome.Timings {
			at := slices.IndexFunc(trial.Candidates, func(r rules.Rule) bool { return r.Bytes.Contains(timing.Bytes) })
			if at >= 0 && slices.Contains(failing, trial.Candidates[at].Pair) {
				hit = append(hit, i)
			}
		}
		if (trial.Phase == phase || phase == "validating" && trial.Phase == "finding what failed") && len(hit) > 0 && times > 0 {
			times--
			outcome.Fail(failure, string(failure))
			if failure == runner.WrongResults {
				outcome.Timings[hit[0]].Wrong = 1
			}
		}
		return outcome, err
	})
}

func TestAPairThatFailsInValidationShipsAtNoSize(t *testing.T) {
	wide := func() *fixture {
		f := quiet()
		f.plan.Sizes, f.plan.Factor = rules.Range{Min: 1 << 10, Max: 64 << 20}, 4
		return f
	}
	clean := wide().tune(t).Groups.Rules()
	pair := clean[0].Pair
	require.Greater(t, len(slices.DeleteFunc(slices.Clone(clean), func(r rules.Rule) bool { return r.Pair != pair })), 1)
	for failure, times := range map[runner.Failure]int{runner.WrongResults: 1, runner.Crashed: 100} {
		f := wide()
		f.failIn("validating", failure, times, pair)
		result := f.tune(t)
		assert.False(t, selects(result.Groups.Rules(), pair), failure)
		assert.NotEmpty(t, result.Groups.Rules(), "the other rules are still validated")
		require.NotEmpty(t, result.Failures)
		for _, failed := range result.Failures {
			assert.Equal(t, pair, failed.Setting.Pair, failure)
		}
	}
}

func TestWrongResultsOfTwoSettingsNeedNotComeAgain(t *testing.T) {
	f := quiet()
	once := true
	var wrong []nccl.Pair
	f.runner = runner.Func(func(ctx context.Context, trial runner.Trial) (runner.Outcome, error) {
		outcome, err := f.Run(ctx, trial)
		if c := trial.Candidates; once && len(c) > 1 && c[0].Pair != c[1].Pair {
			once = false
			wrong = []nccl.Pair{c[0].Pair, c[1].Pair}
			outcome.Fail(runner.WrongResults, "computed wrong results")
			for i, timing := range outcome.Timings {
				if c[0].Bytes.Contains(timing.Bytes) || c[1].Bytes.Contains(timing.Bytes) {
					outcome.Timings[i].Wrong = 1
				}
			}
		}
		return outcome, err
	})
	result := f.tune(t)
	require.Len(t, result.Failures, 2)
	assert.ElementsMatch(t, wrong, []nccl.Pair{result.Failures[0].Setting.Pair, result.Failures[1].Setting.Pair})
}

// retune tunes a cluster, and then into the same file again. It returns the file's rules before and after.
func retune(t testing.TB, seed uint64, builtIn bool, second *runnertest.Cluster) (before, after []rules.Rule, result *Result, changes optimize.Changes) {
	t.Helper()
	tune := func(cluster *runnertest.Cluster) *Result {
		f := newFixture(cluster, oneNode)
		if builtIn {
			f.plan.Benchmark = nil
		}
		f.plan.Sizes = rules.Range{Min: 16 << 10, Max: 16 << 20}
		result, err := f.search().Tune(t.Context(), f.targets(), nil)
		require.NoError(t, err)
		return result
	}
	before = tune(runnertest.New(seed, 1)).Groups.Rules()
	for i := range before {
		before[i].Line = i + 1
	}
	d := rules.NewDocument("f")
	d.Append(before)
	result = tune(second)
	changes = result.Groups.Update(d)
	return before, d.Rules(), result, changes
}

func TestANoisyTuningLeavesValidatedRules(t *testing.T) {
	for _, builtIn := range []bool{false, true} {
		noisy := runnertest.New(3, 2)
		noisy.RunNoise, noisy.SampleNoise = 0.3, 0.3
		before, after, result, _ := retune(t, 3, builtIn, noisy)
		require.NotEmpty(t, before)
		for _, old := range before {
			left := []rules.Range{old.Bytes}
			for _, r := range after {
				left = rules.Without(left, r.Bytes)
			}
			assert.Empty(t, left, old.String())
		}
		for _, r := range result.Groups.Rules() {
			assert.Positive(t, r.Evidence.GainLow)
		}
		assert.True(t, result.Groups[0].IsTooNoisy(), builtIn)
	}
}
