package torchtrace

import (
	"fmt"

	"github.com/nccltune/nccltune/internal/diag"
)

const limitCure = "check that this is a TORCH_TRACE log, or move it out of the folder"

// A fault is a sort of damage that reading survives.
type fault int

const (
	foreignLine fault = iota
	badEnvelope
	badChecksum
	badPayload
	otherRank
	cutShort
	faultCount
)

var faultTexts = [faultCount]struct{ cause, cure string }{
	foreignLine: {"skipped a line that is not part of a record", ""},
	badEnvelope: {"skipped a record with a damaged header", ""},
	badChecksum: {"a payload does not match its checksum, and was used as it is", ""},
	badPayload:  {"skipped a payload that cannot be read", ""},
	otherRank:   {"skipped a record of another rank", "give each rank a file of its own"},
	cutShort: {
		"the log is cut short, so this rank is compared only as far as it goes",
		"copy the file again if the original is whole",
	},
}

// faults keeps the first of each sort, and counts the rest.
type faults [faultCount]struct {
	count, line int
	detail      string
}

func (f *faults) add(sort fault, line int, detail string) {
	f[sort].count++
	if f[sort].count == 1 {
		f[sort].line = line
		f[sort].detail = detail
	}
}

func (f *faults) problems(file string) []diag.Problem {
	var problems []diag.Problem
	for sort, seen := range f {
		if seen.count == 0 {
			continue
		}
		cause := faultTexts[sort].cause
		if seen.detail != "" {
			cause += ": " + seen.detail
		}
		if seen.count > 1 {
			cause += fmt.Sprintf(" (and %d more)", seen.count-1)
		}
		problems = append(problems,
			diag.Problem{File: file, Line: seen.line, Cause: cause, Cure: faultTexts[sort].cure})
	}
	return problems
}
