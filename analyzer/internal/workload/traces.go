package workload

import (
	"cmp"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/analyzer/internal/traces/traceset"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// traces are PyTorch profiler traces and their extracts. They are read after
// the other inputs, in parallel, and as one job.
type traces struct {
	set      traceset.Set
	inputs   []*Input // one for each file of the set
	arrivals []Arrival
}

func (r *reading) noteTrace(in *Input, _ io.Reader) error {
	info, err := os.Stat(in.Path)
	if err != nil || !info.Mode().IsRegular() {
		return diag.Problem{Cause: "a trace cannot come through a pipe", Cure: "give its file, which may be gzipped"}
	}
	r.traces.inputs = append(r.traces.inputs, in)
	r.traces.set.Files = append(r.traces.set.Files, traceset.File{Path: in.Path, Size: info.Size(), Rank: kineto.Unknown})
	return nil
}

func (r *reading) readTraces() error {
	set := &r.traces.set
	if len(set.Files) == 0 {
		return nil
	}
	loaded, err := set.Load(traceset.Options{Progress: r.bar.Add})
	if r.warn(set.Problems...); err != nil {
		return err
	}
	for i, f := range set.Files {
		r.traces.inputs[i].Rows = uint64(f.Kernels)
	}
	job := collectives.Analyze(loaded, collectives.Options{})
	r.result.Simulated = r.result.Simulated || slices.ContainsFunc(job.Ranks, func(r *collectives.Rank) bool { return r.Synthetic })
	for _, caveat := range job.Caveats {
		r.warn(diag.Problem{Cause: "as `nccltune report` says of these traces: " + caveat})
	}
	for _, op := range job.Operations {
		if o, ok := r.observationOf(job, op); ok {
			r.observe(o)
		}
	}
	r.traces.arrivals = arrivalsOf(job.Summarize())
	return nil
}

// observationOf leaves out only what the job's caveats account for, and barriers.
func (r *reading) observationOf(job *collectives.Job, op *collectives.Operation) (observation, bool) {
	shape := op.Shape()
	if op.Exchange != nil && op.Exchange.Sent > 0 {
		shape.Bytes = op.Exchange.Sent / int64(len(op.Members))
	}
	if shape.Ranks == collectives.Unknown {
		shape.Ranks = r.options.Ranks
	}
	if shape.Nodes == collectives.Unknown || job.NodesInDoubt() {
		if shape.Nodes = 0; shape.Ranks == cmp.Or(r.options.Ranks, job.WorldSize) {
			shape.Nodes = r.options.Nodes
		}
	}
	key := Key{Collective: op.Kind.Collective(), Nodes: shape.Nodes, Ranks: shape.Ranks}
	switch kernel := strings.ToLower(op.Call.KernelName); {
	case strings.HasPrefix(kernel, "ncclsym"):
		key.Bypass = "symmetric"
	case !strings.Contains(kernel, "ccl"):
		key.Bypass = "another library's kernel"
	}
	// A kernel's name does not tell its algorithm and protocol.
	return observation{key, uint64(shape.Bytes), 1, float64(op.Transfer) / 1e3, nccl.DefaultSetting}, op.Counted() && shape.Bytes > 0
}

func arrivalsOf(s *collectives.Summary) (all []Arrival) {
	if s.Latest == nil {
		return nil
	}
	for _, t := range s.Ranks {
		all = append(all, Arrival{t.Trace.Rank, t.Host, uint64(t.Shared), uint64(t.Last), t.Delay / 1e3, t.Total() / 1e3})
	}
	slices.SortStableFunc(all, func(a, b Arrival) int { return cmp.Compare(b.DelayMicros, a.DelayMicros) })
	return all
}
