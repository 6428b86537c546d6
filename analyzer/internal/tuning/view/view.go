// Package view shows the results of `optimize`, `tune` and `tune verify`: on a
// terminal, as a page, and as JSON.
package view

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// An Optimization is the result of `optimize`.
type Optimization struct {
	Metric     measure.Metric
	Groups     optimize.Groups
	Saving     *optimize.Saving
	Changes    optimize.Changes
	Failures   measure.Failures
	Provenance Provenance
	// Config is the text of the rules file.
	Config string
}

// A Tuning is the result of `tune`.
type Tuning struct {
	*search.Result
	Changes    optimize.Changes
	Provenance Provenance
	// Config and Digest are of the whole rules file, older rules included.
	RulesPath, Config, Digest string
	// JobScript is the lines that apply it, and empty if it has no rules.
	JobScript string
	// RemovedVariables were in the file before.
	RemovedVariables nccl.Variables
	// UntriedVariables stay in the file, though the new ones were not validated with them.
	UntriedVariables nccl.Variables
	// OlderRulesAreUnderOthers says that the variables changed, and some rules were not measured again.
	OlderRulesAreUnderOthers bool
}

// A Verification is the result of `tune verify`.
type Verification struct{ *search.Result }

// A Preview is the result of `tune --dry-run`.
type Preview struct {
	Commands     []string
	MostLaunches int
	// Seconds is an estimate under what it Assumes. It leaves out the JobRuns, which are among the launches.
	Seconds float64
	Assumes string
	JobRuns int
}

// A screen collects text, which cannot fail, so that only writing it can.
type screen struct{ strings.Builder }

func (s *screen) line(text string) { fmt.Fprintln(s, table.Printable(text)) }

func (s *screen) paragraphs(texts ...string) {
	for _, text := range texts {
		s.line(text)
		s.line("")
	}
}

func (s *screen) table(t table.Table) {
	_ = table.WriteTerminal(s, t)
	s.line("")
}

func (s *screen) rules(g *optimize.Group) {
	if len(g.Rules) > 0 {
		s.table(ruleTable(g))
	}
	s.paragraphs(conclusions(g)...)
}

func (s *screen) closing(r *search.Result) {
	for _, remark := range remarks(r) {
		s.line(remark)
	}
	s.line(effort(r) + ".")
	if r.Simulated() {
		s.line("These figures are SIMULATED: no GPU was involved.")
	}
}

func (s *screen) writeTo(w io.Writer) error {
	_, err := io.WriteString(w, s.String())
	return err
}

// WriteTerminal gives every size, and then the rules.
func (o *Optimization) WriteTerminal(w io.Writer) error {
	var s screen
	for _, g := range o.Groups {
		s.paragraphs(fmt.Sprintf("%s, by %s", title(g), o.Metric))
		s.table(sizeTable(g))
		s.rules(g)
	}
	s.changes(o.Changes)
	if o.Saving != nil {
		s.paragraphs(describeSaving(o.Saving))
	}
	return s.writeTo(w)
}

// WriteTerminal ends with the lines for the job script.
func (t *Tuning) WriteTerminal(w io.Writer) error {
	var s screen
	s.variables(t.Variables)
	for _, g := range t.Groups {
		s.paragraphs(title(g))
		s.rules(g)
	}
	var dropped []*search.Check
	for _, c := range t.Checks {
		if c.Status != search.Holds {
			dropped = append(dropped, c)
		}
	}
	if len(dropped) > 0 {
		s.paragraphs("Dropped in validation:")
		s.table(checkTable(dropped))
	}
	s.changes(t.Changes)
	for _, remark := range fileRemarks(t) {
		s.line(remark)
	}
	s.closing(t.Result)
	if t.JobScript != "" {
		fmt.Fprint(&s, "\nPut this in the job script:\n\n", t.JobScript)
	} else if t.IsComplete() && !slices.ContainsFunc(t.Groups, (*optimize.Group).IsTooNoisy) {
		fmt.Fprint(&s, "\nThere are no rules, so the job needs no plugin.\n")
	}
	return s.writeTo(w)
}

// WriteTerminal lists every rule.
func (v Verification) WriteTerminal(w io.Writer) error {
	var s screen
	if len(v.Checks) == 0 && v.Variables == nil {
		s.line("The file has no rules, so there is nothing to verify.")
		return s.writeTo(w)
	}
	s.verifiedVariables(v.Variables)
	if len(v.Checks) > 0 {
		s.table(checkTable(v.Checks))
		s.line(fmt.Sprintf("Of %s: %d hold, %d stale, %d not tested.",
			diag.Count(len(v.Checks), "rule"), v.Count(search.Holds), v.Count(search.Stale), v.Count(search.NotTested)))
	}
	s.slowdown(v.Slowdowns)
	if v.Variables.IsStale() {
		s.line("Tune again with `nccltune tune --variables --restart`.")
	} else if v.Count(search.Stale) > 0 {
		s.line("Tune again with `nccltune tune --restart`.")
	}
	s.closing(v.Result)
	return s.writeTo(w)
}

// WriteTerminal writes a shell script.
func (p Preview) WriteTerminal(w io.Writer) error {
	_, err := fmt.Fprintf(w, "%s\n\n# At most %s of these; the search stops once it has its answer.\n# %s\n",
		strings.Join(p.Commands, "\n\n"), diag.Count(p.MostLaunches, "launch"), p.describeTime())
	return err
}

func (p Preview) describeTime() string {
	job := diag.Count(p.JobRuns, "run") + " of the job"
	if p.Seconds == 0 {
		return "That is up to " + job + "."
	}
	text := "That is up to about " + runner.FormatSeconds(p.Seconds) + ", assuming " + p.Assumes
	if p.JobRuns > 0 {
		text += ", and " + job
	}
	return text + "."
}
