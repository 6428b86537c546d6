package optimize

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Changes are what an update did to the older rules of a file.
type Changes struct {
	// Removed lists the calls that older rules lost, but for those that a new rule gives the same setting.
	Removed []Ruling
	// Kept lists the calls that were measured again, and that an older rule still has.
	Kept []Ruling
	// Replaced counts the older rules that lost calls, to the same setting or not.
	Replaced int
	// Hardware lists the GPU models of the older rules and the measurements, if there are several.
	Hardware []string
}

// A Ruling is what became of some calls of an older rule.
type Ruling struct {
	Rule  rules.Rule
	Calls rules.Conditions
	Why   string
}

// Update screens the groups' rules, and puts them into a document. An older rule
// loses calls only to a new rule, or on evidence against it. Afterwards no rule
// can select what has failed.
func (groups Groups) Update(d *rules.Document, failures ...measure.Failure) Changes {
	groups.Screen(failures)
	u := update{document: d, touched: map[int]bool{}}
	models := rules.Models(d.Rules())
	for _, g := range groups {
		models = models.With(g.Origin.Hardware)
	}
	if len(models) > 1 {
		u.Hardware = models
	}
	failures = groups.Failures(failures)
	for _, f := range failures { // first, so that this is the reason given
		u.forbid(f)
	}
	groups = slices.Clone(groups)
	slices.SortStableFunc(groups, func(a, b *Group) int { return b.Wildcards() - a.Wildcards() })
	for _, g := range groups {
		u.merge(g)
	}
	for _, f := range failures { // for new rules of wider shapes
		u.forbid(f)
	}
	u.Replaced = len(u.touched)
	return u.Changes
}

type update struct {
	Changes
	document *rules.Document
	touched  map[int]bool // by line
}

// note lists a ruling on an older rule. A new one has no line yet.
func note(list *[]Ruling, old rules.Rule, shape rules.Conditions, sizes rules.Range, why string) {
	if old.Line > 0 {
		*list = append(*list, Ruling{Rule: old, Calls: old.Within(shape, sizes), Why: why})
	}
}

func (u *update) touch(old rules.Rule) {
	if old.Line > 0 {
		u.touched[old.Line] = true
	}
}

// reached is the sizes at which calls of a shape get past the earlier rules that stop them, to rule i.
func reached(all []rules.Rule, i int, shape rules.Conditions, stops func(*rules.Rule) bool) []rules.Range {
	calls := all[i].Within(shape, all[i].Bytes)
	left := []rules.Range{calls.Bytes}
	for j := range i {
		if earlier := &all[j]; earlier.Bytes.Overlaps(calls.Bytes) && stops(earlier) && earlier.CoversShape(calls) {
			left = rules.Without(left, earlier.Bytes)
		}
	}
	return left
}

// isShield holds for the only rules that no variable or datatype can rule out.
func isShield(r *rules.Rule) bool { return r.Setting == nccl.DefaultSetting }

func (u *update) forbid(f measure.Failure) {
	shape := f.Shape.Over(rules.All)
	all := u.document.Rules()
	lost := map[int][]rules.Range{}
	for i, r := range all {
		if !f.Forbids(r) {
			continue
		}
		lost[i] = []rules.Range{r.Bytes}
		if !shape.CoversShape(r.Conditions) {
			lost[i] = reached(all, i, shape, isShield)
		}
		for _, sizes := range lost[i] {
			u.touch(r)
			note(&u.Removed, r, shape, sizes, f.Explain(r.Setting))
		}
	}
	if len(lost) > 0 {
		u.document.Replace(shape, nil, lost)
	}
}

func (u *update) merge(g *Group) {
	shape := g.Over(rules.All)
	all := u.document.Rules()
	lost := map[int][]rules.Range{}
	for i, old := range all {
		if isShield(&old) || !old.OverlapsShape(shape) || old.IsForFewerThan(shape) {
			continue
		}
		isOwn := shape.CoversShape(old.Conditions)
		left := []rules.Range{old.Bytes}
		if !isOwn {
			left = reached(all, i, shape, isShield)
		}
		taken := u.supersede(g, all, i)
		if isOwn { // for a wider rule it is enough that the new ones come first
			lost[i] = taken
		}
		for _, sizes := range rules.Without(left, taken...) {
			against, kept := g.judge(old, sizes)
			for _, f := range against {
				lost[i] = append(lost[i], f.sizes)
				u.touch(old)
				note(&u.Removed, old, shape, f.sizes, f.why)
			}
			for _, f := range kept {
				note(&u.Kept, old, shape, f.sizes, f.why)
			}
		}
	}
	u.document.Replace(shape, g.Rules, lost)
}

// supersede returns the sizes at which the new rules leave no call to old rule
// i. Behind one that NCCL may withhold, it is still a fallback.
func (u *update) supersede(g *Group, all []rules.Rule, i int) (taken []rules.Range) {
	old := all[i]
	shape := g.Over(rules.All)
	unlisted := []rules.Range{old.Bytes}
	if !shape.CoversShape(old.Conditions) {
		unlisted = reached(all, i, shape, (*rules.Rule).AlwaysOffered)
	}
	for _, r := range g.Rules {
		if r.Setting == old.Setting {
			unlisted = rules.Without(unlisted, r.Bytes)
		}
	}
	for k, r := range g.Rules {
		if !r.Bytes.Overlaps(old.Bytes) || !r.AlwaysOffered() && !r.Covers(old.Pair) {
			continue
		}
		taken = append(taken, r.Bytes)
		if shape.CoversShape(old.Conditions) {
			u.touch(old)
		}
		why := "a new rule has " + r.Setting.String()
		if g.IsFallback(k) {
			why += ", as a fallback"
		}
		for _, sizes := range unlisted {
			if sizes.Overlaps(r.Bytes) {
				u.touch(old)
				note(&u.Removed, old, shape, sizes.Intersect(r.Bytes), why)
			}
		}
		unlisted = rules.Without(unlisted, r.Bytes)
	}
	return taken
}
