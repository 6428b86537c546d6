package runner

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

func TestSizesBracketAWorkloads(t *testing.T) {
	for _, c := range [][4]uint64{{25 << 20, 1 << 20, 25 << 15, 25 << 20}, {25 << 20, 16, 8, 32 << 20}, {15 << 20, 16, 8, 16 << 20}, {4096, 5000, 4096, 8192}} {
		calls := Calls{First: c[0], Last: c[0], Factor: 2}
		calls.Include(c[1])
		sizes := calls.Sizes()
		assert.Equal(t, c[2], sizes[0])
		assert.Equal(t, c[3], sizes[len(sizes)-1])
	}
}

func TestABudgetInTimeKeepsRoomForItsLongestLaunch(t *testing.T) {
	b := &Budget{Limit: Limit{Time: time.Minute}, Most: 100, Launches: 4, Seconds: 40, longest: 12}
	assert.Equal(t, 1, b.LaunchesLeft(1))
	b.Launches, b.Seconds = 5, 50
	assert.Zero(t, b.LaunchesLeft(1))
}

func TestAHangThatUsesUpTheBudgetIsMentioned(t *testing.T) {
	hang := Func(func(ctx context.Context, _ Trial) (Outcome, error) {
		<-ctx.Done()
		return Outcome{Seconds: 0.1}, ctx.Err()
	})
	var warnings []diag.Problem
	b := &Budget{Runner: hang, Limit: Limit{Time: time.Second}, Most: 1000, Launches: 100, Seconds: 0.9, longest: 0.01}
	b.Warn = func(p diag.Problem) { warnings = append(warnings, p) }
	_, err := b.Run(t.Context(), Trial{})
	require.ErrorIs(t, err, ErrBudget)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0].Cause, "may have hung")
}

func TestTheJournalTellsVariablesApart(t *testing.T) {
	dir := t.TempDir()
	launched := 0
	for i, value := range []string{"1", "2", "1"} {
		j, err := OpenJournal(dir, Identity{Setup: "s", Scope: "s"}, false)
		require.NoError(t, err)
		j.Runner = Func(func(context.Context, Trial) (Outcome, error) {
			launched++
			return Outcome{Failure: Hung, Reason: "hung"}, nil
		})
		outcome, err := j.Run(t.Context(), Trial{Variables: nccl.Variables{{Name: "NCCL_CROSS_NIC", Value: value}}, TriesVariables: true})
		require.NoError(t, err)
		require.NoError(t, j.Close())
		assert.Equal(t, Hung, outcome.Failure)
		assert.Equal(t, i%2+1, outcome.Number)
	}
	assert.Equal(t, 2, launched)
}

func TestTheJournalMixesNoGPUModelsOrReleases(t *testing.T) {
	launch := func(dir, value string, origin measure.Origin) error {
		j, err := OpenJournal(dir, Identity{Setup: "s", Scope: "s"}, false)
		require.NoError(t, err)
		j.Runner = Func(func(context.Context, Trial) (Outcome, error) { return Outcome{Origin: origin}, nil })
		_, err = j.Run(t.Context(), Trial{Variables: nccl.Variables{{Name: "NCCL_CROSS_NIC", Value: value}}, TriesVariables: true})
		require.NoError(t, j.Close())
		return err
	}
	first := measure.Origin{Hardware: "H100", NCCLVersion: "2.27.3"}
	for now, want := range map[measure.Origin]string{
		first:              "",
		{}:                 "",
		{Hardware: "H100"}: "",
		{Hardware: "H100", NCCLVersion: "2.32.3"}: "measured: NCCL was 2.27.3, and is 2.32.3; use --restart",
		{Hardware: "A10", NCCLVersion: "2.27.3"}:  "measured: the GPU was H100, and is A10; use --restart",
	} {
		dir := t.TempDir()
		require.NoError(t, launch(dir, "0", first))
		if want == "" {
			assert.NoError(t, launch(dir, "1", now))
			continue
		}
		assert.ErrorContains(t, launch(dir, "1", now), want)
		assert.ErrorContains(t, launch(dir, "1", now), want, "the refused launch is not kept")
		assert.NoError(t, launch(dir, "1", first))
	}
}

func TestFailuresOfRelease010GetTheirTypes(t *testing.T) {
	for reason, want := range map[string]Failure{
		"was still running after 10m0s": Hung, "ended with exit status 2": Crashed, "printed no results": NoResults, "": "",
	} {
		outcome := Outcome{Reason: reason}
		outcome.typeOldFailure()
		assert.Equal(t, want, outcome.Failure)
	}
}

func FuzzJournal(f *testing.F) {
	f.Add(`{"version":1,"plan":"p"}` + "\n" + `{"key":"k","outcome":{"number":2}}` + "\n{")
	f.Fuzz(func(t *testing.T, text string) {
		j := &Journal{outcomes: map[string]Outcome{}, identity: Identity{Setup: "p"}}
		if kept, _, err := j.load(strings.NewReader(text)); err == nil && kept > 0 {
			assert.Equal(t, byte('\n'), text[kept-1])
		}
	})
}
