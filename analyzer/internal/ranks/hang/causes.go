package hang

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// certainty orders causes. One explains the hang only if none is more certain:
// a rank without a dump, say, may have been a victim like the rest.
type certainty int

const (
	stuckTransfer certainty = iota
	lostDump
	stuckCollective
	proven
)

// A cause is a place where following the waits ends.
type cause struct {
	finding.Finding
	certainty certainty
	at        rankset.Set // the ranks that wait right there
	suspects  rankset.Set // may be at fault though they are not blamed, and so are no victims
}

func findingAt(kind finding.Kind, o *op) finding.Finding {
	return finding.Finding{
		Kind: kind, Group: o.group.name, Sequence: o.seq, Operation: o.name(), Frame: o.caller(),
	}
}

func (ws *waits) causes() []cause {
	var idle, absent rankset.Set
	var causes []cause
	for _, rank := range slices.Sorted(maps.Keys(ws.forRank)) {
		if ws.processes[rank] != nil && ws.heads[rank] == nil {
			idle = append(idle, rank)
		}
	}
	for _, w := range ws.all {
		switch {
		case len(w.awaited) > 0:
		case len(w.absent) > 0:
			absent = absent.Union(w.absent)
		default:
			causes = append(causes, ws.stuck(w))
		}
	}
	for _, cycle := range ws.cycles() {
		// A recv that is posted early looks like a wait, so a missing rank is the likelier cause.
		var lost rankset.Set
		for _, w := range cycle {
			lost = lost.Union(w.absent)
		}
		if len(lost) > 0 && slices.ContainsFunc(cycle, func(w *wait) bool { return w.ops[0].transfer }) {
			absent = absent.Union(lost)
		} else {
			causes = append(causes, ws.deadlock(cycle))
		}
	}
	return slices.Concat(ws.stalls(), ws.cover(idle, ws.neverJoined), causes, ws.lostDumps(absent))
}

// lostDumps makes one cause of all the ranks with no dump at which waits end.
// They have mostly gone together, with their host.
func (ws *waits) lostDumps(absent rankset.Set) []cause {
	each := ws.cover(absent, ws.leftNoDump)
	if len(each) < 2 {
		return each
	}
	all := each[0]
	all.Summary = fmt.Sprintf("%s left no dump, and the waits of the others end at them.", absent.Title())
	all.Sides = []finding.Side{{Ranks: absent, Value: "no dump"}}
	for _, c := range each {
		all.Ranks = all.Ranks.Union(c.Ranks)
		all.Victims = all.Victims.Union(c.Victims)
		all.at = all.at.Union(c.at)
		c.Sides[0].Majority = false
		all.Sides = append(all.Sides, c.Sides[0])
	}
	return []cause{all}
}

// cover explains the ranks with as few waits as it can, the earliest first.
func (ws *waits) cover(ranks rankset.Set, explain func(*wait, rankset.Set) cause) (causes []cause) {
	byAge := slices.Clone(ws.all)
	slices.SortStableFunc(byAge, func(a, b *wait) int {
		return cmp.Or(oneIf(a.ops[0].transfer)-oneIf(b.ops[0].transfer), cmp.Compare(earliest(a.ops), earliest(b.ops)))
	})
	for len(ranks) > 0 {
		var best *wait
		var covered rankset.Set
		for _, w := range byAge {
			if here := slices.Concat(w.awaited.Intersect(ranks), w.absent.Intersect(ranks)); len(here) > len(covered) {
				best = w
				covered = here
			}
		}
		causes = append(causes, explain(best, covered))
		ranks = ranks.Without(covered)
	}
	return causes
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (w *wait) side() finding.Side {
	return finding.Side{Ranks: w.at, Value: "waiting in " + w.ops[0].place(), Context: w.ops[0].stack()}
}

func (ws *waits) newCause(kind finding.Kind, c certainty, w *wait, culprits rankset.Set) cause {
	f := findingAt(kind, w.ops[0])
	f.Ranks = culprits
	f.Sides = []finding.Side{w.side()}
	f.Victims = w.at.Union(ws.behind(w.at.Union(culprits))).Without(culprits)
	if len(culprits) > 0 {
		f.Sides[0].Majority = len(w.at) > len(culprits)
	}
	return cause{Finding: f, certainty: c, at: w.at}
}

func (ws *waits) neverJoined(w *wait, culprits rankset.Set) cause {
	c := ws.newCause(finding.MissingRank, proven, w, culprits)
	c.Summary = fmt.Sprintf("%s never joined %s.", culprits.Title(), w.ops[0].place())
	if o := w.ops[0]; o.transfer {
		c.Summary = fmt.Sprintf("%s never answered rank %d's %s.", culprits.Title(), o.rank, o.place())
	}
	c.Details = []string{culprits.Agree("It is", "They are") + " in no other collective: " +
		"look at what the process was doing, such as loading data, compiling, holding the GIL, or exiting early."}
	if w.ops[0].entries[0].Backend == "gloo" && len(culprits) > 1 {
		c.Details = append(c.Details,
			"Gloo records no send or recv, so some of them may be waiting in one for another.")
	}
	if !w.ops[0].transfer && len(culprits) > len(w.at) && len(culprits) == len(w.awaited) {
		c.Details = append(c.Details, fmt.Sprintf("They are most of the group, "+
			"so the fault may instead be that %s issued a collective alone.", w.at))
		c.suspects = w.at
	}
	var last finding.Vote
	for _, rank := range culprits {
		last.Cast(rank, ws.state(rank))
	}
	for _, side := range last.Sides() {
		if ops := ws.processes[side.Ranks[0]].ops; len(ops) > 0 {
			side.Context = ops[len(ops)-1].stack()
		}
		side.Majority = false
		c.Sides = append(c.Sides, side)
	}
	return c
}

func (ws *waits) leftNoDump(w *wait, absent rankset.Set) cause {
	culprits := absent
	if 2*len(ws.ranks) < len(ws.world) {
		culprits = nil
	}
	c := ws.newCause(finding.MissingDump, lostDump, w, culprits)
	c.Sides = append(c.Sides, finding.Side{Ranks: absent, Value: "no dump"})
	c.Summary = fmt.Sprintf("%s left no dump, and every other party is waiting in %s.",
		absent.Title(), w.ops[0].place())
	c.Details = []string{"A process that crashed or was killed writes no dump: " +
		"look at its error output and its host's kernel log."}
	if culprits == nil {
		c.Details = []string{"Most ranks have no dump, so nobody can be singled out: " +
			"gather the dumps of every host into one folder."}
	}
	return c
}

// stuck explains a wait to which everybody has come.
func (ws *waits) stuck(w *wait) cause {
	first := w.ops[0]
	if first.group.inferred {
		// A member that has never used the group cannot be seen to belong to it.
		idle := slices.DeleteFunc(ws.ranks.Without(first.group.members), func(rank int) bool {
			return ws.heads[rank] != nil
		})
		if len(idle) > 0 && first.seq == 1 {
			c := ws.neverJoined(w, idle)
			c.certainty = stuckCollective
			c.Details = append(c.Details,
				"The dumps do not list the members of this group, so these are the ranks that are idle.")
			return c
		}
		if absent := ws.world.Without(ws.ranks); len(absent) > 0 {
			return ws.leftNoDump(w, absent)
		}
	}
	if late := ws.latecomers(w.ops); len(late) > 0 {
		return ws.cameLate(w, late)
	}
	queued := ranksOf(slices.DeleteFunc(slices.Clone(w.ops), func(o *op) bool { return o.started }))
	if len(queued) > 0 && len(queued) < len(w.at) {
		c := ws.newCause(finding.Stalled, proven, w, queued)
		c.Summary = fmt.Sprintf("%s issued %s, but never started it on the device.", queued.Title(), first.place())
		c.Details = []string{"The device is busy with earlier work or has failed: " +
			"look for a kernel that never ends, and for Xid errors in the kernel log."}
		c.Sides = []finding.Side{
			{
				Ranks: w.at.Without(queued), Majority: 2*len(queued) < len(w.at),
				Value: "started " + first.String(), Context: first.stack(),
			},
			{Ranks: queued, Value: "only scheduled it"},
		}
		return c
	}
	c := ws.newCause(finding.Stalled, stuckCollective, w, nil)
	c.Summary = fmt.Sprintf("%s %s stuck in %s, though no party is missing and none differs.",
		w.at.Title(), w.at.Agree("is", "are"), first.place())
	c.Details = first.stuckAdvice()
	if len(queued) > 0 && reportsState(first.entries[0].Call) {
		c.Details = append(c.Details, "With TORCH_NCCL_ENABLE_TIMING=1, dumps also show which devices started it.")
	}
	if first.transfer {
		c.certainty = stuckTransfer
		return c
	}
	if done := ws.meeting(first).finished; len(done) > 0 {
		c.Sides = append(c.Sides, finding.Side{Ranks: done, Value: "finished it"})
	}
	if m := ws.compare(w.ops); m != nil { // one that follows an earlier mismatch
		c.Summary = m.Summary
	}
	return c
}

func (ws *waits) cameLate(w *wait, late []*op) cause {
	culprits := ranksOf(late)
	first := w.ops[0]
	c := ws.newCause(finding.MissingRank, proven, w, culprits)
	delay := time.Duration(earliest(late) - earliest(w.ops)).Round(time.Second)
	c.Summary = fmt.Sprintf("%s joined %s only after %s, when the timeout of %s had passed.",
		culprits.Title(), first.place(), delay, first.entries[0].Timeout)
	c.Details = []string{"Look at what the process did before this call, " +
		"such as saving a checkpoint, evaluating or compiling."}
	c.Sides[0].Ranks = w.at.Without(culprits)
	c.Sides[0].Majority = len(w.at) > 2*len(culprits)
	c.Sides = append(c.Sides,
		finding.Side{Ranks: culprits, Value: fmt.Sprintf("issued it %s later", delay), Context: late[0].stack()})
	c.Frame = late[0].caller()
	return c
}

// stalls reports the stalled ranks at the earliest collective that they share.
func (ws *waits) stalls() (causes []cause) {
	type place struct {
		group *group
		seq   int64
		rank  int // tells transfers apart
	}
	placeOf := func(o *op) place { return place{o.group, o.seq, oneIf(o.transfer) * (o.rank + 1)} }
	// Gloo retires an entry a moment after it ends, so a dump can catch a healthy rank in between.
	left := slices.DeleteFunc(rankset.Of(slices.Collect(maps.Keys(ws.stalled))...), func(rank int) bool {
		return len(ws.forRank[rank]) == 0 && !reportsState(ws.heads[rank].entries[0].Call)
	})
	for len(left) > 0 {
		sharing := map[place]rankset.Set{}
		for _, rank := range left {
			for _, o := range ws.stalled[rank] {
				sharing[placeOf(o)] = append(sharing[placeOf(o)], rank)
			}
		}
		best := slices.MaxFunc(ws.stalled[left[0]], func(a, b *op) int {
			return len(sharing[placeOf(a)]) - len(sharing[placeOf(b)])
		})
		culprits := rankset.Of(sharing[placeOf(best)]...)
		causes = append(causes, ws.stall(best, culprits))
		for _, rank := range culprits.Intersect(left) {
			ws.shownStall[rank] = best
		}
		left = left.Without(culprits)
	}
	return causes
}

func (ws *waits) stall(o *op, culprits rankset.Set) cause {
	f := findingAt(finding.Stalled, o)
	f.Ranks = culprits
	f.Victims = ws.behind(culprits)
	f.Summary = fmt.Sprintf("%s %s stuck at %s, which the other parties have finished.",
		culprits.Title(), culprits.Agree("is", "are"), o.place())
	f.Details = o.stallAdvice()
	if !o.transfer {
		var ahead finding.Vote
		for _, rank := range ws.meeting(o).finished {
			ahead.Cast(rank, ws.processes[rank].progress(o.group))
		}
		f.Sides = ahead.Sides()
		f.Sides[0].Majority = len(f.Sides[0].Ranks) > len(culprits)
	}
	f.Sides = append(f.Sides,
		finding.Side{Ranks: culprits, Value: fmt.Sprintf("at sequence %d, %s", o.seq, o.name()), Context: o.stack()})
	c := cause{Finding: f, certainty: proven, at: culprits}
	if o.hasRoot() {
		c.suspects = o.group.members
	}
	return c
}

func (p *process) progress(g *group) string {
	if l := p.lanes[g]; l != nil {
		if i := slices.IndexFunc(l.collectives, func(o *op) bool { return !o.finished }); i >= 0 {
			next := l.collectives[i]
			return fmt.Sprintf("finished it; next in this group is sequence %d, %s", next.seq, next.name())
		}
	}
	return "finished it, and has nothing unfinished in this group"
}
