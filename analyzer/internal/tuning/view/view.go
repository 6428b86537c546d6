// Package view shows the results of `optimize`, `tune` and `tune verify`: on a
// terminal, as a page, and as JSON.
package view

import (
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/internal/nccl"
)

// An Optimization is the result of `optimize`.
type Optimization struct {
	Metric     measure.Metric
	Groups     optimize.Groups
	Saving     *optimize.Saving
	Changes    optimize.Changes
	Failures   measure.Failures
	Provenance Provenance
	// Config is the text of the rules file.
	Config string
}

// A Tuning is the result of `tune`.
type Tuning struct {
	*search.Result
	Changes    optimize.Changes
	Provenance Provenance
	// Config and Digest are of the whole rules file, older rules included.
	RulesPath, Config, Digest string
	// JobScript is the lines that apply it, and empty if it has no rules.
	JobScript string
	// RemovedVariables were in the file before.
	RemovedVariables nccl.Variables
	// UntriedVariables stay in the file, though the new ones were not validated with them.
	UntriedVariables nccl.Variables
	// OlderRules counts the rules of the file that this tuning did not make.
	OlderRules int
	// OlderRulesAreUnderOthers says that the variables changed, and some rules were not measured again.
	OlderRulesAreUnderOthers bool
}

// A Verification is the result of `tune verify`.
type Verification struct{ *search.Result }

// A Preview is the result of `tune --dry-run`.
type Preview struct {
	Commands     []string
	MostLaunches int
	// Seconds is an estimate under what it Assumes. It leaves out the JobRuns, which are among the launches.
	Seconds float64
	Assumes string
	JobRuns int
}
