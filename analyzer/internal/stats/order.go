// Package stats holds the statistical methods that the analyses share. It knows
// nothing of NCCL, and no function changes its arguments.
package stats

import "slices"

// A Number is a measured value, or a count of whole units such as nanoseconds.
type Number interface {
	~int | ~int64 | ~uint64 | ~float64
}

// Median is the middle value, or halfway between the two middle ones. Whole
// numbers round down. It is 0 for no values.
func Median[T Number](values []T) T {
	if len(values) == 0 {
		return 0
	}
	sorted := sortedCopy(values)
	low := sorted[(len(sorted)-1)/2]
	high := sorted[len(sorted)/2]
	return low + (high-low)/2 // the sum of two timestamps may overflow
}

// Quantile is the value that lies a fraction of the way from the least to the
// greatest, by rank. Between two ranks it is the lower, so it is always one of
// the values. It is 0 for no values.
func Quantile[T Number](values []T, fraction float64) T {
	if len(values) == 0 {
		return 0
	}
	return sortedCopy(values)[int(fraction*float64(len(values)-1))]
}

func sortedCopy[T Number](values []T) []T {
	sorted := slices.Clone(values)
	slices.Sort(sorted)
	return sorted
}
