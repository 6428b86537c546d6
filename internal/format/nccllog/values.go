package nccllog

import (
	"slices"
	"strings"
)

// A Seen is a value that a log states, with the first line that does.
type Seen[T comparable] struct {
	Value T
	Line  int
	// Text is the message on that line.
	Text string
	// Count is how many lines state it. One alone may have been torn.
	Count int
}

// Values are the different things that a log states about one matter, in the order of their first lines.
type Values[T comparable] []Seen[T]

// MaxValues is how many different values of one matter are kept for a process.
const MaxValues = 512

// A source is the line that is being read. Its text holds only until the next is, unless it is kept.
type source struct {
	line int
	text string
	kept bool
}

func (v *Values[T]) add(value T, at source) {
	if !v.count(value, 1) {
		if !at.kept {
			at.text = strings.Clone(at.text)
		}
		v.append(Seen[T]{Value: value, Line: at.line, Text: at.text, Count: 1})
	}
}

// count reports whether the value is known.
func (v *Values[T]) count(value T, lines int) bool {
	for i := range *v {
		if known := &(*v)[i]; known.Value == value {
			known.Count += lines
			return true
		}
	}
	return false
}

func (v *Values[T]) append(seen Seen[T]) {
	if len(*v) < MaxValues {
		*v = append(*v, seen)
	}
}

func (v *Values[T]) merge(other Values[T]) {
	for _, seen := range other {
		if !v.count(seen.Value, seen.Count) {
			v.append(seen)
		}
	}
}

// Usual is the value on the most lines, the earliest on a tie. It is the zero value if there is none.
func (v Values[T]) Usual() T {
	var usual Seen[T]
	for _, seen := range v {
		if seen.Count > usual.Count {
			usual = seen
		}
	}
	return usual.Value
}

// Same reports whether two lists have the same values in the same order.
func (v Values[T]) Same(other Values[T]) bool {
	return slices.EqualFunc(v, other, func(a, b Seen[T]) bool { return a.Value == b.Value })
}

// Distinct lists the values alone.
func (v Values[T]) Distinct() []T {
	values := slices.Grow([]T(nil), len(v))
	for _, seen := range v {
		values = append(values, seen.Value)
	}
	return values
}
