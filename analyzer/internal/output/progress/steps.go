package progress

import (
	"fmt"
	"io"
)

// Steps shows work that takes long enough to be followed in a batch job's log
// too: a terminal gets one line that is rewritten, a file one for each new phase.
type Steps struct {
	w        io.Writer
	terminal bool
	phase    string
}

// NewSteps writes to w.
func NewSteps(w io.Writer) *Steps { return &Steps{w: w, terminal: IsTerminal(w)} }

// Show reports the next step.
func (s *Steps) Show(phase, detail string) {
	if s.terminal {
		fmt.Fprintf(s.w, "\r\x1b[K\x1b[?7l%s (%s)\x1b[?7h", phase, detail) // unwrapped, so that it stays one line
	} else if phase != s.phase {
		fmt.Fprintf(s.w, "%s (%s)\n", phase, detail)
	}
	s.phase = phase
}

// Clear makes way for other output.
func (s *Steps) Clear() {
	if s.terminal {
		fmt.Fprint(s.w, "\r\x1b[K")
	}
}
