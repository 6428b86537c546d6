package divergence

import (
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/internal/diag"
)

const notCompiled = "not compiled"

// Status says how a compile ended, in words that are equal where ranks agree.
func Status(c *torchtrace.Compile) string {
	switch {
	case c == nil:
		return notCompiled
	case c.Failure != "":
		kind, _, _ := strings.Cut(c.Failure, ": ")
		return "failed with " + FirstLine(kind)
	case c.Started && !c.Finished:
		return "still compiling when the log ends"
	case c.ID.Attempt > 0:
		return "compiled after " + diag.Count(c.ID.Attempt, "restart")
	}
	return "compiled"
}

// FirstLine shortens a message from a log to fit a sentence.
func FirstLine(text string) string {
	const most = 200
	line, _, _ := strings.Cut(text, "\n")
	return diag.Cut(strings.TrimSpace(line), most, " ...")
}

func (co *cohort) compareCompiles() ([]finding.Finding, finding.Check) {
	var d splitList
	compared := 0
	for _, s := range co.slots {
		if s.first.Anonymous() {
			continue
		}
		var v finding.Vote
		for _, m := range co.members {
			if !m.Cut || !m.open(s) {
				v.Cast(m.Rank, Status(s.compiles[m.Rank]))
			}
		}
		sides := v.Sides()
		if len(co.members) > 1 {
			compared++
		}
		if len(sides) > 1 {
			where := s.place(finding.Minority(sides), co.ranks)
			d.add(finding.CompileID, sides, where, func(f *finding.Finding) {
				s.describe(f, where)
				if communicates(s.first) && co.repeatsCollectives(s) {
					f.Details = append(f.Details, "Its collectives are the same as in an earlier compile, "+
						"so the ranks still meet, provided that the tensors which they exchange agree in size.")
				}
			})
		}
	}
	if listings, sides := co.compareOrder(func(s *slot) bool { return !s.first.Anonymous() }); len(sides) > 1 {
		index := locate(sides, listings)
		where := listings[sides[1].Ranks[0]].keys[*index]
		d.seen = nil // another sort of difference, even among the same ranks
		d.add(finding.CompileID, sides, co.slot(where).place(sides[1].Ranks), func(f *finding.Finding) {
			f.Index = index
			f.Summary = verdict(f, "the order in which functions were first run") + ": " + contrast(f) + "."
		})
	}
	findings := d.done()
	detail := diag.Count(compared, "compile") + " matched by file, line and function"
	return findings, outcome("compile ids", findings, compared, detail, "fewer than two ranks compiled anything")
}

func (co *cohort) slot(key string) *slot {
	for _, s := range co.slots {
		if s.key == key {
			return s
		}
	}
	return nil
}

// compareOrder votes on the order of the chosen slots that every rank has.
func (co *cohort) compareOrder(chosen func(*slot) bool) (map[int]listing, []finding.Side) {
	listings := map[int]listing{}
	for _, m := range co.members {
		var keys []string
		var slots []*slot
		for _, s := range m.slots {
			if len(s.compiles) == len(co.members) && chosen(s) {
				keys = append(keys, s.key)
				slots = append(slots, s)
			}
		}
		listings[m.Rank] = listing{keys: keys, text: func(i int) string {
			return slots[i].place([]int{m.Rank}).String()
		}}
	}
	return listings, vote(listings)
}

func (s *slot) describe(f *finding.Finding, where place) {
	f.Summary = verdict(f, where.String()) + ": " + contrast(f) + "."
	for i, side := range f.Sides {
		c := s.compiles[side.Ranks[0]]
		if c == nil {
			if len(f.Sides) == 2 {
				f.Summary = s.presence(f, f.Sides[1-i], side, where)
			}
			continue
		}
		context := []string{c.ID.Label() + " " + c.Function.String()}
		for _, why := range []struct {
			title string
			texts []string
		}{
			{"recompiled because", c.RecompileReasons},
			{"restarted because", c.RestartReasons},
			{"failed", []string{c.Failure}},
		} {
			if len(why.texts) == 0 || why.texts[0] == "" {
				continue
			}
			context = append(context, why.title+": "+FirstLine(why.texts[0]))
			if i < 3 && (!side.Majority || s.compiles[f.Sides[1].Ranks[0]] == nil) {
				f.Details = append(f.Details,
					fmt.Sprintf("Rank %d %s: %s", side.Ranks[0], why.title, FirstLine(why.texts[0])))
			}
		}
		f.Sides[i].Context = context
	}
}

func (s *slot) presence(f *finding.Finding, with, without finding.Side, where place) string {
	if len(f.Ranks) > 0 && with.Majority {
		return fmt.Sprintf("%s never compiled %s; %s did.", without.Ranks.Title(), where, with.Ranks)
	}
	verb := "compiled"
	if c := s.compiles[with.Ranks[0]]; c.Failure != "" || c.Started && !c.Finished {
		verb = "tried to compile"
	} else if c.ID.Compile > 0 {
		verb = "recompiled"
	}
	return fmt.Sprintf("Only %s %s %s; %s did not.", with.Ranks, verb, where, without.Ranks)
}
