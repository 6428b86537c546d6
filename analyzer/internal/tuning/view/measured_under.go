package view

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
)

// OtherVariables warns where new rules were measured under other variables than those that their file sets.
func OtherVariables(groups optimize.Groups, inFile nccl.Variables) (warnings []diag.Problem) {
	add := func(p diag.Problem) {
		if !slices.Contains(warnings, p) {
			warnings = append(warnings, p)
		}
	}
	for _, r := range groups.Rules() {
		measured, _ := nccl.ParseVariables(r.Evidence.MeasuredUnder) // which is how they were written
		if missing := lists.Without(measured, inFile); len(missing) > 0 {
			add(diag.Problem{
				Cause: "new rules were measured under " + missing.String() + ", which their file does not set",
				Cure:  "give the job the same, in its script or as [[variable]] in a rules file in TOML",
			})
		}
		if extra := lists.Without(inFile, measured); len(extra) > 0 {
			add(diag.Problem{
				Cause: "the file keeps its " + extra.String() + ", which the measurements of the new rules do not show",
				Cure:  "confirm the rules with `nccltune tune verify`, or name another output",
			})
		}
	}
	return warnings
}
