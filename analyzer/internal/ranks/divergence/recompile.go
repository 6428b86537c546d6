package divergence

import (
	"regexp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
)

// otherFunction is the reason for a "recompile" of PyTorch's wrapper around a function that it
// had not seen. That function runs as well as the first, and not in its place.
var otherFunction = regexp.MustCompile(`___check_obj_id\((?:L\[')?fn\b`)

// repeatsCollectives reports whether s is a recompile that only some ranks made, with
// the collectives of a compile that the others go on running. The ranks then still meet.
func (co *cohort) repeatsCollectives(s *slot) bool {
	if s.previous == nil || len(s.compiles) == len(co.members) {
		return false
	}
	recompiled := s.first
	if slices.ContainsFunc(recompiled.RecompileReasons, otherFunction.MatchString) {
		return false
	}
	for _, m := range co.members {
		if c := s.compiles[m.Rank]; c != nil {
			if !sameCollectives(c, recompiled) {
				return false
			}
		} else if !s.previous.hasCompileLike(m.Rank, recompiled) {
			return false
		}
	}
	return true
}

// hasCompileLike looks through a rank's compiles of one function, from s back to the first.
func (s *slot) hasCompileLike(rank int, c *torchtrace.Compile) bool {
	for ; s != nil; s = s.previous {
		if own := s.compiles[rank]; own != nil && sameCollectives(own, c) {
			return true
		}
	}
	return false
}

// sameCollectives allows for a backward graph that one of the two has not compiled yet.
func sameCollectives(a, b *torchtrace.Compile) bool {
	if len(a.Graphs) > len(b.Graphs) {
		return sameCollectives(b, a)
	}
	for i, g := range b.Graphs {
		if i >= len(a.Graphs) {
			if ops, _ := Schedule(g); len(ops) > 0 && g.Phase != "backward" {
				return false
			}
		} else if !sameGraphCollectives(a.Graphs[i], g) {
			return false
		}
	}
	return true
}

func sameGraphCollectives(a, b *torchtrace.Graph) bool {
	if a.HasCode && b.HasCode {
		sameCall := func(x, y torchtrace.Call) bool { return x.Op == y.Op && x.Reduction == y.Reduction }
		if !slices.EqualFunc(a.Calls, b.Calls, sameCall) {
			return false
		}
		if a.Schedule == nil || b.Schedule == nil { // a cache hit writes none
			return true
		}
	}
	ours, _ := Schedule(a)
	theirs, _ := Schedule(b)
	return slices.Equal(ours, theirs)
}

// communicates reports whether a compile has any collective.
func communicates(c *torchtrace.Compile) bool {
	return slices.ContainsFunc(c.Graphs, func(g *torchtrace.Graph) bool {
		ops, _ := Schedule(g)
		return len(ops) > 0
	})
}
