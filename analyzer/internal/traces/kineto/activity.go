package kineto

import (
	"encoding/binary"
	"iter"
)

// Activity is what a GPU did beside communicating, and what kept it idle. Its
// JSON names are part of the extract format.
type Activity struct {
	// Process is the pid that launched the work, if the trace says.
	Process string `json:"process,omitempty"`
	// Extent runs from the first event, on the CPU or the GPU, to the GPU's last.
	Extent Span `json:"extent"`
	// Steps are the Header's as the GPU ran them, which may be long after the CPU
	// did. One that launched nothing is empty.
	Steps  []Span  `json:"steps,omitempty"`
	Labels []Label `json:"labels,omitempty"`
	// Packed is the Work, in order of start. A rank has many times more of it than
	// of Kernels, so each is four varints: the start less the one before, the
	// duration, the label and the blocks.
	Packed []byte `json:"work,omitempty"`

	lastStart int64
}

// A WorkKind says what a GPU was doing.
type WorkKind string

// The kinds of work.
const (
	Compute WorkKind = "compute" // a kernel that does not communicate
	Copy    WorkKind = "copy"    // a memcpy or memset
	// LateLaunch is a GPU with nothing to run, as the CPU had yet to launch what came next.
	LateLaunch WorkKind = "late launch"
)

// A Label is what repeats from one Work to another.
type Label struct {
	Kind WorkKind `json:"kind"`
	// Name is the kernel's or the copy's. For a LateLaunch it is the CPU's operation,
	// and Annotation is the record_function around it. Either may be empty.
	Name       string `json:"name,omitempty"`
	Annotation string `json:"annotation,omitempty"`
}

// Work is one kernel, copy or idle stretch.
type Work struct {
	Span
	Label  int   // index of the Activity's Labels
	Blocks int64 // in a kernel's grid, or bytes of a copy; 0 if unknown
}

// add takes work that starts no earlier than what was added before.
func (a *Activity) add(w Work) {
	packed := a.Packed
	for _, n := range [...]int64{w.Start - a.lastStart, w.Length(), int64(w.Label), w.Blocks} {
		packed = binary.AppendVarint(packed, n)
	}
	a.Packed = packed
	a.lastStart = w.Start
}

// label returns l's index, and adds it if it is not among the known.
func (a *Activity) label(l Label, known map[Label]int) int {
	index, ok := known[l]
	if !ok {
		index = len(a.Labels)
		known[l] = index
		a.Labels = append(a.Labels, l)
	}
	return index
}

// Work yields it all, in order of start.
func (a *Activity) Work() iter.Seq[Work] {
	return func(yield func(Work) bool) { a.unpack(yield) }
}

// Unions are when a GPU did work of each kind.
type Unions struct{ Compute, Copy, LateLaunch Union }

// Unions reuses the memory of u, which may be empty.
func (a *Activity) Unions(u Unions) Unions {
	u = Unions{u.Compute[:0], u.Copy[:0], u.LateLaunch[:0]}
	byKind := map[WorkKind]*Union{Compute: &u.Compute, Copy: &u.Copy, LateLaunch: &u.LateLaunch}
	byLabel := make([]*Union, len(a.Labels))
	for i, l := range a.Labels {
		byLabel[i] = byKind[l.Kind]
	}
	for w := range a.Work() {
		*byLabel[w.Label] = byLabel[w.Label].add(w.Span)
	}
	return u
}

// unpack reports whether it reached the end.
func (a *Activity) unpack(yield func(Work) bool) bool {
	var start int64
	for rest := a.Packed; len(rest) > 0; {
		var numbers [4]int64
		for i := range numbers {
			n, size := binary.Varint(rest)
			if size <= 0 {
				return false
			}
			numbers[i] = n
			rest = rest[size:]
		}
		start += numbers[0]
		if !yield(Work{Span{start, start + numbers[1]}, int(numbers[2]), numbers[3]}) {
			return false
		}
	}
	return true
}

// check holds an extract's Activity to the ranges that reading a trace would have.
func (a *Activity) check(steps int) bool {
	plausible := func(s Span) bool { return plausibleSpan(s.Start, 0) && within(s.End, s.Start, maxTime+maxDuration) }
	ok := len(a.Steps) == steps && plausible(a.Extent)
	for _, s := range a.Steps {
		ok = ok && plausible(s)
	}
	for _, l := range a.Labels {
		ok = ok && (l.Kind == Compute || l.Kind == Copy || l.Kind == LateLaunch)
	}
	previous := int64(-maxDuration)
	return ok && a.unpack(func(w Work) bool {
		inOrder := w.Start >= previous
		previous = w.Start
		a.lastStart = w.Start
		return inOrder && plausible(w.Span) && within(w.Label, 0, len(a.Labels)-1) && w.Blocks >= 0
	})
}
