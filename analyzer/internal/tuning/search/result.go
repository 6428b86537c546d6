package search

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/variables"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Result is a finished tuning or verification.
type Result struct {
	// Groups has only the rules that held, with the gains that validation found.
	Groups optimize.Groups
	Saving *optimize.Saving
	Checks []*Check
	Job    *JobComparison
	// Failures are the settings that computed wrong results, crashed or hung. The
	// delivery keeps every rule, old or new, from selecting them.
	Failures measure.Failures
	// Unfinished lists the targets that the budget left no room to settle.
	Unfinished []string
	// Untuned lists the sizes of a job that could not be tuned, and Unmeasured
	// the shapes for which no candidate could be timed.
	Untuned, Unmeasured []runner.Untuned
	Samples             []measure.Sample

	// The rest is for the caller to fill in. Launches include those that were Resumed from a journal.
	Launches, Resumed int
	Seconds           float64
	// Slowdowns are where a verification found the baseline slower than the rules' evidence says.
	Slowdowns []Slowdown
	// Variables is nil unless they were searched or verified. FileVariables are all that the rules file is to have.
	Variables     *variables.Findings
	FileVariables []rules.Variable
	// Under are the variables that the rules were measured under.
	Under nccl.Variables
	// ShareOfSends is the part of the workload's time that only variables could reach, if none were searched.
	ShareOfSends float64
	// RulesErr is why there are no rules to go with the variables that were found.
	RulesErr error
	// TimedUnder is a variable that the rules were timed under, and that the job does not set.
	TimedUnder string
	// Baseline is the path of the tuner that gains are measured against, or empty for plain NCCL.
	Baseline, BaselineDigest string
}

// settleGroups leaves each group the rules that held, and puts the groups in a config's order.
func (r *Result) settleGroups() {
	for _, g := range r.Groups {
		g.Rules = provenRules(g, r.Checks)
	}
	slices.SortStableFunc(r.Groups, func(a, b *optimize.Group) int { return a.Compare(b.Shape) })
}

func (r *Result) heldRules() (all []rules.Rule) {
	for _, c := range r.Checks {
		if c.Status == Holds {
			all = append(all, c.Rule)
		}
	}
	return all
}

// provenRules are a group's rules that held. Their gains become those of the
// fresh runs, which, unlike the sweep's, were not the ones that they were picked for.
func provenRules(g *optimize.Group, checks []*Check) (all []rules.Rule) {
	for _, c := range checks {
		if c.group == g && c.Status == Holds {
			rule := c.Rule
			rule.Evidence.Provisional = false
			c.Gain.Prove(&rule.Evidence)
			all = append(all, rule)
		}
	}
	return all
}

// Count is how many rules have a status.
func (r *Result) Count(status Status) int {
	return lists.Count(r.Checks, func(c *Check) bool { return c.Status == status })
}

// Simulated reports whether any measurement was.
func (r *Result) Simulated() bool {
	return slices.ContainsFunc(r.Samples, func(s measure.Sample) bool { return s.Simulated })
}

// IsComplete reports whether having no rules means that there is nothing to gain.
func (r *Result) IsComplete() bool {
	return len(r.Unfinished) == 0 && len(r.Unmeasured) == 0 && (r.Variables == nil || r.Variables.HasAnswer())
}

// Err says where a tuning has no answer, since no candidate could be timed.
func (r *Result) Err() error {
	all := []error{r.RulesErr}
	for _, u := range r.Unmeasured {
		all = append(all, fmt.Errorf("nothing was measured for %s; mend that, and run again with --restart", u))
	}
	return errors.Join(all...)
}
