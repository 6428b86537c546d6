package measure

import (
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Failure is a setting that computed wrong results, crashed or hung. No rule
// may select its pair for that shape, at any size and with any channels.
type Failure struct {
	Shape   Shape        `json:"shape"`
	Setting nccl.Setting `json:"setting"`
	// Why is a clause, such as "it computed wrong results".
	Why string `json:"why"`
}

// Implicates reports whether a setting can select what failed: one that names
// only an algorithm or a protocol can select several pairs. A channel count alone
// selects no pair, and is implicated only by the failure of a count.
func (f Failure) Implicates(s nccl.Setting) bool {
	if s.Pair == nccl.DefaultPair {
		return s.Channels > 0 && f.Setting.Channels > 0
	}
	if f.Setting.Pair == nccl.DefaultPair {
		return s.Channels > 0 && s.Channels == f.Setting.Channels
	}
	inBoth := func(p nccl.Pair) bool { return s.Covers(p) && f.Setting.Covers(p) }
	return slices.ContainsFunc(f.Shape.Collective.Pairs(), inBoth)
}

// Forbids reports whether a rule can select what failed, for a call of its shape.
func (f Failure) Forbids(r rules.Rule) bool {
	return r.OverlapsShape(f.Shape.Over(rules.All)) && f.Implicates(r.Setting)
}

// Failures has each setting of a shape once.
type Failures []Failure

// With adds those that are new.
func (all Failures) With(more ...Failure) Failures {
	for _, f := range more {
		if !slices.ContainsFunc(all, func(g Failure) bool { return g.Shape == f.Shape && g.Setting == f.Setting }) {
			all = append(slices.Clip(all), f)
		}
	}
	return all
}

// Forbidding finds the first failure that forbids a rule.
func (all Failures) Forbidding(r rules.Rule) (_ Failure, found bool) {
	for _, f := range all {
		if f.Forbids(r) {
			return f, true
		}
	}
	return Failure{}, false
}

// Explain says why a setting that the failure implicates may not be used.
func (f Failure) Explain(s nccl.Setting) string {
	switch {
	case s == f.Setting:
		return f.Why
	case s.Pair == f.Setting.Pair:
		return "as " + f.Setting.String() + ", " + f.Why
	}
	return "it can select " + f.Setting.String() + ", and " + f.Why
}
