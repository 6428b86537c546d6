// Package ranks joins the analyses of a job's compile logs and of its Flight
// Recorder dumps into one verdict.
package ranks

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/divergence"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/hang"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/rankdir"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Result is all that is known of one run.
type Result struct {
	*rankdir.Folder
	Ranks, LogRanks, DumpRanks rankset.Set
	// Findings and Checks are those of both analyses. A hang comes first: it is why the user is here.
	Findings []finding.Finding
	Checks   []finding.Check
	Compiles divergence.Result
	Hangs    hang.Result
	Warnings []diag.Problem
}

// Analyze takes a folder whose logs have been read. Logs are compared only within their set.
func Analyze(folder *rankdir.Folder, sets []rankset.Set) *Result {
	r := &Result{
		Folder:   folder,
		LogRanks: folder.LogRanks(),
		Compiles: divergence.Analyze(folder.Logs, sets),
		Hangs:    hang.Analyze(folder.Dumps, folder.Lost),
		Warnings: slices.Clone(folder.Problems),
	}
	r.Findings = slices.Concat(r.Hangs.Findings, r.Compiles.Findings)
	r.Checks = slices.Concat(r.Hangs.Checks, r.Compiles.Checks)
	for _, dump := range folder.Dumps {
		r.DumpRanks = append(r.DumpRanks, dump.Rank)
	}
	r.Ranks = r.LogRanks.Union(r.DumpRanks)
	for _, set := range sets {
		if len(set.Intersect(r.LogRanks)) == 0 {
			r.warn("--set "+set.Ranges()+" has no rank with a compile log", "")
		}
	}
	if absent := r.Hangs.Absent; len(absent) > 0 {
		r.warn(fmt.Sprintf("%s %s no usable dump", absent, absent.Agree("has", "have")),
			"copy the dumps of every host here")
	}
	return r
}

func (r *Result) warn(cause, cure string) {
	r.Warnings = append(r.Warnings, diag.Problem{File: r.Path, Cause: cause, Cure: cure})
}

// Compared reports whether any check had two ranks to compare.
func (r *Result) Compared() bool {
	hasData := func(c finding.Check) bool { return c.Outcome != finding.NoData }
	return len(r.Ranks) > 1 && slices.ContainsFunc(r.Checks, hasData)
}

// MayDifferByDesign reports whether the logs split into groups so large that they may be pipeline stages.
func (r *Result) MayDifferByDesign() bool {
	codeKinds := []finding.Kind{finding.CompileID, finding.CollectiveSchedule, finding.TensorMetadata}
	return slices.ContainsFunc(r.Findings, func(f finding.Finding) bool {
		ofCode := slices.Contains(codeKinds, f.Kind)
		parties := len(finding.Parties(f.Sides))
		largeMinority := len(f.Ranks) > 1 && 4*len(f.Ranks) >= parties
		return ofCode && f.Set == nil && parties > 3 && (len(f.Ranks) == 0 || largeMinority)
	})
}
