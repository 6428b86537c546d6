package tuning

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
	"github.com/nccltune/nccltune/internal/diag"
)

// grace is how long a launcher has to end its ranks on other nodes.
const grace = 5 * time.Second

// execute runs a command in a process group of its own, none of which outlives
// it. failure says how the command went wrong; an error, that it could not be
// tried or that ctx ended.
func execute(ctx context.Context, c launch.Command, output string, timeout time.Duration) (failure string, err error) {
	out, err := os.Create(output)
	if err != nil {
		return "", diag.At(output, 0, err)
	}
	defer out.Close()
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd := exec.CommandContext(limited, c.Argv[0], c.Argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = c.Env, out, out, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = grace

	if err := cmd.Start(); err != nil && limited.Err() == nil {
		return "", diag.At(c.Argv[0], 0, err)
	} else if err == nil {
		dismiss := watch(cmd.Process.Pid)
		err = cmd.Wait()
		if limited.Err() != nil {
			awaitGroup(cmd.Process.Pid)
		}
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // fails if all are gone
		dismiss()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			failure = "ended with " + exit.String()
		}
	}
	if ctx.Err() == nil && limited.Err() != nil {
		failure = fmt.Sprintf("%s %s", timedOut, timeout.Round(time.Millisecond))
	}
	return failure, ctx.Err()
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

const timedOut = "was still running after"
