// Package view writes what the analyses of ranks found: for a terminal,
// for scripts, and as a folder of pages and of files in tlparse's shapes.
package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/divergence"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/hang"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Report is all that is known of one run. Its JSON is the output of --json,
// on which scripts depend.
type Report struct {
	Ranks     rankset.Set          `json:"ranks"`
	LogRanks  rankset.Set          `json:"log_ranks"`
	DumpRanks rankset.Set          `json:"dump_ranks"`
	Findings  []finding.Finding    `json:"findings"`
	Checks    []finding.Check      `json:"checks"`
	Runtimes  []divergence.Runtime `json:"runtime_estimates"`
	Order     *divergence.Order    `json:"execution_order"`
	Warnings  []diag.Problem       `json:"warnings"`

	source string
	logs   []*torchtrace.Log
	dumps  []*flightrec.Dump
	states []finding.Side
	stops  map[int]int64
}

// Inputs is what was read from a folder.
type Inputs struct {
	Folder   string
	Logs     []*torchtrace.Log
	Dumps    []*flightrec.Dump
	Problems []diag.Problem
}

// New joins the analyses. A hang comes first: it is why the user is here.
func New(in Inputs, compiles divergence.Result, hangs hang.Result) *Report {
	r := &Report{
		Findings: append([]finding.Finding{}, slices.Concat(hangs.Findings, compiles.Findings)...),
		Checks:   slices.Concat(hangs.Checks, compiles.Checks),
		Runtimes: append([]divergence.Runtime{}, compiles.Runtimes...),
		Order:    compiles.Order,
		Warnings: append([]diag.Problem{}, in.Problems...),
		source:   in.Folder, logs: in.Logs, dumps: in.Dumps, states: hangs.States, stops: hangs.Stops,
	}
	for _, log := range in.Logs {
		r.LogRanks = append(r.LogRanks, log.Rank)
	}
	for _, dump := range in.Dumps {
		r.DumpRanks = append(r.DumpRanks, dump.Rank)
	}
	r.Ranks = r.LogRanks.Union(r.DumpRanks)
	if absent := hangs.Absent; len(absent) > 0 {
		r.Warnings = append(r.Warnings, diag.Problem{
			File: in.Folder, Cause: fmt.Sprintf("%s %s no usable dump", absent, absent.Agree("has", "have")), Cure: "copy the dumps of every host here",
		})
	}
	return r
}

// BriefWarnings is the warnings for a terminal, where a fault that hundreds of
// logs share must not push the others off the screen.
func (r *Report) BriefWarnings() []diag.Problem {
	const mostAlike = 8
	var brief []diag.Problem
	counts, hidden := map[string]int{}, 0
	for _, w := range r.Warnings {
		sort, _, _ := strings.Cut(strings.ReplaceAll(w.Cause, " (", ":"), ":")
		if counts[sort]++; counts[sort] <= mostAlike {
			brief = append(brief, w)
		} else {
			hidden++
		}
	}
	if hidden > 0 {
		brief = append(brief, diag.Problem{Cause: fmt.Sprintf("and %d more like these, which --json lists", hidden)})
	}
	return brief
}

// scope reads "Compile logs of ranks 0-3".
func (r *Report) scope() string {
	var parts []string
	if len(r.logs) > 0 {
		parts = append(parts, "compile logs of "+r.LogRanks.String())
	}
	if len(r.dumps) > 0 {
		parts = append(parts, "Flight Recorder dumps of "+r.DumpRanks.String())
	}
	text := strings.Join(parts, " and ")
	return strings.ToUpper(text[:1]) + text[1:]
}

// allClear is the verdict when there is no finding.
func (r *Report) allClear() (text string, compared bool) {
	if slices.ContainsFunc(r.Checks, func(c finding.Check) bool { return c.Outcome != finding.NoData }) && len(r.Ranks) > 1 {
		return "No divergence found.", true
	}
	return "No divergence found, but there was nothing to compare across ranks.", false
}

// advice follows findings that may be by design.
func (r *Report) advice() string {
	for _, f := range r.Findings {
		ofLogs := f.Kind == finding.CompileID || f.Kind == finding.CollectiveSchedule || f.Kind == finding.TensorMetadata
		if parties := finding.Parties(f.Sides); ofLogs && f.Set == nil && len(parties) > 3 && (len(f.Ranks) == 0 || len(f.Ranks) > 1 && 4*len(f.Ranks) >= len(parties)) {
			return "If ranks differ by design, as pipeline stages do, compare within each stage, as in --set 0-3 --set 4-7."
		}
	}
	return ""
}

var titles = map[finding.Kind]string{
	finding.CompileID:          "Compile id divergence",
	finding.Cache:              "Cache divergence",
	finding.CollectiveSchedule: "Collective schedule divergence",
	finding.TensorMetadata:     "Tensor metadata divergence",
	finding.ExecutionOrder:     "Execution order divergence",
	finding.CollectivesParity:  "Collectives parity",
	finding.MissingRank:        "Missing rank",
	finding.MissingDump:        "Missing dump",
	finding.Stalled:            "Stall",
	finding.Deadlock:           "Deadlock",
	finding.OpMismatch:         "Operation mismatch",
	finding.SizeMismatch:       "Size mismatch",
	finding.DtypeMismatch:      "Dtype mismatch",
}

func title(f finding.Finding) string {
	switch {
	case len(f.Ranks) > 0:
		return titles[f.Kind] + ": " + f.Ranks.String()
	case f.Kind == finding.Stalled || f.Kind == finding.MissingDump:
		return titles[f.Kind] + ": no culprit"
	}
	return titles[f.Kind] + ": no majority, so no culprit"
}

// remarks is all that follows a finding's summary.
func remarks(f finding.Finding) []string {
	lines := slices.Clone(f.Details)
	if f.Frame != "" && f.Group != "" {
		lines = append(lines, "The call is in "+f.Frame+".")
	} else if f.Frame != "" {
		lines = append(lines, "The function is "+f.Frame+".")
	}
	if len(f.Victims) > 0 && len(f.Ranks) > 0 {
		lines = append(lines, fmt.Sprintf("%s %s only waiting as a result.", f.Victims.Title(), f.Victims.Agree("is", "are")))
	}
	return lines
}

// mostSides bounds the sides that people are shown.
const mostSides = 6

func shownSides(f finding.Finding) []finding.Side {
	if len(f.Sides) <= mostSides {
		return f.Sides
	}
	rest := finding.Side{Ranks: finding.Parties(f.Sides[mostSides-1:]), Value: fmt.Sprintf("%d other values, which --json lists", len(f.Sides)-mostSides+1)}
	return append(slices.Clone(f.Sides[:mostSides-1]), rest)
}

func sideLabel(s finding.Side) string {
	if s.Majority {
		return s.Ranks.String() + " (majority)"
	}
	return s.Ranks.String()
}
