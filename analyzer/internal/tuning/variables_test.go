package tuning

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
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
