package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nccltune/nccltune/analyzer/internal/health"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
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

// screen writes lines that are safe for a terminal, and folds them at spaces.
type screen struct{ strings.Builder }

// line writes text after a label. Further lines are indented as far as the label is wide.
func (s *screen) line(label, text string) {
	const width = 110
	indent := strings.Repeat(" ", len(label))
	s.Builder.WriteString(label)
	column := len(label)
	for i, word := range strings.Fields(table.Printable(text)) {
		length := utf8.RuneCountInString(word)
		switch {
		case i == 0:
		case column+1+length > width:
			s.Builder.WriteString("\n" + indent)
			column = len(label)
		default:
			s.Builder.WriteByte(' ')
			column++
		}
		s.Builder.WriteString(word)
		column += length
	}
	s.Builder.WriteByte('\n')
}

// unfolded is for what people copy or search for.
func (s *screen) unfolded(label, text string) {
	s.Builder.WriteString(label + table.Printable(text) + "\n")
}

func (s *screen) heading(text string) { s.Builder.WriteString("\n" + text + "\n") }

func (s *screen) more(label string, n int, noun string) {
	if n > 0 {
		s.line(label, "And "+diag.Count(n, "more "+noun)+", which --json and --html list.")
	}
}

func first[T any](items []T, most int) []T { return items[:min(len(items), most)] }

// Terminal begins with the verdict.
func (v View) Terminal() string {
	var s screen
	s.line("", v.Verdict())
	if v.Scope != "" {
		s.line("", "From "+v.Scope+".")
	}
	if v.Simulated {
		s.line("", simulatedLabel)
	}
	s.findings(v.Findings)
	if len(v.exclude()) > 0 {
		s.unfolded("\nTo leave the nodes out: ", v.excludeFlag())
	}
	s.benchmarks(v.Benchmarks)
	s.nodeTests(v)
	s.facts(v)
	s.remarks(v)
	return s.String()
}

// findings gives the cost and the cure once for several findings that share them.
func (s *screen) findings(all []health.Finding) {
	for len(all) > 0 {
		alike := func(f health.Finding) bool { return f.Kind == all[0].Kind && f.Cure == all[0].Cure }
		group := slices.DeleteFunc(slices.Clone(all), func(f health.Finding) bool { return !alike(f) })
		s.Builder.WriteByte('\n')
		for _, f := range first(group, mostOfAKind) {
			s.finding(f, mostEvidence/min(len(group), mostEvidence))
		}
		if rest := group[min(len(group), mostOfAKind):]; len(rest) > 0 {
			const named = 8
			hosts := table.Map(rest, func(f health.Finding) string { return strings.Join(first(f.Hosts, 2), "+") })
			s.line("  Also: ", diag.Some(hosts, named)+". See --json or --html.")
		}
		s.line("  Cost: ", all[0].Cost)
		s.line("  Try:  ", all[0].Cure)
		all = slices.DeleteFunc(slices.Clone(all), alike)
	}
}

func (s *screen) finding(f health.Finding, evidence int) {
	s.line("", fmt.Sprintf("%s: %s", f.Kind, f.Summary))
	if who := whom(f.Extent); who != "" {
		s.line("  In:   ", who)
	}
	for _, e := range first(f.Evidence, evidence) {
		s.unfolded("  Seen: ", evidenceText(e))
	}
}

func (s *screen) benchmarks(all []health.Benchmark) {
	// The table of tests has all that is known of such a run.
	all = slices.DeleteFunc(slices.Clone(all), func(b health.Benchmark) bool {
		return b.Median && b.Rating == health.Unknown && len(b.Dips) == 0
	})
	if len(all) == 0 {
		return
	}
	s.heading("Bus bandwidth")
	shown := first(mostTellingFirst(all), mostBenchmarks)
	previous := ""
	for _, b := range shown {
		if b.File != previous && !b.Median && all[0].File != all[len(all)-1].File {
			s.unfolded("  ", b.File)
		}
		previous = b.File
		s.line("  ", benchmarkText(b))
		s.line("    ", b.Reason)
		for _, r := range b.References {
			s.unfolded("    ", referenceText(r))
		}
		if len(b.Dips) > 0 {
			s.line("    Dips: ", strings.Join(table.Map(first(b.Dips, mostDips), dipText), "; ")+moreDips(b))
		}
		if len(b.Tune) > 0 {
			s.unfolded("    Try:  ", tuneText(b))
		}
	}
	s.more("  ", len(all)-len(shown), "table")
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

func (s *screen) nodeTests(v View) {
	if v.Nodes == nil || len(v.Nodes.Tests) == 0 {
		return
	}
	const mostTests = 20
	s.Builder.WriteByte('\n')
	_ = table.WriteTerminal(s, testsTable(first(v.Nodes.Tests, mostTests))) // a Builder cannot fail
	s.more("", len(v.Nodes.Tests)-mostTests, "test")
}

func (s *screen) facts(v View) {
	if len(v.Facts)+len(v.Variables) == 0 {
		return
	}
	s.heading("What NCCL found")
	label := func(name string) string { return fmt.Sprintf("  %-12s", name) }
	for _, f := range v.Facts {
		s.line(label(factLabel(f.Name)), v.factText(f, mostValues))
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
		s.line(label("variables"), strings.Join(first(alike, mostVariables), " "))
	}
	for _, text := range first(differing, mostValues) {
		s.line(label("differing"), text)
	}
	s.more(label(""), max(len(alike)-mostVariables, 0)+max(len(differing)-mostValues, 0), "variable")
}

func (s *screen) remarks(v View) {
	if len(v.Notes)+len(v.Warnings) > 0 {
		s.heading("Worth a look")
	}
	for _, note := range first(v.Notes, mostNotes) {
		s.line("  ", note)
	}
	for _, w := range first(v.Warnings, mostWarnings) {
		s.unfolded("  NCCL warns at ", evidenceText(w))
	}
	s.more("  ", max(len(v.Notes)-mostNotes, 0)+max(len(v.Warnings)-mostWarnings, 0), "remark")
	if len(v.Limits) > 0 {
		s.heading("What this input cannot show")
	}
	for _, limit := range v.Limits {
		s.line("  ", limit)
	}
}
