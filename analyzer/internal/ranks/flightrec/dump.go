// Package flightrec reads the dumps of PyTorch's Flight Recorder, the ring
// buffer in which a process notes each collective that it issues. Both forms
// are read, pickle and JSON, and every field is taken as optional, since
// releases differ. A pickle is read as plain data: nothing in it is run.
package flightrec

import (
	"fmt"
	"strings"
	"time"
)

// EarlierRunPrefix begins the name of a folder to which `run --dumps` has moved old dumps.
const EarlierRunPrefix = "earlier-run-"

// A Dump is the buffer of one process. The slices in it may be shared, and
// must not be changed.
type Dump struct {
	Rank    int // not in the dump: the caller takes it from the file's name
	File    string
	Version string
	Pickle  bool
	Groups  map[string]Group // by name
	Status  map[int64]Status // by the process's own number for a group
	Entries []Entry          // oldest first; some dumps hold only the unfinished
}

// A Group is a process group.
type Group struct {
	Name, Description string
	Ranks             []int // global, in the group's order; nil if the dump does not say
}

// Status is how far a process got in a group; -1 is unknown. NCCL gives here
// the number of a collective or of a transfer, whichever came last.
type Status struct{ Enqueued, Completed int64 }

// An Entry is a collective, a transfer, or the end of a batch of them.
type Entry struct {
	*Call
	Record           int64 // counts the process's entries from 0
	Seq, P2PSeq      int64 // count the group's collectives and transfers
	Created          int64 // Unix nanoseconds
	Started, Retired bool
	Completed        bool
}

// Sequence is e's number among the group's transfers if it has one, and
// otherwise among its collectives.
func (e *Entry) Sequence() int64 {
	if e.P2P && e.P2PSeq > 0 {
		return e.P2PSeq
	}
	return e.Seq
}

// A Call is what an entry shares with its repetitions.
type Call struct {
	GroupID            int64 // the process's own number for the group
	Group, Description string
	Name               string // as in "nccl:send 0->3"
	Backend, Op        string // nccl and send
	P2P                bool
	Peer               int // of a send or recv, by position in the group; otherwise -1
	Inputs, Outputs    []Tensor
	Timeout            time.Duration
	Stack              []Frame // innermost first; only pickles have it
}

// A Tensor is an argument of a call.
type Tensor struct {
	Shape []int64
	Dtype string
}

// Elements is the size of t.
func (t Tensor) Elements() int64 {
	n := int64(1)
	for _, size := range t.Shape {
		n *= size
	}
	return n
}

// String reads "Float[3, 4]".
func (t Tensor) String() string { return t.Dtype + strings.ReplaceAll(fmt.Sprint(t.Shape), " ", ", ") }

// A Frame is a line of a stack.
type Frame struct {
	Function, File string
	Line           int64
}

func (f Frame) String() string { return fmt.Sprintf("%s (%s:%d)", f.Function, f.File, f.Line) }

// LastActive is when the newest entry was made, or the zero time.
func (d *Dump) LastActive() time.Time {
	if n := len(d.Entries); n > 0 && d.Entries[n-1].Created > 0 {
		return time.Unix(0, d.Entries[n-1].Created)
	}
	return time.Time{}
}

// Whole reports whether d holds every entry that the process has made.
func (d *Dump) Whole() bool {
	n := len(d.Entries)
	if n == 0 {
		return len(d.Status) == 0
	}
	return d.Entries[0].Record == 0 && d.Entries[n-1].Record == int64(n-1)
}
