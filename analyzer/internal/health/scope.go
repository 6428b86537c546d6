package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/health/read"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
)

// This file says what a report covers, and what it cannot show.

func scope(in *read.Inputs, jobs []*job, r *Report) string {
	var parts []string
	switch {
	case r.Runs > 1:
		parts = append(parts, "the logs of "+diag.Count(r.Runs, "run"))
	case r.Runs == 1:
		j := jobs[slices.IndexFunc(jobs, func(j *job) bool { return len(j.processes) > 0 })]
		if e := j.whole; len(e.Hosts) > 0 {
			parts = append(parts, "the log of "+diag.Count(e.RankCount, "rank")+" on "+diag.Count(len(e.Hosts), "host"))
		}
	}
	if len(in.Benchmarks) > 0 {
		parts = append(parts, diag.Count(len(in.Benchmarks), "table")+" of nccl-tests")
	}
	if len(in.Results) > 0 {
		parts = append(parts, diag.Count(len(in.Results), "row")+" of results")
	}
	return strings.TrimSuffix(diag.Count(in.Used, "file")+": "+strings.Join(parts, ", "), ": ")
}

const notMeasured = "A slow node or link, ACS, the MTU or flow control: `nccltune diagnose` with no input measures."

// limits says what the input cannot show, and how to get one that does.
func limits(jobs []*job, r *Report) (sentences []string) {
	say := func(holds bool, sentence string) {
		if holds {
			sentences = append(sentences, sentence)
		}
	}
	all := func(holds func(*job) bool) bool {
		return r.setUpSeen && !slices.ContainsFunc(jobs, func(j *job) bool { return len(j.processes) > 0 && !holds(j) })
	}
	noTopology := all(func(j *job) bool { return !j.showsTopology() })
	unconnected := all(func(j *job) bool { return len(j.setup.Transports) == 0 && j.setup.Ranks != 1 })
	say(!r.setUpSeen, "NCCL's set-up: run with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,ENV,GRAPH,NET.")
	say(unconnected, "Transports and GPUDirect: the log ends before NCCL connected, which it does at a first call.")
	say(noTopology, "The topology and the links' speeds: add NCCL_DEBUG_SUBSYS=INIT,ENV,GRAPH,NET.")
	if len(jobs) == 1 {
		j := jobs[0]
		seen := j.whole.RankCount
		say(!j.complete(), fmt.Sprintf("The other ranks: the log has %d of %d.", seen, j.setup.Ranks))
	}
	say(slices.ContainsFunc(jobs, (*job).deduplicated), "The lines that Ray left out: set RAY_DEDUP_LOGS=0.")
	say(slices.ContainsFunc(jobs, (*job).torn), "What torn lines said: NCCL_DEBUG_FILE=nccl.%h.%p keeps each rank's apart.")
	say(slices.ContainsFunc(r.Benchmarks, func(b Benchmark) bool { return b.mayOverstateNetwork }),
		"What the network carries: an all-reduce on two nodes can show more, unless you set NCCL_ALGO=Ring.")
	say(r.setUpSeen && r.Nodes == nil, notMeasured)
	printsVariables := slices.ContainsFunc(jobs, func(j *job) bool {
		return slices.ContainsFunc(j.logs, func(log *nccllog.Log) bool { return len(log.Assignments) > 0 })
	})
	say(r.setUpSeen && !printsVariables, "A misspelt variable: have the job's script run `env | grep CCL_`.")
	return sentences
}
