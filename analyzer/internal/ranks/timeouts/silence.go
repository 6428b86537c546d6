package timeouts

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/errlog"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

const idleAdvice = "Look at what the process was doing, such as loading data, saving a checkpoint, compiling, " +
	"or exiting early."

// notIssued finds the ranks whose own counters show that they never issued the
// collective in which the default group timed out, and that wait in no other group.
func (j *job) notIssued() []finding.Finding {
	i := slices.IndexFunc(j.meetings, func(m *meeting) bool { return m.usual().Group.IsDefault() })
	if i < 0 || !j.meetings[i].usual().isCollective() {
		return nil
	}
	w := j.meetings[i].usual()
	idle := slices.DeleteFunc(j.heard.Without(j.waiting), func(rank int) bool {
		p := j.processes[rank]
		return p == nil || p.progress == nil || p.progress.Enqueued >= w.Seq
	})
	// Where other groups are stuck too, some of these may be waiting in one with time left.
	if len(idle) == 0 || len(j.meetings) > 1 && len(idle) > len(j.waiting) {
		return nil
	}
	f := j.missing(j.meetings[i], idle)
	f.Summary = fmt.Sprintf("%s never joined %s.", idle.Title(), w.place())
	if len(idle) > len(j.waiting) {
		f.Details = append(f.Details, fmt.Sprintf("They are most of the group, so the fault may instead be that %s "+
			"issued a collective alone.", j.waiting))
		f.Victims = nil
	}
	return []finding.Finding{f}
}

// silentRanks blames the few ranks that neither timed out nor failed, where many did time out.
func (j *job) silentRanks() []finding.Finding {
	if j.Folded || j.unplaced != nil {
		return nil
	}
	silent := j.silent()
	// Those that a group is known to lack come first. Any others may not be its members.
	var fullest *meeting
	var awaited rankset.Set
	for _, m := range j.meetings {
		lacks := silent
		if !m.isWorld {
			lacks = m.members.Intersect(silent)
		}
		switch w := m.usual(); {
		case w.Group.IsDefault() && w.isCollective():
			lacks = lacks.Without(j.finishedInDefaultGroup(w.Seq))
		case !w.isCollective() && len(lacks) < len(silent): // a transfer waits for one peer, which may be any of them
			lacks = nil
		}
		if fullest == nil && len(lacks) > 0 {
			fullest = m
		}
		awaited = append(awaited, lacks...)
	}
	culprits := rankset.Of(awaited...)
	allHeard := len(culprits.Without(j.heard)) == 0
	isSupported := isFew(culprits, j.waiting) || allHeard && len(culprits) <= len(j.waiting)
	if fullest == nil {
		fullest = j.meetings[0]
		culprits = silent
		mayLackOne := slices.ContainsFunc(j.meetings, func(m *meeting) bool { return m.statedSize() != len(m.at) })
		isSupported = !fullest.usual().Group.IsDefault() && mayLackOne && isFew(culprits, j.waiting)
	}
	if len(culprits) == 0 || !isSupported {
		return nil
	}
	f := j.missing(fullest, culprits)
	f.Summary = fmt.Sprintf("%s %s silent, while %s timed out in %s.",
		culprits.Title(), culprits.Agree("is", "are"), fullest.at, fullest.usual().place())
	if len(culprits.Without(j.heard)) > 0 {
		f.Details = append(f.Details, "This takes the log to be whole: a rank whose lines were cut out looks the same.")
	}
	return []finding.Finding{f}
}

// isFew reports whether so many ranks can be singled out among those that timed out. The
// launcher stops all ranks when the first ends, and some have not reported by then.
func isFew(silent, waiting rankset.Set) bool {
	return len(silent) == 1 && len(waiting) > 1 || 3*len(silent) <= len(waiting)
}

// silent are the ranks that show no sign of waiting, though their output would be here.
func (j *job) silent() rankset.Set { return j.world.Without(j.waiting).Without(j.leftOut()) }

// leftOut are the ranks of which there is no line, and that may be a whole host, a whole file or the end of one.
func (j *job) leftOut() rankset.Set {
	unheard := j.world.Without(j.heard)
	if j.Cut || j.HostSize == 1 {
		return unheard
	}
	return wholeHosts(unheard, j.HostSize)
}

// wholeHosts keeps the stretches of consecutive ranks that could fill a host of some size from two up.
func wholeHosts(ranks rankset.Set, leastSize int) (kept rankset.Set) {
	for len(ranks) > 0 {
		n := 1
		for n < len(ranks) && ranks[n] == ranks[0]+n {
			n++
		}
		isAcrossHosts := n == 2 && ranks[0]%2 == 1 // no host of two ranks begins at an odd one
		if n >= leastSize && !isAcrossHosts {
			kept = append(kept, ranks[:n]...)
		}
		ranks = ranks[n:]
	}
	return kept
}

func (j *job) missing(m *meeting, culprits rankset.Set) finding.Finding {
	f := findingAt(finding.MissingRank, m.usual())
	f.Ranks = culprits
	f.Victims = j.waiting
	f.Sides = slices.Concat(j.sidesOf(j.waiting), j.sidesOf(culprits))
	f.Sides[0].Majority = 2*len(f.Sides[0].Ranks) > len(j.waiting)+len(culprits)
	f.Details = []string{idleAdvice}
	return f
}

// endOfWaits is for timeouts that single out no rank by themselves.
func (j *job) endOfWaits() finding.Finding {
	for _, m := range j.meetings {
		awaited := j.awaited(m)
		isElsewhere := func(rank int) bool { return j.processes[rank] != nil && j.processes[rank].wait != nil }
		waitsForOthers := slices.ContainsFunc(awaited, isElsewhere) || m.strangers > 0 && len(j.meetings) > 1
		if !waitsForOthers {
			return j.stuck(m)
		}
	}
	inTransfer := func(m *meeting) bool { return !m.usual().isCollective() || m.usual().Group.Name == "" }
	if len(j.world.Without(j.waiting)) > 0 || slices.ContainsFunc(j.meetings, inTransfer) {
		return j.stuck(j.meetings[0])
	}
	return j.deadlock()
}

// awaited are the members of a group that did not time out in it.
func (j *job) awaited(m *meeting) rankset.Set {
	if m.isWorld {
		return j.world.Without(m.at)
	}
	return m.members.Without(m.at)
}

// stuck says what keeps the evidence from naming a rank.
func (j *job) stuck(m *meeting) finding.Finding {
	w := m.usual()
	f := findingAt(finding.Stalled, w)
	f.Sides = j.sidesOf(j.world)
	f.Summary = fmt.Sprintf("%s timed out in %s", m.at.Title(), w.place())
	absent := j.leftOut()
	silent := j.silent()
	switch {
	case j.ambiguous || j.unplaced != nil || j.Folded:
		f.Summary += ", and the lines do not show what every other rank did."
	case len(absent) > 0:
		f.Kind = finding.MissingDump
		f.Summary += fmt.Sprintf(", and there is no output of %s.", absent)
		f.Details = []string{"Nobody can be singled out until the standard error of every host is here. " +
			"If there is none, look at whether that host or process died."}
		if j.HostSize == 1 && len(silent) == 0 && isFew(absent, j.waiting) && wholeHosts(absent, 2) == nil {
			f.Ranks = absent
			f.Victims = j.waiting
			f.Details = []string{"Every other rank has a file, and waits. Unless a file was not copied here, " +
				"the process was silent or died."}
		}
	case len(silent) > 0:
		f.Summary += fmt.Sprintf(", and %s did not.", silent)
		f.Details = []string{fmt.Sprintf("That singles nobody out: the others may have been stopped before their own "+
			"timeouts, their lines may be missing, or %s may have issued a collective alone.", m.at)}
	default:
		f.Summary += ", and no rank here is silent, behind or different."
		f.Details = j.allStuckAdvice(w)
	}
	return f
}

func (j *job) allStuckAdvice(w *wait) (lines []string) {
	if j.World < len(j.world) && j.meetings[0].statedSize() < len(j.world) {
		lines = append(lines, fmt.Sprintf("The lines do not give the job's size. If it has ranks above %d, "+
			"they are silent or their output is missing: look there first.", len(j.world)-1))
	}
	if flightrec.HasRoot(w.operation()) {
		lines = append(lines, finding.RootAdvice)
	}
	if w.Op == errlog.OpGloo || w.Op == errlog.OpSetup {
		return append(lines, "If every rank is here, suspect the network, or calls that differ between ranks.")
	}
	return append(lines, "If every rank is here, suspect the network, a device, or dtypes that differ: "+
		"look at NCCL_DEBUG=WARN output and the hosts' kernel logs.")
}

// deadlock blames those that the fullest group waits for, if it has most of its members.
func (j *job) deadlock() finding.Finding {
	m := j.meetings[0]
	f := findingAt(finding.Deadlock, m.usual())
	f.Sides = j.sidesOf(j.waiting)
	f.Summary = fmt.Sprintf("%s wait for each other in different groups, and no majority says who is wrong.",
		j.waiting.Title())
	f.Details = []string{finding.OrderAdvice}
	elsewhere := j.awaited(m)
	if len(elsewhere) == 0 || len(m.at) <= len(elsewhere) || len(m.at) == len(j.meetings[1].at) {
		return f
	}
	if odd := j.processes[elsewhere[0]].wait; odd != nil {
		f.Ranks = elsewhere
		f.Victims = j.waiting.Without(elsewhere)
		f.Summary = fmt.Sprintf("%s went to %s, and never came to %s, so the ranks wait for each other.",
			elsewhere.Title(), odd.place(), m.usual().place())
	}
	return f
}
