package divergence

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

// Schedule is a graph's collectives and waits. A cache hit writes no schedule,
// so it is then read from the output code.
func Schedule(g *torchtrace.Graph) (ops []string, fromCode bool) {
	if g.Schedule != nil {
		return g.Schedule, false
	}
	for _, call := range g.Calls {
		ops = append(ops, call.Name())
	}
	return ops, true
}

// ShortName leaves out what the names of all collectives share.
func ShortName(op string) string {
	return strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(op, "torch.ops."), "_c10d_functional."), ".default")
}

// collectives returns what each rank that can tell does at a site. Schedules
// also list operations that the code is not searched for, so a rank with only
// code takes the schedule of one whose code is the same.
func (co *cohort) collectives(s site) map[int][]string {
	var scheduled []*torchtrace.Graph
	withSameCode := func(g *torchtrace.Graph) int {
		return slices.IndexFunc(scheduled, func(d *torchtrace.Graph) bool { return slices.Equal(d.Calls, g.Calls) })
	}
	for _, rank := range co.ranks {
		g := s.graph(rank, s.n)
		if g != nil && g.Schedule != nil && g.HasCode && offset(g) == 0 && withSameCode(g) < 0 {
			scheduled = append(scheduled, g)
		}
	}
	ops := map[int][]string{}
	for _, m := range co.members {
		switch g := s.graph(m.Rank, s.n); {
		case g == nil && (m.Cut || m.open(s.slot) || s.lazy(m.Rank)):
		case g == nil:
			ops[m.Rank] = nil
		default:
			if i := withSameCode(g); i >= 0 && g.Schedule == nil {
				g = scheduled[i]
			}
			ops[m.Rank], _ = Schedule(g)
		}
	}
	return ops
}

// lazy reports whether a rank may lack the site only because a backward graph
// is compiled when it is first run, while a cache hit loads it with its forward.
func (s site) lazy(rank int) bool {
	if s.compiles[rank] == nil {
		return false
	}
	for other, c := range s.compiles {
		if g := s.graph(other, s.n); g != nil && (g.Phase != "backward" || !slices.ContainsFunc(c.Caches, isAOTHit)) {
			return false
		}
	}
	return true
}

func isAOTHit(r torchtrace.CacheResult) bool { return r.Layer == "aotautograd" && r.State == "hit" }

func (co *cohort) compareSchedules() ([]finding.Finding, finding.Check) {
	sites := slices.DeleteFunc(co.sites(), func(s site) bool { return co.repeatsCollectives(s.slot) })
	bySite := make([]map[int][]string, len(sites))
	bySlot := map[*slot]map[int][]string{}
	compared := 0
	for i, s := range sites {
		bySite[i] = co.collectives(s)
		if bySlot[s.slot] == nil {
			bySlot[s.slot] = map[int][]string{}
		}
		hasOps := false
		for rank, ops := range bySite[i] {
			bySlot[s.slot][rank] = append(bySlot[s.slot][rank], ops...)
			hasOps = hasOps || len(ops) > 0
		}
		if hasOps && len(bySite[i]) > 1 {
			compared++
		}
	}

	// Ranks may cut the same collectives into different graphs, and still meet.
	whole := map[int]listing{}
	for _, m := range co.members {
		whole[m.Rank], _ = m.sequence(bySlot, func(*slot) bool { return true })
	}
	wholeSides := vote(whole)

	var d splitList
	for i, s := range sites {
		listings := map[int]listing{}
		for rank, ops := range bySite[i] {
			listings[rank] = listing{keys: ops, text: func(i int) string { return ShortName(ops[i]) }}
		}
		if sides := vote(listings); len(sides) > 1 && !together(sides, wholeSides) {
			s.addSchedule(&d, sides, listings, whole)
		} else if len(sides) == 1 {
			co.compareReductions(&d, s)
		}
	}
	if len(wholeSides) > 1 {
		co.compareScheduleOrder(&d, bySlot)
	}
	findings := d.done()
	detail := diag.Count(compared, "graph") + " with collectives compared"
	return findings, outcome("collective schedules",
		findings, compared, detail, "no graph with collectives can be compared")
}

// sequence lists m's collectives in the chosen slots, and the slot of each.
func (m *member) sequence(bySlot map[*slot]map[int][]string, chosen func(*slot) bool) (listing, []*slot) {
	var ops []string
	var owners []*slot
	for _, s := range m.slots {
		if own := bySlot[s][m.Rank]; chosen(s) {
			ops = append(ops, own...)
			owners = append(owners, slices.Repeat([]*slot{s}, len(own))...)
		}
	}
	return listing{keys: ops, text: func(i int) string {
		return ShortName(ops[i]) + " in " + owners[i].place([]int{m.Rank}).String()
	}}, owners
}

// together reports whether all parties to a split are on one side of another.
func together(split, other []finding.Side) bool {
	parties := finding.Parties(split)
	return slices.ContainsFunc(other, func(side finding.Side) bool { return len(parties.Without(side.Ranks)) == 0 })
}

func (s site) addSchedule(d *splitList, sides []finding.Side, listings, whole map[int]listing) {
	where := s.place(finding.Minority(sides), finding.Parties(sides))
	d.add(finding.CollectiveSchedule, sides, where, func(f *finding.Finding) {
		f.Index = locate(f.Sides, listings)
		var counts []string
		for i, side := range f.Sides {
			if s.graph(side.Ranks[0], s.n) == nil {
				f.Sides[i].Value = "no such graph"
				f.Sides[i].Context = nil
			}
			counts = append(counts, fmt.Sprintf("%d on %s", len(listings[side.Ranks[0]].keys), side.Ranks))
		}
		f.Summary = fmt.Sprintf("%s, at index %d: %s.",
			verdict(f, "the collectives of "+where.String()), *f.Index, contrast(f))
		if len(listings[f.Sides[0].Ranks[0]].keys) != len(listings[f.Sides[1].Ranks[0]].keys) {
			f.Details = []string{"Collectives and waits: " + strings.Join(lists.First(counts, 4), "; ") + "."}
		}
		if a, b := f.Sides[0].Ranks[0], f.Sides[1].Ranks[0]; s.compiles[a] == nil || s.compiles[b] == nil {
			if at := commonPrefix(whole[a].keys, whole[b].keys); at < min(len(whole[a].keys), len(whole[b].keys)) {
				f.Details = append(f.Details,
					fmt.Sprintf("Over all their graphs, rank %d first has %s where rank %d has %s.",
						b, whole[b].text(at), a, whole[a].text(at)))
			}
		}
	})
}

// compareReductions looks at what only the code tells. The group is not
// compared: ranks of one stage rightly use different ones.
func (co *cohort) compareReductions(d *splitList, s site) {
	listings := map[int]listing{}
	for _, rank := range co.ranks {
		if g := s.graph(rank, s.n); g != nil && g.HasCode {
			var reductions []string
			for _, call := range g.Calls {
				if call.Reduction != "" {
					reductions = append(reductions, call.Op+" "+call.Reduction)
				}
			}
			listings[rank] = plain(reductions)
		}
	}
	if sides := vote(listings); len(sides) > 1 {
		where := s.place(finding.Minority(sides), finding.Parties(sides))
		d.add(finding.CollectiveSchedule, sides, where, func(f *finding.Finding) {
			locate(f.Sides, listings)
			f.Summary = verdict(f, "a reduction in the output code of "+where.String()) + ": " + contrast(f) + "."
		})
	}
}

// compareScheduleOrder finds ranks that have the same graphs in another order.
func (co *cohort) compareScheduleOrder(d *splitList, bySlot map[*slot]map[int][]string) {
	agreed := map[*slot]bool{}
	for s, byRank := range bySlot {
		agreed[s] = len(byRank) == len(co.members)
		for _, ops := range byRank {
			agreed[s] = agreed[s] && slices.Equal(ops, byRank[co.ranks[0]])
		}
	}
	listings := map[int]listing{}
	owners := map[int][]*slot{}
	for _, m := range co.members {
		listings[m.Rank], owners[m.Rank] = m.sequence(bySlot, func(s *slot) bool { return agreed[s] })
	}
	if sides := vote(listings); len(sides) > 1 {
		index := locate(sides, listings)
		where := owners[sides[1].Ranks[0]][*index].place(sides[1].Ranks)
		d.add(finding.CollectiveSchedule, sides, where, func(f *finding.Finding) {
			f.Index = index
			f.Summary = fmt.Sprintf("%s, at index %d: %s.",
				verdict(f, "the order of their collectives"), *index, contrast(f))
		})
	}
}
