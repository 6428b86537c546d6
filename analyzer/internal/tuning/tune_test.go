package tuning

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner/runnertest"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
	"github.com/nccltune/nccltune/internal/sim"
)

// simulated is a session with default settings on nccl-sim, whose noise repeats.
func simulated(t *testing.T, hosts runner.Hosts, flags ...string) *Session {
	t.Helper()
	s := again(&Session{Plan: plan.New(), Library: hosttest.Path(t, host.Library), Env: os.Environ(), Dir: t.TempDir(), Warn: func(diag.Problem) {}})
	s.Plan.Shapes = []runner.Hosts{hosts}
	s.Plan.Benchmark = append([]string{hosttest.Path(t, host.Simulator), "--collective", "{collective}", "--gpus-per-node", "{gpus_per_node}", "--ledger", s.ledger()}, flags...)
	return s
}

func (s *Session) ledger() string { return filepath.Join(s.Dir, "ledger") }

// quiet is a short tuning of cluster 3, where NVLS and Tree/LL beat the default at these sizes.
func quiet(t *testing.T, flags ...string) *Session {
	t.Helper()
	s := simulated(t, runner.Hosts{Count: 1, GPUs: 8}, append([]string{"--cluster", "3", "--run-noise", "0.003", "--sample-noise", "0.003"}, flags...)...)
	s.Plan.Sizes, s.Plan.Refine = rules.Range{Min: 1 << 10, Max: 4 << 10}, false
	return s
}

// again is a new process's session in the same folder.
func again(s *Session) *Session {
	return &Session{Plan: s.Plan, Library: s.Library, Env: s.Env, Dir: s.Dir, Progress: func(Progress) {}, Warn: s.Warn, Note: func(string) {}}
}

func tune(t *testing.T, s *Session) *search.Result {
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
	for _, r := range slices.Backward(result.Groups[0].Rejected()) {
		why[r.Setting.String()] = r.Why
	}
	assert.Contains(t, why["nvls/simple"], "its launch computed wrong results")
	assert.Contains(t, why["tree/simple"], "its launch ended with exit status 2")
	assert.Contains(t, why["ring/ll128"], "NCCL did not run it")
	assert.NotContains(t, why, "tree/ll128", "only offered pairs are tried")
	require.NotEmpty(t, result.Groups.Rules())
	for _, r := range result.Groups.Rules() {
		assert.Equal(t, "tree/ll", r.Pair.String())
	}
}

func TestAHangingCandidateIsSkipped(t *testing.T) {
	s := quiet(t, "--fault", "hang:nvls", "--withhold", "ll128,tree/simple,ring/simple")
	s.Plan.Timeout = 4 * time.Second
	result := tune(t, s)
	assert.Contains(t, result.Groups[0].Rejected()[0].Why, "was still running after 4s")
	assert.NotEmpty(t, result.Groups.Rules())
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
	journal, err := os.OpenFile(runner.JournalPath(s.Dir), os.O_APPEND|os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = journal.WriteString(`{"key":"cut short by a kill`)
	require.NoError(t, err)
	require.NoError(t, journal.Close())

	got := tune(t, again(s))
	assert.Equal(t, 12, got.Resumed)
	assert.Equal(t, want.Groups.Rules(), got.Groups.Rules())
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

func TestLaunchesOfAnotherReleaseAreReadBackWithAWarning(t *testing.T) {
	s := quiet(t)
	journal, err := runner.OpenJournal(s.Dir, s.identity(), false)
	require.NoError(t, err)
	journal.Runner = runner.Func(func(context.Context, runner.Trial) (runner.Outcome, error) {
		return runner.Outcome{Origin: measure.Origin{NCCLVersion: "2.27.3"}}, nil
	})
	_, err = journal.Run(t.Context(), runner.Trial{TriesVariables: true})
	require.NoError(t, errors.Join(err, journal.Close()))

	for release, warns := range map[string]bool{"2.27.3": false, "": false, "2.32.3": true} {
		var warnings string
		resumed := again(s)
		resumed.ncclRelease = release
		resumed.Warn = func(p diag.Problem) { warnings += p.Error() }
		require.NoError(t, resumed.open(t.Context(), s.Dir))
		require.NoError(t, resumed.journal.Close())
		assert.Equal(t, warns, strings.Contains(warnings, "another release: NCCL was 2.27.3, and is "+release), release)
	}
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
	assert.Equal(t, "nvls/simple", tune(t, s).Groups.Rules()[0].Pair.String())
	assert.DirExists(t, filepath.Join(s.Dir, "once"))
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
	s.Plan.Shapes, s.Plan.Budget.Launches, s.Warn = []runner.Hosts{{Count: 2, GPUs: 4}}, 1, func(p diag.Problem) { warnings = append(warnings, p.Cause) }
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
		s := simulated(t, runner.Hosts{Count: 2, GPUs: 2})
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

func TestABudgetInTimeGivesAJobMoreRuns(t *testing.T) {
	s := simulated(t, runner.Hosts{Count: 1, GPUs: 8})
	s.Plan.Job = plan.Job{Command: []string{"job"}, Sweep: true}
	for limit, want := range map[time.Duration]int{0: 24, time.Hour: 140} {
		s.Plan.Budget.Time = limit
		preview, err := s.Preview()
		require.NoError(t, err)
		assert.Equal(t, want, preview.MostLaunches)
	}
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

func TestSizesThatTheBenchmarkRoundsToNothing(t *testing.T) {
	s := quiet(t)
	s.Plan.Collectives, s.Plan.Sizes = []nccl.Collective{nccl.AllGather, nccl.AllReduce}, rules.Range{Min: 8, Max: 64}
	var warnings []diag.Problem
	s.Warn = func(p diag.Problem) { warnings = append(warnings, p) }
	targets, err := s.targets(nil)
	require.NoError(t, err)
	require.Len(t, targets, 1)
	assert.Equal(t, nccl.AllReduce, targets[0].Collective)
	assert.Equal(t, "allgather on 1x8 is not tuned: nccl-tests sends nothing below 128 B", warnings[0].Cause)

	config, err := rules.Read("f", strings.NewReader("allgather,0,64,ring,simple,-1,1,8\nallgather,65,200,ring,simple,-1,1,8"))
	require.NoError(t, err)
	result, err := quiet(t).Verify(t.Context(), config)
	require.NoError(t, err)
	assert.Equal(t, []search.Status{search.NotTested, search.Stale}, []search.Status{result.Checks[0].Status, result.Checks[1].Status})
}

func jobOn(t *testing.T, s *Session) []string {
	t.Helper()
	return []string{hosttest.Path(t, host.Simulator), "--job", "--steps", "6", "-g", "8", "--cluster", "3", "--ledger", s.ledger(), "--run-noise", "0.01"}
}

func TestTuningOnTheJobItself(t *testing.T) {
	s := simulated(t, runner.Hosts{Count: 1, GPUs: 8})
	s.Plan.Benchmark, s.Plan.Job = nil, plan.Job{Command: jobOn(t, s), Sweep: true, Metric: `step time: ([\d.]+)`, Runs: 4}
	sweepRuns := 0
	s.Progress = func(p Progress) {
		if !strings.Contains(p.What, "rules") && !strings.Contains(p.What, "validating") && !strings.Contains(p.What, "comparing") {
			sweepRuns++
		}
	}
	result := tune(t, s)
	assert.LessOrEqual(t, sweepRuns, 10)
	assert.True(t, result.Simulated())
	cluster, faster := runnertest.New(3, 0), 0
	for _, call := range sim.Step {
		ratio := cluster.TrueMicros(s.Plan.Shapes[0], result.Groups.Rules(), call.Collective, call.Bytes) / cluster.TrueMicros(s.Plan.Shapes[0], nil, call.Collective, call.Bytes)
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
	s.Plan.Job = plan.Job{Command: append([]string{"sh", "-c", slower, "sh"}, jobOn(t, s)...), Metric: `rate (\S+)`, HigherIsBetter: true, Runs: 2}
	result := tune(t, s)
	assert.True(t, slices.ContainsFunc(result.Samples, func(s measure.Sample) bool { return s.Bytes == 25<<20 }), "the job's own size is measured")
	assert.True(t, result.Job.Harmed())
	assert.InDelta(t, -0.251, result.Job.Gain.Value, 0.001)
	assert.NotEmpty(t, result.Checks)
	assert.Empty(t, result.Groups.Rules())
}

func TestAWrongMetricIsFoundEarlyAndCostsNoSweep(t *testing.T) {
	s := quiet(t)
	s.Plan.Collectives = []nccl.Collective{nccl.AllReduce}
	s.Plan.Job = plan.Job{Command: jobOn(t, s), Metric: `step took (\S+)`, Runs: 2}
	_, err := s.Tune(t.Context())
	require.ErrorContains(t, err, "correct the metric")
	assert.Equal(t, 1, launchesMade(t, s))

	s.Plan.Job.Metric = `step time: (\d)`
	tune(t, again(s))
	s.Plan.Job.Metric = `step time: (\S+)`
	result := tune(t, again(s))
	assert.Equal(t, 4, result.Launches-result.Resumed, "only the comparison is repeated")
	s.Plan.Job.Command = append(s.Plan.Job.Command, "--steps", "6")
	s.Plan.Workload = []string{runner.LaunchFolder(s.Dir, "0001").Recording()}
	result = tune(t, again(s))
	assert.Equal(t, 4, result.Launches-result.Resumed, "another job's runs are not reused")
}

func TestSplitTunesTheGroupsShape(t *testing.T) {
	s := quiet(t)
	s.Plan.Shapes, s.Plan.Split, s.Plan.Graphs, s.Plan.Budget.Launches = []runner.Hosts{{Count: 2, GPUs: 8}}, "MOD 8", true, 20
	assert.Equal(t, "allreduce, 2 nodes, 2 ranks", tune(t, s).Groups[0].Shape.String())
}

func TestOtherRulesAreNotComparedWithOldRuns(t *testing.T) {
	s := quiet(t)
	s.Plan.Job = plan.Job{Command: jobOn(t, s), Metric: plan.WallTime, Runs: 2}
	targets, err := s.targets(nil)
	require.NoError(t, err)
	for _, pair := range []string{"tree,ll", "nvls,simple"} {
		config, err := rules.Read("f", strings.NewReader("allreduce,0,-1,"+pair+",-1,1,8"))
		require.NoError(t, err)
		require.NoError(t, s.open(t.Context(), s.Dir))
		_, err = s.search.Verify(t.Context(), targets, config.Rules)
		require.NoError(t, err)
		require.NoError(t, s.journal.Close())
		assert.Greater(t, s.search.Budget.Launches, 10)
		assert.Zero(t, s.journal.Resumed, pair)
	}
}

func TestOnlyTheDecidingCallCounts(t *testing.T) {
	found := map[string][]rules.Rule{}
	for _, flag := range []string{"--extra-calls=false", "--extra-calls"} {
		s := quiet(t, flag)
		s.Plan.Collectives = []nccl.Collective{nccl.AllGather, nccl.AllReduce}
		s.Plan.Budget.Launches = 70
		s.Warn = func(p diag.Problem) { t.Error(p) }
		found[flag] = tune(t, s).Groups.Rules()
	}
	require.NotEmpty(t, found["--extra-calls"])
	assert.Equal(t, found["--extra-calls=false"], found["--extra-calls"])

	result, err := quiet(t, "--extra-calls").Verify(t.Context(), &rules.Config{Rules: found["--extra-calls"]})
	require.NoError(t, err)
	assert.Equal(t, len(result.Checks), result.Count(search.Holds))
}

// A journal that a release wrote must resume in every later one. These are whole tunings by 0.1.0.
func TestJournalsOfVersion1RepeatNothing(t *testing.T) {
	for _, name := range []string{"faults", "job"} {
		file, err := input.Open("testdata/" + name + "-v1.jsonl.gz")
		require.NoError(t, err)
		text, err := io.ReadAll(file)
		require.NoError(t, errors.Join(err, file.Close()))
		s := again(&Session{Plan: plan.New(), Dir: t.TempDir(), Warn: func(diag.Problem) {}})
		s.Progress = func(p Progress) { t.Fatalf("%s: launched again: %v", name, p) }
		require.NoError(t, s.Plan.Load("testdata/"+name+"-v1.toml"))
		require.NoError(t, os.WriteFile(runner.JournalPath(s.Dir), text, 0o600))
		result := tune(t, s)
		assert.Equal(t, strings.Count(string(text), `"outcome"`), result.Resumed, name)
		stored, err := rules.OpenDocument("testdata/" + name + "-v1.rules.toml")
		require.NoError(t, err)
		require.NotEmpty(t, stored.Rules())
		assert.Equal(t, rules.Digest(stored.Rules()), rules.Digest(result.Groups.Rules()), name)
	}
}
