package nccllog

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

// A source is the line that is being read.
type source struct {
	line int
	text string
}

func (v *Values[T]) add(value T, at source) {
	v.addSeen(Seen[T]{Value: value, Line: at.line, Text: at.text, Count: 1})
}

func (v *Values[T]) addSeen(seen Seen[T]) {
	for i := range *v {
		if known := &(*v)[i]; known.Value == seen.Value {
			known.Count += seen.Count
			return
		}
	}
	if len(*v) < MaxValues {
		*v = append(*v, seen)
	}
}

func (v *Values[T]) merge(other Values[T]) {
	for _, seen := range other {
		v.addSeen(seen)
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

// Distinct lists the values alone.
func (v Values[T]) Distinct() []T {
	var values []T
	for _, seen := range v {
		values = append(values, seen.Value)
	}
	return values
}
