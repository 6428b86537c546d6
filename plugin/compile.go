package plugin

import (
	"math/bits"
	"slices"
	"sort"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/policy"
	"github.com/nccltune/nccltune/internal/rules"
)

// maxChoices bounds a table at 16 MiB. Only tens of thousands of rules that
// overlap in many different pairs come near it.
const maxChoices = 1 << 20

// compile builds the table of the rules that fit a communicator, and counts
// them. On an error the table is that of no rules.
func compile(all []rules.Rule, nodes, ranks uint64) (t policy.Table, fitting int, err error) {
	t.Later = make([]policy.Choice, 1)
	for collective := range nccl.Collective(nccl.NumTunable) {
		var own []*rules.Rule
		for i := range all {
			if r := &all[i]; r.Collective == collective && r.Fits(nodes, ranks) {
				own = append(own, r)
			}
		}
		fitting += len(own)
		ends := segmentEnds(own)
		if !chainRules(&t, own, ends) {
			t, _, _ = compile(nil, nodes, ranks)
			return t, 0, diag.Problem{
				Cause: "the rules overlap too much to compile",
				Cure:  "use fewer rules whose sizes overlap and whose pair, pipeOps or regBuff differ",
			}
		}
		index(&t, &t.Octaves[collective], ends)
	}
	for _, c := range t.First {
		t.Shortcuts = append(t.Shortcuts, shortcut(c, nodes > 1))
	}
	return t, fitting, nil
}

func shortcut(c policy.Choice, multiNode bool) policy.Shortcut {
	switch {
	case c.Line == 0:
		return policy.Shortcut{Cell: policy.NoRule}
	case c.PipeOps != rules.Any || c.RegBuff != rules.Any || c.Algorithm < 0 || c.Protocol < 0 ||
		rules.Uncapped(nccl.Algorithm(c.Algorithm), multiNode):
		return policy.Shortcut{Cell: policy.NoShortcut}
	}
	return policy.Shortcut{Cell: c.Algorithm*nccl.NumProtocols + c.Protocol, Channels: c.Channels}
}

func segmentEnds(own []*rules.Rule) []uint64 {
	ends := []uint64{rules.NoLimit}
	for _, r := range own {
		ends = append(ends, r.Bytes.Max, r.Bytes.Min-1) // below 0 wraps to NoLimit
	}
	slices.Sort(ends)
	return slices.Compact(ends)
}

// A class is the rules that stand or fall together on a call within their
// sizes: where one of them matches, the later ones can never be reached.
type class struct {
	pair             nccl.Pair
	pipeOps, regBuff int
}

// A span is the segments from the first up to the end.
type span struct{ first, end int }

// reachable calls visit for each run of segments in which a rule is the first of its class, in the file's order.
func reachable(own []*rules.Rule, ends []uint64, visit func(*rules.Rule, span)) {
	covered := map[class][]span{} // in order, and apart
	for _, r := range own {
		first, _ := slices.BinarySearch(ends, r.Bytes.Min)
		last, _ := slices.BinarySearch(ends, r.Bytes.Max)
		c := class{r.Pair, r.PipeOps, r.RegBuff}
		spans := covered[c]
		from := sort.Search(len(spans), func(i int) bool { return spans[i].end >= first })
		merged := span{first, last + 1}
		to := from
		for ; to < len(spans) && spans[to].first <= last+1; to++ {
			visit(r, span{first, max(first, spans[to].first)})
			first = spans[to].end
			merged = span{min(merged.first, spans[to].first), max(merged.end, spans[to].end)}
		}
		visit(r, span{first, max(first, last+1)})
		covered[c] = slices.Replace(spans, from, to, merged)
	}
}

// chainRules chains the reachable rules of each segment, in the file's order. It counts
// them first, since nothing that it allocates is ever collected.
func chainRules(t *policy.Table, own []*rules.Rule, ends []uint64) (fits bool) {
	choices := 0
	reachable(own, ends, func(_ *rules.Rule, s span) { choices += s.end - s.first })
	if len(t.Later)+choices-len(ends) > maxChoices {
		return false
	}
	t.Later = slices.Grow(t.Later, max(choices-len(ends), 0))
	first := make([]policy.Choice, len(ends))
	last := make([]uint32, len(ends)) // end of each chain in Later
	reachable(own, ends, func(r *rules.Rule, segments span) {
		choice := policy.Choice{
			Line: uint32(r.Line), PipeOps: int32(r.PipeOps), RegBuff: int8(r.RegBuff),
			Algorithm: int8(r.Algorithm), Protocol: int8(r.Protocol), Channels: int8(r.Channels),
		}
		for s := segments.first; s < segments.end; s++ {
			if first[s].Line == 0 {
				first[s] = choice
				continue
			}
			previous := &first[s]
			if last[s] != 0 {
				previous = &t.Later[last[s]]
			}
			last[s] = uint32(len(t.Later))
			previous.Next = last[s]
			t.Later = append(t.Later, choice)
		}
	})
	t.First = append(t.First, first...)
	return true
}

// index appends a collective's segments and the buckets that lead to them.
func index(t *policy.Table, octaves *[policy.NumOctaves]policy.Octave, ends []uint64) {
	offset := len(t.Ends)
	padding := 0
	for length := range octaves {
		low := uint64(1) << length >> 1
		if length == policy.NumOctaves-1 {
			low = 1 << 63
		}
		width := max(length-1, 0) // the octave holds 1<<width sizes
		from, _ := slices.BinarySearch(ends, low)
		to, _ := slices.BinarySearch(ends, low+(1<<width-1))
		// Up to four buckets for each end keep the steps few even where ends crowd.
		var starts []uint32
		o := policy.Octave{Steps: 0xff}
		for split := 0; o.Steps > 1 && split <= min(width, bits.Len(uint(to-from))+1); split++ {
			if s, steps := buckets(ends, from, low, width, split); steps < o.Steps {
				starts = s
				o.Shift = uint8(width - split)
				o.Steps = steps
			}
		}
		o.Base = uint32(len(t.Buckets)) - uint32(low>>o.Shift)
		for _, s := range starts {
			t.Buckets = append(t.Buckets, s+uint32(offset))
		}
		octaves[length] = o
		padding = max(padding, 1<<o.Steps)
	}
	t.Ends = append(append(t.Ends, ends...), slices.Repeat([]uint64{rules.NoLimit}, padding)...)
	t.First = append(t.First, make([]policy.Choice, padding)...)
}

// buckets cuts an octave into 1<<split, and returns the segment that each
// starts in and the steps of search that the fullest needs.
func buckets(ends []uint64, segment int, low uint64, width, split int) (starts []uint32, steps uint8) {
	size := uint64(1) << (width - split)
	for b := range uint64(1) << split {
		for ends[segment] < low+b*size {
			segment++
		}
		start := segment
		for ends[segment] < low+b*size+(size-1) {
			segment++
		}
		starts = append(starts, uint32(start))
		steps = max(steps, uint8(bits.Len(uint(segment-start))))
	}
	return starts, steps
}
