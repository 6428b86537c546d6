package process

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/format/benchfile"
)

const pollInterval = 50 * time.Millisecond

// A cluster is a launch in rounds that is under way.
type cluster struct {
	runner *Runner
	trial  runner.Trial
	// ended is closed when the launcher has gone.
	ended chan struct{}
	nodes []runner.Node
	// ranks has the launch's ranks on each node.
	ranks  map[string][]int
	rounds int
}

// runInRounds has a failure in its outcome only if the launcher went before the conductor had done.
func (r *Runner) runInRounds(ctx context.Context, trial runner.Trial) (runner.Outcome, error) {
	var outcome runner.Outcome
	if !r.usesSlurm() {
		trial.Absent = nil
	}
	trial.Hosts.Count -= len(trial.Absent)
	if err := r.prepare(trial); err != nil {
		return outcome, err
	}
	c := &cluster{runner: r, trial: trial, ended: make(chan struct{})}
	launchCtx, stop := context.WithCancel(ctx)
	defer stop()
	var launchErr error
	go func() {
		defer close(c.ended)
		const noLimit = 1000 * time.Hour // each round has its own
		launchErr = execute(launchCtx, r.Command(trial), trial.Folder.Log(), noLimit, &outcome)
	}()
	err := c.awaitRanks(ctx)
	if err == nil {
		err = trial.Conduct(ctx, c)
	}
	c.dismiss(stop)
	switch {
	case ctx.Err() != nil:
		return outcome, ctx.Err()
	case !errors.Is(err, runner.ErrLaunchEnded):
		return runner.Outcome{Folder: trial.Folder}, err
	case !outcome.Failed():
		outcome.Fail(runner.NoResults, "ended before its last round")
	}
	outcome.Folder = trial.Folder
	outcome.LogTail = logTail(trial.Folder.Log())
	return outcome, launchErr
}

func (r *Runner) usesSlurm() bool { return launch.Identify(r.Plan.Launcher).Kind == launch.Slurm }

// templateInRounds keeps the launcher from ending every rank because of one. Launchers differ in their options
// for that, so a shell hides each rank's status, even where the program is missing or is killed.
func (r *Runner) templateInRounds(launcher launch.Command, trial runner.Trial) launch.Command {
	if r.usesSlurm() {
		options := []string{"--no-kill", "--kill-on-bad-exit=0", "--wait=0"}
		if len(trial.Absent) > 0 { // srun gives a whole launch up for one node that does not answer
			options = append(options, "--exclude="+strings.Join(trial.Absent, ","))
		}
		launcher.Argv = slices.Insert(slices.Clone(launcher.Argv), launch.Identify(launcher.Argv).Index+1, options...)
		launcher.Env = launcher.Env.With(launch.Overlap)
	}
	script := `"$0" "$@" ` + benchfile.RoundsFlag + ` || true`
	return launcher.Starting("/bin/sh", "-c", script, r.BuiltIn.Program, string(trial.Folder))
}

// dismiss ends by force a launch that does not end when told: a rank may be frozen.
func (c *cluster) dismiss(stop func()) {
	_ = os.WriteFile(inFolder(c.trial, benchfile.EndName), nil, 0o666) // force will do too
	select {
	case <-c.ended:
	case <-time.After(grace):
		stop()
		<-c.ended
	}
}

// pause waits until it is time to look at the folder again.
func (c *cluster) pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-c.ended:
		return runner.ErrLaunchEnded
	case <-time.After(pollInterval):
		return nil
	}
}
