package timeouts

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/errlog"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
)

// A failureList has the errors that no timeout or other failure brought about, earliest first.
type failureList []*errlog.Event

// A chronology tells what came before an error. Hosts' files may be joined in any
// order, so a place in a file counts only within one rank, or where there is no time.
type chronology struct {
	firstTimeout time.Time
	inFile       map[string]*errlog.Event // the first timeout
	ofRank       map[int]*errlog.Event    // the first sign that the rank waited
}

func (j *job) chronology() chronology {
	c := chronology{inFile: map[string]*errlog.Event{}, ofRank: map[int]*errlog.Event{}}
	for i := range j.Events {
		e := &j.Events[i]
		// The watchdog's line on a group's status follows any error, and is no timeout by itself.
		timedOut := e.Kind == errlog.Timeout && (e.Op != "" || e.Elapsed > 0)
		if timedOut {
			c.inFile[e.File] = cmp.Or(c.inFile[e.File], e)
			if !e.Time.IsZero() && (c.firstTimeout.IsZero() || e.Time.Before(c.firstTimeout)) {
				c.firstTimeout = e.Time
			}
		}
		toldByAnother := e.Kind == errlog.Signal && e.From != e.Rank && e.From != unknown
		if timedOut || toldByAnother || e.Kind == errlog.Failure && e.Cause == errlog.PeerGone {
			c.ofRank[e.Rank] = cmp.Or(c.ofRank[e.Rank], e)
		}
	}
	return c
}

func precedes(a, b *errlog.Event) bool {
	return a != nil && b != nil && a.File == b.File && a.Line < b.Line
}

// isConsequence reports whether an error came as the job was already being taken down.
func (c chronology) isConsequence(e *errlog.Event) bool {
	own := c.ofRank[e.Rank]
	explainsItself := e.Cause == errlog.Network && own != nil && own.Kind == errlog.Failure
	switch {
	case e.Rank != unknown && precedes(own, e) && !explainsItself:
		return true
	case e.Belated:
		return false
	case !e.Time.IsZero() && !c.firstTimeout.IsZero():
		return e.Time.After(c.firstTimeout)
	}
	return !e.Uncaught && precedes(c.inFile[e.File], e) && (e.Rank == unknown || e.Kind == errlog.Exit)
}

// wasSurvived reports whether the rank went on after an error: it came to wait
// for others, or the job ran on for longer than any rank would have waited for it.
func (j *job) wasSurvived(e *errlog.Event) bool {
	p := j.processes[e.Rank]
	if p == nil || e.Uncaught || e.Cause == errlog.Network {
		return false
	}
	if p.wait != nil && p.wait.Op != "" {
		return true
	}
	canBeCaught := e.Cause == errlog.Exception || e.Cause == errlog.OutOfMemory && !e.Belated
	if !canBeCaught {
		return false
	}
	isInCollective := p.progress != nil && p.progress.Enqueued > p.progress.Completed && !p.reported
	return isInCollective || p.lostPeer != nil || j.isLongBeforeWaits(e.Time)
}

func (j *job) isLongBeforeWaits(t time.Time) bool {
	if t.IsZero() || len(j.meetings) == 0 {
		return false
	}
	w := j.meetings[0].waits[0]
	return w.Limit > 0 && !w.Began().IsZero() && w.Began().Sub(t) > w.Limit
}

func (j *job) failures() (list failureList) {
	c := j.chronology()
	survived := map[string]bool{}
	for i := range j.Events {
		e := &j.Events[i]
		if e.Kind == errlog.Exit {
			e = j.failureOfExit(i, c)
		} else if e.Kind != errlog.Failure || e.Cause == errlog.PeerGone {
			continue
		}
		switch {
		case e == nil || c.isConsequence(e):
		case j.wasSurvived(e):
			survived[e.Text] = true
		default:
			list = append(list, e)
		}
	}
	list = slices.DeleteFunc(list, func(e *errlog.Event) bool {
		return e.Cause == errlog.Exception && !e.Uncaught && survived[e.Text]
	})
	// An exit is reported after the rank's own words, which say more.
	isExit := func(e *errlog.Event) bool { return e.Kind == errlog.Exit }
	allTimed := !slices.ContainsFunc(list, func(e *errlog.Event) bool { return e.Time.IsZero() && !isExit(e) })
	slices.SortStableFunc(list, func(a, b *errlog.Event) int {
		if a.Kind != b.Kind || !allTimed {
			return int(a.Kind - b.Kind)
		}
		return a.Time.Compare(b.Time)
	})
	return list
}

// failureOfExit returns what the launcher's word on a rank amounts to, or nil.
func (j *job) failureOfExit(index int, c chronology) *errlog.Event {
	exit := j.Events[index]
	exit.Cause = errlog.Killed
	exit.Text = ""
	switch {
	case !exit.First || exit.Status == errlog.Terminated:
		return nil
	case exit.Status < 0 && exit.Status != errlog.Aborted:
		return &exit
	case exit.Rank == unknown || j.processes[exit.Rank].wait != nil || j.processes[exit.Rank].lostPeer != nil:
		return nil
	}
	// The rank's last words are the nearest that have no rank.
	const near = 1000
	for _, e := range slices.Backward(j.Events[max(0, index-near):index]) {
		switch {
		case e.Rank != unknown || e.File != exit.File || e.Kind == errlog.Exit:
		case e.Kind != errlog.Failure || e.Cause == errlog.PeerGone:
			return nil
		default:
			e.Rank = exit.Rank
			e.Uncaught = true
			return &e
		}
	}
	isLongBefore := !exit.Time.IsZero() && c.firstTimeout.Sub(exit.Time) > time.Minute
	if exit.Status == errlog.Aborted && len(j.waiting) > 1 && !isLongBefore { // by its watchdog
		return nil
	}
	return &exit
}

func (l failureList) first(matches func(*errlog.Event) bool) *errlog.Event {
	if i := slices.IndexFunc(l, matches); i >= 0 {
		return l[i]
	}
	return nil
}

func (l failureList) firstOfARank() *errlog.Event {
	return l.first(func(e *errlog.Event) bool { return e.Rank != unknown && e.Cause != errlog.Network })
}

// firstOfNoRank prefers an error of a known sort, and otherwise takes the exception nearest to the end.
func (l failureList) firstOfNoRank() (found *errlog.Event) {
	for _, e := range l {
		if e.Rank == unknown && e.Cause != errlog.Network && (found == nil || found.Cause == errlog.Exception) {
			found = e
		}
	}
	return found
}

func (l failureList) firstOfTheNetwork() *errlog.Event {
	return cmp.Or(
		l.first(func(e *errlog.Event) bool { return e.Cause == errlog.Network && e.Rank != unknown }),
		l.first(func(e *errlog.Event) bool { return e.Cause == errlog.Network }))
}

// mayHaveCaused reports whether an error of no known rank fits what the timeouts show. A
// program may print a traceback and go on, so that one must be close to the timeouts.
func (j *job) mayHaveCaused(e *errlog.Event, findings []finding.Finding) bool {
	if len(findings) == 0 {
		return true
	}
	f := findings[0]
	if e.Cause == errlog.Exception {
		timeout := j.chronology().inFile[e.File]
		nearLines := 200
		if timeout != nil && !timeout.Time.IsZero() { // such a release tags the exception that ends a rank
			nearLines = 8
		}
		return f.Kind == finding.MissingRank && (timeout == nil || timeout.Line-e.Line <= nearLines)
	}
	everyRankWaited := j.World > 0 && len(j.waiting) == len(j.world)
	return f.Kind == finding.MissingRank || len(f.Ranks) == 0 && !everyRankWaited
}

// ncclWords tells NCCL's errors from those of Gloo and of the store, which notice any peer's end at once.
var ncclWords = regexp.MustCompile(`NCCL error|nccl\w+Error|NET/|socket\w+:`)

// brokenConnections are the connections that NCCL lost before any timeout. Where no rank is
// seen to have ended, the network is the likelier cause.
func (j *job) brokenConnections() (broken failureList) {
	c := j.chronology()
	for _, e := range j.Events {
		isLater := precedes(c.inFile[e.File], &e) || c.isConsequence(&e)
		if e.Kind == errlog.Failure && e.Cause == errlog.PeerGone && !isLater && ncclWords.MatchString(e.Text) {
			e.Cause = errlog.Network
			broken = append(broken, &e)
		}
	}
	return broken
}

// lastSurvivedError is the latest error before the timeouts. One that a program catches may have made it skip a step.
func (j *job) lastSurvivedError() (last *errlog.Event) {
	c := j.chronology()
	for i := range j.Events {
		if e := &j.Events[i]; e.Kind == errlog.Failure && e.Cause < errlog.Network && !c.isConsequence(e) {
			last = e
		}
	}
	return last
}

func describeFailure(e *errlog.Event) string {
	switch {
	case e.Kind == errlog.Exit:
		return describeExit(e.Status)
	case e.Cause == errlog.OutOfMemory:
		return "ran out of memory"
	case e.Cause == errlog.DeviceError:
		return "met an error of its device"
	case e.Cause == errlog.Killed:
		return "was killed"
	case e.Cause == errlog.WatchdogStuck:
		return "had its watchdog blocked"
	case e.Cause == errlog.Network:
		return "met a network error"
	}
	return "raised an exception"
}

// describeExit names the signals that Linux numbers alike on every processor that has GPUs.
func describeExit(status int) string {
	names := map[int]string{
		-4: "SIGILL", -6: "SIGABRT", -7: "SIGBUS", -8: "SIGFPE", -9: "SIGKILL", -11: "SIGSEGV", -15: "SIGTERM",
	}
	if status >= 0 {
		return fmt.Sprint("exited with status ", status)
	}
	return "was ended by " + cmp.Or(names[status], fmt.Sprint("signal ", -status))
}
