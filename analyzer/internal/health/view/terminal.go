package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/health"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

// How much of each list a terminal gets, so that any number of ranks fit a screen.
const (
	mostOfAKind    = 3
	mostEvidence   = 3
	mostValues     = 3
	mostVariables  = 24
	mostBenchmarks = 6
	mostDips       = 3
	mostWarnings   = 2
	mostNotes      = 4
)

func writeMore(s *table.Screen, label string, n int, noun string) {
	if n > 0 {
		s.Wrapped(label, "And "+diag.Count(n, "more "+noun)+", which --json and --html list.")
	}
}

// Terminal begins with the verdict. It does not wrap what people copy or search for.
func (v View) Terminal() string {
	s := &table.Screen{}
	s.Wrapped("", v.Verdict())
	if v.Scope != "" {
		s.Wrapped("", "From "+v.Scope+".")
	}
	if v.Simulated {
		s.Wrapped("", simulatedLabel)
	}
	writeFindings(s, v.Findings)
	if len(v.Exclude()) > 0 {
		s.Lines("", "To leave the nodes out: "+v.excludeFlag())
	}
	writeBenchmarks(s, v)
	writeNodeTests(s, v)
	writeFacts(s, v)
	writeRemarks(s, v)
	return s.String()
}

// writeFindings gives the cost and the cure once for several findings that share them.
func writeFindings(s *table.Screen, all []health.Finding) {
	for len(all) > 0 {
		alike := func(f health.Finding) bool { return f.Kind == all[0].Kind && f.Cure == all[0].Cure }
		group := slices.DeleteFunc(slices.Clone(all), func(f health.Finding) bool { return !alike(f) })
		s.Lines("")
		for _, f := range lists.First(group, mostOfAKind) {
			writeFinding(s, f, mostEvidence/min(len(group), mostEvidence))
		}
		if rest := group[min(len(group), mostOfAKind):]; len(rest) > 0 {
			const named = 8
			hosts := table.Map(rest, func(f health.Finding) string { return strings.Join(lists.First(f.Hosts, 2), "+") })
			s.Wrapped("  Also: ", diag.Some(hosts, named)+". See --json or --html.")
		}
		s.Wrapped("  Cost: ", all[0].Cost)
		s.Wrapped("  Try:  ", all[0].Cure)
		all = slices.DeleteFunc(slices.Clone(all), alike)
	}
}

func writeFinding(s *table.Screen, f health.Finding, evidence int) {
	s.Wrapped("", fmt.Sprintf("%s: %s", f.Kind, f.Summary))
	if who := describeExtent(f.Extent); who != "" {
		s.Wrapped("  In:   ", who)
	}
	for _, e := range lists.First(f.Evidence, evidence) {
		s.Lines("  Seen: " + evidenceText(e))
	}
}

func writeBenchmarks(s *table.Screen, v View) {
	// The table of tests has all that is known of such a run.
	all := slices.DeleteFunc(slices.Clone(v.Benchmarks), func(b health.Benchmark) bool {
		return b.Median && b.Rating == health.Unknown && len(b.Dips) == 0
	})
	if len(all) == 0 {
		return
	}
	s.Heading("Bus bandwidth")
	shown := lists.First(mostTellingFirst(all), mostBenchmarks)
	previous := ""
	for _, b := range shown {
		if b.File != previous && !b.Median && all[0].File != all[len(all)-1].File {
			s.Lines("  " + b.File)
		}
		previous = b.File
		s.Wrapped("  ", benchmarkText(b))
		s.Wrapped("    ", b.Reason)
		for _, r := range b.References {
			s.Lines("    " + v.referenceText(r))
		}
		if len(b.Dips) > 0 {
			s.Wrapped("    Dips: ", strings.Join(table.Map(lists.First(b.Dips, mostDips), dipText), "; ")+moreDips(b))
		}
		if len(b.Tune) > 0 {
			s.Lines("    Try:  " + tuneText(b))
		}
	}
	writeMore(s, "  ", len(all)-len(shown), "table")
}

func moreDips(b health.Benchmark) string {
	if len(b.Dips) > mostDips {
		return fmt.Sprintf("; and %d more.", len(b.Dips)-mostDips)
	}
	return "."
}

// mostTellingFirst keeps the order of the input unless some must be left out.
func mostTellingFirst(all []health.Benchmark) []health.Benchmark {
	if len(all) <= mostBenchmarks {
		return all
	}
	order := []health.Rating{health.Low, health.Borderline, health.Normal, health.Unknown}
	return slices.SortedStableFunc(slices.Values(all), func(a, b health.Benchmark) int {
		return cmp.Or(slices.Index(order, a.Rating)-slices.Index(order, b.Rating), len(b.Dips)-len(a.Dips))
	})
}

func writeNodeTests(s *table.Screen, v View) {
	if v.Nodes == nil || len(v.Nodes.Tests) == 0 {
		return
	}
	const mostTests = 20
	s.Lines("")
	s.Table(testsTable(lists.First(v.Nodes.Tests, mostTests)))
	writeMore(s, "", len(v.Nodes.Tests)-mostTests, "test")
}

func writeFacts(s *table.Screen, v View) {
	if len(v.Facts)+len(v.Variables) == 0 {
		return
	}
	s.Heading("What NCCL found")
	label := func(name string) string { return fmt.Sprintf("  %-12s", name) }
	for _, f := range v.Facts {
		s.Wrapped(label(factLabel(f.Name)), v.factText(f, mostValues))
	}
	var alike, differing []string
	for _, f := range v.Variables {
		if len(f.Values) == 1 {
			alike = append(alike, f.Name+"="+f.Values[0].Text)
		} else {
			differing = append(differing, f.Name+": "+v.factText(f, mostValues-1))
		}
	}
	if len(alike) > 0 {
		s.Wrapped(label("variables"), strings.Join(lists.First(alike, mostVariables), " "))
	}
	for _, text := range lists.First(differing, mostValues) {
		s.Wrapped(label("differing"), text)
	}
	writeMore(s, label(""), max(len(alike)-mostVariables, 0)+max(len(differing)-mostValues, 0), "variable")
}

func writeRemarks(s *table.Screen, v View) {
	if len(v.Notes)+len(v.Warnings) > 0 {
		s.Heading("Worth a look")
	}
	for _, note := range lists.First(v.Notes, mostNotes) {
		s.Wrapped("  ", note)
	}
	for _, w := range lists.First(v.Warnings, mostWarnings) {
		s.Lines("  " + v.warningText(w))
	}
	writeMore(s, "  ", max(len(v.Notes)-mostNotes, 0)+max(len(v.Warnings)-mostWarnings, 0), "remark")
	if len(v.Limits) > 0 {
		s.Heading("What this input cannot show")
	}
	for _, limit := range v.Limits {
		s.Wrapped("  ", limit)
	}
}
