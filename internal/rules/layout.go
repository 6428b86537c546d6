package rules

import (
	"iter"
	"slices"
	"sort"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// maxFallbacks bounds the plugin's table at 16 MiB. Only thousands of rules that
// overlap in many different pairs come near it.
const maxFallbacks = 1 << 20

// A Layout is some rules as the plugin's table holds them, by collective.
type Layout [nccl.NumTunable]Segments

// Segments cut the sizes of a collective where the matching rules change.
type Segments struct {
	Rules []*Rule
	// Ends has the last size of each segment.
	Ends []uint64
	// fallbacks is how many more choices there are than segments.
	fallbacks int
}

// LayOut takes the rules that fit, in their order.
func LayOut(all []Rule, fits func(*Rule) bool) Layout {
	return layOutFitting(func(yield func(*Rule) bool) {
		for i := range all {
			if r := &all[i]; fits(r) && !yield(r) {
				return
			}
		}
	})
}

func layOutFitting(fitting iter.Seq[*Rule]) (l Layout) {
	for r := range fitting {
		l[r.Collective].Rules = append(l[r.Collective].Rules, r)
	}
	for i := range l {
		s := &l[i]
		s.Ends = append(make([]uint64, 0, 2*len(s.Rules)+1), NoLimit)
		for _, r := range s.Rules {
			s.Ends = append(s.Ends, r.Bytes.Max, r.Bytes.Min-1) // below 0 wraps to NoLimit
		}
		slices.Sort(s.Ends)
		s.Ends = slices.Compact(s.Ends)
		choices := 0
		s.Reachable(func(_ *Rule, from, to int) { choices += to - from })
		s.fallbacks = max(choices-len(s.Ends), 0)
	}
	return l
}

// Fallbacks estimates how many choices stand behind another in their segment.
func (l *Layout) Fallbacks() (n int) {
	for _, s := range l {
		n += s.fallbacks
	}
	return n
}

// CheckSize refuses a table that is too large for a job.
func (l *Layout) CheckSize() error {
	if l.Fallbacks() < maxFallbacks {
		return nil
	}
	return diag.Problem{
		Cause: "the rules overlap too much to compile",
		Cure:  "use fewer rules whose sizes overlap and whose pair, pipeOps or regBuff differ",
	}
}

// A class is the rules that stand or fall together on a call within their
// sizes: where one of them matches, the later ones can never be reached.
type class struct {
	pair             nccl.Pair
	pipeOps, regBuff int
}

// Reachable calls visit for each run of segments, from one up to another, in
// which a rule is the first of its class. The rules come in the file's order.
func (s Segments) Reachable(visit func(r *Rule, from, to int)) {
	covered := map[class][]span{} // in order, and apart
	for _, r := range s.Rules {
		first, _ := slices.BinarySearch(s.Ends, r.Bytes.Min)
		last, _ := slices.BinarySearch(s.Ends, r.Bytes.Max)
		c := class{r.Pair, r.PipeOps, r.RegBuff}
		spans := covered[c]
		from := sort.Search(len(spans), func(i int) bool { return spans[i].to >= first })
		merged := span{first, last + 1}
		to := from
		for ; to < len(spans) && spans[to].from <= last+1; to++ {
			visit(r, first, max(first, spans[to].from))
			first = spans[to].to
			merged = span{min(merged.from, spans[to].from), max(merged.to, spans[to].to)}
		}
		visit(r, first, max(first, last+1))
		covered[c] = slices.Replace(spans, from, to, merged)
	}
}
