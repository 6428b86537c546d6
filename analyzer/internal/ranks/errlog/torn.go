package errlog

import (
	"regexp"
	"strings"
)

// A torn message waits for the rest of its text. A terminal wraps long lines, and a
// launcher forwards output in blocks, with other ranks' lines between them.
type torn struct {
	event Event
	text  string // empty if two messages wait at once, since nothing says which goes on first
	line  int    // the last that was added
}

var (
	watchdogHead = regexp.MustCompile(`^\[[^\]]*ProcessGroupNCCL\.cpp:\d+\] *(?:\[(?:PG|Rank)[^\]]*\] *)?`)
	// timeoutOpenings begin the messages that parseWatchdog reads.
	timeoutOpenings = []string{
		"[PG ", "[Rank ", "Watchdog caught", "Work WorkNCCL", "Timeout at NCCL work",
		"Exception (either an error or timeout)",
		"failure detected by watchdog", "Received a ",
	}
)

// mayBeginTimeout reports whether a line of the C++ log was cut before it could be told.
func mayBeginTimeout(body string) bool {
	head := watchdogHead.FindString(body)
	rest := body[len(head):]
	for _, opening := range timeoutOpenings {
		if head != "" && (strings.HasPrefix(opening, rest) || strings.HasPrefix(rest, opening)) {
			return true
		}
	}
	return false
}

func (s *scanner) holdTorn(e Event, text string) {
	if other, taken := s.torn[e.untagged()]; taken {
		if other.line == s.line && other.event.Line < s.line && e.Rank == Unknown { // this is its continuation
			return
		}
		text = ""
	}
	s.torn[e.untagged()] = torn{event: e, text: text, line: s.line}
}

// endsTorn reports whether the file stops in a rank's first report, while others may have been to come.
func (s *scanner) endsTorn() bool {
	for _, t := range s.torn {
		cut := t.event
		if ok, _ := parseWatchdog(&cut, t.text); ok && t.line == s.line && cut.Kind == Timeout && !cut.Repeated {
			return true
		}
	}
	return false
}

// continueTorn joins text to a message that was cut, and reports whether that made it whole.
func (s *scanner) continueTorn(e Event, text string) bool {
	const longest = 4 << 10
	t := s.torn[e.untagged()]
	isAnother := strings.Contains(text, "what():") || strings.Contains(text, "terminate called") ||
		positionTag.MatchString(t.text) && positionTag.MatchString(text)
	if t.text == "" || len(t.text) > longest || isAnother {
		return false
	}
	joined := t.event
	if _, whole := parseWatchdog(&joined, t.text+text); whole {
		delete(s.torn, e.untagged())
		s.add(joined)
		return true
	}
	if s.line == t.line+1 { // it may have been wrapped more than once
		s.torn[e.untagged()] = torn{event: t.event, text: t.text + text, line: s.line}
	}
	return false
}
