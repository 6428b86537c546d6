package timeouts

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/errlog"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

const unknown = errlog.Unknown

// A job is the events of a run, by rank and by collective.
type job struct {
	errlog.Run
	processes map[int]*process
	meetings  []*meeting // the fullest first

	world   rankset.Set // known to exist
	heard   rankset.Set // have output here
	waiting rankset.Set // are known to have waited for another

	// positional means that numbers within a group stand for ranks, and
	// ambiguous that they are known not to be the ranks.
	positional, ambiguous bool
	// unplaced is a timeout of which nothing tells the rank.
	unplaced *errlog.Event
}

// A process is what one rank said.
type process struct {
	waits    []*wait
	wait     *wait            // the oldest, behind which the others only queue
	progress *errlog.Progress // in the default group
	reported bool             // a signal names it as a rank that timed out
	lostPeer *errlog.Event
	exit     *errlog.Event
	failure  *errlog.Event // set once it is known to be a cause
}

// A wait is one operation of one rank, from all the lines that tell of it.
type wait struct{ errlog.Event }

func newJob(run errlog.Run) *job {
	j := &job{Run: run, processes: map[int]*process{}}
	var unranked []*errlog.Event
	for i := range run.Events {
		if e := &run.Events[i]; e.Rank != unknown {
			j.add(e, e.Rank)
		} else if e.Kind == errlog.Timeout {
			unranked = append(unranked, e)
		}
	}
	j.place(unranked)
	j.waitByCounters()
	var waiting []int
	for rank, p := range j.processes {
		p.chooseWait()
		if p.isWaiting() {
			waiting = append(waiting, rank)
		}
	}
	j.waiting = rankset.Of(waiting...)
	j.heard = run.Heard.Union(slices.Collect(maps.Keys(j.processes)))
	j.meetings = j.findMeetings()
	highest := run.World - 1
	if len(j.heard) > 0 {
		highest = max(highest, j.heard[len(j.heard)-1])
	}
	for _, m := range j.meetings {
		highest = max(highest, m.members[len(m.members)-1])
	}
	j.world = rankset.Through(highest)
	return j
}

func (j *job) process(rank int) *process {
	if j.processes[rank] == nil {
		j.processes[rank] = &process{}
	}
	return j.processes[rank]
}

func (j *job) add(e *errlog.Event, rank int) {
	p := j.process(rank)
	switch e.Kind {
	case errlog.Timeout:
		p.addWait(e, rank)
	case errlog.Signal:
		if e.Enqueued != unknown && (e.Group.IsDefault() || e.Group.Name == "") {
			p.progress = &e.Progress
		}
		if e.From != unknown {
			j.process(e.From).reported = true
		}
	case errlog.Failure:
		if e.Cause == errlog.PeerGone {
			p.lostPeer = cmp.Or(p.lostPeer, e)
		}
	case errlog.Exit:
		p.exit = e
	default:
	}
}

// addWait completes the wait that e tells of, or begins one.
func (p *process) addWait(e *errlog.Event, rank int) {
	const recent = 16 // old releases report every queued operation
	for _, w := range slices.Backward(p.waits[max(0, len(p.waits)-recent):]) {
		if agree(w.Seq, e.Seq, unknown) && agree(w.Op, e.Op, "") && agree(w.Group.Name, e.Group.Name, "") {
			w.complete(e)
			return
		}
	}
	w := &wait{*e}
	w.Rank = rank
	p.waits = append(p.waits, w)
}

func agree[T comparable](a, b, unknown T) bool { return a == b || a == unknown || b == unknown }

func (w *wait) complete(e *errlog.Event) {
	if e.Group.Name != "" || w.Position == unknown {
		w.Position = e.Position
	}
	w.Group = cmp.Or(w.Group, e.Group)
	w.Op = cmp.Or(w.Op, e.Op)
	w.Limit = cmp.Or(w.Limit, e.Limit)
	w.Elapsed = cmp.Or(w.Elapsed, e.Elapsed)
	w.Seq = max(w.Seq, e.Seq)
	w.In = max(w.In, e.In)
	w.Out = max(w.Out, e.Out)
	if w.Stack == nil {
		w.Stack = e.Stack
	}
}

// chooseWait takes the first that was reported, unless one of the same group has a lower number.
func (p *process) chooseWait() {
	for _, w := range p.waits {
		old := p.wait
		isEarlier := old != nil && w.Seq != unknown && w.Seq < old.Seq && w.Group == old.Group &&
			w.isCollective() && old.isCollective()
		if old == nil || isEarlier || old.Seq == unknown && old.Op == "" {
			p.wait = w
		}
	}
}

// isWaiting counts a rank that aborted, since that is how the watchdog ends one. But
// an idle rank may abort too, or find its peers gone, so its own counters come first.
func (p *process) isWaiting() bool {
	switch {
	case p.wait != nil || p.reported:
		return true
	case p.progress != nil:
		return p.progress.Enqueued > p.progress.Completed
	}
	return p.lostPeer != nil || p.exit != nil && p.exit.Status == errlog.Aborted
}

// place finds the ranks of the timeouts that give only a number within a group.
func (j *job) place(unranked []*errlog.Event) {
	type key struct {
		seq      int64
		position int
	}
	owners := map[key][]int{}
	inWorldOrder := map[int64]bool{} // by sequence number
	for rank, p := range j.processes {
		for _, w := range p.waits {
			if w.Position != unknown {
				owners[key{w.Seq, w.Position}] = append(owners[key{w.Seq, w.Position}], rank)
				inWorldOrder[w.Seq] = inWorldOrder[w.Seq] || w.Position == rank
			}
		}
	}
	for _, e := range unranked {
		switch same := owners[key{e.Seq, e.Position}]; {
		case (e.Position == unknown || e.Seq == unknown) && e.Text == "": // a piece of a torn line, or a stack
		case e.Position == unknown:
			j.unplaced = cmp.Or(j.unplaced, e)
		case len(same) == 1:
			j.add(e, same[0])
		case len(same) > 1:
		case len(owners) == 0:
			j.positional = true
			j.ambiguous = j.ambiguous || e.Group.Name != "" || j.process(e.Position).hasAnotherLike(e)
			j.add(e, e.Position)
		case inWorldOrder[e.Seq] && !e.Repeated:
			j.add(e, e.Position)
		default:
			j.unplaced = cmp.Or(j.unplaced, e)
		}
	}
}

// waitByCounters places the ranks by what they said when told of a timeout, if no line of that timeout is here.
func (j *job) waitByCounters() {
	for _, p := range j.processes {
		if len(p.waits) > 0 {
			return
		}
	}
	for _, e := range j.Events {
		if e.Kind == errlog.Signal && e.Rank != unknown && e.Enqueued > e.Completed {
			e.Seq = e.Completed + 1
			j.processes[e.Rank].addWait(&e, e.Rank)
		}
	}
}

// hasAnotherLike reports whether e must be of another process with the same number, in another group.
func (p *process) hasAnotherLike(e *errlog.Event) bool {
	const queued = 64
	if len(p.waits) == 0 || e.Seq == unknown {
		return false
	}
	last := p.waits[len(p.waits)-1]
	if last.Seq == e.Seq {
		return !e.Repeated && !agree(last.Elapsed, e.Elapsed, 0)
	}
	return last.Seq != unknown && (e.Seq > last.Seq+queued || e.Seq < last.Seq && !e.Repeated)
}

// operation is PyTorch's name for it in dumps, such as all_gather.
func (w *wait) operation() string {
	if w.Seq == unknown && w.Text != "" {
		return w.Op
	}
	return flightrec.Family(strings.ToLower(w.Op))
}

// isCollective is false of transfers and their batches, which ranks count each for itself.
func (w *wait) isCollective() bool {
	return w.Seq != unknown && !slices.Contains([]string{"SEND", "RECV", "RECVANYSOURCE", "COALESCED"}, w.Op)
}

// call reads "all_gather of 4 -> 16 elements".
func (w *wait) call() string {
	name := cmp.Or(w.operation(), "an operation")
	switch {
	case w.In == unknown || w.In > 1<<60: // a batch has no size, and prints what was in memory
		return name
	case w.In == 1 && w.Out == 1:
		return name + " of 1 element"
	case w.In == w.Out:
		return fmt.Sprintf("%s of %d elements", name, w.In)
	}
	return fmt.Sprintf("%s of %d -> %d elements", name, w.In, w.Out)
}

// sequence reads "sequence 5 of group 0 (default_pg)".
func (w *wait) sequence() string {
	text := fmt.Sprint("sequence ", w.Seq)
	if w.Group.Name != "" {
		text += " of group " + w.Group.Name
	}
	if w.Group.Description != "" {
		text += " (" + w.Group.Description + ")"
	}
	return text
}

// place reads "all_reduce, sequence 5 of group 0 (default_pg)".
func (w *wait) place() string {
	switch {
	case w.Seq == unknown:
		return cmp.Or(w.operation(), "an operation")
	case w.Op == "":
		return w.sequence()
	}
	return w.operation() + ", " + w.sequence()
}

func (w *wait) state() string {
	if w.Op == "" && w.Elapsed == 0 {
		return "stopped in " + w.place()
	}
	return "timed out in " + w.place()
}
