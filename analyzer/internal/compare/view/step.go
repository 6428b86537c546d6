package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
)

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
	old := v.Step.Old
	now := v.Step.New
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

// stepRows has the whole, and then its parts.
func (v View) stepRows() []stepPart {
	whole := stepPart{name: v.stepName(), old: v.Step.Old.Micros, new: v.Step.New.Micros}
	return append([]stepPart{whole}, v.stepParts()...)
}

// stepTable is for people.
func (v View) stepTable() table.Table {
	rows := v.stepRows()
	whole := rows[0]
	ofWhole := func(value string) func(stepPart) string {
		return func(p stepPart) string {
			if p.name != whole.name {
				return ""
			}
			return value
		}
	}
	return table.Of(slices.Values(rows), []table.Field[stepPart]{
		text("part", func(p stepPart) string { return p.name }),
		number("old", table.Micros, func(p stepPart) float64 { return p.old }),
		number("new", table.Micros, func(p stepPart) float64 { return p.new }),
		number("change", showMicrosChange, stepPart.change),
		number("of the old whole", showChange, func(p stepPart) float64 { return p.change() / whole.old }),
		text("interval", ofWhole(showInterval(v.Step.Change))),
		text("verdict", ofWhole(showVerdict(v.Step.Change))),
	})
}
