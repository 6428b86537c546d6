package search

import (
	"fmt"
	"math"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Status is what fresh runs made of a rule.
type Status string

// The statuses. Only a rule that holds is kept by a tuning; verification fails
// on those that are Stale.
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
}

func (c *Check) matches(place runner.Place) bool {
	return c.Rule.Collective == place.Collective && c.Rule.Bytes.Contains(place.Bytes) &&
		c.Rule.Fits(uint64(place.Nodes), uint64(place.Ranks))
}

func gainOf(differences stats.Paired) *optimize.Gain {
	return optimize.GainOf(differences.Mean(), differences.Margin(stats.Tail95))
}

func percent(fraction float64) string { return fmt.Sprintf("%.1f%%", 100*fraction) }

// conclude keeps a rule whose gain is above both the least worth having and its
// own standard error, and that clearly slows no size.
func (c *Check) conclude(o optimize.Options) {
	pooled := stats.Pool(c.byTarget) // targets have other sizes, so their gains differ, and that is not noise
	if len(pooled) < 2 || c.Status == Stale {
		return
	}
	c.mark(Holds, "")
	c.Gain = gainOf(pooled)
	if pooled.Mean() <= max(o.LeastAdvantage(), pooled.StdErr()) {
		c.mark(Stale, "fresh runs do not show a gain of "+percent(o.MinGain))
		c.unproven = true
	}
	worst := -o.LeastAdvantage()
	for place, own := range c.byPlace {
		if len(own) >= leastPairs && own.Mean() < min(worst, -own.Margin(stats.Tail95)) {
			worst = own.Mean()
			c.mark(Stale, "it takes "+percent(math.Expm1(-worst))+" more time at "+nccl.FormatSize(place.Bytes))
			c.unproven = false
		}
	}
}

// markInconclusive takes back the verdict on a rule that has proved itself
// before, if the fresh runs are too noisy to show that anything has changed.
func (c *Check) markInconclusive() {
	if before := c.Rule.Evidence.Gain; c.unproven && before > 0 && c.Gain.High >= before {
		c.mark(NotTested, "the runs are too noisy to tell its former gain of "+percent(before)+" from none")
	}
}
