package health

import (
	"slices"

	"github.com/nccltune/nccltune/internal/format/nccllog"
)

// This file tells apart the jobs that some logs are of.

// splitJobs tells runs apart, since the inputs may be a file for each rank or a file for each run.
// Processes are of one run if communicators join them. Where a log names none, they
// are of one run until a rank comes again.
func splitJobs(logs []*nccllog.Log) []*job {
	runs := unionFind{}
	byCommID := map[string]*nccllog.Process{}
	byRanks := map[int]*unnamedRun{}
	for _, log := range logs {
		for _, p := range log.Processes {
			for _, id := range p.CommIDs.Distinct() {
				if byCommID[id] == nil {
					byCommID[id] = p
				}
				runs.join(p, byCommID[id])
			}
		}
	}
	for _, log := range logs {
		named := namesCommunicators(log)
		for i, p := range log.Processes {
			switch {
			case len(p.CommIDs) > 0:
			case named || p.World().Ranks == 0:
				runs.join(p, neighbour(log.Processes, i))
			default:
				runs.join(p, placeByRank(byRanks, p))
			}
		}
	}
	return collectJobs(logs, runs)
}

// addEnvironments gives the files that only name variables to the one job. Among several, they are of none.
func addEnvironments(jobs []*job, environments []*nccllog.Log) []*job {
	switch {
	case len(environments) == 0:
	case len(jobs) == 1:
		jobs[0].logs = append(jobs[0].logs, environments...)
	default:
		jobs = append(jobs, &job{logs: environments})
	}
	return jobs
}

func namesCommunicators(log *nccllog.Log) bool {
	return slices.ContainsFunc(log.Processes, func(p *nccllog.Process) bool { return len(p.CommIDs) > 0 })
}

// neighbour is the process that began just before the one at i. For the first, it is
// the first that is in a communicator.
func neighbour(processes []*nccllog.Process, i int) *nccllog.Process {
	if i > 0 {
		return processes[i-1]
	}
	for _, p := range processes[1:] {
		if len(p.Memberships) > 0 {
			return p
		}
	}
	return processes[0]
}

// An unnamedRun is the latest run of some size whose communicators have no id in the log.
type unnamedRun struct {
	first *nccllog.Process
	taken map[int]bool
}

// placeByRank returns the first process of the run that p belongs to.
func placeByRank(byRanks map[int]*unnamedRun, p *nccllog.Process) *nccllog.Process {
	world := p.World()
	run := byRanks[world.Ranks]
	if run == nil || run.taken[world.Rank] {
		run = &unnamedRun{first: p, taken: map[int]bool{}}
		byRanks[world.Ranks] = run
	}
	run.taken[world.Rank] = true
	return run.first
}

// A unionFind leads from each process towards the one that stands for its run.
type unionFind map[*nccllog.Process]*nccllog.Process

func (u unionFind) root(p *nccllog.Process) *nccllog.Process {
	root := p
	for u[root] != nil {
		root = u[root]
	}
	for p != root {
		next := u[p]
		u[p] = root
		p = next
	}
	return root
}

func (u unionFind) join(p, q *nccllog.Process) {
	if u.root(p) != u.root(q) {
		u[u.root(p)] = u.root(q)
	}
}

func collectJobs(logs []*nccllog.Log, runs unionFind) []*job {
	var jobs []*job
	byRoot := map[*nccllog.Process]*job{}
	for _, log := range logs {
		if len(log.Processes) == 0 {
			jobs = append(jobs, &job{logs: []*nccllog.Log{log}})
		}
		for _, p := range log.Processes {
			j := byRoot[runs.root(p)]
			if j == nil {
				j = &job{}
				byRoot[runs.root(p)] = j
				jobs = append(jobs, j)
			}
			j.processes = append(j.processes, p)
			if len(j.logs) == 0 || j.logs[len(j.logs)-1] != log {
				j.logs = append(j.logs, log)
			}
		}
	}
	for _, j := range jobs {
		j.summarize()
	}
	return jobs
}
