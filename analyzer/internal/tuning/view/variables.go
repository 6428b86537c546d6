package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/variables"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// This file shows the search for variables, and their verification.

var verdictTexts = map[variables.Verdict]string{
	variables.NothingToGain: "Nothing to gain: no variable makes the whole faster without slowing a call that matters.",
	variables.NothingToTry:  "Nothing to try: no variable applies here, or every value failed or was ignored.",
	variables.TooNoisy: "Could not tell: the runs are too noisy to show a gain, or to rule one out. " +
		"Give a larger --budget, or more --job-runs, or use quieter nodes.",
	variables.Unfinished: "No answer yet: the budget was too small to finish the search for variables. " +
		"Run again with a larger --budget or allocation.",
}

func describeVerdict(f *variables.Findings) string {
	text := verdictTexts[f.Verdict]
	if f.Verdict == variables.Unfinished && f.LaunchesNeeded > 0 {
		text += fmt.Sprintf(" It needs %d launches, and more if some fail.", f.LaunchesNeeded)
	}
	return text
}

func keepsVariables(f *variables.Findings) bool { return f != nil && len(f.Kept) > 0 }

func variablesTitle(f *variables.Findings) string {
	names := map[string]bool{}
	for _, s := range f.Searched {
		names[s.Name] = true
	}
	state := "searched"
	if f.Verdict == variables.Unfinished {
		state = "to search"
	}
	return fmt.Sprintf("Variables (%d %s, with %s)", len(names), state, diag.Count(len(f.Searched), "value"))
}

func keptTable(f *variables.Findings) table.Table {
	var rows [][]table.Cell
	for _, v := range f.Kept {
		i := slices.IndexFunc(f.Searched, func(s variables.Searched) bool { return s.Variable == v.Variable })
		risk := f.Searched[i].Risk
		if v.Unset {
			risk = "you may have set it for a reason"
		}
		rows = append(rows, []table.Cell{
			table.Text(v.String()), table.Text(cmp.Or(v.Replaces, "not set")), table.Text(v.Evidence.Log), table.Text(risk),
		})
	}
	columns := []table.Column{{Name: "variable"}, {Name: "in place of"}, {Name: "NCCL's log shows"}, {Name: "risk"}}
	return table.New("variables", columns, rows)
}

// describeValidation is one sentence for what fresh launches made of some variables.
func describeValidation(v *variables.Validation) string {
	judge := "the benchmark"
	if v.Metric != "" {
		judge = "the job's metric"
	} else if v.On == rules.JudgedOnJob {
		judge = "the job's calls"
	}
	text := fmt.Sprintf("%s, on %s in %s", v.Variables, judge, diag.Count(v.Launches, "fresh launch"))
	if v.Gain != nil {
		text += fmt.Sprintf(": %s (95%% interval of the gain %s to %s)",
			describeChange(v.Gain.Value), diag.Percent(v.Gain.Low), diag.Percent(v.Gain.High))
	}
	if v.Status == variables.Holds {
		return text + "."
	}
	return text + "; " + v.Why + "."
}

// costRemark says what no launch measured. It is empty if the job's own figure judged.
func costRemark(f *variables.Findings) string {
	last := f.Validations[len(f.Validations)-1]
	switch {
	case last.Metric != "":
		return ""
	case last.On == rules.JudgedOnJob:
		return "The job ran with them, but their cost to its compute, in SMs, was not measured: give --job-metric."
	}
	var judged []string
	for _, c := range last.Calls {
		if !slices.Contains(judged, c.Collective.String()) {
			judged = append(judged, c.Collective.String())
		}
	}
	return "They hold for every call of a process, and were judged on " + strings.Join(judged, ", ") + " alone. " +
		"Their cost in SMs and memory was not measured: give the job and --job-metric, and the job decides."
}

// variableSentences go below the variables that were kept.
func variableSentences(f *variables.Findings) (all []string) {
	for _, v := range f.Validations {
		all = append(all, describeValidation(v))
	}
	if keepsVariables(f) && costRemark(f) != "" {
		all = append(all, costRemark(f))
	}
	if text := describeVerdict(f); text != "" {
		all = append(all, text)
	}
	if f.HasUnjudgedSends {
		all = append(all, "The job's all-to-all or sends could not be timed, so a gain or a loss there is not seen. "+
			"Give --job-metric.")
	}
	for _, s := range f.Searched {
		if s.Loss != "" && s.Gain > 0 {
			all = append(all, fmt.Sprintf("%s would gain %s in all, but %s.", s.Variable, diag.Percent(s.Gain), s.Loss))
		}
	}
	return all
}

func skippedTable(all []variables.Skipped) table.Table {
	var rows [][]table.Cell
	for _, s := range all {
		rows = append(rows, []table.Cell{table.Text(s.Variables.String()), table.Text(s.Why)})
	}
	return table.New("skipped", []table.Column{{Name: "skipped"}, {Name: "why"}}, rows)
}

func searchedTable(f *variables.Findings) table.Table {
	var rows [][]table.Cell
	for _, s := range f.Searched {
		row := []table.Cell{table.Text(s.Variable.String()), table.Int(s.Rounds), {}, table.Text(s.Loss)}
		if s.Gain != 0 {
			row[2] = table.Float(s.Gain)
		} else if s.Rounds > 0 {
			row[3] = table.Text("no effect was found")
		}
		rows = append(rows, row)
	}
	columns := []table.Column{{Name: "value"}, {Name: "runs"}, {Name: "estimated gain", Show: showGain}, {Name: "note"}}
	return table.New("searched", columns, rows)
}

func callTable(v *variables.Validation) table.Table {
	var rows [][]table.Cell
	for _, c := range v.Calls {
		row := []table.Cell{
			table.Text(c.Shape.String()), table.Text(nccl.FormatSize(c.Bytes)), table.Float(c.Share),
			table.Float(c.BeforeMicros), table.Float(c.AfterMicros),
		}
		rows = append(rows, append(row, gainCells(c.Gain)...))
	}
	return table.New("calls", []table.Column{
		{Name: "calls"}, {Name: "size"}, {Name: "share", Show: diag.Percent},
		{Name: "without", Show: table.Micros}, {Name: "with", Show: table.Micros}, gainColumns[0], gainColumns[1],
	}, rows)
}

func callPlot(v *variables.Validation) page.LinePlot {
	plot := page.LinePlot{
		Title: "Speed with the variables against without (above 1 is better)",
		X:     page.Axis{Label: "message size", Scale: page.Log2, Show: showSize},
		Y:     page.Axis{Label: "time without / time with"},
	}
	var sizes []float64
	for _, c := range v.Calls {
		sizes = append(sizes, float64(c.Bytes))
		i := slices.IndexFunc(plot.Series, func(s page.Series) bool { return s.Name == c.Shape.String() })
		if i < 0 {
			i = len(plot.Series)
			plot.Series = append(plot.Series, page.Series{Name: c.Shape.String()})
		}
		point := page.Point{X: float64(c.Bytes), Y: c.BeforeMicros / c.AfterMicros}
		plot.Series[i].Points = append(plot.Series[i].Points, point)
	}
	without := []page.Point{{X: slices.Min(sizes), Y: 1}, {X: slices.Max(sizes), Y: 1}}
	plot.Series = append(plot.Series, page.Series{Name: "without", Points: without})
	return plot
}

func writeVariables(s *table.Screen, f *variables.Findings) {
	if f == nil {
		return
	}
	s.Paragraphs(variablesTitle(f))
	if len(f.Kept) > 0 {
		writeTable(s, keptTable(f))
	}
	s.Paragraphs(variableSentences(f)...)
	if len(f.Skipped) > 0 {
		writeTable(s, skippedTable(f.Skipped))
	}
}

func writeVerifiedVariables(s *table.Screen, f *variables.Findings) {
	if f == nil {
		return
	}
	for _, v := range f.Validations {
		s.Lines(describeValidation(v))
	}
	s.Paragraphs("The variables " + verifiedStatus(f) + ".")
	if f.EndedInFailure() {
		s.Paragraphs("Nothing else is verified under variables that fail.")
	}
}

func verifiedStatus(f *variables.Findings) string {
	switch {
	case f.Verdict == variables.Gains:
		return "hold"
	case f.IsStale():
		return "are stale"
	}
	return "could not be judged"
}

func addVariables(p *page.Page, f *variables.Findings) {
	if f == nil {
		return
	}
	p.Add(page.Heading(variablesTitle(f)))
	if len(f.Kept) > 0 {
		p.Add(page.Table{Table: keptTable(f)})
	}
	addSentences(p, variableSentences(f)...)
	for _, v := range f.Validations {
		if len(v.Calls) > 0 {
			p.Add(callPlot(v), folded("Every size, on the "+v.On, page.Table{Table: callTable(v)}))
		}
	}
	p.Add(folded("Every value that was searched", page.Table{Table: searchedTable(f)}))
	if len(f.Skipped) > 0 {
		p.Add(page.Table{Table: skippedTable(f.Skipped)})
	}
}

// variableFacts are the headline of the variables that were kept.
func variableFacts(f *variables.Findings) page.Facts {
	if !keepsVariables(f) {
		return nil
	}
	evidence := f.Kept[0].Evidence
	note := fmt.Sprintf("on the %s, with %s", evidence.JudgedOn, diag.Count(len(f.Kept), "variable"))
	return page.Facts{{Label: "Variables", Value: describeChange(evidence.Gain), Note: note}}
}

// fileRemarks say which variables the rules were measured under, and what became of the file's older ones.
func fileRemarks(t *Tuning) (all []string) {
	if len(t.Under) > 0 && len(t.Groups) > 0 {
		all = append(all, "The rules were searched under "+t.Under.String()+", and their gains come on top of that.")
	}
	if len(t.RemovedVariables) > 0 {
		all = append(all, "Removed from the older variables, since this search did not keep them: "+
			t.RemovedVariables.String()+".")
	}
	if len(t.UntriedVariables) > 0 {
		all = append(all, "The file also keeps "+t.UntriedVariables.String()+", which the new variables "+
			"were not validated with. Check them together with `nccltune tune verify`.")
	}
	if t.OlderRules > 0 {
		all = append(all, "The file keeps "+diag.Count(t.OlderRules, "older rule")+", which a job will use too.")
	}
	if t.OlderRulesAreUnderOthers {
		all = append(all, "Some older rules in the file were tuned under other variables. "+
			"Check them with `nccltune tune verify`.")
	}
	return all
}

func describeShareOfSends(share float64) string {
	return diag.Percent(share) + " of the workload's time is in all-to-all, send and receive, " +
		"which no rule can reach. Only variables can: add --variables."
}
