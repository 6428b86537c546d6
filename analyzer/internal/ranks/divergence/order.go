package divergence

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

// Order is tlparse's three verdicts on the order in which graphs were run.
type Order struct {
	Differs          bool
	ScheduleMismatch bool // at some call, the ranks' graphs have different collectives
	CacheMismatch    bool // or different cache results
}

// A run is the graphs that a rank called. An item is nil where PyTorch does
// not name the graph, as it does not one from a cache.
type run []*slot

func (m *member) run(strays map[string]*slot) run {
	byID := map[string]*slot{}
	for i, c := range m.Compiles {
		byID[c.ID.String()] = m.slots[i]
	}
	calls := make(run, len(m.Order))
	for i, id := range m.Order {
		calls[i] = byID[id]
		if calls[i] == nil && id != "" {
			if strays[id] == nil {
				strays[id] = &slot{key: id}
			}
			calls[i] = strays[id]
		}
	}
	return calls
}

// traits is what a call does on a rank: its collectives and its cache result.
func (s *slot) traits(rank int) (collectives, cache string) {
	c := s.compiles[rank]
	if c == nil {
		return "", ""
	}
	for _, g := range c.Graphs {
		if ops, _ := Schedule(g); len(ops) > 0 {
			collectives += fmt.Sprint(ops)
		}
	}
	for _, state := range []string{"bypass", "hit", "miss"} {
		for _, result := range c.Caches {
			if result.State == state {
				cache = state
			}
		}
	}
	return collectives, cache
}

func (co *cohort) compareExecution() ([]finding.Finding, *Order, finding.Check) {
	runs := map[int]run{}
	strays := map[string]*slot{}
	var recorded, unnamed rankset.Set
	longest := 0
	for _, m := range co.members {
		switch calls := m.run(strays); {
		case m.Order == nil:
		case len(calls) > 0 && !slices.ContainsFunc(calls, func(s *slot) bool { return s != nil }):
			unnamed = append(unnamed, m.Rank)
		default:
			runs[m.Rank] = calls
			recorded = append(recorded, m.Rank)
			longest = max(longest, len(calls))
		}
	}
	cached := remarkOn(unnamed, "ran only cached graphs, which PyTorch does not name")
	if len(recorded) < 2 {
		lacking := "fewer than two ranks recorded it: " +
			"wrap some steps in torch._inductor.debug.record_and_log_graph_execution_order()"
		if cached != "" {
			lacking = "fewer than two ranks can be compared" + cached
		}
		return nil, nil, outcome("execution order", nil, 0, "", lacking)
	}
	x := execution{runs: runs, traits: map[traitKey][2]string{}}
	inStep := recorded
	for i := range longest {
		x.judge(recorded, i)
		inStep = x.step(inStep, i)
	}
	findings := x.done()
	x.order.Differs = len(findings) > 0
	detail := diag.Count(longest, "call") + " compared" + remarkOn(x.shorter, "stopped earlier") + cached
	return findings, &x.order, outcome("execution order", findings, 1, detail, "")
}

type traitKey struct {
	slot *slot
	rank int
}

type execution struct {
	splitList
	runs    map[int]run
	traits  map[traitKey][2]string
	order   Order
	shorter rankset.Set
}

func (x *execution) traitsOf(s *slot, rank int) (collectives, cache string) {
	t, ok := x.traits[traitKey{s, rank}]
	if !ok {
		t[0], t[1] = s.traits(rank)
		x.traits[traitKey{s, rank}] = t
	}
	return t[0], t[1]
}

// judge compares what the ranks' graphs do at call i, and reports whether
// their collectives differ.
func (x *execution) judge(ranks rankset.Set, i int) (differ bool) {
	var firstCollectives *string
	var firstCache string
	for _, rank := range ranks {
		calls := x.runs[rank]
		if i >= len(calls) || calls[i] == nil || calls[i].compiles[rank] == nil {
			continue
		}
		collectives, cache := x.traitsOf(calls[i], rank)
		if firstCollectives == nil {
			firstCollectives = new(collectives)
		}
		if firstCache == "" {
			firstCache = cache
		}
		differ = differ || collectives != *firstCollectives
		x.order.CacheMismatch = x.order.CacheMismatch || cache != "" && cache != firstCache
	}
	x.order.ScheduleMismatch = x.order.ScheduleMismatch || differ
	return differ
}

// step votes on call i, and returns the ranks that are still in step. A rank
// whose calls have ended votes only if the others go on to communicate.
func (x *execution) step(ranks rankset.Set, i int) rankset.Set {
	var v finding.Vote
	var ended rankset.Set
	communicates := false
	for _, rank := range ranks {
		switch calls := x.runs[rank]; {
		case i >= len(calls):
			ended = append(ended, rank)
		case calls[i] != nil:
			v.Cast(rank, calls[i].key)
			collectives, _ := x.traitsOf(calls[i], rank)
			communicates = communicates || collectives != ""
		}
	}
	if len(ended) > len(x.shorter) {
		x.shorter = x.shorter.Union(ended)
	}
	if communicates {
		for _, rank := range ended {
			v.Cast(rank, "")
		}
	}
	if !v.Split() {
		return ranks
	}
	sides := v.Sides()
	x.report(sides, i, communicates && len(ended) > 0)
	if !sides[0].Majority {
		return nil
	}
	return ranks.Without(finding.Minority(sides))
}

func (x *execution) report(sides []finding.Side, i int, ended bool) {
	const nothing = "no further call"
	var where place
	for n, side := range sides {
		rank := side.Ranks[0]
		calls := x.runs[rank]
		l := listing{keys: make([]string, len(calls)), text: func(i int) string { return calls[i].call(rank) }}
		sides[n].Value = nothing
		sides[n].Context = itemsAround(l, min(i, len(calls)), nothing)
		if i < len(calls) {
			sides[n].Value = l.text(i)
			if calls[i].first != nil && (n <= 1 || where == place{}) {
				where = calls[i].place(side.Ranks)
			}
		}
	}
	x.add(finding.ExecutionOrder, sides, where, func(f *finding.Finding) {
		f.Index = &i
		if where == (place{}) {
			f.Graph = ""
			f.CompileID = ""
		}
		f.Summary = fmt.Sprintf("%s, first at index %d: %s.", verdict(f, "the order of graph calls"), i, contrast(f))
		f.Details = []string{"These graphs have the same collectives, so the ranks can still meet."}
		if x.judge(finding.Parties(sides), i) || ended {
			f.Details = []string{"The ranks issue different collectives here, which can hang the job."}
		}
	})
}

func (s *slot) call(rank int) string {
	switch {
	case s == nil:
		return "a cached graph"
	case s.first == nil:
		return "[" + s.key + "]"
	}
	where := s.place([]int{rank})
	where.id.Attempt = 0 // as PyTorch names it in the order
	return where.String()
}
