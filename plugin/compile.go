package plugin

import (
	"math/bits"
	"slices"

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
				Cure:  "remove those that `nccltune check` reports as shadowed",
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

// chainRules chains the reachable rules of each segment, in the file's order.
func chainRules(t *policy.Table, own []*rules.Rule, ends []uint64) (fits bool) {
	first := make([]policy.Choice, len(ends))
	last := make([]uint32, len(ends)) // end of each chain in Later
	covered := map[class]skips{}
	for _, r := range own {
		c := class{r.Pair, r.PipeOps, r.RegBuff}
		if covered[c] == nil {
			covered[c] = skips{}
		}
		choice := policy.Choice{
			Line: uint32(r.Line), PipeOps: int32(r.PipeOps), RegBuff: int8(r.RegBuff),
			Algorithm: int8(r.Algorithm), Protocol: int8(r.Protocol), Channels: int8(r.Channels),
		}
		from, _ := slices.BinarySearch(ends, r.Bytes.Min)
		to, _ := slices.BinarySearch(ends, r.Bytes.Max)
		for s := covered[c].free(from); s <= to; s = covered[c].free(s) {
			next := uint32(len(t.Later))
			switch {
			case first[s].Line == 0:
				first[s] = choice
			case next == maxChoices:
				return false
			case last[s] == 0:
				first[s].Next = next
				last[s] = next
				t.Later = append(t.Later, choice)
			default:
				t.Later[last[s]].Next = next
				last[s] = next
				t.Later = append(t.Later, choice)
			}
			covered[c][s] = s + 1
		}
	}
	t.First = append(t.First, first...)
	return true
}

// skips leads from a covered segment towards the next free one.
type skips map[int]int

func (k skips) free(from int) int {
	end := from
	for k[end] != 0 {
		end = k[end]
	}
	for from != end {
		next := k[from]
		k[from] = end
		from = next
	}
	return end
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
