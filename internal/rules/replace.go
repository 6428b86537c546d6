package rules

import (
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/nccl"
)

// Append adds rules behind all others.
func (d *Document) Append(all []Rule) {
	for _, r := range all {
		d.parts = append(d.parts, part{rule: &r})
	}
}

// Replace adds fresh rules for a shape, and takes some sizes of that shape away
// from older ones: lost has them by the index in Rules.
//
// An old rule for no other shape is removed or cut back. One that also serves
// other shapes stays for them, behind a shield: a rule that keeps NCCL's choice.
//
// The fresh rules go before every old one that competes for their calls, but
// rules for fewer shapes stay in front. So replace wildcards before specific shapes.
func (d *Document) Replace(shape Conditions, fresh []Rule, lost map[int][]Range) {
	e := replacement{shape: shape, old: d.Rules()}
	for i := range e.old {
		e.lost = append(e.lost, slices.Clone(lost[i]))
	}
	var parts []part
	position := -1
	i := 0
	for _, p := range d.parts {
		if p.rule == nil {
			parts = append(parts, p)
			continue
		}
		switch {
		case position >= 0:
		case len(fresh) > 0 && p.rule.Conditions == fresh[0].Conditions && p.rule.Setting == fresh[0].Setting:
			position = len(parts) // the same answer again keeps its place, and so the digest
		case e.competes(i, fresh):
			position = startOfComments(parts)
		}
		parts = append(parts, e.rewrite(i, p)...)
		i++
	}
	if position < 0 {
		position = len(parts)
	}
	var added []part
	for _, r := range fresh {
		added = append(added, part{rule: &r})
	}
	d.parts = withoutUnreachable(slices.Insert(parts, position, added...), shape)
}

// A replacement is the old rules, and the sizes that each loses for one shape.
type replacement struct {
	shape Conditions
	old   []Rule
	lost  [][]Range
}

// left is the sizes that old rule i keeps.
func (e *replacement) left(i int) []Range { return Without([]Range{e.old[i].Bytes}, e.lost[i]...) }

// competes reports whether the fresh rules must come before old rule i.
func (e *replacement) competes(i int, fresh []Rule) bool {
	old := e.old[i]
	if !e.shape.CoversShape(old.Conditions) {
		return old.OverlapsShape(e.shape) // whatever its sizes, so that specific rules stay before wildcards
	}
	sharesSizes := func(r Rule) bool { return slices.ContainsFunc(e.left(i), r.Bytes.Overlaps) }
	return !old.IsForFewerThan(e.shape) && slices.ContainsFunc(fresh, sharesSizes)
}

// rewrite gives the parts that take the place of old rule i.
func (e *replacement) rewrite(i int, p part) (parts []part) {
	switch {
	case len(e.lost[i]) == 0:
		return []part{p}
	case e.shape.CoversShape(p.rule.Conditions):
		return p.cutTo(e.left(i))
	}
	for _, sizes := range Without([]Range{p.rule.Bytes}, e.left(i)...) {
		calls := p.rule.Within(e.shape, sizes)
		parts = append(parts, e.fallbacks(i, calls)...)
		parts = append(parts, part{rule: &Rule{Conditions: calls, Setting: nccl.DefaultSetting}, generated: true})
	}
	return append(parts, p)
}

// fallbacks copies the rules behind old rule i, for some calls that a shield is about to hide from them.
func (e *replacement) fallbacks(i int, calls Conditions) (parts []part) {
	for j := i + 1; j < len(e.old); j++ {
		later := e.old[j]
		if !later.OverlapsShape(calls) {
			continue
		}
		for _, sizes := range e.left(j) {
			if !sizes.Overlaps(calls.Bytes) {
				continue
			}
			moved := later
			moved.Conditions = later.Within(calls, sizes.Intersect(calls.Bytes))
			parts = append(parts, part{rule: &moved, generated: true})
			if calls.CoversShape(later.Conditions) {
				e.lost[j] = append(e.lost[j], moved.Bytes)
			}
		}
	}
	return parts
}

// withoutUnreachable drops what an edit has made, and the shields that its shape meets, if no call can reach them.
func withoutUnreachable(parts []part, shape Conditions) (live []part) {
	all := rulesOf(parts)
	earlier := coverage{}
	overlaps := newOverlapIndex(all)
	i := -1
	for _, p := range parts {
		if p.rule == nil {
			live = append(live, p)
			continue
		}
		i++
		if !p.rule.OverlapsShape(shape) { // the edit has changed nothing for it
			live = append(live, p)
			continue
		}
		shadowed := false
		if p.generated || p.rule.Setting == nccl.DefaultSetting {
			_, shadowed = earlier.shadows(*p.rule, overlaps.shieldsLater(p.rule, i))
		}
		earlier.add(*p.rule)
		if shadowed {
			live = append(live, p.cutTo(nil)...)
		} else {
			live = append(live, p)
		}
	}
	return live
}

// cutTo returns a rule's comments, and a rule for each of some ranges.
func (p part) cutTo(ranges []Range) (parts []part) {
	for _, line := range p.lines {
		if comment := commentIn(line); comment != "" && !strings.HasPrefix(line, evidencePrefix) {
			parts = append(parts, part{lines: []string{comment}})
		}
	}
	for _, sizes := range ranges {
		r := *p.rule
		r.Bytes = sizes
		parts = append(parts, part{rule: &r, generated: true})
	}
	return parts
}

func commentIn(line string) string {
	quoted := false
	for i, r := range line {
		quoted = quoted != (r == '"')
		if r == '#' && !quoted {
			return line[i:]
		}
	}
	return ""
}

func (p part) isComment() bool { return p.rule == nil && p.variable == nil && isComment(p.lines[0]) }

// startOfComments is where to insert so that the next rule keeps the comments
// above it, and the file keeps its heading.
func startOfComments(parts []part) int {
	i := len(parts)
	for i > 0 && parts[i-1].isComment() {
		i--
	}
	if i == 0 {
		return len(parts)
	}
	return i
}
