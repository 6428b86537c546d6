package tuning

import (
	"fmt"
	"math"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/paired"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/variables"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/view"
)

// estimate assumes a cluster, and that the search uses every launch that it may.
func (s *Session) estimate(preview *view.Preview, targets, forVariables []runner.Target) {
	const (
		startSeconds     = 30
		latencyMicros    = 30
		busGBps          = 100
		callsOfNCCLTests = 2 * 26
	)
	preview.Assumes = fmt.Sprintf("%d s to start a launch and %d GB/s of bus bandwidth", startSeconds, busGBps)
	jobRuns := search.MostLaunches(&s.Plan, nil)
	launches := search.MostLaunches(&s.Plan, targets) - jobRuns
	if len(forVariables) > 0 {
		jobRuns += variables.MostLaunches(&s.Plan, nil)
		launches += variables.MostLaunches(&s.Plan, forVariables) - variables.MostLaunches(&s.Plan, nil)
		targets = forVariables
	}
	if s.Plan.LearnsFromJob() {
		jobRuns++
	}
	if s.Plan.Job.Sweep {
		jobRuns = preview.MostLaunches
		targets = nil
	}
	preview.JobRuns = min(jobRuns, preview.MostLaunches)
	inCalls := 0.0
	for _, t := range targets {
		for _, bytes := range t.Sizes() {
			calls := callsOfNCCLTests
			if s.Plan.IsBuiltIn() {
				calls = paired.UsualCalls(bytes)
			}
			micros := latencyMicros + float64(bytes)*t.Collective.BusFactor(t.Hosts.Ranks())/busGBps/1000
			inCalls += float64(calls) * micros / 1e6
		}
	}
	kinds := len(targets)
	if s.Plan.IsBuiltIn() {
		kinds = len(runner.ByHosts(targets))
	}
	launches = min(launches, preview.MostLaunches-preview.JobRuns)
	preview.Seconds = math.Round(float64(launches) * (startSeconds + inCalls/float64(max(kinds, 1))))
	if s.Plan.Budget.Time > 0 {
		preview.Seconds = min(preview.Seconds, s.Plan.Budget.Time.Seconds())
	}
}
