// Package stats holds the statistical methods that the analyses share. It knows
// nothing of NCCL, and no function changes its arguments.
package stats

import (
	"cmp"
	"slices"
)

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
	values = slices.Clone(values)
	low := quickselect(values, (len(values)-1)/2)
	high := quickselect(values, len(values)/2)
	return low + (high-low)/2 // the sum of two timestamps may overflow
}

// DeviationsPerMAD scales a median absolute deviation to the standard deviation of normal noise.
const DeviationsPerMAD = 1.4826

// Quantile is the value that lies a fraction of the way from the least to the
// greatest, by rank. Between two ranks it is the lower, so it is always one of
// the values. It is 0 for no values.
func Quantile[T Number](values []T, fraction float64) T {
	if len(values) == 0 {
		return 0
	}
	return quickselect(slices.Clone(values), int(fraction*float64(len(values)-1)))
}

// quickselect reorders values just enough to find the one that sorting would put at rank.
func quickselect[T Number](values []T, rank int) T {
	const worthSorting = 12
	// Lucky or not, it takes no longer than a few sorts.
	for tries := 0; len(values) > worthSorting && tries < 32; tries++ {
		pivot := values[len(values)/2]
		low := 0
		high := len(values) - 1
		for low <= high {
			switch {
			case cmp.Less(values[low], pivot):
				low++
			case cmp.Less(pivot, values[high]):
				high--
			default:
				values[low], values[high] = values[high], values[low]
				low++
				high--
			}
		}
		if rank < low {
			values = values[:low]
		} else {
			values = values[low:]
			rank -= low
		}
	}
	slices.Sort(values)
	return values[rank]
}
