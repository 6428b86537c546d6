package errlog

import (
	"regexp"
	"strings"
	"time"
)

// loosely lets a space in an expression be lost or doubled, as where a line was wrapped.
func loosely(expression string) string { return strings.ReplaceAll(expression, " ", `\s*`) }

func loose(expression string) *regexp.Regexp { return regexp.MustCompile(loosely(expression)) }

// The parts of the watchdog's messages. Each number is taken only with the mark
// that ends it, so that a line that was cut gives none that is wrong.
var (
	// "[PG 1 Rank 0]" in 2.3, "[PG 1 (tp) Rank 0]" in 2.4, and "[PG ID 1 PG GUID 7(tp) Rank 0]" from 2.5.
	groupTag    = loose(`\[PG (?:ID \d+ PG GUID )?([^\s()\[\]]+?) (?:\((.*?)\))? Rank (\d+)\]`)
	positionTag = loose(`\[Rank (\d+)\]`)

	timeoutWords = newPattern(loosely(`[Cc]aught collective operation timeout|`+
		`timed out in (?:blocking wait|call to wait)|before timing out`),
		"aught", "timed", "timing")
	sequenceField = loose(`Work[A-Z]CCL\( SeqNum= (\d+),`)
	opField       = loose(`OpType= (\w+),`)
	sizeFields    = loose(`NumelIn= (\d+), NumelOut= (\d+),`)
	shapeField    = loose(`TensorShape= \[([\d,\s]*)\]`) // of the output, up to 2.0
	limitField    = loose(`Timeout\(ms\)= (\d+)\)`)
	elapsedField  = loose(`ran for (\d+) milliseconds`)
	repeatWords   = newPattern(loosely(`terminated with exception|what\(\):|Error:`),
		"terminated", "what()", "Error:")

	// statusWords are those of 2.3, of 2.4 and 2.5, and of 2.6 on. They follow an error as well as a timeout.
	statusWords = newPattern(loosely(`(?:Timeout at NCCL work|`+
		`detected by watchdog at work(?: sequence id)?): (\d+) (?:,|PG)`),
		"work:", "sequence")

	signalWords = newPattern(loosely(`Received a (?:global )?(?:dump signal|timeout)|`+
		`Observed flight recorder dump signal`),
		"Received", "Observed")
	signalFrom = loose(`from (?:(this local rank)|rank (\d+) (?:,|and))`)
	counters   = loose(`Last enqueued NCCL work: (-?\d+), last completed NCCL work: (-?\d+)\.`)
)

// parseWatchdog fills e from a message of the watchdog or of its monitor. It
// reports whether the message is one, and whether it has all that such a one says.
func parseWatchdog(e *Event, message string) (ok, whole bool) {
	var work Work
	switch {
	case strings.Contains(message, "Original reason for failure"): // it may quote another rank's timeout
		return false, false
	case signalWords.matches(message):
		e.Kind = Signal
		work = parseGroup(message)
		e.Progress = parseProgress(message, e.Rank)
		whole = e.Enqueued != Unknown || strings.Contains(message, "via TCPStore")
	case statusWords.matches(message):
		e.Kind = Timeout
		work = parseGroup(message)
		work.Seq = toNumber(statusWords.find(message)[1])
		work.Repeated = true
		whole = true
	case timeoutWords.matches(message):
		e.Kind = Timeout
		work = parseGroup(message)
		work.parseFields(message)
		whole = work.Elapsed > 0 || strings.Contains(message, "timed out in")
	default:
		return false, false
	}
	e.Work = work
	if e.Rank == Unknown && work.Group.IsDefault() {
		e.Rank = work.Position
	}
	return true, whole
}

// parseGroup prefers the group's own tag: "[Rank N]" is made once for a process, whatever the group.
func parseGroup(message string) Work {
	w := unknownWork()
	if m := groupTag.FindStringSubmatch(message); m != nil {
		w.Group = Group{Name: excerpt(m[1]), Description: excerpt(m[2])}
		w.Position = toRank(m[3])
	} else if m := positionTag.FindStringSubmatch(message); m != nil {
		w.Position = toRank(m[1])
	}
	return w
}

func (w *Work) parseFields(message string) {
	if m := sequenceField.FindStringSubmatch(message); m != nil {
		w.Seq = toNumber(m[1])
	}
	if m := opField.FindStringSubmatch(message); m != nil {
		w.Op = excerpt(m[1])
	}
	if m := sizeFields.FindStringSubmatch(message); m != nil {
		w.In = toNumber(m[1])
		w.Out = toNumber(m[2])
	}
	if m := shapeField.FindStringSubmatch(message); m != nil {
		w.Out = 1
		for _, size := range strings.Fields(strings.ReplaceAll(m[1], ",", " ")) {
			w.Out *= toNumber(size)
		}
		w.In = w.Out
	}
	w.Limit = milliseconds(limitField, message)
	w.Elapsed = milliseconds(elapsedField, message)
	w.Repeated = repeatWords.matches(message)
}

func milliseconds(field *regexp.Regexp, message string) time.Duration {
	const longest = 1e12 // a Duration cannot hold much more
	m := field.FindStringSubmatch(message)
	if m == nil {
		return 0
	}
	return time.Duration(min(max(toNumber(m[1]), 0), longest)) * time.Millisecond
}

func parseProgress(message string, rank int) Progress {
	p := Progress{Enqueued: Unknown, Completed: Unknown, From: Unknown}
	if m := counters.FindStringSubmatch(message); m != nil {
		p.Enqueued = max(toNumber(m[1]), 0)
		p.Completed = max(toNumber(m[2]), 0)
	}
	if m := signalFrom.FindStringSubmatch(message); m != nil && m[1] != "" {
		p.From = rank
	} else if m != nil {
		p.From = toRank(m[2])
	}
	return p
}
