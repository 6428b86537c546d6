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
		all = append(all, "Not compared, since neither side states them: "+strings.Join(v.Unstated, ", ")+".")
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
