package health

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/health/read"
)

// A jobFinder finds the job whose log is of the same run as a benchmark's table.
type jobFinder struct {
	jobs []*job
	// starts has, for each file, where its processes begin.
	starts map[string][]start
}

type start struct {
	line int
	job  *job
}

func newJobFinder(jobs []*job) jobFinder {
	o := jobFinder{jobs: jobs, starts: map[string][]start{}}
	for _, j := range jobs {
		for _, p := range j.processes {
			o.starts[p.File] = append(o.starts[p.File], start{p.FirstLine, j})
		}
	}
	return o
}

// of gives an empty job if there is none. In the table's own file, NCCL starts between the
// heading and the first row. With NCCL_DEBUG_FILE, it is the only job on the same hosts.
func (o jobFinder) of(b *read.Benchmark) *job {
	var latest start
	for _, s := range o.starts[b.File] {
		if len(b.Rows) > 0 && s.line <= b.Rows[0].Line && s.line > latest.line {
			latest = s
		}
	}
	if latest.job != nil && latest.job.setup.Ranks > 0 {
		return latest.job
	}
	var alike []*job
	for _, j := range o.jobs {
		if j.setup.Ranks == b.Ranks && slices.Equal(j.setup.Hosts, b.Hosts) && j.setup.GPU == "" {
			alike = append(alike, j)
		}
	}
	if len(alike) == 1 {
		return alike[0]
	}
	return &job{}
}
