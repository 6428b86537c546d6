// Package jsonscan streams JSON that is too large to hold, and often not quite
// valid. The caller walks the outer containers and takes their values one at a
// time, as slices of a buffer: nothing is decoded until it is asked for.
//
// All text is validated, so a fault is never passed over unseen. Valid JSON is
// read as encoding/json reads it; a value that is not is mended if its fault
// is a known one, and skipped if not. Both are reported.
package jsonscan

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/nccltune/nccltune/internal/diag"
)

// The limits, past which input is refused.
const (
	MaxValue = 64 << 20 // bytes of a value that is taken whole
	MaxDepth = 1000     // containers around a value
)

// A Scanner reads one document after each Reset.
type Scanner struct {
	window
	closers []byte // of the containers entered
	first   bool   // nothing has been read of the innermost
	mender  mender
	wasted  int64 // bytes looked at in vain
	tallies []tally
	stopped bool
	cut     *diag.Problem
	err     error
}

type tally struct {
	fault Fault
	first Position
	count int
}

// Reset starts on a new document, keeping the buffer.
func (s *Scanner) Reset(in io.Reader) {
	*s = Scanner{window: s.window}
	s.reset(in)
}

// Err is the limit that the input passed, if any.
func (s *Scanner) Err() error { return s.err }

// Whole reports whether reading has not stopped short.
func (s *Scanner) Whole() bool { return !s.stopped }

// Peek returns the next byte that is not white space, or 0 at the end.
func (s *Scanner) Peek() byte {
	for !s.stopped {
		s.pos = skipSpace(s.buf, s.pos)
		if s.pos < s.end {
			return s.buf[s.pos]
		}
		if !s.slide() {
			break
		}
	}
	return 0
}

// Enter steps into the next value if it opens with that bracket.
func (s *Scanner) Enter(bracket byte) bool {
	if s.Peek() != bracket {
		return false
	}
	s.pos++
	s.closers = append(s.closers, bracket+2)
	s.first = true
	return true
}

// More moves to the next item of the container entered last, or leaves the
// container and reports false.
func (s *Scanner) More() bool {
	if s.buf[s.pos] == ',' && !s.first && !s.stopped {
		if i := skipIndent(s.buf, s.pos+1); s.buf[i] == '{' {
			s.pos = i
			return true
		}
	}
	want := 1
	if s.first {
		s.first = false
		want = 0
	}
	commas := 0
	c := s.Peek()
	for ; c == ','; c = s.Peek() {
		commas++
		s.pos++
	}
	if s.stopped || s.pos >= s.end {
		s.truncated()
		return false
	}
	closed := c == s.closers[len(s.closers)-1]
	if closed && commas > 0 || !closed && commas != want {
		s.count(StrayComma, s.pos)
	}
	if closed {
		s.pos++
		s.closers = s.closers[:len(s.closers)-1]
	}
	return !closed
}

// Key reads a member's name and colon. Reading stops if they are not there.
func (s *Scanner) Key() (key string, ok bool) {
	if s.Peek() == '"' {
		if end := s.settle(func() int { return finishString(s.buf, s.pos+1) }); end >= 0 {
			key = Value(s.buf[s.pos:end]).String()
			s.pos = end
			if s.Peek() == ':' {
				s.pos++
				return key, true
			}
		} else if s.endsAt(^end) {
			s.pos = s.end
		}
	}
	if s.pos >= s.end {
		s.truncated()
	}
	s.stop(s.pos, "is damaged")
	return "", false
}

// Value takes the next value. Reading stops if it is beyond repair.
func (s *Scanner) Value() Value {
	v := s.take()
	if v == nil {
		s.stop(s.pos, "is damaged")
	}
	return v
}

// Record fills r from the next element of an array: with nothing, if that is
// no object. An element beyond repair is skipped, with all that follows up to
// the next object that has r's first member. It reports false if reading has
// stopped.
func (s *Scanner) Record(r *Record) bool {
	if end := r.match(s.buf, s.pos, len(s.closers)); end >= 0 && end-s.pos <= MaxValue && len(s.closers)+2 <= MaxDepth {
		s.pos = end
		return true
	}
	if s.Peek() == '{' {
		if end := r.object.split(s.buf, s.pos, len(s.closers)); end >= 0 && end-s.pos <= MaxValue {
			r.choose()
			r.learn(s.buf, s.pos, end)
			s.pos = end
			return true
		}
	}
	if v := s.take(); v != nil {
		v.Split(&r.object)
	} else if s.stopped || !s.resume(&r.object, r.names[0]) {
		return false
	}
	r.choose()
	return true
}

// take returns nil, without moving, if the value is beyond repair.
func (s *Scanner) take() Value {
	s.Peek()
	end := s.settle(func() int {
		end := skipValue(s.buf, s.pos, len(s.closers))
		if end < 0 || s.buf[s.pos] == '{' || s.buf[s.pos] == '[' || len(s.closers) == 0 {
			return end
		}
		// A quote inside a string looks like its end, but for what follows.
		if next := skipSpace(s.buf, end); s.buf[next] != ',' && s.buf[next] != s.closer() {
			return ^next
		}
		return end
	})
	switch {
	case s.stopped:
		return nil
	case end >= 0:
		v := s.buf[s.pos:end]
		s.pos = end
		return v
	case s.endsAt(^end):
		s.truncated()
		return nil
	}
	return s.mend()
}

func (s *Scanner) closer() byte {
	if len(s.closers) == 0 {
		return '}'
	}
	return s.closers[len(s.closers)-1]
}

func (s *Scanner) mend() Value {
	m := &s.mender
	end := s.settle(func() int {
		*m = mender{b: s.buf, end: s.end, out: m.out[:0], faults: m.faults[:0]}
		return m.value(s.pos, len(s.closers), s.closer())
	})
	if s.stopped {
		return nil
	}
	if end < 0 {
		s.wasted += int64(^end - s.pos)
		return nil
	}
	for _, f := range m.faults {
		s.count(f.fault, f.index)
	}
	s.pos = end
	n := len(m.out)
	m.out = append(m.out, make([]byte, padding)...)
	return m.out[:n]
}

// settle runs a function of the grammar on the value at pos, reading more
// until its result cannot depend on where the window ends.
func (s *Scanner) settle(skip func() int) int {
	for !s.stopped {
		result := skip()
		reached := max(result, ^result)
		switch {
		case result == tooDeep:
			s.refuse(fmt.Sprintf("is nested more than %d deep", MaxDepth))
		case reached-s.pos > MaxValue:
			s.refuse(fmt.Sprintf("is larger than %d MiB", MaxValue>>20))
		case !s.nearEnd(reached):
			return result
		default:
			s.slide()
		}
	}
	return ^0
}

// endsAt reports whether the grammar failed at i for want of more text, which
// may be in the middle of a literal, an escape or a character.
func (s *Scanner) endsAt(i int) bool {
	const longestToken = len(`\u0000`)
	return i >= s.end || s.end-i < longestToken && !bytes.ContainsAny(s.buf[i:s.end], `",]}`)
}

func (s *Scanner) resume(o *Object, landmark string) bool {
	s.count(Unreadable, s.pos)
	for !s.stopped {
		// Each try may look far ahead, so damage could otherwise take quadratic time.
		if s.wasted > 2*MaxValue+4*(s.start.Offset+int64(s.pos)) {
			s.stop(s.pos, "is too damaged to read on")
			break
		}
		n := bytes.IndexByte(s.buf[min(s.pos+1, s.end):s.end], '{')
		if n >= 0 {
			s.pos += 1 + n
		} else {
			s.pos = s.end
			if !s.slide() {
				s.truncated()
			}
		}
		if s.buf[s.pos] != '{' {
			continue
		}
		end := s.settle(func() int { return o.split(s.buf, s.pos, len(s.closers)) })
		if end >= 0 && o.Get(landmark) != nil {
			s.pos = end
			return true
		}
		s.wasted += int64(max(max(end, ^end)-s.pos, 0))
	}
	return false
}

func (s *Scanner) count(f Fault, i int) {
	for t := range s.tallies {
		if s.tallies[t].fault == f {
			s.tallies[t].count++
			return
		}
	}
	s.tallies = append(s.tallies, tally{f, s.at(i), 1})
}

func (s *Scanner) refuse(why string) {
	at := s.at(s.pos)
	s.stopped = true
	s.err = diag.Problem{
		Line: at.Line, Cause: fmt.Sprintf("the value at offset %d %s", at.Offset, why),
		Cure: "no profiler writes that: check that this is the right file",
	}
}

func (s *Scanner) truncated() {
	if errors.Is(s.readErr, io.EOF) || errors.Is(s.readErr, io.ErrUnexpectedEOF) {
		s.stop(s.end, "is truncated")
	} else {
		s.stop(s.end, fmt.Sprintf("cannot be read (%v)", s.readErr))
	}
}

func (s *Scanner) stop(i int, why string) {
	if !s.stopped {
		at := s.at(i)
		s.stopped = true
		cause := fmt.Sprintf("the file %s at offset %d, so only what comes before is used", why, at.Offset)
		s.cut = &diag.Problem{Line: at.Line, Cause: cause, Cure: "copy or export it again for the rest"}
	}
}

// Finish reads to the end, where a compressed stream has its checksum, and
// returns all that was wrong with the document.
func (s *Scanner) Finish() (problems []diag.Problem) {
	s.Peek()
	if s.pos < s.end {
		s.stop(s.pos, "goes on after its JSON ends")
	} else if !errors.Is(s.readErr, io.EOF) {
		s.truncated()
	}
	for _, t := range s.tallies {
		did := "repaired"
		if t.fault == Unreadable {
			did = "skipped"
		}
		places := diag.Count(t.count, "place")
		cause := fmt.Sprintf("invalid JSON at offset %d: %s; %s in %s", t.first.Offset, t.fault, did, places)
		problems = append(problems, diag.Problem{Line: t.first.Line, Cause: cause})
	}
	if s.cut != nil {
		problems = append(problems, *s.cut)
	}
	return problems
}
