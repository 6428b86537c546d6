package analysis

import (
	"cmp"

	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/nccl"
)

// AddTraces takes all the PyTorch profiler traces, as one job. It leaves out only
// what the job's caveats account for, and barriers.
func (a *Analysis) AddTraces(traces []*kineto.Trace) {
	job := collectives.Analyze(traces, collectives.Options{})
	a.result.Simulated = job.Simulated()
	for _, caveat := range job.Caveats {
		a.warn("as `nccltune report` says: "+caveat, "")
	}
	for _, op := range job.Operations {
		bytes := op.Bytes
		if op.Exchange != nil && op.Exchange.Sent > 0 {
			bytes = op.Exchange.Sent / int64(len(op.Members))
		}
		if op.Counted() && bytes > 0 {
			// A kernel's name does not tell its algorithm and protocol.
			account := a.account(a.keyOf(job, op))
			account.addDatatype(op.Call.DType, float64(bytes))
			e := a.entry(account, uint64(bytes))
			e.complete(nccl.DefaultSetting, float64(op.Transfer)/1e3)
		}
	}
	var ranks []*rankTime
	for _, t := range job.Summarize().Ranks {
		arrival := workload.Arrival{
			Rank: t.Trace.Rank, Host: t.Host, Collectives: uint64(t.Shared), Last: uint64(t.Last),
			DelayMicros: t.Delay / 1e3, GPUMicros: t.Total() / 1e3,
		}
		ranks = append(ranks, &rankTime{arrival, t.Node, t.Caused / 1e3})
	}
	a.result.Lateness = judgeLateness(ranks)
}

func (a *Analysis) keyOf(job *collectives.Job, op *collectives.Operation) workload.Key {
	key := workload.Key{Collective: op.Kind.Collective(), Shape: op.Class().Shape}
	key.Ranks = cmp.Or(key.Ranks, a.options.Ranks)
	if job.NodesInDoubt() {
		key.Nodes = 0
	}
	if key.Nodes == 0 && key.Ranks == cmp.Or(a.options.Ranks, job.WorldSize) {
		key.Nodes = a.options.Nodes
	}
	key.Bypass = string(op.Bypass)
	return key
}
