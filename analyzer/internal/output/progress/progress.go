// Package progress shows a bar for long work, on a terminal only.
package progress

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A Bar counts towards a total. It is safe for concurrent use, and a nil Bar
// shows nothing.
type Bar struct{ bar *progressbar.ProgressBar }

// IsTerminal reports whether a person is watching w.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// New starts a bar on w, or returns nil if w is no terminal.
func New(w io.Writer, what string, total int64) *Bar {
	if !IsTerminal(w) || total <= 0 {
		return nil
	}
	return &Bar{progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetDescription(what),
		progressbar.OptionSetPredictTime(true),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)}
}

// Add counts n more units as done.
func (b *Bar) Add(n int64) {
	if b != nil {
		_ = b.bar.Add64(n) // fails only past the total
	}
}

// Done removes the bar.
func (b *Bar) Done() {
	if b != nil {
		_ = b.bar.Finish() // a bar that cannot be drawn harms nothing
	}
}
