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

// A lookup is the nth use of one cache within a compile.
type lookup struct {
	layer string
	n     int
}

// lookups lines up a slot's cache results. The FX graph cache comes first,
// since only its records always list what went into the key.
func (s *slot) lookups() ([]lookup, map[lookup]map[int]torchtrace.CacheResult) {
	var order []lookup
	results := map[lookup]map[int]torchtrace.CacheResult{}
	for rank, c := range s.compiles {
		count := map[string]int{}
		for _, result := range c.Caches {
			l := lookup{result.Layer, count[result.Layer]}
			count[result.Layer]++
			if results[l] == nil {
				order = append(order, l)
				results[l] = map[int]torchtrace.CacheResult{}
			}
			results[l][rank] = result
		}
	}
	slices.SortFunc(order, func(a, b lookup) int {
		if a.layer != b.layer {
			return strings.Compare(b.layer, a.layer)
		}
		return a.n - b.n
	})
	return order, results
}

// compareCaches compares results, not keys: a key holds the device's index, so
// those of healthy ranks differ.
func (co *cohort) compareCaches() ([]finding.Finding, finding.Check) {
	var d splitList
	compared := 0
	for _, s := range co.slots {
		order, results := s.lookups()
		for _, l := range order {
			var v finding.Vote
			for rank, result := range results[l] {
				v.Cast(rank, result.State)
			}
			if len(results[l]) > 1 {
				compared++
			}
			if !v.Split() {
				continue
			}
			sides := v.Sides()
			where := s.place(finding.Minority(sides), co.ranks)
			d.add(finding.Cache, sides, where, func(f *finding.Finding) {
				f.Summary = verdict(f, fmt.Sprintf("the %s cache for %s", l.layer, where)) + ": " + contrast(f) + "."
				f.Details = append(explainCache(f.Sides, results[l]),
					"Ranks that hit run ahead while the others compile, which can time a collective out.")
			})
		}
	}
	findings := d.done()
	detail := diag.Count(compared, "look-up") + " compared by graph and cache layer"
	return findings, outcome("compile cache", findings, compared, detail, "no two ranks looked up the same graph")
}

func explainCache(sides []finding.Side, results map[int]torchtrace.CacheResult) []string {
	for i, side := range sides {
		result := results[side.Ranks[0]]
		if result.Key != "" {
			sides[i].Context = []string{fmt.Sprintf("key on rank %d: %s", side.Ranks[0], result.Key)}
		}
	}
	for _, side := range sides {
		if result := results[side.Ranks[0]]; result.State == "bypass" {
			text := fmt.Sprintf("Rank %d could not use the cache: %s", side.Ranks[0], FirstLine(result.Reason))
			return []string{strings.TrimSuffix(text, ": ")}
		}
	}
	hit := map[string]bool{}
	for _, result := range results {
		hit[result.Key] = hit[result.Key] || result.State == "hit" && result.Key != ""
	}
	notCold := func(rank int) bool { return results[rank].State == "hit" || !hit[results[rank].Key] }
	if cold := slices.DeleteFunc(finding.Parties(sides), notCold); len(cold) > 0 {
		const format = "The keys are equal, so the inputs are the same and the cache of %s was cold."
		return []string{fmt.Sprintf(format, cold)}
	}
	a := sides[0].Ranks[0]
	b := sides[1].Ranks[0]
	if results[a].Key == "" || results[b].Key == "" {
		return nil
	}
	ofA := results[a].Components()
	ofB := results[b].Components()
	onlyA := without(ofA, ofB)
	onlyB := without(ofB, ofA)
	var names []string
	for _, component := range slices.Concat(onlyA, onlyB) {
		if name, _ := splitComponent(component); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 || len(ofA) == 0 || len(ofB) == 0 {
		return []string{"The keys differ, so the ranks compiled different inputs."}
	}
	for _, name := range lists.First(names, 4) {
		left, right := differingLines(componentValue(onlyA, name), componentValue(onlyB, name))
		sides[0].Context = append(sides[0].Context, name+": "+left)
		sides[1].Context = append(sides[1].Context, name+": "+right)
	}
	return []string{fmt.Sprintf("The keys of ranks %d and %d differ in %s.", a, b, some(names))}
}

// without compares components by hash and name: a value may hold an address.
func without(components, others []string) []string {
	head := func(component string) string {
		if before, _, ok := strings.Cut(component, ": "); ok && strings.HasPrefix(component, "[") {
			return before
		}
		return component
	}
	known := map[string]bool{}
	for _, component := range others {
		known[head(component)] = true
	}
	return slices.DeleteFunc(slices.Clone(components), func(component string) bool { return known[head(component)] })
}

func splitComponent(component string) (name, value string) {
	if _, rest, ok := strings.Cut(component, "] "); ok && strings.HasPrefix(component, "[") {
		component = rest
	}
	name, value, _ = strings.Cut(component, ": ")
	return FirstLine(name), value
}

func componentValue(components []string, name string) string {
	for _, component := range components {
		if n, value := splitComponent(component); n == name {
			return value
		}
	}
	return "(absent)"
}

func differingLines(a, b string) (string, string) {
	left := strings.Split(a, "\n")
	right := strings.Split(b, "\n")
	n := commonPrefix(left, right)
	return FirstLine(left[min(n, len(left)-1)]), FirstLine(right[min(n, len(right)-1)])
}
