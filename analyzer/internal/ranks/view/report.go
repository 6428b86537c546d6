// Package view writes what the analyses of ranks found: for a terminal,
// for scripts, and as a folder of pages and of files in tlparse's shapes.
package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/ranks"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Report shows a result.
type Report struct{ *ranks.Result }

// BriefWarnings is the warnings for a terminal.
func (r Report) BriefWarnings() []diag.Problem {
	const mostAlike = 8
	kind := func(p diag.Problem) string {
		kind, _, _ := strings.Cut(strings.ReplaceAll(p.Cause, " (", ":"), ":")
		return kind
	}
	return diag.LimitEach(r.Warnings, mostAlike, kind, "which --json lists")
}

// scope reads "Compile logs of ranks 0-3".
func (r Report) scope() string {
	var parts []string
	if len(r.Logs) > 0 {
		parts = append(parts, "compile logs of "+r.LogRanks.String())
	}
	if len(r.Dumps) > 0 {
		parts = append(parts, "Flight Recorder dumps of "+r.DumpRanks.String())
	}
	if len(r.Timeouts.Ranks) > 0 {
		parts = append(parts, "standard error of "+r.Timeouts.Ranks.String())
	} else if len(r.Output) > 0 {
		parts = append(parts, "standard error of ranks that it does not name")
	}
	text := strings.Join(parts, " and ")
	return strings.ToUpper(text[:1]) + text[1:]
}

// allClear is the verdict when there is no finding.
func (r Report) allClear() string {
	if r.Compared() {
		return "No divergence found."
	}
	return "No divergence found, but there was nothing to compare across ranks."
}

const byDesignAdvice = "If ranks differ by design, as pipeline stages do, compare within each stage, " +
	"as in --set 0-3 --set 4-7."

// dumpAdvice says how to get dumps, where a job that hung left none. It is empty otherwise.
func (r Report) dumpAdvice() string {
	if len(r.Dumps) > 0 || !r.Timeouts.Watchdog {
		return ""
	}
	advice := "Flight Recorder dumps say more than the watchdog's lines. To get them, start the job as " +
		"`nccltune run --dumps DIR -- COMMAND`, which makes DIR and sets TORCH_FR_BUFFER_SIZE, " +
		"TORCH_NCCL_DUMP_ON_TIMEOUT and TORCH_FR_DUMP_TEMP_FILE."
	if r.Timeouts.Dumped {
		advice += " This job tried to write some: by default they are in each host's ~/.cache/torch or /tmp, " +
			"with trace_rank_ in their names."
	}
	return advice
}

var titles = map[finding.Kind]string{
	finding.CompileID:          "Compile id divergence",
	finding.Cache:              "Cache divergence",
	finding.CollectiveSchedule: "Collective schedule divergence",
	finding.TensorMetadata:     "Tensor metadata divergence",
	finding.ExecutionOrder:     "Execution order divergence",
	finding.CollectivesParity:  "Collectives parity",
	finding.Failure:            "First failure",
	finding.MissingRank:        "Missing rank",
	finding.MissingDump:        "Missing dump",
	finding.Stalled:            "Stall",
	finding.Deadlock:           "Deadlock",
	finding.OpMismatch:         "Operation mismatch",
	finding.SizeMismatch:       "Size mismatch",
	finding.DtypeMismatch:      "Dtype mismatch",
}

func title(f finding.Finding) string {
	name := titles[f.Kind]
	if f.Kind == finding.MissingDump && f.Source != "" {
		name = "Missing output"
	}
	switch {
	case len(f.Ranks) > 0:
		return name + ": " + f.Ranks.String()
	case f.Kind == finding.Stalled || f.Kind == finding.MissingDump || f.Kind == finding.Failure:
		return name + ": no culprit"
	}
	return name + ": no majority, so no culprit"
}

// remarks is all that follows a finding's summary.
func remarks(f finding.Finding) []string {
	lines := slices.Clone(f.Details)
	switch {
	case f.Frame == "":
	case f.Kind == finding.Failure:
		lines = append(lines, "It was raised in "+f.Frame+".")
	case f.Group != "" || f.Source != "":
		lines = append(lines, "The call is in "+f.Frame+".")
	default:
		lines = append(lines, "The function is "+f.Frame+".")
	}
	if f.Source != "" {
		lines = append(lines, "See "+f.Source+".")
	}
	if len(f.Victims) > 0 && len(f.Ranks) > 0 && f.Kind != finding.Failure {
		lines = append(lines,
			fmt.Sprintf("%s %s only waiting as a result.", f.Victims.Title(), f.Victims.Agree("is", "are")))
	}
	return lines
}

// mostSides bounds the sides that people are shown.
const mostSides = 6

func shownSides(f finding.Finding) []finding.Side {
	if len(f.Sides) <= mostSides {
		return f.Sides
	}
	rest := finding.Side{
		Ranks: finding.Parties(f.Sides[mostSides-1:]),
		Value: fmt.Sprintf("%d other values, which --json lists", len(f.Sides)-mostSides+1),
	}
	return append(slices.Clone(f.Sides[:mostSides-1]), rest)
}

func sideLabel(s finding.Side) string {
	if s.Majority {
		return s.Ranks.String() + " (majority)"
	}
	return s.Ranks.String()
}
