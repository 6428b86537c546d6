package diag

import (
	"fmt"
	"slices"
)

// Limit keeps the first most problems, and ends with "and 3 more, " and the
// hint, which says where the rest can be read.
func Limit(problems []Problem, most int, hint string) []Problem {
	return LimitEach(problems, most, func(Problem) string { return "" }, hint)
}

// LimitEach is Limit for each kind of problem, so that a fault that hundreds of
// files share does not push the others off the screen.
func LimitEach(problems []Problem, most int, kind func(Problem) string, hint string) []Problem {
	seen := map[string]int{}
	kept := slices.DeleteFunc(slices.Clone(problems), func(p Problem) bool {
		seen[kind(p)]++
		return seen[kind(p)] > most
	})
	if more := len(problems) - len(kept); more > 0 {
		kept = append(kept, Problem{Cause: fmt.Sprintf("and %d more, %s", more, hint)})
	}
	return kept
}
