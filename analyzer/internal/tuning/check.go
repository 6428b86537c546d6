package tuning

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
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
	Rule   rules.Rule     `json:"rule"`
	Status Status         `json:"status"`
	Why    string         `json:"why,omitempty"`
	Gain   *optimize.Gain `json:"gain,omitempty"`
	Runs   int            `json:"runs"`

	// unproven says that it is stale for want of a gain, and no other reason.
	unproven bool
	// advantages has, for each target and pair of runs, how much less log time the rule took.
	advantages [][]float64
	bySize     map[place][]float64
}

// differences are paired measurements, in logarithms.
type differences []float64

func (d differences) mean() float64 { return stat.Mean(d, nil) }

func (d differences) stdErr() float64 { return stat.StdDev(d, nil) / math.Sqrt(float64(len(d))) }

// margin is what noise exceeds only with a chance of tail.
func (d differences) margin(tail float64) float64 {
	return optimize.Critical(tail, float64(len(d)-1)) * d.stdErr()
}

func (d differences) gain() *optimize.Gain { return optimize.GainOf(d.mean(), d.margin(0.025)) }

// pooled joins the targets' runs. Targets have other sizes, so their gains
// differ, and that difference is taken out: it is not noise. It is empty until
// some target has been run twice.
func (c *Check) pooled() (d differences) {
	all := differences(slices.Concat(c.advantages...))
	targets := slices.DeleteFunc(slices.Clone(c.advantages), func(own []float64) bool { return len(own) == 0 })
	if len(all) == len(targets) {
		return nil
	}
	scale := math.Sqrt(float64(len(all)-1) / float64(len(all)-len(targets))) // for the means that were taken out
	for _, own := range targets {
		for _, v := range own {
			d = append(d, all.mean()+scale*(v-differences(own).mean()))
		}
	}
	return d
}

// excuse takes back the verdict on a rule that has proved itself before, if
// the fresh runs are too noisy to show that anything has changed.
func (c *Check) excuse() {
	if before := c.Rule.Evidence.Gain; c.unproven && before > 0 && c.Gain.High >= before {
		c.Status, c.Why = NotTested, "the runs are too noisy to tell its former gain of "+table.Percent(before)+" from none"
	}
}

func checksOf(all []rules.Rule, why string) (checks []*Check) {
	for _, r := range all {
		checks = append(checks, &Check{Rule: r, Status: NotTested, Why: why})
	}
	return checks
}

func (c *Check) isFor(shape measure.Shape) bool {
	return c.Rule.Collective == shape.Collective && c.Rule.Fits(uint64(shape.Nodes), uint64(shape.Ranks))
}
