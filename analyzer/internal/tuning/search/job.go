package search

import (
	"context"
	"math"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/rules"
)

// A JobComparison is the user's job with the rules and with no plugin at all.
// Neither side is recorded, so the job runs as it really will.
type JobComparison struct {
	Metric string
	// HigherIsBetter says that the metric is a rate, and not a time.
	HigherIsBetter bool
	Without, With  []float64
	Gain           *optimize.Gain
	// Failure completes "with the rules, the job...".
	Failure string
}

// Harmed reports whether the rules broke the job, or slowed it by more than the noise.
func (c *JobComparison) Harmed() bool {
	return c != nil && (c.Failure != "" || c.Gain != nil && c.Gain.High < 0)
}

func comparisonLaunches(p *plan.Plan) int {
	if p.Job.Metric == "" {
		return 0
	}
	return 2 * p.Job.Runs
}

// compareJob runs pairs whose order alternates, if there is a metric and any rule.
func (s *Search) compareJob(ctx context.Context, all []rules.Rule) error {
	job := s.plan.Job
	if job.Metric == "" || len(all) == 0 {
		return nil
	}
	c := &JobComparison{Metric: job.Metric, HigherIsBetter: job.HigherIsBetter}
	s.result.Job = c
	var advantages stats.Paired
	for run := 0; run < job.Runs && s.Budget.LaunchesLeft(1) >= 2; run++ {
		metrics := map[bool]float64{}
		for _, noTuner := range []bool{run%2 == 0, run%2 == 1} {
			trial := runner.Trial{
				Target: s.plan.JobTarget(), NoTuner: noTuner, Comparison: rules.Digest(all), Phase: "comparing",
			}
			if !noTuner {
				trial.Candidates = all
			}
			outcome, err := s.Runner.Run(ctx, trial)
			if err != nil {
				return runner.IgnoreBudget(err)
			}
			if outcome.Failed() {
				c.Failure = outcome.Explain()
				s.banAll(all, "a run of the job with it "+c.Failure)
				return nil
			}
			metrics[noTuner] = outcome.Metric
		}
		c.Without = append(c.Without, metrics[true])
		c.With = append(c.With, metrics[false])
		advantage := math.Log(metrics[true] / metrics[false])
		if job.HigherIsBetter {
			advantage = -advantage
		}
		advantages = append(advantages, advantage)
		if len(advantages) >= 2 {
			c.Gain = gainOf(advantages)
		}
	}
	return nil
}
