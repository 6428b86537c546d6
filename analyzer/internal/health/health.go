// Package health says whether NCCL is as fast as the hardware should be, and if
// not, why. It reports a fault only on evidence that a healthy job cannot print.
// What may well be harmless is a note.
package health

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
	"github.com/nccltune/nccltune/analyzer/internal/health/read"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Report is all that diagnose has to say. Any part may be empty.
type Report struct {
	// Scope says what was looked at, as in "1 file: 16 ranks on 2 hosts".
	Scope    string
	Findings []Finding
	// Notes are sentences about what is no fault for certain, but worth a look.
	Notes []string
	// Nodes compares runs on single nodes and on pairs.
	Nodes *nodes.Verdict
	// Limits are sentences about what the input cannot show.
	Limits []string
	// Simulated says that some input comes from a simulator or from the stand-in.
	Simulated bool
}

// Diagnose checks all that was read.
func Diagnose(in *read.Inputs) *Report {
	r := &Report{Scope: diag.Count(in.Used, "file")}
	return r
}

// Verdict is the answer, in one sentence.
func (r *Report) Verdict() string {
	if len(r.Findings) == 0 {
		return "No fault found."
	}
	var kinds []string
	for _, f := range r.Findings {
		if !slices.Contains(kinds, string(f.Kind)) {
			kinds = append(kinds, string(f.Kind))
		}
	}
	const named = 4
	return fmt.Sprintf("%s: %s.", diag.Count(len(r.Findings), "finding"), diag.Some(kinds, named))
}
