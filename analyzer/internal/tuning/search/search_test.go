package search

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner/runnertest"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

var oneNode = runner.Hosts{Count: 1, GPUs: 8}

// A fixture is a plan for all-reduce on a cluster in memory.
type fixture struct {
	*runnertest.Cluster
	plan     plan.Plan
	runner   runner.Runner
	warnings []string
}

func newFixture(cluster *runnertest.Cluster, hosts runner.Hosts) *fixture {
	f := &fixture{Cluster: cluster, plan: plan.New(), runner: cluster}
	f.plan.Shapes = []runner.Hosts{hosts}
	f.plan.Collectives = []nccl.Collective{nccl.AllReduce}
	f.plan.Benchmark = []string{"nccl-tests"}
	return f
}

// quiet is a short tuning of cluster 3, where NVLS and Tree/LL beat the default at these sizes.
func quiet() *fixture {
	f := newFixture(runnertest.New(3, 1), oneNode)
	f.RunNoise, f.SampleNoise = 0.003, 0.003
	f.plan.Sizes, f.plan.Refine = rules.Range{Min: 1 << 10, Max: 4 << 10}, false
	return f
}

func (f *fixture) search() *Search {
	return New(&f.plan, f.runner, func(p diag.Problem) { f.warnings = append(f.warnings, p.Cause) })
}

func (f *fixture) targets() []runner.Target {
	if f.plan.Job.Sweep {
		return []runner.Target{f.plan.JobTarget()}
	}
	var all []runner.Target
	for _, c := range f.plan.Collectives {
		all = append(all, f.plan.Target(f.plan.Shapes[0], c))
	}
	return all
}

func (f *fixture) tune(t *testing.T) *Result {
	t.Helper()
	result, err := f.search().Tune(t.Context(), f.targets(), nil)
	require.NoError(t, err)
	return result
}

func (f *fixture) verify(t *testing.T, csv string) []*Check {
	t.Helper()
	config, err := rules.Read("f", strings.NewReader(csv))
	require.NoError(t, err)
	result, err := f.search().Verify(t.Context(), f.targets(), config.Rules)
	require.NoError(t, err)
	return result.Checks
}

func pairs(t *testing.T, names ...string) (all []nccl.Pair) {
	t.Helper()
	for _, name := range names {
		pair, err := nccl.ParsePair(name)
		require.NoError(t, err)
		all = append(all, pair)
	}
	return all
}

// replacesOldRules reports whether a result has an answer for the plan's sizes.
func (f *fixture) replacesOldRules(result *Result) bool {
	old := rules.NewDocument("f")
	slow := nccl.Setting{Pair: nccl.Pair{Algorithm: nccl.Ring, Protocol: nccl.Simple}}
	old.Append([]rules.Rule{{Conditions: measure.NewShape(nccl.AllReduce, 1, 8).Over(f.plan.Sizes), Setting: slow, Line: 1}})
	return result.Groups.Update(old).Replaced > 0
}

func TestAPairThatCrashedIsNotTriedWithOtherChannels(t *testing.T) {
	f := quiet()
	f.Faults, f.Withheld = map[nccl.Pair]runner.Failure{pairs(t, "ring/ll")[0]: runner.Crashed}, pairs(t, "ll128", "tree")
	f.plan.Sizes, f.plan.Factor = rules.Range{Min: 512 << 10, Max: 4 << 20}, 8 // NCCL picks the pair itself at the first
	f.tune(t)
	require.Len(t, f.warnings, 1)
	assert.Contains(t, f.warnings[0], "ring/ll is skipped")
}

func TestWrongResultsOfTheDefaultAreMentioned(t *testing.T) {
	f := quiet()
	own, other := newSlot(measure.Observation{Bytes: 1024}), newSlot(measure.Observation{Bytes: 2048})
	other.add(nccl.Setting{Pair: pairs(t, "tree/ll")[0]}, nil)
	w := &sweep{Search: f.search(), slots: []*slot{own, other}}
	outcome := runner.Outcome{Timings: []runner.Timing{{Place: own.Place, Wrong: 1}}}
	outcome.Fail(runner.WrongResults, "computed wrong results")
	require.NoError(t, w.blame(t.Context(), assignment{own: own.byDefault(), other: other.candidates[1]}, outcome))
	assert.Equal(t, []string{"a launch computed wrong results under NCCL's own choice, though not again"}, f.warnings)
	assert.False(t, other.candidates[1].retired)
}

func TestBudgets(t *testing.T) {
	for launches, finishes := range map[int]bool{1: false, 3: false, 12: false, 40: true} {
		f := quiet()
		f.plan.Budget.Launches = launches
		result := f.tune(t)
		assert.LessOrEqual(t, len(f.Trials), launches)
		assert.Equal(t, finishes, result.IsComplete(), launches)
		assert.Equal(t, finishes, len(result.Groups.Rules()) > 0, launches)
		assert.Equal(t, finishes, f.replacesOldRules(result), "an unfinished tuning leaves old rules alone")
		assert.NoError(t, result.Err())
	}
}

func TestNoCandidateIsNotNothingToGain(t *testing.T) {
	crashAll := map[nccl.Pair]runner.Failure{}
	for _, pair := range nccl.AllReduce.Pairs() {
		crashAll[pair] = runner.Crashed
	}
	for want, edit := range map[string]func(*fixture){
		"NCCL ran none of the 6 candidates, such as tree/ll (at 1 KiB, NCCL did not run it": func(f *fixture) { f.Ignored = pairs(t, "default") },
		"NCCL ran none of the 6 candidates, such as tree/ll (its launch crashed":            func(f *fixture) { f.Faults = crashAll },
		"NCCL offers nothing but its own choice":                                            func(f *fixture) { f.Withheld = pairs(t, "tree", "nvls", "ll128", "simple") },
	} {
		f := quiet()
		edit(f)
		result := f.tune(t)
		assert.ErrorContains(t, result.Err(), want)
		assert.False(t, result.IsComplete())
		assert.Equal(t, optimize.OnlyDefault, result.Groups[0].Conclusion())
		assert.False(t, f.replacesOldRules(result))
	}
}

func TestAJobWhoseCandidatesAreNeverTimedIsAnError(t *testing.T) {
	f := quiet()
	f.plan.Job = plan.Job{Sweep: true}
	f.runner = runner.Func(func(ctx context.Context, trial runner.Trial) (runner.Outcome, error) {
		outcome, err := f.Run(ctx, trial)
		if !trial.ChangesNothing() {
			outcome.Timings = nil
		}
		return outcome, err
	})
	f.plan.Budget.Launches = 100
	assert.ErrorContains(t, f.tune(t).Err(), "no run of a candidate gave a time")
}

func TestAJobSweepNamesWhatItCannotTune(t *testing.T) {
	f := quiet()
	f.plan.Job = plan.Job{Sweep: true}
	f.Edit = func(seen *measure.Observation) {
		switch seen.Bytes {
		case 16 << 10, 768 << 10:
			seen.Micros, seen.Untimed = 0, "not seen to finish"
		case 48 << 20:
			seen.Asked = false
		}
	}
	result := f.tune(t)
	require.NoError(t, result.Err())
	require.Len(t, result.Untuned, 2)
	assert.Equal(t, "allreduce, 1 node, 8 ranks, at 16 KiB, 768 KiB: no GPU time: not seen to finish", result.Untuned[0].String())
	assert.Contains(t, result.Untuned[1].String(), "reducescatter, 1 node, 8 ranks, at 48 MiB: NCCL asked the tuner nothing")
	assert.False(t, slices.ContainsFunc(result.Groups.Rules(), func(r rules.Rule) bool { return r.Bytes.Contains(16 << 10) }))

	f.Trials = nil
	checks := f.verify(t, "allreduce,16384,16384,nvls,simple,-1,1,8")
	assert.Equal(t, NotTested, checks[0].Status)
	assert.Equal(t, "no GPU time: not seen to finish", checks[0].Why)
	assert.Len(t, f.Trials, 1, "nothing is launched for a size that cannot be timed")
}

func TestVerifyAsksHowManyNodesTheHostsMake(t *testing.T) {
	const config = "allreduce,0,-1,ring,simple,-1,1,16\nallreduce,0,-1,ring,simple,-1,4,16"
	for hostsPerDomain, want := range map[int][]Status{4: {Stale, NotTested}, 1: {NotTested, Stale}} {
		f := quiet()
		f.HostsPerDomain, f.plan.Shapes = hostsPerDomain, []runner.Hosts{{Count: 4, GPUs: 4}}
		checks := f.verify(t, config)
		assert.Equal(t, want, []Status{checks[0].Status, checks[1].Status})
		assert.Empty(t, f.warnings)
	}
}

func TestNoiseAloneMakesNoRuleStale(t *testing.T) {
	for _, c := range []struct {
		before float64
		runs   stats.Paired
		want   Status
	}{
		{0.08, stats.Paired{0.09, -0.06, 0.05, -0.04}, NotTested},
		{0.30, stats.Paired{0.09, -0.06, 0.05, -0.04}, Stale},
		{0, stats.Paired{0.09, -0.06, 0.05, -0.04}, Stale},
		{0, stats.Paired{0.5, -0.4, 0.3, -0.4}, NotTested},
		{0, stats.Paired{0.4, 0, 0.3, 0.05}, NotTested}, // 17%, from -13% to 39%
		{0.08, stats.Paired{0.01, 0, 0.01, 0}, Stale},
		{0.08, stats.Paired{0.07, 0.08, 0.09, 0.08}, Holds},
	} {
		check := &Check{Rule: rules.Rule{Evidence: rules.Evidence{Gain: c.before}}, byTarget: []stats.Paired{c.runs}}
		check.conclude(optimize.Defaults())
		assert.Equal(t, c.want, check.Status, c)
	}
}
