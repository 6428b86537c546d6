package kineto

import (
	"cmp"
	"slices"
	"sort"

	"github.com/nccltune/nccltune/internal/lists"
)

// A Span is a stretch of time.
type Span struct {
	Start int64 `json:"start_ns"`
	End   int64 `json:"end_ns"`
}

// Length is never negative.
func (s Span) Length() int64 { return max(s.End-s.Start, 0) }

// Within is the part of s that lies in bounds.
func (s Span) Within(bounds Span) Span {
	return Span{max(s.Start, bounds.Start), min(s.End, bounds.End)}
}

// Including is the least span that holds both.
func (s Span) Including(other Span) Span {
	return Span{min(s.Start, other.Start), max(s.End, other.End)}
}

// Shifted is s, that much later.
func (s Span) Shifted(by int64) Span { return Span{s.Start + by, s.End + by} }

// A Union is spans that do not touch, in order.
type Union []Span

// UnionOf reorders spans.
func UnionOf(spans []Span) (u Union) {
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	for _, s := range spans {
		u = u.add(s)
	}
	return u
}

// add takes a span that starts no earlier than the last.
func (u Union) add(s Span) Union {
	switch last := len(u) - 1; {
	case s.Length() == 0:
	case last >= 0 && s.Start <= u[last].End:
		u[last].End = max(u[last].End, s.End)
	default:
		u = lists.Push(u, s)
	}
	return u
}

// Meeting returns the spans that overlap bounds.
func (u Union) Meeting(bounds Span) Union {
	rest := u[sort.Search(len(u), func(i int) bool { return u[i].End > bounds.Start }):]
	return rest[:sort.Search(len(rest), func(i int) bool { return rest[i].Start >= bounds.End })]
}

// Inside is the length of the part of u that lies in bounds.
func (u Union) Inside(bounds Span) (length int64) {
	for _, s := range u.Meeting(bounds) {
		length += s.Within(bounds).Length()
	}
	return length
}

// Without is the part of u that is in none of the others.
func (u Union) Without(others ...Union) Union {
	for _, other := range others {
		if len(other) == 0 {
			continue
		}
		rest := make(Union, 0, len(u))
		for _, s := range u {
			for len(other) > 0 && other[0].End <= s.Start {
				other = other[1:]
			}
			for i := 0; i < len(other) && other[i].Start < s.End; i++ {
				rest = rest.add(Span{s.Start, other[i].Start})
				s.Start = other[i].End
			}
			rest = rest.add(s)
		}
		u = rest
	}
	return u
}
