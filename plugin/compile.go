package plugin

import (
	"math/bits"
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/policy"
	"github.com/nccltune/nccltune/internal/rules"
)

// compile builds the table of the rules that fit a communicator, and counts
// them. On an error the table is that of no rules.
func compile(all []rules.Rule, nodes, ranks uint64) (t policy.Table, fitting int, err error) {
	layout := rules.LayOut(all, func(r *rules.Rule) bool { return r.Fits(nodes, ranks) })
	if err = layout.CheckSize(); err != nil {
		layout = rules.LayOut(nil, nil)
	}
	t.Later = make([]policy.Choice, 1, 1+layout.Fallbacks()) // nothing that is allocated here is ever collected
	for collective, segments := range layout {
		fitting += len(segments.Rules)
		chainRules(&t, segments)
		index(&t, &t.Octaves[collective], segments.Ends)
	}
	for _, c := range t.First {
		t.Shortcuts = append(t.Shortcuts, shortcut(c, nodes > 1))
	}
	return t, fitting, err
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

// chainRules chains the reachable rules of each segment, in the file's order.
func chainRules(t *policy.Table, segments rules.Segments) {
	first := make([]policy.Choice, len(segments.Ends))
	last := make([]uint32, len(segments.Ends)) // end of each chain in Later
	segments.Reachable(func(r *rules.Rule, from, to int) {
		choice := policy.Choice{
			Line: uint32(r.Line), PipeOps: int32(r.PipeOps), RegBuff: int8(r.RegBuff),
			Algorithm: int8(r.Algorithm), Protocol: int8(r.Protocol), Channels: int8(r.Channels),
		}
		for s := from; s < to; s++ {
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
