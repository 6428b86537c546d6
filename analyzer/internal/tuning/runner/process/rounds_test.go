package process

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
	"github.com/nccltune/nccltune/internal/nccl"
)

// inRounds runs the real benchmark, whose workers all fail: they find no GPU, or else no NCCL.
func inRounds(t *testing.T, launcher []string, trial runner.Trial) (runner.Outcome, error) {
	t.Helper()
	p := plan.New()
	p.Launcher = launcher
	r := Runner{Plan: &p, Env: os.Environ(), BuiltIn: BuiltIn{Program: hosttest.Path(t, host.Benchmark), NCCL: "absent.so"}}
	trial.Folder = runner.Folder(t.TempDir() + "/a b")
	trial.NoTuner = true
	return r.Run(t.Context(), trial)
}

func TestALaunchOutlivesItsWorkers(t *testing.T) {
	trial := runner.Trial{Target: runner.Target{Hosts: runner.Hosts{Count: 1, GPUs: 2}}}
	var outcomes []runner.Outcome
	trial.Conduct = func(ctx context.Context, c runner.Cluster) error {
		step := runner.Step{Collective: nccl.AllReduce, Bytes: 8, Setting: nccl.DefaultSetting, Calls: 1}
		for range 2 {
			round, err := c.Measure(ctx, []runner.Group{{Hosts: []string{c.Nodes()[0].Name}, Steps: []runner.Step{step}}})
			require.NoError(t, err)
			outcomes = append(outcomes, round...)
		}
		return nil
	}
	launch, err := inRounds(t, nil, trial)
	require.NoError(t, err)
	assert.False(t, launch.Failed())
	require.Len(t, outcomes, 2)
	for _, outcome := range outcomes {
		assert.Equal(t, "failed at start-up", outcome.Reason)
		assert.NotEmpty(t, outcome.LogTail)
	}
}

// ranksOf is a launcher that starts only some ranks, all on this host, and then ends with status 9.
func ranksOf(ranks string) []string {
	const script = `for r in $0; do PMI_RANK=$r "$@" & done
for r in $0; do until [ -s "$5/host-$r" ]; do sleep 0.02; done; done; exit 9`
	return []string{"sh", "-c", script, ranks}
}

func TestRollCallOfALauncherThatGivesUp(t *testing.T) {
	trial := runner.Trial{Target: runner.Target{Hosts: runner.Hosts{Count: 2, GPUs: 2}}}
	var nodes []runner.Node
	trial.Conduct = func(context.Context, runner.Cluster) error { panic("there is no roll to call") }
	launch, err := inRounds(t, []string{"sh", "-c", "echo no route; exit 9"}, trial)
	require.NoError(t, err)
	assert.Equal(t, "ended with exit status 9: no route", launch.Reason+": "+launch.LogTail)

	trial.Conduct = func(_ context.Context, c runner.Cluster) error {
		nodes = c.Nodes()
		return runner.ErrLaunchEnded
	}
	launch, err = inRounds(t, ranksOf("0 1"), trial)
	require.NoError(t, err)
	assert.Equal(t, runner.Crashed, launch.Failure)
	require.Len(t, nodes, 2)
	assert.Equal(t, 2, nodes[0].Ranks)
	assert.Equal(t, runner.Node{Name: "the node of ranks 2, 3", Unnamed: true, Log: launch.Folder.Log()}, nodes[1])

	_, err = inRounds(t, ranksOf("0 1 2"), trial)
	assert.ErrorContains(t, err, "the shape is 2x2, but the launcher used 1 host and put 3 ranks on")
}

func TestSrunGoesOnWithoutBadNodes(t *testing.T) {
	r := Runner{Plan: &plan.Plan{Launcher: []string{"srun"}}, BuiltIn: BuiltIn{Program: "bench"}}
	trial := runner.Trial{Target: runner.Target{Hosts: runner.Hosts{Count: 2, GPUs: 8}}, Absent: []string{"n1", "n4"}}
	trial.Conduct = func(context.Context, runner.Cluster) error { return nil }
	argv := r.Command(trial).Argv
	assert.Subset(t, argv, []string{"--exclude=n1,n4", "--no-kill", "--kill-on-bad-exit=0", "--ntasks=16"})
	assert.NotContains(t, argv, "--kill-on-bad-exit")
}

func TestAFrozenGroupIsGivenUp(t *testing.T) {
	g := group{progressed: time.Now().Add(-time.Hour)}
	g.trial.Folder = runner.Folder(t.TempDir())
	g.trial.Hosts = runner.Hosts{Count: 1, GPUs: 2}
	assert.True(t, g.poll(time.Minute))
	require.NoError(t, os.WriteFile(inFolder(g.trial, "exit-0-0"), nil, 0o600))
	assert.False(t, g.poll(time.Minute), "a rank's end is progress")
}

func TestHostsOfOneNVLinkDomainAreOneNode(t *testing.T) {
	const log = `a:1:1 [0] NCCL INFO ncclCommInitRank comm 0x1 rank 0 nranks 2 cudaDev 0 nvmlDev 0 busId 1 commId 0x2 - Init START
a:1:1 [0] NCCL INFO comm 0x1 rank 0 nRanks 2 nNodes 1 localRanks 2 localRank 0 MNNVL 1
`
	path := t.TempDir() + "/rank-0.log"
	require.NoError(t, os.WriteFile(path, []byte(log), 0o600))
	assert.Equal(t, 1, loggedNodes(path))
}
