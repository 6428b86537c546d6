package textfile

import (
	"bytes"
	"io"
	"regexp"

	"github.com/nccltune/nccltune/internal/diag"
)

// NewLogLines is NewLines for a program's output. See AsLog.
func NewLogLines(name string, r io.Reader, maxLine int) *Lines {
	return NewLines(name, r, maxLine).AsLog()
}

// AsLog allows for output that was printed during `docker build`, and comes before the first
// Scan. It removes the step and the seconds that BuildKit puts before each
// line. BuildKit prints the last lines of a failed step twice, and the second time they are empty.
func (l *Lines) AsLog() *Lines {
	l.Split(func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		advance, line, err = l.split(data, atEOF)
		if line != nil {
			line = l.build.unwrap(line, l.number+1)
		}
		return advance, line, err
	})
	return l
}

// Clipped has a warning if BuildKit left some of the lines so far out of a log.
func (l *Lines) Clipped() []diag.Problem {
	if l.build.clippedAt == 0 {
		return nil
	}
	return []diag.Problem{{
		File: l.name, Line: l.build.clippedAt, Cause: "BuildKit has clipped the output, so lines are missing",
		Cure: "set BUILDKIT_STEP_LOG_MAX_SIZE and BUILDKIT_STEP_LOG_MAX_SPEED to -1 for the builder",
	}}
}

// buildKit is what a log has shown so far of BuildKit's plain progress output.
type buildKit struct {
	seen      bool
	inRecap   bool
	clippedAt int
}

var stepMark = regexp.MustCompile(`^#\d{1,4} \d{1,6}\.\d{1,3}(?: |$)`)

// unwrap keeps what stands before the mark, such as a CI system's timestamp.
func (b *buildKit) unwrap(line []byte, number int) []byte {
	at, size := findStepMark(line)
	if size == 0 {
		if b.seen && b.isRecap(line) {
			return line[:0]
		}
		return line
	}
	b.seen = true
	b.inRecap = false
	if b.clippedAt == 0 && bytes.Contains(line, []byte("[output clipped, log limit ")) {
		b.clippedAt = number
	}
	copy(line[size:], line[:at])
	return line[size:]
}

// findStepMark looks past any other # in the prefix, such as that of Cloud Build's "Step #1:".
func findStepMark(line []byte) (at, size int) {
	const longestPrefix = 120
	prefix := line[:min(len(line), longestPrefix)]
	for ; ; at++ {
		next := bytes.IndexByte(prefix[at:], '#')
		if next < 0 {
			return 0, 0
		}
		at += next
		if at > 0 && line[at-1] != ' ' && line[at-1] != '\t' {
			continue
		}
		if mark := stepMark.Find(line[at:]); mark != nil {
			return at, len(mark)
		}
	}
}

// isRecap follows the two rules of dashes between which a failed step's last lines come again.
func (b *buildKit) isRecap(line []byte) bool {
	const rule = "------"
	lastWord := line[bytes.LastIndexByte(line, ' ')+1:]
	if string(lastWord) == rule {
		b.inRecap = false
	} else if bytes.HasSuffix(line, []byte(":")) && bytes.Contains(line, []byte(" > [")) {
		b.inRecap = true
	}
	return b.inRecap
}
