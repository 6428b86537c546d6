package errlog

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

func (r *run) export(owners map[*Log][]int, perRank bool) Run {
	var out Run
	var heard []int
	events := 0
	for _, p := range r.parts {
		events += len(p.events)
	}
	out.Events = slices.Grow(out.Events, events)
	slices.SortStableFunc(r.parts, func(a, b part) int {
		return cmp.Or(cmp.Compare(a.log.File, b.log.File), a.firstLine()-b.firstLine())
	})
	for _, p := range r.parts {
		out.Cut = out.Cut || p.log.cut && !p.superseded
		heard = append(heard, owners[p.log]...)
		for _, e := range p.events {
			if e.Rank != Unknown {
				heard = append(heard, e.Rank)
			}
			switch {
			case e.Kind <= Verdict:
				out.Events = append(out.Events, e)
			case e.Kind == worldSize:
				out.World = max(out.World, e.count)
			case e.Kind == folded:
				out.Folded = true
			}
		}
	}
	out.Heard = rankset.Of(heard...)
	out.HostSize = r.hostSize(perRank)
	return out
}

func (p part) firstLine() int {
	if len(p.events) == 0 {
		return 0
	}
	return p.events[0].Line
}

// hostSize goes by torchrun's local ranks, and by the ranks that share a file or a label where there are several.
func (r *run) hostSize(perRank bool) int {
	type source struct {
		log  *Log
		task int
	}
	type span struct{ low, high int }
	spans := map[source]span{}
	files := map[*Log]bool{}
	size := 2
	for _, p := range r.parts {
		for _, e := range p.events {
			size = max(size, e.localRank+1)
			if e.Rank == Unknown || e.Kind == Exit {
				continue
			}
			files[p.log] = true
			s, ok := spans[source{p.log, e.task}]
			if !ok {
				s = span{e.Rank, e.Rank}
			}
			spans[source{p.log, e.task}] = span{min(s.low, e.Rank), max(s.high, e.Rank)}
		}
	}
	widest := 0
	covered := 0
	highest := 0
	for _, s := range spans {
		widest = max(widest, s.high-s.low+1)
		covered += s.high - s.low + 1
		highest = max(highest, s.high)
	}
	switch {
	case perRank || widest == 1 && len(files) > 1:
		return 1
	case len(spans) > 1 && covered <= highest+1:
		return max(size, widest)
	}
	return size
}
