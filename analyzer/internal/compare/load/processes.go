package load

import (
	"cmp"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
)

// A process sums up one file of timings.
type process struct {
	path        string
	rows        int
	first, last int64 // in Unix microseconds
	members     map[member]bool
}

// A member is one rank of one communicator.
type member struct {
	comm uint64
	rank int
}

// summarizeProcess passes over damage, which the reader of recordings reports, unless that leaves no row.
func (c *contents) summarizeProcess(path string) (*process, error) {
	p := &process{path: path, first: math.MaxInt64, members: map[member]bool{}}
	damage, err := c.eachTiming(path, func(t *calllog.Timing, _ bool) bool {
		p.rows++
		p.first = min(p.first, t.UnixMicro)
		p.last = max(p.last, t.UnixMicro)
		p.members[member{t.Comm, t.CommRank}] = true
		return true
	})
	if p.rows == 0 {
		c.Warnings = append(c.Warnings, damage...)
	}
	return p, err
}

// eachTiming goes on while use returns true.
func (c *contents) eachTiming(
	path string, use func(t *calllog.Timing, hasStart bool) bool,
) (damage []diag.Problem, err error) {
	text, err := c.open(path)
	if err != nil {
		return nil, err
	}
	defer text.Close()
	rows, err := calllog.NewTimings(path, text)
	if err != nil {
		return nil, err
	}
	for rows.Next() {
		if !use(rows.Timing(), rows.MarksLaunches()) {
			break
		}
	}
	damage = rows.Skipped()
	if err := rows.Err(); err != nil {
		damage = append(damage, diag.At(path, 0, err))
	}
	return damage, nil
}

// A recordedRun is the processes of one launch of a job.
type recordedRun struct {
	processes []*process
	members   map[member]bool
	comms     map[uint64]bool
}

// recordedRuns goes by the communicators, whose ids are new in every run, and not by folders: one
// folder may have several runs, and one run a folder for each node.
func (c *contents) recordedRuns() (runs []*recordedRun, err error) {
	var processes []*process
	for _, path := range c.timings {
		p, err := c.summarizeProcess(path)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(processes, p.isCopyOf); i >= 0 {
			c.warn(path, "skipped a copy of "+processes[i].path, "a copy is no repeat")
		} else if p.rows > 0 {
			processes = append(processes, p)
		}
	}
	slices.SortStableFunc(processes, func(a, b *process) int { return cmp.Compare(a.first, b.first) })
	for _, p := range processes {
		i := slices.IndexFunc(runs, func(r *recordedRun) bool { return r.sharesCommunicator(p) })
		if i < 0 {
			i = slices.IndexFunc(runs, func(r *recordedRun) bool { return r.ranBeside(p) })
		}
		if i < 0 {
			i = len(runs)
			runs = append(runs, &recordedRun{members: map[member]bool{}, comms: map[uint64]bool{}})
		}
		runs[i].add(p)
	}
	return runs, nil
}

func (p *process) isCopyOf(other *process) bool {
	sameRows := p.first == other.first && p.last == other.last && p.rows == other.rows
	return sameRows && maps.Equal(p.members, other.members) && processName(p.path) == processName(other.path)
}

// processName is HOST_PID, which the files of one process share.
func processName(path string) string {
	_, name, _ := strings.Cut(filepath.Base(path), "_")
	return name[:max(strings.LastIndex(name, "_"), 0)]
}

func (r *recordedRun) add(p *process) {
	r.processes = append(r.processes, p)
	for m := range p.members {
		r.members[m] = true
		r.comms[m.comm] = true
	}
}

func (r *recordedRun) hasRankOf(p *process) bool {
	for m := range p.members {
		if r.members[m] {
			return true
		}
	}
	return false
}

func (r *recordedRun) sharesCommunicator(p *process) bool {
	for m := range p.members {
		if r.comms[m.comm] {
			return !r.hasRankOf(p)
		}
	}
	return false
}

// ranBeside is for a job whose groups have no communicator in common.
func (r *recordedRun) ranBeside(p *process) bool {
	return !r.hasRankOf(p) && slices.ContainsFunc(r.processes, func(other *process) bool {
		return p.first <= other.last && other.first <= p.last && filepath.Dir(p.path) == filepath.Dir(other.path)
	})
}

// hasCalls reports whether a file of the tuner's calls is from one of the run's processes.
func (r *recordedRun) hasCalls(path string) bool {
	return slices.ContainsFunc(r.processes, func(p *process) bool {
		return processName(p.path) == processName(path) && filepath.Dir(p.path) == filepath.Dir(path)
	})
}

// busiest is the process with the most rows.
func (r *recordedRun) busiest() *process {
	return slices.MaxFunc(r.processes, func(a, b *process) int { return cmp.Compare(a.rows, b.rows) })
}
