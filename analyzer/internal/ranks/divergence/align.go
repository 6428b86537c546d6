package divergence

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// A cohort is ranks that should behave alike, with their compiles lined up.
type cohort struct {
	ranks   rankset.Set
	members []*member
	slots   []*slot // in the order first met
}

// A slot is the nth compile of one function, on whichever ranks got that far.
// Compile ids only count what a process happened to meet, so equal ids on two
// ranks need not be the same code.
type slot struct {
	key      string
	compiles map[int]*torchtrace.Compile // by rank
	first    *torchtrace.Compile
	previous *slot // of the same function
}

type member struct {
	*torchtrace.Log
	slots []*slot // one for each compile
}

// generated matches the counters in the names of code that PyTorch makes up.
var generated = regexp.MustCompile(`^<eval_with_key>.*`)

// identity leaves out the folder, since hosts may install the code in
// different places.
func identity(f torchtrace.Function) string {
	file := generated.ReplaceAllString(path.Base(strings.ReplaceAll(f.File, `\`, "/")), "<generated>")
	return fmt.Sprintf("%s:%d:%s", file, f.Line, f.Name)
}

func newCohort(logs []*torchtrace.Log) *cohort {
	// A log that does not say what it compiled is taken to agree with those that do.
	functions := map[string]torchtrace.Function{}
	for _, log := range logs {
		for _, c := range log.Compiles {
			if _, ok := functions[c.ID.String()]; !ok && c.Function.File != "" {
				functions[c.ID.String()] = c.Function
			}
		}
	}
	co := &cohort{}
	byKey := map[string]*slot{}
	for _, log := range logs {
		m := &member{Log: log}
		count := map[string]int{}
		for _, c := range log.Compiles {
			name := c.ID.String()
			if c.Function.File != "" {
				name = identity(c.Function)
			} else if f, ok := functions[name]; ok {
				name = identity(f)
			}
			count[name]++
			key := fmt.Sprint(name, "#", count[name])
			s := byKey[key]
			if s == nil {
				s = &slot{
					key: key, compiles: map[int]*torchtrace.Compile{}, first: c,
					previous: byKey[fmt.Sprint(name, "#", count[name]-1)],
				}
				byKey[key] = s
				co.slots = append(co.slots, s)
			}
			s.compiles[log.Rank] = c
			m.slots = append(m.slots, s)
		}
		co.ranks = append(co.ranks, log.Rank)
		co.members = append(co.members, m)
	}
	return co
}

// open reports whether m's log ends before it can tell all about a slot.
func (m *member) open(s *slot) bool {
	c := s.compiles[m.Rank]
	return m.Cut && (c == nil || !c.Finished) || c != nil && c.Started && !c.Finished
}

// graph is the nth of the slot on a rank, or nil.
func (s *slot) graph(rank, n int) *torchtrace.Graph {
	if c := s.compiles[rank]; c != nil && n < len(c.Graphs) {
		return c.Graphs[n]
	}
	return nil
}

// A site is the nth graph of a slot.
type site struct {
	*slot
	n int
}

func (co *cohort) sites() (sites []site) {
	for _, s := range co.slots {
		most := 0
		for _, c := range s.compiles {
			most = max(most, len(c.Graphs))
		}
		for n := range most {
			sites = append(sites, site{s, n})
		}
	}
	return sites
}

// A place is a slot or a site as some rank knows it.
type place struct {
	id       torchtrace.ID
	phase    string
	function torchtrace.Function
}

// place takes the ids of the first of the ranks that has the site.
func (s site) place(ranks ...rankset.Set) place {
	for _, rank := range slices.Concat(ranks...) {
		if g := s.graph(rank, s.n); g != nil {
			return place{g.ID, g.Phase, s.compiles[rank].Function}
		}
	}
	return s.slot.place(ranks...)
}

func (s *slot) place(ranks ...rankset.Set) place {
	for _, rank := range slices.Concat(ranks...) {
		if c := s.compiles[rank]; c != nil {
			return place{id: c.ID, function: c.Function}
		}
	}
	return place{id: s.first.ID, function: s.first.Function}
}

func (p place) label() string {
	if p.phase == "forward" || p.phase == "backward" {
		return p.id.Label() + " " + p.phase
	}
	return p.id.Label()
}

// String reads "[0/0] backward of step".
func (p place) String() string {
	if p.function.Name == "" {
		return p.label()
	}
	return p.label() + " of " + p.function.Name
}
