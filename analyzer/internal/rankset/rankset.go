// Package rankset names sets of ranks as people do, in ranges.
package rankset

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

// MaxRank is the highest rank that any input may name.
const MaxRank = 1<<20 - 1

// A Set is ascending and has no repeats.
type Set []int

// Of makes a set of ranks in any order.
func Of(ranks ...int) Set { return lists.Distinct(ranks) }

// Through is the ranks from 0 to last.
func Through(last int) Set {
	s := make(Set, last+1)
	for i := range s {
		s[i] = i
	}
	return s
}

// Has reports whether rank is in s.
func (s Set) Has(rank int) bool {
	_, found := slices.BinarySearch(s, rank)
	return found
}

// Union is the ranks in s or t.
func (s Set) Union(t Set) Set { return Of(slices.Concat(s, t)...) }

// Intersect is the ranks in both s and t.
func (s Set) Intersect(t Set) Set {
	if len(t) < len(s) {
		return t.Intersect(s)
	}
	return slices.DeleteFunc(slices.Clone(s), func(rank int) bool { return !t.Has(rank) })
}

// Without is the ranks in s and not in t.
func (s Set) Without(t Set) Set { return slices.DeleteFunc(slices.Clone(s), t.Has) }

// MarshalJSON writes a list, never null.
func (s Set) MarshalJSON() ([]byte, error) { return json.Marshal(append([]int{}, s...)) }

// Key is equal for equal sets only.
func (s Set) Key() string { return fmt.Sprint([]int(s)) }

// Ranges reads "0-3, 7", or "1, 9, ..., 505" for an even stride. A set too
// ragged to read ends in a count.
func (s Set) Ranges() string {
	const mostParts = 8
	const leastStrided = 6
	var parts []string
	for len(s) > 0 {
		if len(parts) == mostParts {
			return fmt.Sprintf("%s and %d more", strings.Join(parts, ", "), len(s))
		}
		n := min(2, len(s))
		for n < len(s) && s[n]-s[n-1] == s[1]-s[0] {
			n++
		}
		switch {
		case n > 2 && s[1] == s[0]+1:
			parts = append(parts, fmt.Sprintf("%d-%d", s[0], s[n-1]))
		case n >= leastStrided:
			parts = append(parts, fmt.Sprintf("%d, %d, ..., %d", s[0], s[1], s[n-1]))
		default:
			parts = append(parts, strconv.Itoa(s[0]))
			n = 1
		}
		s = s[n:]
	}
	return strings.Join(parts, ", ")
}

// String reads "rank 3" or "ranks 0-2, 5".
func (s Set) String() string {
	if len(s) == 0 {
		return "no rank"
	}
	return s.Agree("rank ", "ranks ") + s.Ranges()
}

// Title is String for the start of a sentence.
func (s Set) Title() string {
	text := s.String()
	return strings.ToUpper(text[:1]) + text[1:]
}

// Agree picks the form of a word that goes with s.
func (s Set) Agree(one, many string) string {
	if len(s) > 1 {
		return many
	}
	return one
}

// Parse reads "0-3,8", where "0-15:4" is every fourth rank.
func Parse(text string) (Set, error) {
	bad := fmt.Errorf("%s is not a set of ranks; write ranks up to %d as in 0-3,8 or, for every fourth, 0-15:4",
		diag.Quote(text), MaxRank)
	var ranks []int
	for part := range strings.SplitSeq(text, ",") {
		span, step, strided := strings.Cut(part, ":")
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		if !strided {
			step = "1"
		}
		first := number(from)
		last := number(to)
		stride := number(step)
		if first < 0 || last < first || stride < 1 || len(ranks) > MaxRank {
			return nil, bad
		}
		for rank := first; rank <= last; rank += stride {
			ranks = append(ranks, rank)
		}
	}
	return Of(ranks...), nil
}

// ParseDisjoint reads sets of which no two may share a rank.
func ParseDisjoint(texts []string) ([]Set, error) {
	var sets []Set
	for _, text := range texts {
		set, err := Parse(text)
		if err != nil {
			return nil, err
		}
		for _, other := range sets {
			if both := set.Intersect(other); len(both) > 0 {
				return nil, fmt.Errorf("%s %s in two sets", both, both.Agree("is", "are"))
			}
		}
		sets = append(sets, set)
	}
	return sets, nil
}

func number(text string) int {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n > MaxRank {
		return -1
	}
	return n
}
