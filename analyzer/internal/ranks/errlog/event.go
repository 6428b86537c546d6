// Package errlog reads what the ranks of a PyTorch job print as it hangs or
// fails: the lines of NCCL's watchdog, Python's tracebacks, NCCL's errors and
// the launcher's report. A file may hold one rank, one host or the whole job,
// and several attempts of it. All else in a file is passed over.
package errlog

import (
	"fmt"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// Unknown stands for a number that a line does not give.
const Unknown = -1

// A Run is the output of one attempt of a job.
type Run struct {
	Events []Event // in the order of each file
	// Heard are the ranks whose output is here, if only as an empty file.
	Heard rankset.Set
	// World is a size that the job has at least.
	World int
	// HostSize is the fewest ranks that can be left out by leaving out one host's or one rank's file.
	HostSize int
	// Folded means that Ray printed one line for many ranks.
	Folded bool
	// Cut means that a file ends while the ranks were still reporting.
	Cut bool
}

// Kind is a sort of event.
type Kind int

// The kinds of event. A Run has only the exported ones.
const (
	// Timeout is a rank that gave up waiting. It has a Work.
	Timeout Kind = iota
	// Signal is a rank that was told of a timeout. It has a Progress.
	Signal
	// Failure is an error. It has a Cause and a Text.
	Failure
	// Exit is the launcher's word on how a rank ended. It has a Status.
	Exit
	// Verdict is PyTorch's own finding, from one of its debugging modes. It has a Text.
	Verdict

	seen        // a rank printed something
	worldSize   // in count
	folded      // Ray left lines out
	hostStopped // torchrun ended count workers, after the one at localRank had failed
	launched    // torchrun began
	willRestart // torchrun begins another attempt
)

// An Event is what one message says.
type Event struct {
	Kind Kind
	File string
	Line int
	Time time.Time // by the host's clock, in a year of its own; zero if the line has none
	Rank int       // in the whole job, or Unknown

	Work
	Progress
	Cause Cause
	Text  string
	Stack []flightrec.Frame // innermost first
	// Uncaught means that the error is known to have ended the process.
	Uncaught bool
	// Belated means that the line is printed only once the job has ended, whenever the error was.
	Belated bool
	// Status is an exit status, or minus the number of a signal.
	Status int
	// First means that no other rank of its launcher ended before this one.
	First bool

	origin
	count int
}

// Where reads "job.err:12".
func (e *Event) Where() string { return fmt.Sprintf("%s:%d", e.File, e.Line) }

// Began is when the work of a timeout was issued, or the zero time.
func (e *Event) Began() time.Time {
	if e.Time.IsZero() || e.Elapsed == 0 {
		return time.Time{}
	}
	return e.Time.Add(-e.Elapsed)
}

func (e *Event) isTrouble() bool {
	return e.Kind == Timeout || e.Kind == Signal || e.Kind == Failure || e.Kind == Verdict || e.Kind == Exit && e.First
}

// Work is the operation that timed out. PyTorch spreads it over several lines,
// and a line may be cut, so any part may be missing.
type Work struct {
	Group    Group
	Position int    // the rank's number within the group, or Unknown
	Seq      int64  // or Unknown
	Op       string // as in ALLREDUCE
	In, Out  int64  // elements, or Unknown
	Limit    time.Duration
	Elapsed  time.Duration
	// Repeated means that the line restates a timeout, as the process ends.
	Repeated bool
}

func unknownWork() Work { return Work{Position: Unknown, Seq: Unknown, In: Unknown, Out: Unknown} }

// A Group is a process group. PyTorch names it from 2.3 on.
type Group struct{ Name, Description string }

// IsDefault reports whether g is the group of all ranks.
func (g Group) IsDefault() bool { return g.Name == "0" || g.Description == "default_pg" }

// Progress is how far a rank had got in the default group when it was told of a timeout.
type Progress struct {
	Enqueued, Completed int64 // 0 for none; Unknown if the line is cut
	From                int   // the rank that timed out, or Unknown
}

// Cause is a sort of failure.
type Cause int

// The causes. Those before Network are a process's own.
const (
	OutOfMemory Cause = iota
	DeviceError
	Exception
	Killed
	WatchdogStuck
	// Network is an error of a link or an adapter.
	Network
	// PeerGone is what a rank sees when another has ended.
	PeerGone
)
