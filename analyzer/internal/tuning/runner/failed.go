package runner

import (
	"cmp"
	"slices"
)

// FailedOutcomes lists those that the file had when it was opened, in order.
func (j *Journal) FailedOutcomes() (all []Outcome) {
	for _, outcome := range j.outcomes {
		if outcome.Failed() {
			outcome.Folder = j.folder(outcome.Number)
			all = append(all, outcome)
		}
	}
	slices.SortFunc(all, func(a, b Outcome) int { return cmp.Compare(a.Number, b.Number) })
	return all
}
