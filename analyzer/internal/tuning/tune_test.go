package tuning

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/costmodel"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
	"github.com/nccltune/nccltune/internal/sim"
)

// quiet is a short tuning of cluster 3, where NVLS and Tree/LL beat the default at these sizes.
func quiet(t *testing.T, flags ...string) *Session {
	t.Helper()
	s := simulated(t, Placement{1, 8}, append([]string{"--cluster", "3", "--run-noise", "0.003", "--sample-noise", "0.003"}, flags...)...)
	s.Plan.Sizes, s.Plan.Refine = rules.Range{Min: 1 << 10, Max: 4 << 10}, false
	return s
}

// again is a new process's session in the same folder.
func again(s *Session) *Session {
	return &Session{Plan: s.Plan, Library: s.Library, Env: s.Env, Dir: s.Dir, Progress: func(Progress) {}, Warn: s.Warn}
}

func tune(t *testing.T, s *Session) *Result {
	t.Helper()
	result, err := s.Tune(t.Context())
	require.NoError(t, err)
	return result
}

func launchesMade(t *testing.T, s *Session) int {
	t.Helper()
	text, err := os.ReadFile(s.ledger())
	require.NoError(t, err)
	return strings.Count(string(text), "\n")
}

func TestFaultyCandidatesAreRecordedAndSkipped(t *testing.T) {
	s := quiet(t, "--fault", "wrong:nvls", "--fault", "crash:tree/simple", "--fault", "ignore:ring/ll128", "--withhold", "tree/ll128")
	result := tune(t, s)
	why := map[string]string{}
	for _, r := range slices.Backward(result.Groups[0].Rejected) {
		why[r.Setting.String()] = r.Why
	}
	assert.Contains(t, why["nvls/simple"], "its launch computed wrong results")
	assert.Contains(t, why["tree/simple"], "its launch ended with exit status 2")
	assert.Contains(t, why["ring/ll128"], "NCCL did not run it")
	assert.NotContains(t, why, "tree/ll128", "only offered pairs are tried")
	require.NotEmpty(t, result.Rules())
	for _, r := range result.Rules() {
		assert.Equal(t, "tree/ll", r.Pair.String())
	}
}

func TestAPairThatCrashedIsNotTriedWithOtherChannels(t *testing.T) {
	s := quiet(t, "--fault", "crash:ring/ll", "--withhold", "ll128,tree")
	s.Plan.Sizes, s.Plan.Factor = rules.Range{Min: 512 << 10, Max: 4 << 20}, 8 // NCCL picks the pair itself at the first
	var warnings []string
	s.Warn = func(p diag.Problem) { warnings = append(warnings, p.Cause) }
	tune(t, s)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "ring/ll is skipped")
}

func TestAHangEndsItsWholeProcessGroup(t *testing.T) {
	dir := t.TempDir()
	script := `trap '' TERM; sleep 600 & echo $! > "$0"; trap - TERM; wait`
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	failure, err := execute(ctx, launch.Command{Argv: []string{"sh", "-c", script, filepath.Join(dir, "pid")}, Env: os.Environ()}, filepath.Join(dir, "log"), 2*time.Second)
	require.NoError(t, err)
	assert.Equal(t, "was still running after 2s", failure)
	pid, err := os.ReadFile(filepath.Join(dir, "pid"))
	require.NoError(t, err)
	assert.Eventually(t, func() bool {
		status, err := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/status")
		return err != nil || strings.Contains(string(status), "zombie")
	}, 30*time.Second, 10*time.Millisecond)
}

func TestALauncherInsideAScriptGetsTimeToEndItsRanks(t *testing.T) {
	dir := t.TempDir()
	script := `(trap 'sleep 0.5; touch "$0"; exit' TERM; sleep 600 & wait); echo finished`
	_, err := execute(t.Context(), launch.Command{Argv: []string{"sh", "-c", script, filepath.Join(dir, "ended")}, Env: os.Environ()}, filepath.Join(dir, "log"), 2*time.Second)
	require.NoError(t, err)
	assert.FileExists(t, filepath.Join(dir, "ended"))
}

func TestAHangingCandidateIsSkipped(t *testing.T) {
	s := quiet(t, "--fault", "hang:nvls", "--withhold", "ll128,tree/simple,ring/simple")
	s.Plan.Timeout = 4 * time.Second
	result := tune(t, s)
	assert.Contains(t, result.Groups[0].Rejected[0].Why, "was still running after 4s")
	assert.NotEmpty(t, result.Rules())
}

func TestResumingRepeatsNothing(t *testing.T) {
	whole := quiet(t)
	want := tune(t, whole)

	s := quiet(t)
	ctx, interrupt := context.WithCancel(t.Context())
	s.Progress = func(p Progress) {
		if p.Launches == 12 {
			interrupt()
		}
	}
	_, err := s.Tune(ctx)
	require.ErrorIs(t, err, context.Canceled)
	journal, err := os.OpenFile(filepath.Join(s.Dir, journalName), os.O_APPEND|os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = journal.WriteString(`{"key":"cut short by a kill`)
	require.NoError(t, err)
	require.NoError(t, journal.Close())

	got := tune(t, again(s))
	assert.Equal(t, 12, got.Resumed)
	assert.Equal(t, want.Rules(), got.Rules())
	assert.Equal(t, launchesMade(t, whole), launchesMade(t, s))
	assert.Equal(t, got.Launches, tune(t, again(s)).Resumed)

	other := again(s)
	other.Env = other.Env.With(launch.Variable{Name: "NCCL_ALGO", Value: "ring"})
	_, err = other.Tune(t.Context())
	require.ErrorContains(t, err, "NCCL_ variables differ")

	stale, err := rules.Read("f", strings.NewReader("allreduce,0,-1,ring,simple,-1,1,8"))
	require.NoError(t, err)
	_, err = again(s).Verify(t.Context(), stale)
	require.NoError(t, err)
	_, err = again(s).Tune(t.Context())
	require.ErrorContains(t, err, "has found stale rules since")

	s.Plan.Datatype = "half"
	_, err = again(s).Tune(t.Context())
	require.ErrorContains(t, err, "the plan has changed")
	fresh := again(s)
	fresh.Restart = true
	assert.Zero(t, tune(t, fresh).Resumed)
}

// A journal that a release wrote must open in every later one.
func TestJournalOfVersion1(t *testing.T) {
	text, err := os.ReadFile("testdata/journal-v1.jsonl")
	require.NoError(t, err)
	s := &Session{Plan: NewPlan(), Dir: t.TempDir(), Warn: func(diag.Problem) {}}
	require.NoError(t, s.Plan.Load("testdata/plan-v1.toml"))
	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, journalName), text, 0o600))
	require.NoError(t, s.open(t.Context()))
	defer s.journal.file.Close()
	s.allow(10)
	targets, _ := s.Plan.targets(nil)
	b, err := s.newSearch(nil).probe(targets[0], "probing")
	require.NoError(t, err)
	assert.Equal(t, 1, s.resumed)
	assert.Len(t, b.slots[0].offered, 7)
}

func TestABrokenClusterBlamesNoCandidate(t *testing.T) {
	s := quiet(t)
	broken := filepath.Join(s.Dir, "broken")
	s.Plan.Benchmark = append([]string{"sh", "-c", `if [ -e "$0" ]; then echo no allocation; exit 1; fi; exec "$@"`, broken}, s.Plan.Benchmark...)
	s.Progress = func(p Progress) {
		if p.Launches == 3 {
			require.NoError(t, os.WriteFile(broken, nil, 0o600))
		}
	}
	_, err := s.Tune(t.Context())
	require.ErrorContains(t, err, "with no rules, allreduce on 1x8 ended with exit status 1 (its output ends: no allocation)")

	require.NoError(t, os.Remove(broken))
	s.Warn = func(p diag.Problem) { t.Error(p) }
	assert.Equal(t, 3, tune(t, again(s)).Resumed)
}

func TestOneFailureCondemnsNothing(t *testing.T) {
	s := quiet(t)
	s.Plan.Benchmark = append([]string{"sh", "-c", `if grep -qs nvls "$NCCL_TUNER_CONFIG_FILE" && mkdir "$0"; then exit 1; fi; exec "$@"`, filepath.Join(s.Dir, "once")}, s.Plan.Benchmark...)
	s.Warn = func(p diag.Problem) { t.Error(p) }
	assert.Equal(t, "nvls/simple", tune(t, s).Rules()[0].Pair.String())
	assert.DirExists(t, filepath.Join(s.Dir, "once"))
}

func TestWrongResultsOfTheDefaultAreMentioned(t *testing.T) {
	s := quiet(t)
	var warnings []string
	s.Warn = func(p diag.Problem) { warnings = append(warnings, p.Cause) }
	own, other := &arm{Setting: nccl.DefaultSetting}, &arm{Setting: nccl.Setting{Pair: nccl.Pair{Algorithm: nccl.Tree, Protocol: nccl.LL}}}
	small, large := &slot{place: place{bytes: 1024}, arms: []*arm{own}}, &slot{place: place{bytes: 2048}, arms: []*arm{other}}
	b := &board{search: s.newSearch(nil), slots: []*slot{small, large}}
	require.NoError(t, b.blame(assignment{small: own, large: other}, outcome{Failure: "computed wrong results", Timings: []timing{{Bytes: 1024, Wrong: 1}}}))
	assert.Equal(t, []string{"a launch computed wrong results under NCCL's own choice, though not again"}, warnings)
	assert.False(t, other.out)
}

func TestRulesThatRanksCannotReadAreAnError(t *testing.T) {
	s := quiet(t)
	s.Plan.Benchmark = append([]string{"env", "NCCL_TUNER_CONFIG_FILE=/not/shared"}, s.Plan.Benchmark...)
	_, err := s.Tune(t.Context())
	assert.ErrorContains(t, err, "check that every node sees")
}

func TestAnotherShapeIsMentioned(t *testing.T) {
	s := quiet(t, "--gpus-per-node", "8")
	var warnings []string
	s.Plan.Shapes, s.Plan.Budget.Launches, s.Warn = []Placement{{2, 4}}, 1, func(p diag.Problem) { warnings = append(warnings, p.Cause) }
	tune(t, s)
	assert.Equal(t, []string{"the launch for 2x4 ran on 1 node, 8 ranks, and the rules will be for that"}, warnings)
}

func TestASplitThatDoesNothingIsMentioned(t *testing.T) {
	s := quiet(t)
	s.Plan.Benchmark = append([]string{"env", "-u", "NCCL_TESTS_SPLIT"}, s.Plan.Benchmark...)
	var warnings []string
	s.Plan.Split, s.Plan.Budget.Launches, s.Warn = "MOD 2", 1, func(p diag.Problem) { warnings = append(warnings, p.Cause) }
	tune(t, s)
	assert.Equal(t, []string{"the split left 1x8 in one group, and the rules will be for that"}, warnings)
}

func TestANodeWithoutThePluginIsAnError(t *testing.T) {
	for ranks, want := range map[string]bool{"1 0": true, "3 2 1 0": false} {
		s := simulated(t, Placement{2, 2})
		s.Plan.Launcher = []string{"sh", "-c", `for RANK in ` + ranks + `; do export RANK; WORLD_SIZE=4 "$@"; done`, "sh"}
		s.Plan.Budget.Launches = 1
		if _, err := s.Tune(t.Context()); want {
			require.ErrorContains(t, err, "only some of the ranks")
		} else {
			require.NoError(t, err)
		}
	}
}

func TestABenchmarkBuiltWithoutMPIIsNamed(t *testing.T) {
	s := quiet(t)
	s.Plan.Launcher = []string{"env"}
	s.Plan.Benchmark = []string{"sh", "-c", `"$0" -g 2 | grep -v 'Rank  1'; rm -r "$NCCL_TUNER_LOG_DIR"`, s.Plan.Benchmark[0]}
	_, err := s.Tune(t.Context())
	assert.ErrorContains(t, err, "build nccl-tests with MPI=1")
}

func TestAPluginThatDoesNotLoadIsAnError(t *testing.T) {
	s := quiet(t)
	s.Library = "/nowhere/libnccl-tuner.so"
	s.Env = s.Env.With(launch.Variable{Name: launch.PathVariable})
	_, err := s.Tune(t.Context())
	assert.ErrorContains(t, err, "NCCL did not load it")
}

func TestBudgets(t *testing.T) {
	for _, launches := range []int{3, 12, 40} {
		s := quiet(t)
		s.Plan.Budget.Launches = launches
		result := tune(t, s)
		assert.LessOrEqual(t, launchesMade(t, s), launches)
		assert.Equal(t, launches < 40, len(result.Unfinished) > 0, launches)
		assert.Equal(t, launches < 40, len(result.Rules()) == 0, launches)

		old := rules.NewDocument("f")
		old.Replace(rules.Conditions{}, rules.Range{}, []rules.Rule{{Conditions: measure.NewShape(nccl.AllReduce, 1, 8).Over(s.Plan.Sizes), Setting: nccl.DefaultSetting}})
		assert.Equal(t, launches < 40, result.Update(old) == 0, "an unfinished tuning leaves old rules alone")
	}
	s := &Session{Plan: Plan{Budget: Budget{Time: time.Minute}}, most: 100, launches: 4, seconds: 40, longest: 12}
	assert.Equal(t, 1, s.room(1))
	s.launches, s.seconds = 5, 50
	assert.Zero(t, s.room(1))
}

func TestABudgetInTimeGivesAJobMoreRuns(t *testing.T) {
	s := simulated(t, Placement{1, 8})
	s.Plan.Job = Job{Command: []string{"job"}, Sweep: true}
	for limit, want := range map[time.Duration]int{0: 24, time.Hour: 140} {
		s.Plan.Budget.Time = limit
		_, most, err := s.Preview()
		require.NoError(t, err)
		assert.Equal(t, want, most)
	}
}

func TestAHangThatUsesUpTheBudgetIsMentioned(t *testing.T) {
	s := quiet(t, "--fault", "hang:tree/ll")
	var warnings []string
	s.Plan.Budget.Time, s.Warn = 10*time.Minute, func(p diag.Problem) { warnings = append(warnings, p.Cause) }
	require.NoError(t, s.open(t.Context()))
	defer s.journal.file.Close()
	s.allow(1000)
	s.launches, s.seconds, s.longest = 100, 599, 0.1
	targets, _ := s.Plan.targets(nil)
	config, err := rules.Read("f", strings.NewReader("allreduce,0,-1,tree,ll,-1,1,8"))
	require.NoError(t, err)
	_, err = s.launch(request{target: targets[0], rules: config.Rules})
	require.ErrorIs(t, err, errBudget)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "may have hung")
}

func TestVerify(t *testing.T) {
	config, err := rules.Read("f", strings.NewReader(`allreduce,0,1024,tree,ll,-1,1,8
allreduce,2048,2048,ring,simple,-1,1,8
allreduce,4096,4096,tree,ll128,-1,1,8
allreduce,4096,4096,nvls,simple,-1,1,8
allreduce,5000,6000,tree,ll,-1,1,8
allreduce,0,-1,tree,ll,-1,2,16`))
	require.NoError(t, err)
	s := quiet(t, "--withhold", "ll128")
	for range 2 {
		result, err := again(s).Verify(t.Context(), config)
		require.NoError(t, err)
		var got []string
		for _, c := range result.Checks {
			got = append(got, string(c.Status))
		}
		assert.Equal(t, []string{"holds", "stale", "stale", "holds", "holds", "not tested"}, got)
		assert.Contains(t, result.Checks[1].Why, "more time at 2 KiB")
		assert.Equal(t, "NCCL does not offer tree/ll128 here", result.Checks[2].Why)
		assert.Zero(t, result.Resumed, "every verification is fresh")
	}
}

func TestNoiseAloneMakesNoRuleStale(t *testing.T) {
	v := &validation{Session: &Session{Plan: NewPlan()}, least: 0.02}
	for _, c := range []struct {
		before float64
		runs   []float64
		want   Status
	}{
		{0.08, []float64{0.09, -0.06, 0.05, -0.04}, NotTested},
		{0.30, []float64{0.09, -0.06, 0.05, -0.04}, Stale},
		{0, []float64{0.09, -0.06, 0.05, -0.04}, Stale},
		{0.08, []float64{0.01, 0, 0.01, 0}, Stale},
		{0.08, []float64{0.07, 0.08, 0.09, 0.08}, Holds},
	} {
		check := &Check{Rule: rules.Rule{Evidence: rules.Evidence{Gain: c.before}}, advantages: [][]float64{c.runs}}
		v.conclude(check)
		check.excuse()
		assert.Equal(t, c.want, check.Status, c)
	}
}

func TestSizesThatTheBenchmarkRoundsToNothing(t *testing.T) {
	s := quiet(t)
	s.Plan.Collectives, s.Plan.Sizes = []nccl.Collective{nccl.AllGather, nccl.AllReduce}, rules.Range{Min: 8, Max: 64}
	targets, warnings := s.Plan.targets(nil)
	require.Len(t, targets, 1)
	assert.Equal(t, nccl.AllReduce, targets[0].collective)
	assert.Equal(t, "allgather on 1x8 is not tuned: nccl-tests sends nothing below 128 B", warnings[0].Cause)

	config, err := rules.Read("f", strings.NewReader("allgather,0,64,ring,simple,-1,1,8\nallgather,65,200,ring,simple,-1,1,8"))
	require.NoError(t, err)
	result, err := quiet(t).Verify(t.Context(), config)
	require.NoError(t, err)
	assert.Equal(t, []Status{NotTested, Stale}, []Status{result.Checks[0].Status, result.Checks[1].Status})
}

func TestOtherRulesAreNotComparedWithOldRuns(t *testing.T) {
	s := quiet(t)
	s.Plan.Job = Job{Command: jobOn(t, s), Metric: wallTime, Runs: 2}
	targets, _ := s.Plan.targets(nil)
	for _, pair := range []string{"tree,ll", "nvls,simple"} {
		config, err := rules.Read("f", strings.NewReader("allreduce,0,-1,"+pair+",-1,1,8"))
		require.NoError(t, err)
		s = again(s)
		require.NoError(t, s.open(t.Context()))
		s.allow(100)
		require.NoError(t, s.validate(checksOf(config.Rules, ""), targets, 1))
		_, err = s.compareJob(config.Rules)
		require.NoError(t, err)
		require.NoError(t, s.journal.file.Close())
		assert.Greater(t, s.launches, 10)
		assert.Zero(t, s.resumed, pair)
	}
}

func jobOn(t *testing.T, s *Session) []string {
	t.Helper()
	return []string{hosttest.Path(t, host.Simulator), "--job", "--steps", "6", "-g", "8", "--cluster", "3", "--ledger", s.ledger(), "--run-noise", "0.01"}
}

func TestTuningOnTheJobItself(t *testing.T) {
	s := simulated(t, Placement{1, 8})
	s.Plan.Benchmark, s.Plan.Job = nil, Job{Command: jobOn(t, s), Sweep: true, Metric: `step time: ([\d.]+)`, Runs: 4}
	sweepRuns := 0
	s.Progress = func(p Progress) {
		if !strings.Contains(p.What, "rules") && !strings.Contains(p.What, "validating") && !strings.Contains(p.What, "comparing") {
			sweepRuns++
		}
	}
	result := tune(t, s)
	assert.LessOrEqual(t, sweepRuns, 10)
	assert.True(t, result.Simulated())
	cluster, faster := sim.Cluster{Machine: costmodel.Machine{Nodes: 1, PerNode: 8}, Seed: 3}, 0
	for _, call := range sim.Step {
		ratio := trueMicros(cluster, result.Rules(), call.Collective, call.Bytes) / trueMicros(cluster, nil, call.Collective, call.Bytes)
		if assert.LessOrEqual(t, ratio, 1.0); ratio < 0.9 {
			faster++
		}
		assert.True(t, slices.ContainsFunc(result.Samples, func(s measure.Sample) bool { return s.Bytes == call.Bytes && s.Setting != nccl.DefaultSetting }))
	}
	assert.GreaterOrEqual(t, faster, 2)
	require.NotNil(t, result.Job)
	assert.Len(t, result.Job.With, 4)
	assert.Positive(t, result.Job.Gain.Value)
}

func TestRulesThatSlowTheJobAreDropped(t *testing.T) {
	s := quiet(t)
	s.Plan.Collectives = []nccl.Collective{nccl.AllReduce}
	s.Plan.Sizes = rules.Range{}
	slower := `"$@"; if [ "$NCCL_TUNER_PLUGIN" = none ]; then echo rate 1,000.5; else echo rate 800; fi`
	s.Plan.Job = Job{Command: append([]string{"sh", "-c", slower, "sh"}, jobOn(t, s)...), Metric: `rate (\S+)`, HigherIsBetter: true, Runs: 2}
	result := tune(t, s)
	assert.True(t, slices.ContainsFunc(result.Samples, func(s measure.Sample) bool { return s.Bytes == 25<<20 }), "the job's own size is measured")
	assert.Contains(t, result.Job.String(), "slower with the rules. It takes 25.1% more time")
	assert.NotEmpty(t, result.Checks)
	assert.Empty(t, result.Rules())
}

func TestAWrongMetricIsFoundEarlyAndCostsNoSweep(t *testing.T) {
	s := quiet(t)
	s.Plan.Collectives = []nccl.Collective{nccl.AllReduce}
	s.Plan.Job = Job{Command: jobOn(t, s), Metric: `step took (\S+)`, Runs: 2}
	_, err := s.Tune(t.Context())
	require.ErrorContains(t, err, "correct the metric")
	assert.Equal(t, 1, launchesMade(t, s))

	s.Plan.Job.Metric = `step time: (\d)`
	tune(t, again(s))
	s.Plan.Job.Metric = `step time: (\S+)`
	result := tune(t, again(s))
	assert.Equal(t, 4, result.Launches-result.Resumed, "only the comparison is repeated")
	s.Plan.Job.Command = append(s.Plan.Job.Command, "--steps", "6")
	s.Plan.Workload = []string{filepath.Join(s.folder(1), recordName)}
	result = tune(t, again(s))
	assert.Equal(t, 4, result.Launches-result.Resumed, "another job's runs are not reused")
}

func TestSplitTunesTheGroupsShape(t *testing.T) {
	s := quiet(t)
	s.Plan.Shapes, s.Plan.Split, s.Plan.Graphs, s.Plan.Budget.Launches = []Placement{{2, 8}}, "MOD 8", true, 20
	assert.Equal(t, "allreduce, 2 nodes, 2 ranks", tune(t, s).Groups[0].Shape.String())
}
