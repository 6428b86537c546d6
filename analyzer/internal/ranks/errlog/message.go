package errlog

import (
	"slices"
	"strings"
)

// readMessage reads what one process printed at once, or a part of that.
func (s *scanner) readMessage(e Event, message string) {
	hasStart := startLength(message) > 0
	rank, tags, body := cutRankTags(message)
	if hasStart && e.Time.IsZero() { // the message is far into its line
		e.Time = findTime(body)
	}
	e.Rank = rank
	e.soleTag = tags == 1
	isLogLine := hasStart && strings.HasPrefix(body, "[")
	if isLogLine && tags == 1 {
		s.taggedOnce++
	} else if tags > 1 {
		s.taggedTwice++
	}
	if strings.Contains(body, "x across cluster]") {
		e.Kind = folded
		s.add(e)
	}
	if !hasStart && s.continueTorn(e, body) {
		return
	}
	if s.readWatchdog(e, body, isLogLine) || s.readStack(e, body) || s.readLauncher(e, body) {
		return
	}
	if verdict := verdictWords.find(body); verdict != nil {
		delete(s.tracebacks, e.stream())
		e.Kind = Verdict
		e.Text = excerpt(verdict[0])
		s.add(e)
		return
	}
	if s.readTraceback(e, body) || s.readNativeError(e, body) {
		return
	}
	if m := statedWorld.find(body); m != nil && s.tracebacks[e.stream()] == nil {
		s.noteWorld(e, toRank(m[1]))
	}
}

func (e *Event) stream() stream { return stream{e.task, e.localRank, e.Rank} }

// untagged is the stream of the lines that follow e without the tag of a rank.
func (e *Event) untagged() stream { return stream{e.task, e.localRank, Unknown} }

func (s *scanner) readWatchdog(e Event, body string, isLogLine bool) bool {
	start := e
	ok, whole := parseWatchdog(&e, body)
	if ok {
		delete(s.tracebacks, start.stream()) // with a blocking wait, the message ends one
		s.add(e)
	}
	if ok && !whole || !ok && isLogLine && mayBeginTimeout(body) {
		s.holdTorn(start, body)
	}
	return ok
}

// readStack gives a timeout the stack that the watchdog prints after it.
func (s *scanner) readStack(e Event, body string) bool {
	const deepest = 64
	if strings.Contains(body, "Stack trace of the failed collective:") {
		e.Kind = Timeout
		e.Repeated = true
		s.stacks[e.untagged()] = len(s.log.events)
		s.add(e)
		return true
	}
	i, ok := s.stacks[e.untagged()]
	if !ok {
		return false
	}
	m := collectiveFrame.FindStringSubmatch(body)
	if timeout := &s.log.events[i]; m != nil && len(timeout.Stack) < deepest {
		timeout.Stack = append(timeout.Stack, s.keepFrame(m[1], m[2], m[3]))
	}
	return m != nil
}

func (s *scanner) readTraceback(e Event, body string) bool {
	const deepest = 256
	t := s.tracebacks[e.stream()]
	if strings.Contains(body, "Exception ignored in") {
		s.tracebacks[e.stream()] = &traceback{line: s.line, harmless: true}
		return true
	}
	if strings.Contains(body, "Traceback (most recent call last)") {
		isIgnored := t != nil && t.harmless && t.frames == nil
		s.tracebacks[e.stream()] = &traceback{line: s.line, harmless: isIgnored || isWarning(body)}
		s.begun++
		return true
	}
	if function, file, line, ok := cutPythonFrame(body); ok && t != nil {
		t.frames = append(t.frames[max(0, len(t.frames)-deepest):], s.keepFrame(function, file, line))
		t.line = s.line
		return true
	}
	text := findException(&e, body, t != nil)
	if text == "" {
		return false
	}
	delete(s.tracebacks, e.stream())
	if t != nil {
		e.Stack = t.frames
		slices.Reverse(e.Stack)
	}
	if (t == nil || !t.harmless) && parseException(&e, text) {
		s.add(e)
	}
	return true
}

// findException returns the exception with which a line ends a traceback. PyTorch tags
// the lines of one that nothing caught. Outside a traceback, only a known error counts.
func findException(e *Event, body string, inTraceback bool) string {
	m := exceptionLine.find(body)
	e.Uncaught = e.Rank != Unknown && anyException.MatchString(body) && (inTraceback || m != nil)
	if e.Uncaught {
		return body
	}
	if m == nil || !inTraceback && (isWarning(body) || nativeError.matches(body)) {
		return ""
	}
	if _, known := findCause(m[1]); inTraceback || known {
		return m[1]
	}
	return ""
}

func (s *scanner) readNativeError(e Event, body string) bool {
	const continuationLines = 4
	if !parseNativeError(&e, body) {
		return false
	}
	e.process = processOf(body)
	// NCCL's last error is quoted, with no tag, under the line of the rank that met it.
	if i, ok := s.latest[e.untagged()]; ok && e.Rank == Unknown && e.process == "" && e.Cause == Network {
		if above := s.log.events[i]; above.Kind == Failure && s.line-above.Line <= continuationLines {
			e.Rank = above.Rank
			e.soleTag = above.soleTag
		}
	}
	s.add(e)
	return true
}
