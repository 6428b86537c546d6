package tune

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/launch"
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
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = c.Env, out, out, ownGroup()
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = grace

	runtime.LockOSThread() // the parent whose death a child is told of is this thread
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil && limited.Err() == nil {
		return "", diag.At(c.Argv[0], 0, err)
	} else if err == nil {
		err = cmd.Wait()
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // fails if all are gone
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			failure = "ended with " + exit.String()
		}
	}
	if ctx.Err() == nil && limited.Err() != nil {
		failure = fmt.Sprintf("%s %s", timedOut, timeout.Round(time.Millisecond))
	}
	return failure, ctx.Err()
}

const timedOut = "was still running after"
