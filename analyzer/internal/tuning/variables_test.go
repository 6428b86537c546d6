package tuning

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/variables"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/view"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// sweepOfAScript searches one variable of a job that prints a formula as its step time.
func sweepOfAScript(t *testing.T, formula string, try nccl.Variable) *Session {
	t.Helper()
	s := simulated(t, runner.Hosts{})
	s.Plan.Job.Sweep, s.Plan.Job.Metric = true, `step (\d+)`
	s.Plan.Job.Command = []string{"sh", "-c", "echo step $((" + formula + "))"}
	s.Plan.Vary = [][]nccl.Variable{{try}}
	return s
}

func delivered(t *testing.T, s *Session) (*view.Tuning, *rules.Config) {
	t.Helper()
	tuning, err := s.Deliver(tune(t, s))
	require.NoError(t, err)
	config, err := rules.Load(s.rulesPath())
	require.NoError(t, err)
	return tuning, config
}

func TestVariablesAreDeliveredResumedAndVerified(t *testing.T) {
	t.Parallel()
	s := sweepOfAScript(t, "100 + 25 * ${SLOW:-0} * ${HARM:-1}", nccl.Variable{Name: "SLOW", Unset: true})
	s.Env = append(s.Env, "SLOW=1")
	first, config := delivered(t, s)
	require.Len(t, config.Variables, 1)
	assert.Equal(t, "1", config.Variables[0].Replaces)
	assert.InDelta(t, 0.2, config.Variables[0].Evidence.Gain, 0.001)
	assert.Contains(t, first.JobScript, "unset SLOW\n")
	assert.Empty(t, first.TimedUnder, "the metric judged, in runs that were not recorded")

	second, _ := delivered(t, again(s))
	assert.Equal(t, second.Launches, second.Resumed)
	assert.Equal(t, first.Config, second.Config)

	for harm, stale := range map[string]bool{"1": false, "0": true} {
		verifier := again(s)
		verifier.Env = append(os.Environ(), "HARM="+harm)
		result, err := verifier.Verify(t.Context(), config)
		require.NoError(t, err)
		assert.Equal(t, stale, result.Variables.IsStale())
	}
}

func TestOlderVariablesGoOnlyOnEvidence(t *testing.T) {
	t.Parallel()
	const older = "version = 2\n[[variable]]\nname = 'A'\nvalue = '1'\n[[variable]]\nname = 'B'\nvalue = '1'\n"
	for launches, want := range map[int]string{0: "B=1", 3: "A=1 B=1"} {
		s := sweepOfAScript(t, "100 * $B", nccl.Variable{Name: "A", Value: "1"})
		s.Plan.Budget.Launches = launches
		require.NoError(t, os.WriteFile(s.rulesPath(), []byte(older), 0o666))
		_, config := delivered(t, s)
		assert.Equal(t, want, rules.States(config.Variables).String())
	}
}

func TestRulesAreSearchedUnderTheFilesVariables(t *testing.T) {
	t.Parallel()
	s := quiet(t)
	s.Plan.Budget.Launches = 14
	s.Plan.Benchmark = append([]string{"sh", "-c", `test "$A" = 1 && exec "$0" "$@"`}, s.Plan.Benchmark...)
	require.NoError(t, os.WriteFile(s.rulesPath(), []byte("version = 2\n[[variable]]\nname = 'A'\nvalue = '1'\n"), 0o666))
	tuning, config := delivered(t, s)
	assert.Len(t, config.Variables, 1)
	assert.Equal(t, "A=1", tuning.Samples[0].Variables)
}

func TestVariablesAreNotSearchedForAFileThatCannotHoldThem(t *testing.T) {
	s := sweepOfAScript(t, "100", nccl.Variable{Name: "A", Value: "1"})
	s.RulesPath = s.inDir("rules.conf")
	_, err := s.Tune(t.Context())
	assert.ErrorContains(t, err, "CSV cannot hold variables")
}

func TestAValueThatSilencesTheMetricIsSkipped(t *testing.T) {
	t.Parallel()
	s := sweepOfAScript(t, "100 - 100 * ${A:-0}", nccl.Variable{Name: "A", Value: "1"})
	assert.True(t, tune(t, s).Variables.HasFailed(nccl.Variable{Name: "A", Value: "1"}))
}

func TestLaunchesUnderAnotherValueOfYoursAreNotReused(t *testing.T) {
	t.Parallel()
	s := sweepOfAScript(t, "100 * $A", nccl.Variable{Name: "A", Value: "2"})
	s.Plan.Budget.Launches = 1
	s.Env = append(os.Environ(), "A=3")
	tune(t, s)
	s = again(s)
	s.Env = append(os.Environ(), "A=1")
	assert.Zero(t, tune(t, s).Resumed)
}

func TestAVerificationResumesOnceTheClusterIsMended(t *testing.T) {
	t.Parallel()
	config := &rules.Config{Variables: []rules.Variable{{Variable: nccl.Variable{Name: "A", Value: "1"}}}}
	s := sweepOfAScript(t, "(100 - 20 * ${A:-0}) / $WORKS", config.Variables[0].Variable)
	s.Env = append(os.Environ(), "WORKS=0")
	_, err := s.Verify(t.Context(), config)
	require.ErrorContains(t, err, "mend that")
	s = again(s)
	s.Env = append(os.Environ(), "WORKS=1")
	result, err := s.Verify(t.Context(), config)
	require.NoError(t, err)
	assert.Equal(t, variables.Gains, result.Variables.Verdict)
}

func TestVariablesThatNowCrashAreStaleThoughTheFileHasRules(t *testing.T) {
	t.Parallel()
	const text = "version = 2\n[[variable]]\nname = 'A'\nvalue = '1'\n[[rule]]\ncollective = 'allreduce'\nalgorithm = 'ring'\n"
	config, err := rules.Read("rules.toml", strings.NewReader(text))
	require.NoError(t, err)
	require.Len(t, config.Rules, 1)
	s := sweepOfAScript(t, "100 / (1 - ${A:-0})", config.Variables[0].Variable)
	result, err := s.Verify(t.Context(), config)
	require.NoError(t, err)
	assert.True(t, result.Variables.IsStale())
}

func TestASearchOnOtherCallsLeavesAnOlderVariable(t *testing.T) {
	s := &Session{Plan: plan.New()}
	old := rules.Variable{Variable: nccl.Variable{Name: "NCCL_BUFFSIZE", Value: "8388608"}}
	old.Evidence.Calls = "sendrecv on 2x8 at 1MiB-64MiB"
	searched := variables.Searched{Variable: old.Variable, Rounds: 4}
	found := &variables.Findings{Verdict: variables.NothingToGain, Searched: []variables.Searched{searched}}
	for calls, remaining := range map[string]int{
		"sendrecv on 2x8 at 1KiB-1GiB": 0, "allreduce on 2x8 at 1KiB-1GiB": 1, "sendrecv on 1x8 at 1KiB-1GiB": 1,
	} {
		targets, err := s.Plan.ParseTargets(calls)
		require.NoError(t, err)
		assert.Len(t, s.mergeVariables([]rules.Variable{old}, found, targets), remaining, calls)
	}
}

func TestOlderVariablesThatTheNewWereNotValidatedWithAreNamed(t *testing.T) {
	base := nccl.Variable{Name: "A", Value: "1"}
	older := nccl.Variable{Name: "B", Value: "1"}
	fresh := nccl.Variable{Name: "C", Value: "1"}
	found := &variables.Findings{Base: nccl.Variables{base}, Kept: []rules.Variable{{Variable: fresh}}}
	result := &search.Result{Variables: found, Under: nccl.Variables{base, older, fresh}}
	assert.Equal(t, nccl.Variables{older}, untriedWithKept(result))
}

func TestADryRunShowsTheFilesVariables(t *testing.T) {
	s := quiet(t)
	require.NoError(t, os.WriteFile(s.rulesPath(), []byte("version = 2\n[[variable]]\nname = 'MINE'\nvalue = '1'\n"), 0o666))
	preview, err := s.Preview()
	require.NoError(t, err)
	assert.Contains(t, preview.Commands[0], "MINE=1")
}
