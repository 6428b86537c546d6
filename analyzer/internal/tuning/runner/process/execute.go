package process

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
)

// grace is how long a launcher has to end its ranks on other nodes.
const grace = 5 * time.Second

// execute runs a command in a process group of its own. Nothing that it starts
// outlives it. A crash or a hang goes into the outcome. An error says that the
// command could not be tried, or that ctx ended.
func execute(ctx context.Context, c launch.Command, log string, timeout time.Duration, outcome *runner.Outcome) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Unless each appends, ranks that write at once can overwrite each other's lines.
	out, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o666)
	if err != nil {
		return diag.At(log, 0, err)
	}
	defer out.Close()
	mark := launch.Variable{Name: markVariable, Value: rand.Text()}
	cmd := exec.Command(c.Argv[0], c.Argv[1:]...)
	cmd.Env = c.Env.With(mark)
	cmd.Stdout = out
	cmd.Stderr = out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return diag.At(c.Argv[0], 0, err)
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = wait(limited, cmd, mark.String())

	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		outcome.Fail(runner.Hung, fmt.Sprint("was still running after ", timeout.Round(time.Millisecond)))
	case exited:
		outcome.Fail(runner.Crashed, "ended with "+exit.String())
	case err != nil:
		return diag.At(c.Argv[0], 0, err)
	}
	return nil
}

// wait returns the error of the command or of ctx, whichever ends first, once all that the command started is gone.
func wait(ctx context.Context, cmd *exec.Cmd, mark string) error {
	group := cmd.Process.Pid
	started := trackDescendants(group, mark)
	dismiss := watch(group, mark)
	defer dismiss()
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	var err error
	select {
	case err = <-ended:
	case <-ctx.Done():
		err = ctx.Err()
	}
	started.end(grace)
	_ = syscall.Kill(-group, syscall.SIGKILL) // for a system with no /proc; elsewhere all are gone
	return err
}

// watcherScript takes the group, the mark and the seconds of grace.
const watcherScript = `read -r _
kill -s TERM -- "-$0"
sleep "$2"
kill -s KILL -- "-$0" $(printf '%s\n' /proc/[0-9]*/environ | xargs grep -lsxzF "$1" | cut -d/ -f3)`

// watch ends a launch if this process is killed outright, so that a resumed
// tuning does not share the GPUs with it. The watcher learns of that from the
// closing of a pipe.
func watch(group int, mark string) (dismiss func()) {
	watcher := exec.Command("/bin/sh", "-c", watcherScript, strconv.Itoa(group), mark, fmt.Sprint(grace.Seconds()))
	watcher.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := watcher.StdinPipe(); err != nil || watcher.Start() != nil {
		return func() {} // the launch is no worse off than one started by hand
	}
	return func() {
		_ = watcher.Process.Kill()
		_ = watcher.Wait()
	}
}
