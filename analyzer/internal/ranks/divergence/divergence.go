// Package divergence compares the compile logs of a job's ranks.
//
// Like is compared with like: compiles are matched by the function compiled,
// never by position, and a rank takes part only where its log has something to
// say, so that a cache hit or a log cut short raises no alarm. Where ranks
// differ the majority is taken to be right, and with no majority nobody is.
package divergence

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// A Result is what the logs of one job show.
type Result struct {
	Findings []finding.Finding
	Checks   []finding.Check
	Runtimes []Runtime
	Order    *Order // nil unless two ranks can be compared
}

// Analyze takes at most one log for each rank, in ascending order. Ranks are
// compared only within their set, which must not overlap another; those in no
// set form one more.
func Analyze(logs []*torchtrace.Log, sets []rankset.Set) Result {
	parts := make([][]*torchtrace.Log, len(sets)+1)
	for _, log := range logs {
		if log.Records == 0 {
			continue
		}
		i := slices.IndexFunc(sets, func(set rankset.Set) bool { return set.Has(log.Rank) })
		if i < 0 {
			i = len(sets)
		}
		parts[i] = append(parts[i], log)
	}
	var result Result
	for _, part := range parts {
		if part == nil {
			continue
		}
		co := newCohort(part)
		var set rankset.Set
		if len(sets) > 0 {
			set = co.ranks
		}
		result.add(co, set)
	}
	return result
}

func (r *Result) add(co *cohort, set rankset.Set) {
	record := func(findings []finding.Finding, check finding.Check) {
		for _, f := range findings {
			f.Set = set
			r.Findings = append(r.Findings, f)
		}
		check.Set = set
		r.Checks = append(r.Checks, check)
	}
	record(co.compareSchedules())
	record(co.compareCompiles())
	record(co.compareTensors())

	findings, order, check := co.compareExecution()
	record(findings, check)
	if r.Order == nil {
		r.Order = order
	} else if order != nil {
		r.Order.Differs = r.Order.Differs || order.Differs
		r.Order.ScheduleMismatch = r.Order.ScheduleMismatch || order.ScheduleMismatch
		r.Order.CacheMismatch = r.Order.CacheMismatch || order.CacheMismatch
	}

	record(co.compareCaches())
	record(co.checkParity())
	runtimes, check := co.compareRuntimes()
	record(nil, check)
	r.Runtimes = append(r.Runtimes, runtimes...)
}
