package divergence

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

// A splitList gathers the splits of one analysis. Ranks that differ in one graph
// mostly differ in many, so only the first split of the same ranks becomes a
// finding, and the rest are listed under it.
type splitList struct {
	findings []finding.Finding
	also     [][]string
	seen     map[string]int
}

// add calls describe if the sides are a new split.
func (d *splitList) add(kind finding.Kind, sides []finding.Side, where place, describe func(*finding.Finding)) {
	f := finding.Finding{
		Kind: kind, Ranks: finding.Minority(sides), Sides: sides,
		Graph: where.id.Graph(), CompileID: where.id.Label(), Frame: where.function.String(),
	}
	key := f.Ranks.Key()
	if len(f.Ranks) == 0 {
		for _, side := range sides {
			key += side.Ranks.Key()
		}
	}
	if i, ok := d.seen[key]; ok {
		if !slices.Contains(d.also[i], where.String()) {
			d.also[i] = append(d.also[i], where.String())
		}
		return
	}
	if d.seen == nil {
		d.seen = map[string]int{}
	}
	describe(&f)
	d.seen[key] = len(d.findings)
	d.findings = append(d.findings, f)
	d.also = append(d.also, []string{where.String()})
}

func (d *splitList) done() []finding.Finding {
	for i, places := range d.also {
		if len(places) > 1 {
			d.findings[i].Details = append(d.findings[i].Details, "The same ranks also differ in "+some(places[1:])+".")
		}
	}
	return d.findings
}

func some(items []string) string {
	const most = 8
	return diag.Some(items, most)
}

// verdict words a split: "Rank 1 differs from ranks 0, 2 in <what>".
func verdict(f *finding.Finding, what string) string {
	if len(f.Ranks) == 0 {
		return fmt.Sprintf("%s differ in %s", finding.Parties(f.Sides).Title(), what)
	}
	return fmt.Sprintf("%s %s from %s in %s",
		f.Ranks.Title(), f.Ranks.Agree("differs", "differ"), f.Sides[0].Ranks, what)
}

// contrast words the values of the first two sides.
func contrast(f *finding.Finding) string {
	if len(f.Ranks) > 0 && len(f.Sides) == 2 {
		return fmt.Sprintf("%s, where the majority has %s", f.Sides[1].Value, f.Sides[0].Value)
	}
	return fmt.Sprintf("%s on %s, %s on %s", f.Sides[0].Value, f.Sides[0].Ranks, f.Sides[1].Value, f.Sides[1].Ranks)
}

// A listing is a sequence on which ranks should agree. Keys are compared, and
// texts are shown.
type listing struct {
	keys    []string
	text    func(i int) string
	numbers []int // of the items, if not their positions
}

func (l listing) number(i int) int {
	switch {
	case l.numbers == nil:
		return i
	case i < len(l.numbers):
		return l.numbers[i]
	}
	return l.numbers[len(l.numbers)-1] + 1
}

func plain(items []string) listing {
	return listing{keys: items, text: func(i int) string { return items[i] }}
}

// vote groups ranks by their whole listing.
func vote(listings map[int]listing) []finding.Side {
	var v finding.Vote
	for rank, l := range listings {
		v.Cast(rank, strings.Join(l.keys, "\x00"))
	}
	return v.Sides()
}

// locate finds where the sides first part, and gives each its item there with
// the items around it.
func locate(sides []finding.Side, listings map[int]listing) *int {
	const nothing = "nothing"
	usual := listings[sides[0].Ranks[0]].keys
	first := len(usual)
	for _, side := range sides[1:] {
		first = min(first, commonPrefix(usual, listings[side.Ranks[0]].keys))
	}
	for i := range sides {
		l := listings[sides[i].Ranks[0]]
		at := first
		note := ""
		if own := commonPrefix(usual, l.keys); i > 0 && own > first {
			note = fmt.Sprintf(" (at index %d)", l.number(own))
			at = own
		}
		sides[i].Value = nothing + note
		sides[i].Context = itemsAround(l, at, nothing)
		if at < len(l.keys) {
			sides[i].Value = l.text(at) + note
		}
	}
	// A side that parts later goes after the one that the index is about.
	slices.SortStableFunc(sides[1:], func(a, b finding.Side) int {
		return commonPrefix(usual, listings[a.Ranks[0]].keys) - commonPrefix(usual, listings[b.Ranks[0]].keys)
	})
	return new(listings[sides[0].Ranks[0]].number(first))
}

func commonPrefix(a, b []string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

func itemsAround(l listing, at int, nothing string) (lines []string) {
	const around = 4
	for i := max(0, at-around); i < min(len(l.keys), at+around+1) || i == at; i++ {
		mark := " "
		text := nothing
		if i == at {
			mark = ">"
		}
		if i < len(l.keys) {
			text = l.text(i)
		}
		lines = append(lines, fmt.Sprintf("%s %3d  %s", mark, l.number(i), text))
	}
	if rest := len(l.keys) - at - around - 1; rest > 0 {
		lines = append(lines, fmt.Sprintf("       and %d more", rest))
	}
	return lines
}

// outcome concludes a check that could compare n things.
func outcome(name string, findings []finding.Finding, n int, detail, lacking string) finding.Check {
	switch {
	case len(findings) > 0:
		return finding.Check{Name: name, Outcome: finding.Differ, Detail: detail}
	case n == 0:
		return finding.Check{Name: name, Outcome: finding.NoData, Detail: lacking}
	}
	return finding.Check{Name: name, Outcome: finding.Agree, Detail: detail}
}

func remarkOn(ranks rankset.Set, text string) string {
	if len(ranks) == 0 {
		return ""
	}
	return "; " + ranks.String() + " " + text
}
