package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/health/read"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
)

// Verdict is the answer, in a sentence or two.
func (r *Report) Verdict() string {
	if len(r.Findings) > 0 {
		return r.faultsVerdict()
	}
	var sentences []string
	if r.setUpSeen {
		sentences = append(sentences, "No fault found in NCCL's set-up.")
	}
	if r.setUpSeen && len(r.Warnings) > 0 {
		sentences = append(sentences, "NCCL printed warnings, which are worth a look.")
	}
	if r.Nodes != nil {
		sentences = append(sentences, "No node or link is slower than the others.")
	}
	if len(r.Benchmarks) > 0 {
		sentences = append(sentences, r.bandwidthVerdict())
	}
	if sentences == nil {
		return "Cannot tell: the input shows neither NCCL's start-up nor a bandwidth."
	}
	return strings.Join(sentences, " ")
}

// Conclusive reports whether the input showed enough for any check.
func (r *Report) Conclusive() bool {
	rated := slices.ContainsFunc(r.Benchmarks, func(b Benchmark) bool { return b.Rating != Unknown })
	return r.setUpSeen || r.Nodes != nil || rated || len(r.Findings) > 0
}

func (r *Report) faultsVerdict() string {
	var kinds []Kind
	counts := map[Kind]int{}
	for _, f := range r.Findings {
		if counts[f.Kind] == 0 {
			kinds = append(kinds, f.Kind)
		}
		counts[f.Kind]++
	}
	var names []string
	for _, kind := range kinds {
		name := kind.Words()
		if counts[kind] > 1 {
			name += fmt.Sprintf(" (%d)", counts[kind])
		}
		names = append(names, name)
	}
	const named = 5
	return fmt.Sprintf("Found %s: %s.", diag.Count(len(r.Findings), "fault"), diag.Some(names, named))
}

func (r *Report) bandwidthVerdict() string {
	counts := map[Rating]int{}
	dips := 0
	for _, b := range r.Benchmarks {
		counts[b.Rating]++
		dips += len(b.Dips)
	}
	var parts []string
	for _, rating := range []Rating{Normal, Borderline, Low, Unknown} {
		switch {
		case counts[rating] == len(r.Benchmarks):
			parts = append(parts, string(rating))
		case counts[rating] > 0:
			parts = append(parts, fmt.Sprintf("%s in %s", rating, diag.Count(counts[rating], "test")))
		}
	}
	verdict := "The bandwidth is " + strings.Join(parts, ", ")
	if counts[Unknown] == len(r.Benchmarks) {
		verdict = "Whether the bandwidth is normal is unknown"
	}
	if dips > 0 {
		verdict += "; it dips at " + diag.Count(dips, "size")
	}
	return verdict + "."
}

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
	say(slices.ContainsFunc(r.Benchmarks, func(b Benchmark) bool { return b.flattersNetwork }),
		"What the network carries: an all-reduce on two nodes can show more, unless you set NCCL_ALGO=Ring.")
	say(r.setUpSeen && r.Nodes == nil, notMeasured)
	printsVariables := slices.ContainsFunc(jobs, func(j *job) bool {
		return slices.ContainsFunc(j.logs, func(log *nccllog.Log) bool { return len(log.Assignments) > 0 })
	})
	say(r.setUpSeen && !printsVariables, "A misspelt variable: have the job's script run `env | grep CCL_`.")
	return sentences
}
