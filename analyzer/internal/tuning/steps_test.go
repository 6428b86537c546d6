package tuning

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
	"github.com/nccltune/nccltune/internal/rules"
)

// inSteps is quiet with the built-in benchmark, whose ranks nccl-sim plays.
func inSteps(t *testing.T, flags ...string) *Session {
	t.Helper()
	s := quiet(t)
	s.Plan.Benchmark = nil
	s.Plan.Launcher = append([]string{hosttest.Path(t, host.Simulator), "--launch", "--cluster", "3", "--ledger", s.ledger()}, flags...)
	return s
}

func discovered(t *testing.T, s *Session) *Session {
	t.Helper()
	require.NoError(t, s.Discover(t.Context(), Needs{}))
	return s
}

func warningsOf(s *Session) *strings.Builder {
	var all strings.Builder
	s.Warn = func(p diag.Problem) { fmt.Fprintln(&all, p.Cause) }
	return &all
}

func TestTheLastLaunchWithRulesLoadsTheDeliveredFile(t *testing.T) {
	s := discovered(t, inSteps(t, "--fault", "crash:tree/simple", "--fault", "hang:ring/simple"))
	s.Plan.Timeout = 3 * time.Second
	s.RulesPath = filepath.Join(s.Dir, "old.conf")
	require.NoError(t, os.WriteFile(s.RulesPath, []byte("broadcast,0,1024,ring,ll,-1,1,8\n"), 0o666))
	result := tune(t, s)
	assert.Len(t, result.Failures, 2)
	assert.LessOrEqual(t, result.Launches, 8+2)
	delivered, err := s.Deliver(result)
	require.NoError(t, err)
	loaded, err := rules.OpenDocument(runner.LaunchFolder(s.Dir, fmt.Sprintf("%04d", result.Launches-1)).Rules())
	require.NoError(t, err)
	assert.Greater(t, len(loaded.Rules()), 1)
	assert.Equal(t, delivered.Digest, rules.Digest(loaded.Rules()))

	resumed := discovered(t, again(s))
	resumed.RulesPath = s.RulesPath
	assert.Equal(t, result.Launches, tune(t, resumed).Resumed)
}

func TestStepsResumeAndWarnOfOtherNodes(t *testing.T) {
	want := tune(t, discovered(t, inSteps(t)))
	s := discovered(t, inSteps(t))
	s.Env = append(s.Env, "SLURM_JOB_NODELIST=a[1-2]")
	ctx, interrupt := context.WithCancel(t.Context())
	s.Progress = func(p Progress) {
		if p.Launches == 3 {
			interrupt()
		}
	}
	_, err := s.Tune(ctx)
	require.ErrorIs(t, err, context.Canceled)

	s = discovered(t, again(s))
	s.Env[len(s.Env)-1] = "SLURM_JOB_NODELIST=b[1-2]"
	warnings := warningsOf(s)
	got := tune(t, s)
	assert.Equal(t, 3, got.Resumed)
	assert.Equal(t, want.Groups.Rules(), got.Groups.Rules())
	assert.Equal(t, "launches that were measured on \"a[1-2]\" are reused on \"b[1-2]\"\n", warnings.String())
}

func TestTheDatatypeIsTheWorkloads(t *testing.T) {
	s := discovered(t, inSteps(t))
	log := filepath.Join(s.Dir, "nccl.log")
	const line = "h:1:1 [0] NCCL INFO AllReduce: opCount 0 sendbuff 0x1 recvbuff 0x1 count %d datatype %d op 0 root 0 comm 0xc [nranks=8] stream 0x3\n"
	require.NoError(t, os.WriteFile(log, fmt.Appendf(nil, line+line, 1, 7, 1001, 9), 0o666))
	s.Plan.Workload, s.Plan.Sizes = []string{log}, rules.Range{}
	sample := tune(t, s).Samples[0]
	assert.Equal(t, "bfloat16", sample.Datatype)

	s = discovered(t, again(s))
	s.Plan.DatatypeGiven = true
	assert.Equal(t, "float", tune(t, s).Samples[0].Datatype)
}

func TestTheEndOfASlurmAllocation(t *testing.T) {
	end := time.Now().Add(time.Hour).Truncate(time.Second)
	bin := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\ncase \"$SLURM_TIME_FORMAT $2\" in '%%s --jobs=1') echo %d;; *) echo NONE;; esac\n", end.Unix())
	require.NoError(t, os.WriteFile(filepath.Join(bin, "squeue"), []byte(script), 0o777))
	t.Setenv("PATH", bin)
	for env, want := range map[string]time.Time{
		"":               {},
		"SLURM_JOB_ID=1": end.Add(-time.Minute),
		"SLURM_JOB_ID=2": {},
		fmt.Sprint("SLURM_JOB_ID=2 SLURM_JOB_END_TIME=", end.Unix()+5): end.Add(-55 * time.Second),
		"SLURM_JOB_ID=2 SLURM_JOB_END_TIME=5":                          {},
	} {
		s := &Session{Env: strings.Fields(env), Warn: func(diag.Problem) {}}
		assert.True(t, want.Equal(s.deadline(t.Context())), env)
	}
}

func TestALaunchThatOutlastsTheAllocationIsNotTheClustersFault(t *testing.T) {
	s := quiet(t, "--fault", "hang:nvls")
	s.Env = append(s.Env, "SLURM_JOB_ID=1", fmt.Sprint("SLURM_JOB_END_TIME=", time.Now().Unix()+12))
	warnings := warningsOf(s)
	result := tune(t, s)
	assert.Empty(t, result.Failures)
	assert.Zero(t, result.Count(search.Stale))
	assert.NotEmpty(t, result.Unfinished)
	assert.Contains(t, warnings.String(), "the Slurm allocation ends")
}
