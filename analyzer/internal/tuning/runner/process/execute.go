package process

import (
	"context"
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

// execute runs a command in a process group of its own, none of which outlives
// it. A crash or a hang goes into the outcome. An error says that the command
// could not be tried, or that ctx ended.
func execute(ctx context.Context, c launch.Command, log string, timeout time.Duration, outcome *runner.Outcome) error {
	out, err := os.Create(log)
	if err != nil {
		return diag.At(log, 0, err)
	}
	defer out.Close()
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd := exec.CommandContext(limited, c.Argv[0], c.Argv[1:]...)
	cmd.Env = c.Env
	cmd.Stdout = out
	cmd.Stderr = out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = grace

	err = cmd.Start()
	if err == nil {
		err = wait(limited, cmd)
	}
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case limited.Err() != nil:
		outcome.Fail(runner.Hung, fmt.Sprint("was still running after ", timeout.Round(time.Millisecond)))
	case exited:
		outcome.Fail(runner.Crashed, "ended with "+exit.String())
	case err != nil:
		return diag.At(c.Argv[0], 0, err)
	}
	return nil
}

func wait(ctx context.Context, cmd *exec.Cmd) error {
	group := cmd.Process.Pid
	dismiss := watch(group)
	defer dismiss()
	err := cmd.Wait()
	if ctx.Err() != nil {
		awaitGroup(group)
	}
	_ = syscall.Kill(-group, syscall.SIGKILL) // fails if all are gone
	return err
}

// awaitGroup gives the rest of a group that was told to end its time too. A
// script dies before the launcher in it has ended its ranks, which mpirun and
// torchrun put in groups of their own.
func awaitGroup(group int) {
	for end := time.Now().Add(grace); syscall.Kill(-group, 0) == nil && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
}

// watch ends a process group if this process is killed outright, so that a
// resumed tuning does not share the GPUs with its last launch. The watcher
// learns of that from the closing of a pipe.
func watch(group int) (dismiss func()) {
	const script = `read -r _; kill -s TERM -- "-$0" && sleep "$1" && kill -s KILL -- "-$0"`
	watcher := exec.Command("/bin/sh", "-c", script, strconv.Itoa(group), fmt.Sprint(grace.Seconds()))
	watcher.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := watcher.StdinPipe(); err != nil || watcher.Start() != nil {
		return func() {} // the launch is no worse off than one started by hand
	}
	return func() {
		_ = watcher.Process.Kill()
		_ = watcher.Wait()
	}
}
