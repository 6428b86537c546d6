package errlog

import (
	"slices"
	"time"
)

// A part is a stretch of one file that holds no more than one attempt.
type part struct {
	log    *Log
	events []Event
	// superseded means that a later part of the file is known to be of another attempt.
	superseded bool
}

// An ending is the last word of a process.
type ending struct {
	index int
	time  time.Time
	// raised means that the program itself gave up, and so left no collective of its own waiting.
	raised bool
}

// splitAttempts cuts a file where torchrun begins anew, and where a rank that had
// ended fails again. torchrun restarts its workers without a word, by default.
func splitAttempts(l *Log) (parts []part) {
	from := 0
	ended := map[int]ending{}
	lastStop := Unknown // where torchrun last stopped a host's workers
	lastRank := Unknown // the last to have failed
	cut := func(at int, superseded bool) {
		parts = append(parts, part{l, l.events[from:at], superseded})
		from = at
		lastStop = Unknown
		clear(ended)
	}
	for i := 0; i < len(l.events); i++ {
		e := &l.events[i]
		switch {
		case e.Kind == launched || e.Kind == willRestart:
			cut(i, e.Kind == willRestart)
		case e.Kind == hostStopped:
			lastStop = i
			for _, rank := range stoppedRanks(e, lastRank) {
				if _, ok := ended[rank]; !ok {
					ended[rank] = ending{index: i, time: e.Time}
				}
			}
		case e.endsProcess():
			lastRank = e.Rank
			earlier, ok := ended[e.identity()]
			if !ok {
				raised := e.Kind == Failure && (e.Cause == OutOfMemory || e.Cause == Exception)
				ended[e.identity()] = ending{i, e.Time, raised}
			} else if e.isNewLife(earlier, lastStop) {
				cut(startOfAttempt(l.events, earlier.index, i), true)
				i = from - 1 // the new attempt's first events are gone through again
			}
		}
	}
	cut(len(l.events), false)
	return parts
}

func (e *Event) endsProcess() bool {
	return e.identity() != Unknown && (e.Kind == Timeout && !e.Repeated || e.Kind == Failure && e.Uncaught)
}

// identity falls back on the number within the group, which is all that old releases print.
func (e *Event) identity() int {
	if e.Rank == Unknown && e.Kind == Timeout && e.Group.Name == "" {
		return e.Position
	}
	return e.Rank
}

// stoppedRanks are the workers on the host of a rank that has failed.
func stoppedRanks(stop *Event, failed int) (ranks []int) {
	first := failed - stop.localRank
	if failed == Unknown || first < 0 || first%stop.count != 0 || stop.Time.IsZero() {
		return nil
	}
	for i := range stop.count {
		ranks = append(ranks, first+i)
	}
	return ranks
}

// isNewLife reports whether e cannot be of the process that ended earlier. That one may
// well report more timeouts, but only of work that it had issued by then.
func (e *Event) isNewLife(earlier ending, lastStop int) bool {
	if began := e.Began(); !began.IsZero() && !earlier.time.IsZero() {
		return began.After(earlier.time)
	}
	// Output can trail the launcher's line, so a rank that was only stopped does not count here.
	return lastStop > earlier.index || earlier.raised && e.Elapsed > 0
}

// startOfAttempt finds the first event of the attempt that has the one at index now.
func startOfAttempt(events []Event, earlier, now int) int {
	began := events[now].Began()
	start := now
	for ; start > earlier+1; start-- {
		e := &events[start-1]
		isOlder := !began.IsZero() && !e.Time.IsZero() && e.Time.Before(began) && e.isTrouble() && e.Kind != Failure
		if e.Kind == hostStopped || e.Kind == Exit || isOlder {
			break
		}
	}
	// What has no time and follows a timeout is that timeout's last words.
	for start < now && events[start].Repeated && events[start].Time.IsZero() {
		start++
	}
	return start
}

func (p part) hasTrouble() bool {
	return slices.ContainsFunc(p.events, func(e Event) bool { return e.isTrouble() })
}
