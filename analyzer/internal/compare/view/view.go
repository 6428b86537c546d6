// Package view shows a comparison: on a terminal, as JSON, as a page and as sheets.
package view

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

// A View is a result, and the warnings that reading its inputs gave.
type View struct {
	*compare.Result
	Warnings []diag.Problem
}

// headline counts the verdicts.
func (v View) headline() string {
	if len(v.Rows) == 0 {
		return "The two sides have no collective, shape and size in common."
	}
	return fmt.Sprintf("Of %s: %d faster, %d slower, %d the same, %d unclear.", diag.Count(len(v.Rows), "size"),
		v.Count(compare.Faster), v.Count(compare.Slower), v.Count(compare.Same), v.Count(compare.Unclear))
}

// answers are the sentences that follow the headline.
func (v View) answers() (all []string) {
	if n := v.NewlyWrong(); n > 0 {
		all = append(all, "The new side computed WRONG RESULTS at "+diag.Count(n, "size")+".")
	}
	if v.NewlyCrashes() {
		const most = 3
		all = append(all, "The benchmark CRASHED on the new side, in "+diag.Some(v.New.Crashed, most)+".")
	}
	if v.Step != nil {
		all = append(all, v.stepAnswer())
	}
	if row, found := v.largest(compare.Slower); found {
		all = append(all, "The largest loss is "+describeRow(row))
	}
	if row, found := v.largest(compare.Faster); found {
		all = append(all, "The largest gain is "+describeRow(row))
	}
	return all
}

func (v View) largest(verdict compare.Verdict) (largest compare.Row, found bool) {
	for _, row := range v.Rows {
		if row.Verdict == verdict && math.Abs(row.Value) > math.Abs(largest.Value) {
			largest = row
			found = true
		}
	}
	return largest, found
}

func describeRow(r compare.Row) string {
	return fmt.Sprintf("%s, at %s: from %s to %s (%s).",
		r.Series, r.DescribeBytes(), table.Micros(r.Old.Micros), table.Micros(r.New.Micros), showChange(r.Value))
}

func (v View) stepAnswer() string {
	s := v.Step
	text := fmt.Sprintf("The %s went from %s to %s (%s, %s)", v.stepName(),
		table.Micros(s.Old.Micros), table.Micros(s.New.Micros), showChange(s.Value), s.Verdict)
	var parts []string
	for _, p := range v.stepParts() {
		if !p.isDetail {
			parts = append(parts, p.name+" "+showMicrosChange(p.change()))
		}
	}
	return text + ": " + strings.Join(parts, ", ") + "."
}

func (v View) stepName() string {
	if v.Step.Old.Basis == compare.WholeTrace && v.Step.New.Basis == compare.WholeTrace {
		return "whole trace"
	}
	return "step"
}

// A stepPart is a share of the step time on both sides.
type stepPart struct {
	name     string
	old, new float64
	// isDetail says that it is within the rest.
	isDetail bool
}

func (p stepPart) change() float64 { return p.new - p.old }

func (v View) stepParts() []stepPart {
	old, now := v.Step.Old, v.Step.New
	parts := []stepPart{
		{name: "transfer", old: old.Transfer, new: now.Transfer},
		{name: "waiting", old: old.Waiting, new: now.Waiting},
	}
	if old.Unsplit+now.Unsplit > 0 {
		parts = append(parts, stepPart{name: "transfer or waiting", old: old.Unsplit, new: now.Unsplit})
	}
	parts = append(parts, stepPart{name: "the rest", old: old.Rest(), new: now.Rest()})
	if old.HasDetail() && now.HasDetail() {
		parts = append(parts, stepPart{"of which compute", old.Compute, now.Compute, true},
			stepPart{"of which idle", old.Idle, now.Idle, true})
	}
	return parts
}

// stepNotes say what the step's figures are of.
func (v View) stepNotes() (notes []string) {
	s := v.Step
	if s.Doubt != "" {
		notes = append(notes, "No verdict is given: "+s.Doubt+".")
	}
	if s.Old.Basis == compare.RepeatingCalls {
		const basis = "A step is one round of the calls that repeat: %d on the old side and %d on the new. " +
			"A recording cannot see compute, so communication that ran beside it counts in full."
		return append(notes, fmt.Sprintf(basis, s.Old.Calls, s.New.Calls))
	}
	return append(notes, "Transfer and waiting count only where no compute ran beside them.")
}

// caveats limit all the figures.
func (v View) caveats() (all []string) {
	isSingle := func(r compare.Row) bool { return r.SingleRun }
	if slices.ContainsFunc(v.Rows, isSingle) || v.Step != nil && v.Step.SingleRun {
		all = append(all, singleMark+" A side has a single run, so part of the noise is assumed, "+
			"and only a large change can show. Three runs of each side show smaller ones.")
	}
	if slices.ContainsFunc(v.Rows, func(r compare.Row) bool { return r.Bytes == 0 }) {
		all = append(all, "A row of unknown size is the median of calls that may have different sizes.")
	}
	if len(v.Unstated) > 0 {
		all = append(all, "Neither side states its "+strings.Join(v.Unstated, ", ")+".")
	}
	if v.Old.Simulated || v.New.Simulated {
		all = append(all, "These figures are SIMULATED, on one side or both.")
	}
	return all
}

func describeSide(s *compare.Side) string {
	return fmt.Sprintf("%s (%s, %s)", s.Path, s.Kind, diag.Count(s.Runs(), "run"))
}

// bySeries cuts the rows where the series changes.
func (v View) bySeries() [][]compare.Row {
	return lists.SplitBy(v.Rows, func(r compare.Row) compare.Series { return r.Series })
}

// unpaired has a line for each series of which only one side has some sizes.
func (v View) unpaired() []string {
	return slices.Concat(describeUnpaired("old", v.OnlyOld), describeUnpaired("new", v.OnlyNew))
}

func describeUnpaired(side string, all []compare.Unpaired) (lines []string) {
	for _, series := range lists.SplitBy(all, func(u compare.Unpaired) compare.Series { return u.Series }) {
		sizes := table.Map(series, compare.Unpaired.DescribeBytes)
		lines = append(lines, fmt.Sprintf("Only %s: %s: %s", side, series[0].Series, describeSizes(sizes)))
	}
	return lines
}

func describeSizes(sizes []string) string {
	const most = 6
	if len(sizes) <= most {
		return strings.Join(sizes, ", ")
	}
	return fmt.Sprintf("%d sizes from %s to %s", len(sizes), sizes[0], sizes[len(sizes)-1])
}

const singleMark = "*"

func showVerdict(c compare.Change) string {
	if c.SingleRun {
		return string(c.Verdict) + " " + singleMark
	}
	return string(c.Verdict)
}

// showChange reads "+12.5%".
func showChange(share float64) string {
	if math.Abs(share) < 0.0005 {
		return diag.Percent(0)
	}
	return sign(share) + diag.Percent(math.Abs(share))
}

func showMicrosChange(micros float64) string {
	if math.Abs(micros) < 0.05 {
		return table.Micros(0)
	}
	return sign(micros) + table.Micros(math.Abs(micros))
}

func sign(x float64) string {
	if x < 0 {
		return "-"
	}
	return "+"
}

func showInterval(c compare.Change) string {
	return "[" + showChange(c.Low) + ", " + showChange(c.High) + "]"
}
