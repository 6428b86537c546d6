package optimize

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/internal/rules"
)

// A scope is sizes for which a group's answer replaces any older one.
type scope struct {
	rules.Range
	// margin is how far an older answer from the same sizes could reach.
	margin rules.Range
}

// A trial is what was asked for at one size, besides the default.
type trial struct {
	tried, wrong bool
}

// lone reports whether recordings show one setting at a size and nothing else.
// That is only the rule that the job ran with, and no evidence for it.
func (s *sweep) lone(i int) bool {
	settings := 0
	for _, c := range s.curves() {
		if c.cells[i].measured() {
			settings++
		}
	}
	return s.recorded && settings == 1
}

// decided reports whether what was tried at a size gives an answer, if only "no rule".
func (s *sweep) decided(i int) bool {
	if s.trials[i].wrong {
		return true
	}
	if s.baseline == nil {
		return !s.lone(i)
	}
	return s.baseline.cells[i].measured() || slices.ContainsFunc(s.candidates, func(c *curve) bool { return c.cells[i].compared })
}

// stretches are the runs of sizes that have an answer. They end at a size that
// has none, and at a gap that no rule would cross.
func (s *sweep) stretches() (all []rules.Range, uncompared int) {
	open := false
	for i, size := range s.sizes {
		open = open && s.bridges(i-1, i)
		switch {
		case !s.trials[i].tried:
		case !s.decided(i):
			open = false
			uncompared++
		case open:
			all[len(all)-1].Max = size
		default:
			all, open = append(all, rules.Range{Min: size, Max: size}), true
		}
	}
	return all, uncompared
}

func (s *sweep) setScopes() {
	g := s.group
	var (
		stretches []rules.Range
		parts     []scope
	)
	stretches, g.uncompared = s.stretches()
	for _, r := range s.Ranges {
		if slices.ContainsFunc(stretches, r.Overlaps) {
			parts = append(parts, scope{Range: r})
		}
	}
	if len(s.Ranges) == 0 {
		for _, r := range stretches {
			parts = append(parts, scope{r, s.reach(r)})
		}
		for _, r := range g.Rules {
			parts = append(parts, scope{r.Bytes, r.Bytes})
		}
	}
	slices.SortStableFunc(parts, func(a, b scope) int { return cmp.Compare(a.Min, b.Min) })
	for _, p := range parts {
		if last := len(g.scopes) - 1; last >= 0 && (p.Min <= g.scopes[last].Max || p.Min-1 == g.scopes[last].Max) {
			g.scopes[last] = scope{g.scopes[last].Span(p.Range), g.scopes[last].margin.Span(p.margin)}
		} else {
			g.scopes = append(g.scopes, p)
		}
	}
}
