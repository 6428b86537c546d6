// Package ranks joins the analyses of a job's compile logs, of its Flight
// Recorder dumps and of its standard error into one verdict.
package ranks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/divergence"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/hang"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/rankdir"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/timeouts"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Result is all that is known of one run.
type Result struct {
	*rankdir.Folder
	Ranks, LogRanks, DumpRanks rankset.Set
	// Findings and Checks are those of all the analyses. A hang comes first: it is why the user is here.
	Findings []finding.Finding
	Checks   []finding.Check
	Compiles divergence.Result
	Hangs    hang.Result
	Timeouts timeouts.Result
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
	r.analyzeOutput()
	r.Findings = slices.Concat(r.hangFindings(), r.Compiles.Findings)
	r.Checks = slices.Concat(r.Hangs.Checks, r.Timeouts.Checks, r.Compiles.Checks)
	for _, dump := range folder.Dumps {
		r.DumpRanks = append(r.DumpRanks, dump.Rank)
	}
	r.Ranks = r.LogRanks.Union(r.DumpRanks).Union(r.Timeouts.Ranks)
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

// analyzeOutput takes the newest attempt, and says in a warning how each of the others ended.
func (r *Result) analyzeOutput() {
	for i, run := range r.Output {
		result := timeouts.Analyze(run)
		if i == 0 {
			r.Timeouts = result
		} else if len(result.Findings) > 0 {
			f := result.Findings[0]
			summary := strings.ToLower(f.Summary[:1]) + f.Summary[1:]
			cause := "left out an earlier attempt: at " + f.Source + ", " + summary
			r.Warnings = append(r.Warnings, diag.Problem{Cause: cause})
		}
	}
}

// hangFindings prefers dumps to the watchdog's lines, which say less. But only
// standard error has the failure that a hang began with.
func (r *Result) hangFindings() []finding.Finding {
	told := r.Timeouts.Findings
	if len(r.Hangs.Findings) == 0 || len(told) == 0 {
		return slices.Concat(told, r.Hangs.Findings)
	}
	var blamed rankset.Set
	for _, f := range r.Hangs.Findings {
		blamed = blamed.Union(f.Ranks)
	}
	switch first := told[0]; {
	case first.Kind == finding.Failure && (len(blamed) == 0 || len(first.Ranks.Intersect(blamed)) > 0):
		return slices.Concat(told, r.Hangs.Findings)
	case first.Kind == finding.Failure || len(blamed) == 0 && len(first.Ranks) > 0:
		return slices.Concat(r.Hangs.Findings, told)
	}
	return r.Hangs.Findings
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
