package search

import (
	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Status is what fresh runs made of a rule.
type Status string

// The statuses. Only a rule that holds is kept by a tuning; verification fails
// on those that are Stale. One that is NotTested and has a Gain was too noisy to judge.
const (
	Holds     Status = "holds"
	Stale     Status = "stale"
	NotTested Status = "not tested"
)

// A Check is the validation of one rule.
type Check struct {
	Rule   rules.Rule
	Status Status
	Why    string
	Gain   *optimize.Gain
	Runs   int

	group *optimize.Group // that a tuning's rule is from
	// unproven says that it is stale for want of a gain, and no other reason.
	unproven bool
	// Each difference is how much less log time the rule took in one pair of runs.
	byTarget []stats.Paired
	byPlace  map[runner.Place]stats.Paired // nil until the rule is seen to fire
}

func newChecks(all []rules.Rule, why string) (checks []*Check) {
	for _, r := range all {
		checks = append(checks, &Check{Rule: r, Status: NotTested, Why: why})
	}
	return checks
}

func (c *Check) mark(status Status, why string) {
	c.Status = status
	c.Why = why
	c.unproven = false
}

// noteHosts is for multi-node NVLink, where NCCL counts fewer nodes than the rule was measured on.
func (c *Check) noteHosts(hosts runner.Hosts) {
	if c.group.Ranks == hosts.Ranks() && c.group.Nodes < hosts.Count {
		c.Rule.Evidence.Hosts = hosts.Count
	}
}

func (c *Check) matches(place runner.Place) bool {
	return c.Rule.Collective == place.Collective && c.Rule.Bytes.Contains(place.Bytes) &&
		c.Rule.Fits(uint64(place.Nodes), uint64(place.Ranks))
}

func gainOf(differences stats.Paired) *optimize.Gain {
	return optimize.GainOf(differences.Mean(), differences.Margin(stats.Tail95))
}

const tooNoisy = "the runs are too noisy to tell its gain from none"

// conclude keeps a rule whose gain is worth having, whose interval is above zero,
// and that clearly slows no size. A rule is stale only on evidence against it.
func (c *Check) conclude(o optimize.Options) {
	pooled := stats.Pool(c.byTarget) // targets have other sizes, so their gains differ, and that is not noise
	if len(pooled) < 2 || c.Status == Stale {
		return
	}
	c.Gain = gainOf(pooled)
	switch {
	case c.Gain.Value > o.MinGain && c.Gain.IsProven():
		c.mark(Holds, "")
	case c.Gain.Refutes(c.Rule, o.MinGain) && !c.Gain.IsTooNoisy():
		c.mark(Stale, "fresh runs do not show a gain of "+diag.Percent(o.MinGain))
		c.unproven = true
	case c.Rule.Line > 0 && c.Rule.Evidence.Gain > 0:
		c.mark(NotTested, "the runs are too noisy to tell its former gain of "+diag.Percent(c.Rule.Evidence.Gain)+" from none")
	default:
		c.mark(NotTested, tooNoisy)
	}
	worst := -o.LeastAdvantage()
	for place, own := range c.byPlace {
		if len(own) >= leastPairs && own.Mean() < min(worst, -own.Margin(stats.Tail95)) {
			worst = own.Mean()
			c.mark(Stale, "it "+optimize.DescribeLoss(gainOf(own).Value)+" at "+nccl.FormatSize(place.Bytes))
		}
	}
}
