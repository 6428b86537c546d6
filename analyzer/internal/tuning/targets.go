package tuning

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/benchfile"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// targets lists what to launch for rules. A workload, if there is one, says what the plan leaves open.
// There may be none if the plan searches variables.
func (s *Session) targets(w *workload.Workload) ([]runner.Target, error) {
	var hotspots []workload.Hotspot
	if w != nil {
		hotspots = w.Dominant(workload.DominantShare)
	}
	all, err := s.targetsFor(w, hotspots, allReduce)
	if s.Plan.SearchesVariables() {
		return slices.DeleteFunc(all, func(t runner.Target) bool { return !t.Collective.Tunable() }), nil
	}
	return all, err
}

// targetsForVariables covers more of a workload, since a variable can slow any call.
func (s *Session) targetsForVariables(w *workload.Workload) ([]runner.Target, error) {
	const share = 0.99
	var hotspots []workload.Hotspot
	if w != nil {
		hotspots = w.DominantWhere(share, func(k workload.Key) bool { return k.Ranks != 1 && k.Bypass == "" })
	}
	usual := allReduce
	if s.Plan.IsBuiltIn() { // which measures them all in one launch
		usual = []nccl.Collective{nccl.AllReduce, nccl.AllGather, nccl.ReduceScatter, nccl.AllToAll, nccl.SendRecv}
	}
	return s.targetsFor(w, hotspots, usual)
}

var allReduce = []nccl.Collective{nccl.AllReduce}

// targetsFor takes the usual collectives if neither the plan nor a workload names any.
func (s *Session) targetsFor(
	w *workload.Workload, hotspots []workload.Hotspot, usual []nccl.Collective,
) (all []runner.Target, err error) {
	if s.Plan.Job.Sweep {
		return []runner.Target{s.Plan.JobTarget()}, nil
	}
	wanted := s.plannedTargets(usual)
	nothing := diag.Problem{Cause: "the plan has nothing that can be tuned"}
	if w != nil {
		wanted = s.workloadTargets(w, hotspots)
		nothing.Cause = "the workload has nothing that this plan can tune"
		nothing.Cure = "see `nccltune workload` for what it holds, and give --shapes if it does not say"
	}
	if share := shareOfSends(w); share > 0 && !s.Plan.SearchesVariables() {
		addVariables := "add --variables for the " + diag.Percent(share) + " of its time that only they can reach"
		nothing.Cure = addVariables + "; or " + nothing.Cure
	}
	for _, target := range wanted {
		if s.sendsAnything(target) {
			all = append(all, target)
			continue
		}
		least := nccl.FormatSize(s.Plan.LeastSize(target))
		cause := fmt.Sprintf("%s is not tuned: nccl-tests sends nothing below %s", target, least)
		s.warnOnce(diag.Problem{Cause: cause, Cure: "give larger --sizes, or use --job-sweep"})
	}
	if len(all) == 0 {
		return nil, nothing
	}
	return all, nil
}

// warnOnce is for what the targets of both rules and variables can run into.
func (s *Session) warnOnce(p diag.Problem) {
	if !slices.Contains(s.warned, p) {
		s.warned = append(s.warned, p)
		s.Warn(p)
	}
}

func (s *Session) sendsAnything(t runner.Target) bool {
	return s.Plan.IsBuiltIn() || slices.Max(t.Sizes()) >= s.Plan.LeastSize(t)
}

func (s *Session) plannedTargets(usual []nccl.Collective) (all []runner.Target) {
	collectives := s.Plan.Collectives
	if len(collectives) == 0 {
		collectives = usual
	}
	for _, hosts := range s.Plan.Shapes {
		for _, c := range collectives {
			all = append(all, s.Plan.Target(hosts, c))
		}
	}
	return all
}

// workloadTargets takes the longest calls first, so each target's sizes run
// through its most important one where the smallest lets them.
func (s *Session) workloadTargets(w *workload.Workload, hotspots []workload.Hotspot) (all []runner.Target) {
	for _, hot := range hotspots {
		for _, c := range runner.BenchmarksFor(hot.Collective, hot.Ranks) {
			if len(s.Plan.Collectives) > 0 && !slices.Contains(s.Plan.Collectives, c) || hot.Bytes == 0 {
				continue
			}
			for _, hosts := range s.shapesForCalls(w, hot.Key) {
				target := s.Plan.Target(hosts, c)
				target.Datatype = s.datatypeOf(w, c, hot.Ranks)
				all = s.include(all, target, hot.Bytes)
			}
		}
	}
	return all
}

// include adds a target, or widens the one that there is. The plan's sizes, if it has any, stand.
func (s *Session) include(all []runner.Target, target runner.Target, bytes uint64) []runner.Target {
	learnsSizes := s.Plan.Sizes == rules.Range{}
	if learnsSizes {
		target.First = bytes
		target.Last = bytes
	}
	isSame := func(t runner.Target) bool { return t.Hosts == target.Hosts && t.Collective == target.Collective }
	i := slices.IndexFunc(all, isSame)
	if i < 0 {
		return append(all, target)
	}
	if learnsSizes {
		all[i].Include(bytes)
	}
	return all
}

// datatypeOf is that of a workload's longest calls of some kind, or empty for the
// plan's. nccl-tests keeps to the plan's, which its journals were measured with.
func (s *Session) datatypeOf(w *workload.Workload, c nccl.Collective, ranks int) string {
	if w == nil || s.Plan.DatatypeGiven || !s.Plan.IsBuiltIn() {
		return ""
	}
	for _, g := range w.Groups {
		datatype, err := benchfile.ParseDatatype(g.Datatype)
		if g.Collective == c && (g.Ranks == ranks || s.Plan.Split != "") && g.Tunable() && err == nil {
			return datatype.String()
		}
	}
	return ""
}

// shapesForCalls takes the user's word for more hosts than a workload shows: a
// log, or the recording of one host, does not tell how many make an NVLink domain.
func (s *Session) shapesForCalls(w *workload.Workload, key workload.Key) []runner.Hosts {
	hosts := cmp.Or(recordedHosts(w, key.Nodes, key.Ranks), key.Nodes)
	if shapes := s.shapesFor(hosts, key.Ranks); len(shapes) > 0 {
		return shapes
	}
	for _, shape := range s.Plan.Shapes {
		if shape.Ranks() == key.Ranks && shape.Count > hosts {
			cause := fmt.Sprintf("the workload's %s is tuned on %s, which is right only if NVLink joins hosts",
				key, shape)
			s.warnOnce(diag.Problem{Cause: cause})
			return []runner.Hosts{shape}
		}
	}
	cause := "the workload's " + key.String() + " is not tuned"
	s.warnOnce(diag.Problem{Cause: cause, Cure: "add its shape to the plan"})
	return nil
}

// recordedHosts is how many hosts a workload shows a communicator to span, or 0.
// On multi-node NVLink that is more than its nodes.
func recordedHosts(w *workload.Workload, nodes, ranks int) (hosts int) {
	if w == nil {
		return 0
	}
	for _, g := range w.Groups {
		if g.Nodes == nodes && g.Ranks == ranks {
			hosts = max(hosts, g.Hosts)
		}
	}
	return hosts
}

// shapesFor lists the launches that stand for a communicator, whose numbers are
// 0 if unknown. With a split, their shapes are not the communicator's, and the
// user's word counts.
func (s *Session) shapesFor(hosts, ranks int) []runner.Hosts {
	if len(s.Plan.Shapes) == 0 && hosts > 0 && ranks > 1 && ranks%hosts == 0 {
		return []runner.Hosts{{Count: hosts, GPUs: ranks / hosts}}
	}
	return slices.DeleteFunc(slices.Clone(s.Plan.Shapes), func(h runner.Hosts) bool {
		return s.Plan.Split == "" && (hosts > 0 && hosts != h.Count || ranks > 0 && ranks != h.Ranks())
	})
}
