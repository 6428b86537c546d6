package collectives

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

type caveats []string

func (c *caveats) add(applies bool, format string, args ...any) {
	if applies {
		*c = append(*c, fmt.Sprintf(format, args...))
	}
}

func (j *Job) caveats() []string {
	var c caveats
	j.traceCaveats(&c)
	j.kernelCaveats(&c)
	j.activityCaveats(&c)
	j.matchCaveats(&c)
	t := j.Traffic
	c.add(t.Partial+t.Unreadable > 0,
		"The all-to-all matrix is incomplete: split sizes are cut short or absent in the traces. "+
			"It has part of %s, and nothing of %s.",
		diag.Count(t.Partial, "kernel"), diag.Count(t.Unreadable, "kernel"))
	c.add(t.TooLarge, "The all-to-all matrix is left out: it would have more than %d cells.", MaxFlows)
	return c
}

func (j *Job) ranksWhere(test func(*Rank) bool) (numbers rankset.Set) {
	for _, r := range j.Ranks {
		if test(r) {
			numbers = append(numbers, r.Rank)
		}
	}
	return numbers
}

func (j *Job) traceCaveats(c *caveats) {
	c.add(slices.ContainsFunc(j.Ranks, func(r *Rank) bool { return r.Synthetic }),
		"These traces say that they are generated: the figures are simulated.")

	traced := j.ranksWhere(func(*Rank) bool { return true })
	c.add(len(traced) < j.WorldSize,
		"Traces cover %d of %d ranks (%s). Waiting for an absent rank looks like transfer, "+
			"so bandwidths are lower bounds and the straggler may be absent.",
		len(traced), j.WorldSize, traced)
	sizes := map[int]bool{}
	for _, r := range j.Ranks {
		sizes[r.WorldSize] = true
	}
	delete(sizes, Unknown)
	c.add(len(sizes) > 1, "The traces give different world sizes, %v: check that they are of one job.",
		slices.Sorted(maps.Keys(sizes)))
	c.add(j.givenWorldSize > j.WorldSize,
		"--world_size is %d, but the traces are of a job of %s, and they are believed.",
		j.givenWorldSize, diag.Count(j.WorldSize, "rank"))

	silent := j.ranksWhere(func(r *Rank) bool { return len(r.Kernels) == 0 })
	switch {
	case len(silent) < len(j.Ranks):
		c.add(len(silent) > 0, "There is no NCCL kernel in the trace of %s.", silent)
	case !slices.ContainsFunc(j.Ranks, func(r *Rank) bool { return r.AllKernels > 0 }):
		c.add(true, "The traces hold no GPU kernel at all. Profile with ProfilerActivity.CUDA among the activities.")
	case j.WorldSize == 1:
		c.add(true, "The trace holds no NCCL kernel: the job has one rank, so NCCL has nothing to move.")
	default:
		c.add(true, "The traces hold no NCCL kernel. Profile steps that communicate, "+
			"or name another library's kernels with --kernel_pattern.")
	}
	c.add(j.NodesInDoubt(),
		"Each process sees one GPU and the traces name no host, so every rank is taken for a node. "+
			"If that is wrong, pass --gpus_per_node.")
}

func (j *Job) kernelCaveats(c *caveats) {
	var unnamed, unsized, all int
	types := map[string]bool{}
	for _, r := range j.Ranks {
		for i := range r.Members {
			m := &r.Members[i]
			switch op := m.Operation; {
			case op.Bypass == kineto.OtherLibrary: // no setting of the profiler would describe it
			case op.Call.Collective == "":
				unnamed++
			case m.DType != "" && m.Bytes(1) == Unknown:
				types[diag.Quote(m.DType)] = true
			case op.In == Unknown && op.Call.Origin != kineto.FromKernel:
				unsized++
			}
		}
		all += len(r.Members)
	}
	c.add(unnamed > 0, "Nothing names the collective of %d of %s: "+
		"such kernels were launched before profiling began, from a CUDA graph or outside torch.distributed. "+
		"Their time counts as unknown.",
		unnamed, diag.Count(all, "kernel"))
	c.add(unsized > 0, "Nothing gives the size of %d of %s, so they have no bandwidth. "+
		"Profile with record_shapes=True, or with PyTorch 2.3 or later; "+
		"calls made outside torch.distributed never have one.", unsized, diag.Count(all, "kernel"))
	names := slices.Sorted(maps.Keys(types))
	c.add(len(types) > 0, "The element size of dtype %s is not known, so those kernels have no size or bandwidth.",
		strings.Join(lists.First(names, 5), ", "))
}

func (j *Job) activityCaveats(c *caveats) {
	old := j.ranksWhere(func(r *Rank) bool { return r.Activity == nil && r.AllKernels > 0 })
	c.add(len(old) > 0, "The extracts of %s are of an earlier release, which kept only NCCL's and DeepEP's kernels "+
		"and vLLM's all-reduce. They cannot tell compute from idle time, exposed waiting from exposed transfer, "+
		"why a rank is late, or whether a file held several GPUs. Extract the traces again for that.", old)

	suspects := map[kineto.WorkKind]map[string]bool{kineto.Compute: {}, kineto.Copy: {}}
	seen := map[kineto.Label]bool{}
	for _, r := range j.Ranks {
		if r.Activity == nil {
			continue
		}
		for _, l := range r.Activity.Labels {
			if !seen[l] && l.MayCommunicate() {
				suspects[l.Kind][diag.Quote(kineto.Function(l.Name))] = true
			}
			seen[l] = true
		}
	}
	names := slices.Sorted(maps.Keys(suspects[kineto.Compute]))
	c.add(len(names) > 0, "These kernels count as compute, though their names suggest that they also communicate: %s. "+
		"To count one as communication, name it with --kernel_pattern.", strings.Join(lists.First(names, 5), ", "))
	c.add(len(suspects[kineto.Copy]) > 0,
		"Some copies go from one GPU to another outside any collective. They count as copies, not as communication.")
}

func (j *Job) matchCaveats(c *caveats) {
	var incomplete, unmatched, doubtful, ragged int
	inferred := map[*Group]bool{}
	for _, op := range j.Operations {
		switch {
		case op.Flag == Incomplete:
			incomplete++
		case op.Flag == EndsDisagree:
			ragged++
		case op.Flag == Unmatched:
			unmatched++
		case !op.Counted():
			doubtful++
		}
		if op.Group.Inferred && op.Group.Name != soleGroup && op.Kind != Send && len(op.Members) > 1 {
			inferred[op.Group] = true
		}
	}
	c.add(doubtful > 0, "Left out of all averages: %s whose match across ranks is doubtful (see nccl_flagged).",
		diag.Count(doubtful, "operation"))
	c.add(unmatched > 0, "Left out of all averages: %s with no partner in the other traces (see nccl_flagged).",
		diag.Count(unmatched, "kernel"))
	c.add(incomplete > 0, "Measured without some rank, whose trace lacks the kernel: %s (see nccl_flagged).",
		diag.Count(incomplete, "operation"))
	c.add(ragged > 0, "The ranks finish far apart in %s (see nccl_flagged).", diag.Count(ragged, "operation"))
	were := "were"
	if len(inferred) == 1 {
		were = "was"
	}
	c.add(len(inferred) > 0,
		"Some kernels name no process group. From which streams end together, %s %s inferred; "+
			"groups that run in lockstep may be taken for one.",
		diag.Count(len(inferred), "group"), were)

	ambiguous := j.ranksWhere(func(r *Rank) bool { return r.ambiguous })
	c.add(len(ambiguous) > 0,
		"The kernels of %s fit the other ranks' in more than one way: "+
			"their end times cannot tell a clock offset from a missing kernel. "+
			"Those operations are left out of all averages, and of the search for a straggler. "+
			"Profile the same steps on every rank, with a PyTorch that records Seq if you can.", ambiguous)

	var largest int64
	shifted := j.ranksWhere(func(r *Rank) bool {
		corrected := false
		for _, w := range append([]windowClock{{Clock: r.Clock}}, r.windows...) {
			largest = max(largest, abs(w.Offset))
			corrected = corrected || w.Clock != Clock{}
		}
		return corrected
	})
	c.add(len(shifted) > 0, "Clocks differ: times of %s are corrected by up to %s, going by when operations end.",
		shifted, time.Duration(largest).Round(time.Microsecond))
	c.add(largest > int64(time.Second),
		"That is more than clocks usually differ by: check that the traces are of the same run and the same steps.")
}
