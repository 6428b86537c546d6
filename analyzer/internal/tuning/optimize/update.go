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
	groups = slices.Clone(groups)
	slices.SortStableFunc(groups, func(a, b *Group) int { return b.Wildcards() - a.Wildcards() })
	hasOldRules := len(d.Rules()) > 0
	u.apply(groups, failures)
	if hasOldRules {
		u.settle(groups, failures)
	}
	u.Replaced = len(u.touched)
	return u.Changes
}

type update struct {
	Changes
	document *rules.Document
	touched  map[int]bool // by line
}

func (u *update) apply(groups Groups, failures []measure.Failure) {
	for _, f := range failures { // first, so that this is the reason given
		u.forbid(f)
	}
	for _, g := range groups {
		u.merge(g)
	}
	for _, f := range failures { // for new rules of wider shapes
		u.forbid(f)
	}
}

// settle applies the measurements again until that changes nothing, so that a second run leaves the
// digest alone. What is left of a rule that was cut back may be judged otherwise, or be out of reach.
func (u *update) settle(groups Groups, failures []measure.Failure) {
	const mostPasses = 8
	for range mostPasses {
		digest := rules.Digest(u.document.Rules())
		kept := u.Kept
		u.Kept = nil
		u.apply(groups, failures)
		if rules.Digest(u.document.Rules()) == digest {
			u.Kept = kept
			return
		}
	}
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

// An edit is the rules of a document, and the sizes that each is about to lose for one shape.
type edit struct {
	shape rules.Conditions
	all   []rules.Rule
	lost  map[int][]rules.Range
}

func (u *update) edit(shape measure.Shape) edit {
	return edit{shape.Over(rules.All), u.document.Rules(), map[int][]rules.Range{}}
}

// reached is the sizes at which calls get past the earlier rules that stop them, to rule i.
func (e edit) reached(i int, stops func(*rules.Rule) bool) []rules.Range {
	calls := e.all[i].Within(e.shape, e.all[i].Bytes)
	left := []rules.Range{calls.Bytes}
	for j := range i {
		if earlier := &e.all[j]; earlier.Bytes.Overlaps(calls.Bytes) && stops(earlier) && earlier.CoversShape(calls) {
			left = rules.Without(left, earlier.Bytes)
		}
	}
	return left
}

// exposed is the sizes that rule i can lose. A rule for other shapes too needs no second shield.
func (e edit) exposed(i int) []rules.Range {
	if e.shape.CoversShape(e.all[i].Conditions) {
		return []rules.Range{e.all[i].Bytes}
	}
	isShield := func(r *rules.Rule) bool { return r.Setting == nccl.DefaultSetting } // which nothing can rule out
	return e.reached(i, isShield)
}

func (u *update) forbid(f measure.Failure) {
	e := u.edit(f.Shape)
	for i, r := range e.all {
		if !f.Forbids(r) {
			continue
		}
		e.lost[i] = e.exposed(i)
		for _, sizes := range e.lost[i] {
			u.touch(r)
			note(&u.Removed, r, e.shape, sizes, f.Explain(r.Setting))
		}
	}
	if len(e.lost) > 0 {
		u.document.Replace(e.shape, nil, e.lost)
	}
}

func (u *update) merge(g *Group) {
	e := u.edit(g.Shape)
	for i, old := range e.all {
		if old.Setting == nccl.DefaultSetting || !old.OverlapsShape(e.shape) || old.IsForFewerThan(e.shape) {
			continue
		}
		taken := u.supersede(g, e, i)
		if e.shape.CoversShape(old.Conditions) { // for a wider rule it is enough that the new ones come first
			e.lost[i] = taken
		}
		for _, sizes := range rules.Without(e.exposed(i), taken...) {
			against, kept := g.judge(old, sizes)
			for _, f := range against {
				e.lost[i] = append(e.lost[i], f.sizes)
				u.touch(old)
				note(&u.Removed, old, e.shape, f.sizes, f.why)
			}
			for _, f := range kept {
				note(&u.Kept, old, e.shape, f.sizes, f.why)
			}
		}
	}
	u.document.Replace(e.shape, g.Rules, e.lost)
}

// supersede returns the sizes at which the new rules leave no call to old rule
// i. Behind one that NCCL may withhold, it is still a fallback.
func (u *update) supersede(g *Group, e edit, i int) (taken []rules.Range) {
	old := e.all[i]
	shape := e.shape
	precedes := func(r *rules.Rule) bool { return r.AlwaysOffered() || r.Covers(old.Pair) }
	unlisted := []rules.Range{old.Bytes}
	if !shape.CoversShape(old.Conditions) {
		unlisted = e.reached(i, precedes)
	}
	for _, r := range g.Rules {
		if r.Setting == old.Setting {
			unlisted = rules.Without(unlisted, r.Bytes)
		}
	}
	for k, r := range g.Rules {
		if !r.Bytes.Overlaps(old.Bytes) || !precedes(&r) {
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
