package tuning

import (
	"errors"
	"fmt"
	"math"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/internal/rules"
)

// A JobComparison is the user's job with the rules and with no plugin at all.
type JobComparison struct {
	Metric  string         `json:"metric"`
	Without []float64      `json:"without"`
	With    []float64      `json:"with"`
	Gain    *optimize.Gain `json:"gain,omitempty"`
	Failure string         `json:"failure,omitempty"`
}

// Harmed reports whether the rules broke the job, or slowed it by more than the noise.
func (c *JobComparison) Harmed() bool {
	return c != nil && (c.Failure != "" || c.Gain != nil && c.Gain.High < 0)
}

func (c *JobComparison) String() string {
	switch {
	case c.Failure != "":
		return "With the rules, the job " + c.Failure + "."
	case c.Gain == nil:
		return "The budget left no room to compare the job."
	}
	verdict, way, g := "no clear difference", "less", *c.Gain
	if g.Value < 0 {
		way, g = "more", optimize.Gain{Value: -g.Value, Low: -g.High, High: -g.Low}
	}
	if c.Gain.Low > 0 {
		verdict = "faster"
	} else if c.Harmed() {
		verdict = "slower"
	}
	return fmt.Sprintf("The job, in %d runs each way: %s with the rules. It takes %s %s time (95%% interval %s to %s).",
		len(c.With), verdict, table.Percent(g.Value), way, table.Percent(g.Low), table.Percent(g.High))
}

func (s *Session) jobTarget() target {
	t := target{job: true}
	if len(s.Plan.Shapes) > 0 {
		t.Placement = s.Plan.Shapes[0]
	}
	return t
}

// jobLaunches is how many the comparison takes.
func (p *Plan) jobLaunches() int {
	if p.Job.Metric == "" {
		return 0
	}
	return 2 * p.Job.Runs
}

// compareJob is nil if there is nothing to compare.
func (s *Session) compareJob(all []rules.Rule) (*JobComparison, error) {
	if s.Plan.Job.Metric == "" || len(all) == 0 {
		return nil, nil
	}
	c := &JobComparison{Metric: s.Plan.Job.Metric}
	var d differences
	for run := 0; run < s.Plan.Job.Runs && s.room(1) >= 2; run++ {
		metrics := map[bool]float64{}
		for _, alone := range []bool{run%2 == 0, run%2 == 1} {
			r := request{target: s.jobTarget(), phase: "comparing", alone: alone, trial: rules.Digest(all)}
			if !alone {
				r.rules = all
			}
			o, err := s.launch(r)
			switch {
			case errors.Is(err, errBudget):
				return c, nil
			case err != nil:
				return nil, err
			case o.Failure != "":
				c.Failure = o.Failure + ": see " + s.log(o)
				return c, nil
			}
			metrics[alone] = o.Metric
		}
		c.Without, c.With = append(c.Without, metrics[true]), append(c.With, metrics[false])
		if d = append(d, math.Log(metrics[true]/metrics[false])); s.Plan.Job.HigherIsBetter {
			d[run] = -d[run]
		}
		if len(d) >= 2 {
			c.Gain = d.gain()
		}
	}
	return c, nil
}
