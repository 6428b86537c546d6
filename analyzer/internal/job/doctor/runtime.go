package doctor

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nccltune/nccltune/analyzer/internal/job/memlimit"
	"github.com/nccltune/nccltune/internal/nccl"
)

// checkMemoryLimit reports whether Go programs would start. This release's
// library ignores the variable, but a job may be given an earlier one.
func (e *examination) checkMemoryLimit() bool {
	value := e.env.Get(memlimit.Variable)
	_, ok := memlimit.Parse(value)
	if !ok {
		e.problem("runtime", "%s=%s is malformed, and aborts Go programs and release 0.1.0 of the library",
			memlimit.Variable, value).cure("unset it, or write a size such as 4GiB")
	}
	return ok
}

// checkLimits finds those under which the library could not read its rules. How
// much of one the job itself takes is not known, so each must leave ample room.
func (e *examination) checkLimits() {
	const tooTight = "%s is %v, and the library loads no rules unless %v of that is free"
	const cure = "raise or lift it"
	for _, memory := range []struct {
		name          string
		resource      int
		needed, ample uint64
	}{
		{"`ulimit -v`", unix.RLIMIT_AS, 2 << 30, 32 << 30},
		{"`ulimit -d`", unix.RLIMIT_DATA, 256 << 20, 4 << 30},
	} {
		limit := softLimit(memory.resource)
		report := e.note
		if limit < memory.ample {
			report = e.problem
		}
		if limit < unix.RLIM_INFINITY {
			report("runtime", tooTight, memory.name, nccl.FormatSize(limit), nccl.FormatSize(memory.needed)).cure(cure)
		}
	}
	for _, count := range []struct {
		name                 string
		limit, needed, ample uint64
	}{
		{"`ulimit -u`", softLimit(unix.RLIMIT_NPROC), 10, 256},
		{"the control group's pids.max", controlGroupThreads(), 10, 256},
		{"`ulimit -n`", softLimit(unix.RLIMIT_NOFILE), 1, 64},
	} {
		if count.limit < count.ample {
			e.problem("runtime", tooTight, count.name, count.limit, count.needed).cure(cure)
		}
	}
}

func softLimit(resource int) uint64 {
	var limit unix.Rlimit
	if unix.Getrlimit(resource, &limit) != nil {
		return unix.RLIM_INFINITY
	}
	return limit.Cur
}

// controlGroupThreads is the lowest limit of this process's group and those above it, in cgroup v2.
func controlGroupThreads() uint64 {
	lowest := uint64(unix.RLIM_INFINITY)
	text, _ := os.ReadFile("/proc/self/cgroup") // there may be none
	_, group, _ := strings.Cut(string(text), "0::")
	const root = "/sys/fs/cgroup"
	for dir := filepath.Join(root, strings.TrimSpace(group)); strings.HasPrefix(dir, root); dir = filepath.Dir(dir) {
		text, _ := os.ReadFile(filepath.Join(dir, "pids.max")) // "max" or absent if there is no limit
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			lowest = min(lowest, limit)
		}
	}
	return lowest
}
