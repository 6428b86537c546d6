package diag

import "slices"

// A Tally keeps the first few problems of a file and counts the rest, so that
// a file of any length is accounted for in a few lines.
type Tally struct {
	first []Problem
	more  int
}

// Add counts a problem.
func (t *Tally) Add(p Problem) {
	const kept = 5
	if len(t.first) < kept {
		t.first = append(t.first, p)
	} else {
		t.more++
	}
}

// Problems lists those that were kept, and then how many were not.
func (t *Tally) Problems() []Problem {
	if t.more == 0 {
		return slices.Clone(t.first)
	}
	return append(slices.Clone(t.first), Problem{File: t.first[0].File, Cause: "skipped " + Count(t.more, "more line")})
}
