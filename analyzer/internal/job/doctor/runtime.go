package doctor

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/nccltune/nccltune/analyzer/internal/job/memlimit"
	"github.com/nccltune/nccltune/internal/nccl"
)

// checkRuntime reports whether Go's runtime would start in the job.
func (e *examination) checkRuntime() bool {
	starts := e.checkMemoryLimit()
	e.checkAddressSpace()
	return starts
}

func (e *examination) checkMemoryLimit() bool {
	value := e.env.Get(memlimit.Variable)
	_, ok := memlimit.Parse(value)
	if !ok {
		e.add(Problem, "runtime", "unset it, or write a size such as 4GiB", fmt.Sprintf("%s=%s is malformed, and would abort the job as the library loads", memlimit.Variable, value))
	}
	return ok
}

func (e *examination) checkAddressSpace() {
	// The runtime reserves up to 2 GiB, and a CUDA process many times that.
	const needed, roomy = 2 << 30, 32 << 30
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil || limit.Cur >= unix.RLIM_INFINITY {
		return
	}
	level := Note
	if limit.Cur < roomy {
		level = Problem
	}
	e.add(level, "runtime", "raise or lift it", fmt.Sprintf("`ulimit -v` is %s, and the library aborts the job unless %s of that is free as it loads", nccl.FormatSize(limit.Cur), nccl.FormatSize(needed)))
}
