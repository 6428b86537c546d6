// Package hang finds in Flight Recorder dumps why a job stopped.
//
// A hang spreads until every rank is stuck, so being stuck proves nothing.
// Each rank is placed at its oldest unfinished operation, where it waits for
// the members that have not come. Those waits are followed, across groups,
// until they end: at a rank that is in no collective, at one whose device fell
// out of step, at one that left no dump, in a cycle, or in a collective that
// everybody joined. Only such an end is reported, and only once.
//
// Apart from that, members must call each collective alike. The first that
// they do not is reported whether or not it hung, and the majority decides.
package hang

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Result is what the dumps of one job show.
type Result struct {
	Findings []finding.Finding
	Checks   []finding.Check
	States   []finding.Side // where each rank is
	Stops    map[int]int64  // by rank, the record of its oldest unfinished operation
	Absent   rankset.Set    // ranks of the job that have no dump
}

// Analyze takes at most one dump for each rank, and other ranks that are
// known to exist.
func Analyze(dumps []*flightrec.Dump, others rankset.Set) Result {
	if len(dumps) == 0 {
		return Result{}
	}
	j := newJob(dumps, others)
	pairs := j.pairTransfers()
	ws := newWaits(j, pairs)
	mismatches := j.firstMismatches(pairs)
	causes := slices.DeleteFunc(ws.causes(), func(c cause) bool {
		for _, m := range slices.Backward(mismatches) { // the latest is the nearest
			if m.absorb(c) {
				return true
			}
		}
		return false
	})

	result := Result{Absent: j.world.Without(j.ranks), Stops: map[int]int64{}}
	for rank, head := range ws.heads {
		result.Stops[rank] = head.entries[0].Record
	}
	var best certainty
	for _, m := range mismatches {
		if len(m.Victims) > 0 {
			best = proven
		}
		m.Victims = m.Victims.Without(m.suspects())
		result.Findings = append(result.Findings, m.Finding)
	}
	for _, c := range causes {
		best = max(best, c.certainty)
	}
	reported := map[string]int{}
	suspects := map[string]rankset.Set{}
	for _, c := range causes {
		key := string(c.Kind) + c.Ranks.Key()
		suspects[key] = suspects[key].Union(c.suspects)
		c.Victims = c.Victims.Without(suspects[key])
		switch i, ok := reported[key]; {
		case c.certainty < best:
		case ok && (len(c.Ranks) > 0 || c.Kind == finding.MissingDump):
			result.Findings[i].Victims = result.Findings[i].Victims.Union(c.Victims)
		default:
			reported[key] = len(result.Findings)
			result.Findings = append(result.Findings, c.Finding)
		}
	}
	var states finding.Vote
	for _, rank := range j.world {
		states.Cast(rank, ws.state(rank))
	}
	result.States = states.Sides()
	slices.SortFunc(result.States, func(a, b finding.Side) int { return a.Ranks[0] - b.Ranks[0] })
	result.Checks = ws.checks(len(mismatches) > 0)
	return result
}

// absorb takes over a cause that follows from m: a rank that skipped a
// collective ends one short, and one that added a collective ends alone.
func (m *mismatch) absorb(c cause) bool {
	involved := c.Ranks
	suspects := m.suspects()
	if m.onlyShapesDiffer() && len(involved.Intersect(suspects)) == 0 {
		return false
	}
	if len(involved) == 0 {
		involved = c.at
	}
	here := c.Group == m.Group && c.Sequence == m.Sequence
	unrelated := len(involved.Intersect(suspects)) == 0 && len(c.at.Without(suspects)) > 0
	if unrelated && (!here || c.Kind != finding.Stalled) {
		return false
	}
	m.Victims = m.Victims.Union(c.Victims).Without(m.Ranks)
	if !here {
		m.Details = append(m.Details, "Later, and probably as a result: "+c.Summary)
	}
	return true
}

func (ws *waits) state(rank int) string {
	p := ws.processes[rank]
	w := ws.of[rank]
	switch {
	case p == nil:
		return "no dump"
	case ws.stalled[rank] != nil:
		return "stuck at " + cmp.Or(ws.shownStall[rank], ws.stalled[rank][0]).place()
	case w != nil && len(w.awaited)+len(w.absent) > 0 && !w.ops[0].transfer:
		return fmt.Sprintf("waiting in %s, for %s", ws.heads[rank].place(), w.awaited.Union(w.absent))
	case w != nil:
		return "waiting in " + ws.heads[rank].place()
	case len(p.ops) > 0:
		return "idle after " + p.ops[len(p.ops)-1].place()
	case p.Whole():
		return "idle, with no collective recorded"
	}
	return "idle, with no collective unfinished"
}

func (ws *waits) checks(mismatched bool) []finding.Check {
	var recorded, compared int
	var lagging rankset.Set
	for _, p := range ws.processes {
		recorded += len(p.Entries) + len(p.Status)
	}
	for _, g := range ws.groups {
		top := int64(0)
		lanes := ws.lanesOf(g)
		for _, l := range lanes {
			top = max(top, l.issued)
		}
		compared += countShared(lanes)
		lagging = lagging.Union(slices.DeleteFunc(slices.Clone(g.members), func(rank int) bool {
			p := ws.processes[rank]
			return p == nil || p.lanes[g] == nil || p.lanes[g].issued == top
		}))
	}
	calls := finding.Check{
		Name:    "collective calls",
		Outcome: finding.Agree,
		Detail:  diag.Count(compared, "collective") + " compared by operation, size and dtype",
	}
	progress := finding.Check{Name: "collective progress", Outcome: finding.Agree, Detail: "no rank is waiting"}
	switch {
	case mismatched:
		calls.Outcome = finding.Differ
	case compared == 0:
		calls.Outcome = finding.NoData
		calls.Detail = "no collective is in two dumps"
	}
	switch stuck := len(ws.of) + len(ws.stalled); {
	case recorded == 0:
		progress.Outcome = finding.NoData
		progress.Detail = "the dumps have no entries; set TORCH_FR_BUFFER_SIZE=2000 before the job starts"
	case len(ws.of) > 0 || len(ws.shownStall) > 0:
		progress.Outcome = finding.Differ
		progress.Detail = fmt.Sprintf("unfinished operations on %d of %s", stuck, diag.Count(len(ws.ranks), "rank"))
	case len(lagging) > 0:
		progress.Detail += fmt.Sprintf("; %s recorded fewer collectives, so the dumps were taken at different times",
			lagging)
	}
	return []finding.Check{calls, progress}
}

// countShared counts the collectives that are in two lanes or more.
func countShared(lanes []*lane) (shared int) {
	holders := map[int64]int{}
	spans := map[[2]int64]int{} // of the lanes that skip no number
	for _, l := range lanes {
		if n := len(l.collectives); n > 0 && l.collectives[n-1].seq-l.collectives[0].seq == int64(n-1) {
			span := [2]int64{l.collectives[0].seq, int64(n)}
			spans[span]++
			if spans[span] > 2 {
				continue
			}
		}
		for _, o := range l.collectives {
			holders[o.seq]++
			shared += oneIf(holders[o.seq] == 2)
		}
	}
	return shared
}
