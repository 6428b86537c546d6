package optimize

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/internal/rules"
)

// Update makes a document say what the groups say wherever they have an answer,
// "no rule" included. It returns how many old rules gave way.
func (groups Groups) Update(d *rules.Document) (replaced int) {
	groups = slices.Clone(groups)
	slices.SortStableFunc(groups, func(a, b *Group) int { return b.Wildcards() - a.Wildcards() })
	for _, g := range groups {
		for _, scope := range g.scopes() {
			outside := func(r rules.Rule) bool { return !scope.Overlaps(r.Bytes) }
			replaced += d.Replace(g.Over(scope.Range), scope.margin, slices.DeleteFunc(slices.Clone(g.Rules), outside))
		}
	}
	return replaced
}

// A scope is sizes for which a group's answer replaces any older one.
type scope struct {
	rules.Range
	// margin is how far an older answer from the same sizes could reach.
	margin rules.Range
}

func (g *Group) scopes() (all []scope) {
	if g.Unsettled {
		for i, r := range g.Rules {
			if !g.IsFallback(i) {
				all = append(all, scope{Range: r.Bytes})
			}
		}
		return all
	}
	stretches := g.answeredStretches()
	for _, r := range g.options.Ranges {
		if slices.ContainsFunc(stretches, r.Overlaps) {
			all = append(all, scope{Range: r})
		}
	}
	if len(g.options.Ranges) == 0 {
		for _, r := range stretches {
			all = append(all, scope{r, g.extend(r)})
		}
		for _, r := range g.Rules {
			all = append(all, scope{r.Bytes, r.Bytes})
		}
	}
	return mergeTouching(all)
}

func mergeTouching(scopes []scope) (merged []scope) {
	slices.SortStableFunc(scopes, func(a, b scope) int { return cmp.Compare(a.Min, b.Min) })
	for _, s := range scopes {
		last := len(merged) - 1
		if last >= 0 && (s.Min <= merged[last].Max || s.Min-1 == merged[last].Max) {
			merged[last] = scope{merged[last].Span(s.Range), merged[last].margin.Span(s.margin)}
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// answeredStretches end at a size that was tried and has no answer, and at a
// gap that no rule would cross.
func (g *Group) answeredStretches() (all []rules.Range) {
	open := false
	for i, size := range g.Sizes {
		open = open && g.Bridges(i-1, i)
		switch {
		case !g.Info[i].Tried:
		case !g.hasAnswer(i):
			open = false
		case open:
			all[len(all)-1].Max = size
		default:
			all = append(all, rules.Range{Min: size, Max: size})
			open = true
		}
	}
	return all
}

// hasAnswer reports whether what was tried at a size gives an answer, if only "no rule".
func (g *Group) hasAnswer(i int) bool {
	if g.Info[i].Wrong {
		return true
	}
	if g.Default == nil {
		return !g.isLone(i)
	}
	isCompared := func(c *curves.Curve) bool { return c.Points[i].Compared }
	return g.Default.Points[i].Measured() || slices.ContainsFunc(g.Candidates, isCompared)
}

// Uncompared counts the sizes at which a setting had nothing to be compared with.
func (g *Group) Uncompared() (sizes int) {
	for i, info := range g.Info {
		if info.Tried && !g.hasAnswer(i) {
			sizes++
		}
	}
	return sizes
}
