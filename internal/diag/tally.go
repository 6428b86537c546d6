package diag

import "slices"

// A Tally keeps the first few problems with the lines of a file, or with the files
// of a folder, and counts the rest, so that any number are accounted for briefly.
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
	rest := Problem{File: t.first[0].File, Cause: "skipped " + Count(t.more, "more line")}
	if t.first[0].File != t.first[1].File {
		rest = Problem{Cause: "skipped " + Count(t.more, "more file")}
	}
	return append(slices.Clone(t.first), rest)
}
