package view

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/internal/diag"
)

func writeTable(s *table.Screen, t table.Table) {
	s.Table(t)
	s.Lines("")
}

func writeRules(s *table.Screen, g *optimize.Group) {
	if len(g.Rules) > 0 {
		writeTable(s, ruleTable(g))
	}
	s.Paragraphs(conclusions(g)...)
}

func writeClosing(s *table.Screen, r *search.Result) {
	s.Lines(remarks(r)...)
	s.Lines(effort(r) + ".")
	if r.Simulated() {
		s.Lines("These figures are SIMULATED: no GPU was involved.")
	}
}

func flush(s *table.Screen, w io.Writer) error {
	_, err := io.WriteString(w, s.String())
	return err
}

// WriteTerminal gives every size, and then the rules.
func (o *Optimization) WriteTerminal(w io.Writer) error {
	s := &table.Screen{}
	for _, g := range o.Groups {
		s.Paragraphs(fmt.Sprintf("%s, by %s", title(g), o.Metric))
		writeTable(s, sizeTable(g))
		writeRules(s, g)
	}
	writeChanges(s, o.Changes)
	if o.Saving != nil {
		s.Paragraphs(describeSaving(o.Saving, o.Groups))
	}
	return flush(s, w)
}

// WriteTerminal ends with the lines for the job script.
func (t *Tuning) WriteTerminal(w io.Writer) error {
	s := &table.Screen{}
	writeVariables(s, t.Variables)
	for _, g := range t.Groups {
		s.Paragraphs(title(g))
		writeRules(s, g)
	}
	var dropped []*search.Check
	for _, c := range t.Checks {
		if c.Status != search.Holds {
			dropped = append(dropped, c)
		}
	}
	if len(dropped) > 0 {
		s.Paragraphs("Dropped in validation:")
		writeTable(s, checkTable(dropped))
	}
	writeChanges(s, t.Changes)
	s.Lines(fileRemarks(t)...)
	writeClosing(s, t.Result)
	if t.JobScript != "" {
		s.Lines("", "Put this in the job script:", "")
		fmt.Fprint(s, t.JobScript)
	} else if t.IsComplete() && !slices.ContainsFunc(t.Groups, (*optimize.Group).IsTooNoisy) {
		s.Lines("", "There are no rules, so the job needs no plugin.")
	}
	return flush(s, w)
}

// WriteTerminal lists every rule.
func (v Verification) WriteTerminal(w io.Writer) error {
	s := &table.Screen{}
	if len(v.Checks) == 0 && v.Variables == nil {
		s.Lines("The file has no rules, so there is nothing to verify.")
		return flush(s, w)
	}
	writeVerifiedVariables(s, v.Variables)
	if len(v.Checks) > 0 {
		writeTable(s, checkTable(v.Checks))
		s.Lines(fmt.Sprintf("Of %s: %d hold, %d stale, %d not tested.",
			diag.Count(len(v.Checks), "rule"), v.Count(search.Holds), v.Count(search.Stale), v.Count(search.NotTested)))
	}
	writeSlowdown(s, v.Slowdowns)
	if v.Variables.IsStale() {
		s.Lines("Repeat the `nccltune tune --variables` command that made this file, with --restart.")
	} else if v.Count(search.Stale) > 0 {
		s.Lines("Repeat the `nccltune tune` command that made the stale rules, with --restart.")
	}
	writeClosing(s, v.Result)
	return flush(s, w)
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
