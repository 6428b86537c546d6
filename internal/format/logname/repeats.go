package logname

import (
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/lists"
)

// Variants gives for each name what sets it apart from the others, once settings, counters,
// dates and job numbers are left out. Names of one variant are those of repeats.
func Variants(names []Name) []string {
	isValue := findValues(names)
	words := make([][]string, len(names))
	users := map[string]int{}
	for i, name := range names {
		words[i] = slices.Clone(name.others)
		for _, n := range name.numbers {
			if isValue[n.after] {
				words[i] = append(words[i], strconv.FormatUint(n.value, 10))
			}
		}
		for _, word := range lists.Distinct(words[i]) {
			users[word]++
		}
	}
	variants := make([]string, len(names))
	for i := range names {
		own := slices.DeleteFunc(words[i], func(word string) bool { return users[word] == len(names) })
		variants[i] = strings.Join(own, " ")
	}
	return variants
}

// findValues finds the words whose numbers are values, as in buffsize_4 and buffsize_8.
// Those are all powers of two, where a counter passes through 3.
func findValues(names []Name) map[string]bool {
	const leastProof = 4
	isValue := map[string]bool{}
	isCounter := map[string]bool{}
	for _, name := range names {
		for _, n := range name.numbers {
			isCounter[n.after] = isCounter[n.after] || bits.OnesCount64(n.value) > 1
			isValue[n.after] = !isCounter[n.after] && (isValue[n.after] || n.value >= leastProof)
		}
	}
	return isValue
}

// Numbers gives the numbers in a name that may count repeats, or be values of something: all but
// dates and those after a word such as "run". Those in a file's name come before those in its folder's.
func (n Name) Numbers() []uint64 {
	values := make([]uint64, len(n.numbers))
	for i, number := range n.numbers {
		values[i] = number.value
	}
	return values
}
