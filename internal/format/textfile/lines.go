package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/nccltune/nccltune/internal/diag"
)

// Lines streams decoded lines, like bufio.Scanner, and counts them.
type Lines struct {
	*bufio.Scanner
	name    string
	maxLine int
	number  int
	// searched is how much of an unfinished line is known to have no line end.
	searched int
	build    buildKit
	stopped  bool
}

// NewLines reads r, which messages call name. A line longer than maxLine
// bytes ends the reading with an error.
func NewLines(name string, r io.Reader, maxLine int) *Lines {
	return NewDecodedLines(name, Decode(r), maxLine)
}

// NewDecodedLines is NewLines for what Decode has returned.
func NewDecodedLines(name string, text *bufio.Reader, maxLine int) *Lines {
	return new(Buffers).Lines(name, text, maxLine)
}

// Lines is NewDecodedLines. The result holds until the next call.
func (b *Buffers) Lines(name string, text *bufio.Reader, maxLine int) *Lines {
	if size := min(maxLine, bufferSize); len(b.line) != size {
		b.line = make([]byte, size)
	}
	s := bufio.NewScanner(text)
	s.Buffer(b.line, maxLine)
	l := &Lines{Scanner: s, name: name, maxLine: maxLine}
	s.Split(l.split)
	return l
}

// Scan advances to the next line.
func (l *Lines) Scan() bool {
	if l.stopped || !l.Scanner.Scan() {
		return false
	}
	l.number++
	return true
}

// Stop ends the reading, as if the file ended here.
func (l *Lines) Stop() { l.stopped = true }

// Number is the current line's, from 1.
func (l *Lines) Number() int { return l.number }

// Refused reports whether the reading ended at a line past the limit, or at an
// encoding that is not read. Any other error is damage.
func (l *Lines) Refused() bool {
	return errors.Is(l.Scanner.Err(), bufio.ErrTooLong) || errors.Is(l.Scanner.Err(), ErrUnmarked)
}

// Err is what ended the reading, as a diag.Problem; nil at the end of the file.
func (l *Lines) Err() error {
	err := l.Scanner.Err()
	if err == nil {
		return nil
	}
	if errors.Is(err, bufio.ErrTooLong) {
		err = diag.Problem{
			Cause: fmt.Sprintf("the line is longer than the limit of %d KiB", l.maxLine>>10),
			Cure:  "check that this is the right file",
		}
	}
	return diag.At(l.name, l.number+1, err)
}

// split ends a line at LF, CRLF, a lone CR, or the CR CR LF that a file
// gets from being converted twice.
func (l *Lines) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	from := l.searched
	l.searched = 0
	end := indexLineEnd(data[from:])
	if end < 0 {
		if atEOF && len(data) > 0 {
			return len(data), data, nil
		}
		l.searched = len(data)
		return 0, nil, nil
	}
	end += from
	if data[end] == '\n' {
		return end + 1, data[:end], nil
	}
	for _, ending := range [...]string{"\r\n", "\r\r\n"} {
		rest := data[end:min(len(data), end+len(ending))]
		if string(rest) == ending {
			return end + len(ending), data[:end], nil
		}
		if !atEOF && string(rest) == ending[:len(rest)] {
			return 0, nil, nil
		}
	}
	return end + 1, data[:end], nil
}

// indexLineEnd looks a block at a time, so that a file with only one kind of
// line end is not searched to its end for the other.
func indexLineEnd(data []byte) int {
	const block = 512
	for from := 0; from < len(data); from += block {
		part := data[from:min(len(data), from+block)]
		lf := bytes.IndexByte(part, '\n')
		if lf >= 0 {
			part = part[:lf]
		}
		if cr := bytes.IndexByte(part, '\r'); cr >= 0 {
			return from + cr
		}
		if lf >= 0 {
			return from + lf
		}
	}
	return -1
}
