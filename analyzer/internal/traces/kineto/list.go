package kineto

import (
	"strconv"
	"strings"
)

// A List is ranks or split sizes. Kineto cuts the middle out of a long one.
type List struct {
	Head, Tail []int64
	Cut        bool // entries are missing between Head and Tail
}

// ParseList reads "[0, 1, 2]", "[0, 1, ..., 31]" or "[0, 1, ...]". Entries are
// never negative.
func ParseList(text string) (l List, ok bool) {
	text = strings.TrimSpace(text)
	if len(text) < 2 || text[0] != '[' || text[len(text)-1] != ']' {
		return List{}, false
	}
	text = strings.TrimSpace(text[1 : len(text)-1])
	if text == "" {
		return List{}, true
	}
	l.Head = make([]int64, 0, strings.Count(text, ",")+1)
	for entry := range strings.SplitSeq(text, ",") {
		entry = strings.TrimSpace(entry)
		if entry == "..." && !l.Cut {
			l.Cut = true
			continue
		}
		n, err := strconv.ParseInt(entry, 10, 64)
		switch {
		case err != nil || n < 0 || n > maxElements:
			return List{}, false
		case l.Cut:
			l.Tail = append(l.Tail, n)
		default:
			l.Head = append(l.Head, n)
		}
	}
	return l, true
}

// Fits reports whether l can be a list of n entries.
func (l List) Fits(n int) bool {
	return len(l.Head) == n && !l.Cut || l.Cut && len(l.Head)+len(l.Tail) <= n
}

// All yields the index and value of each entry that l kept of the n it Fits.
func (l List) All(n int) func(yield func(int, int64) bool) {
	return func(yield func(int, int64) bool) {
		for i, v := range l.Head {
			if !yield(i, v) {
				return
			}
		}
		for i, v := range l.Tail {
			if !yield(n-len(l.Tail)+i, v) {
				return
			}
		}
	}
}

// FormatList writes ranks as Kineto does, cut to 30 if there are more than most.
func FormatList(ranks []int, most int) string {
	const kept = 29
	b := []byte{'['}
	for i, rank := range ranks {
		switch cut := len(ranks) > max(most, kept+1) && i < len(ranks)-1; {
		case cut && i == kept:
			b = append(b, ", ..."...)
		case cut && i > kept:
		case i > 0:
			b = strconv.AppendInt(append(b, ", "...), int64(rank), 10)
		default:
			b = strconv.AppendInt(b, int64(rank), 10)
		}
	}
	return string(append(b, ']'))
}
