// Package search finds rules by trials: it sweeps the settings that NCCL offers,
// and keeps the rules that hold up on fresh runs. It knows no processes or
// files, only a runner.
//
// Journals are found again by what was asked of the runner. A change to which
// trials are run, or to the use of random numbers, makes stored tunings measure again.
package search

import (
	"context"
	"math/rand/v2"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/paired"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Without a budget, a benchmark and a job get at most this many launches. A
// search that has its answer stops sooner.
const (
	benchmarkLaunches = 140
	jobLaunches       = 24
)

// MostLaunches is what tuning some targets could use. With a budget in time, a
// job gets as many as a benchmark.
func MostLaunches(p *plan.Plan, targets []runner.Target) int {
	if p.Job.Sweep && p.Budget.Time == 0 {
		return jobLaunches + comparisonLaunches(p)
	}
	if p.IsBuiltIn() {
		return len(runner.ByHosts(targets))*paired.TuneLaunches + comparisonLaunches(p)
	}
	return len(targets)*benchmarkLaunches + comparisonLaunches(p)
}

// A Search is one tuning or verification.
type Search struct {
	// Runner has the budget, and lets through only the failures of candidates.
	Runner runner.Runner
	Budget *runner.Budget
	// Merge, if set, gives the rules that the delivered file would have for a result, older ones included.
	Merge func(*Result) []rules.Rule
	// OnFailure, if set, hears of each setting that fails, as soon as that is known.
	OnFailure func(measure.Failure)

	shaper  *runner.Shaper // Runner without its retries
	under   *runner.Under
	plan    *plan.Plan
	warn    func(diag.Problem)
	options optimize.Options
	random  *rand.Rand
	result  Result
	skipped map[measure.Shape][]curves.Rejection
	banned  map[measure.Shape][]nccl.Setting
}

// New searches on the cluster that a runner stands for.
func New(p *plan.Plan, cluster runner.Runner, warn func(diag.Problem)) *Search {
	under := &runner.Under{Runner: cluster}
	budget := &runner.Budget{Runner: under, Limit: p.Budget, Warn: warn}
	shaper := &runner.Shaper{Runner: budget, Split: p.Split != "", Warn: warn}
	s := &Search{
		Runner:  runner.Retry{Runner: shaper},
		shaper:  shaper,
		under:   under,
		Budget:  budget,
		plan:    p,
		warn:    warn,
		options: optimize.Defaults(),
		random:  rand.New(rand.NewPCG(1, 1)),
		skipped: map[measure.Shape][]curves.Rejection{},
		banned:  map[measure.Shape][]nccl.Setting{},
	}
	s.options.MinGain = p.MinGain
	return s
}

// Tune sweeps and validates each target, and then compares the job.
func (s *Search) Tune(ctx context.Context, targets []runner.Target, workload []optimize.Use) (*Result, error) {
	s.options.Workload = workload
	s.Budget.Expect(s.Budget.Launches + MostLaunches(s.plan, targets))
	tune := s.tuneEach
	if s.plan.IsBuiltIn() {
		tune = s.tuneInSteps
	}
	swept, err := tune(ctx, targets)
	if err != nil {
		return nil, err
	}
	r := &s.result
	r.screenChecks()
	if err := s.compareJob(ctx, r.heldRules()); err != nil {
		return nil, err
	}
	for _, c := range r.Checks {
		if c.Status == Holds && r.Job.Harmed() {
			c.mark(Stale, "the job did worse with the rules")
		}
	}
	r.settleGroups()
	r.Saving = r.Groups.Saving(workload)
	r.Samples = append(swept, r.Samples...)
	s.labelSamples(r.Samples)
	r.Screen()
	return r, nil
}

// tuneEach gives each target launches of its own, and returns the samples of the sweeps.
func (s *Search) tuneEach(ctx context.Context, targets []runner.Target) (swept []measure.Sample, err error) {
	for i, target := range targets {
		samples, err := s.tuneTarget(ctx, target, s.nextWindow(len(targets)-i))
		if err != nil {
			return nil, err
		}
		swept = append(swept, samples...)
	}
	return swept, nil
}

// tuneTarget returns the samples of the sweep. A target is settled unless the
// budget cut the sweep short, or left a rule other than a fallback untested.
func (s *Search) tuneTarget(ctx context.Context, target runner.Target, w window) ([]measure.Sample, error) {
	sweep := &sweep{Search: s, target: target}
	settled, err := sweep.run(ctx, w)
	if err != nil {
		return nil, err
	}
	groups := optimize.Choose(sweep.estimate(), s.options)
	checks := newChecks(groups.Rules(), "the budget ran out first")
	if err := s.validate(ctx, checks, target, w.to); err != nil {
		return nil, err
	}
	own := checks
	for _, g := range groups {
		for i := range g.Rules {
			own[i].group = g
			settled = settled && (own[i].Status != NotTested || own[i].Gain != nil || g.IsFallback(i))
			if !target.Job {
				own[i].noteHosts(target.Hosts)
			}
		}
		own = own[len(g.Rules):]
		g.Skipped = s.skipped[g.Shape]
	}
	for _, g := range groups {
		g.Unsettled = !settled
	}
	if !settled {
		s.result.Unfinished = append(s.result.Unfinished, target.String())
	}
	s.result.Groups = append(s.result.Groups, groups...)
	s.result.Checks = append(s.result.Checks, checks...)
	return sweep.samples, nil
}

// A window is the part of the budget that some work may use.
type window struct{ from, to float64 }

// at is the share of the whole budget that is gone a fraction of the way through.
func (w window) at(fraction float64) float64 { return w.from + fraction*(w.to-w.from) }

// nextWindow is the first of some equal parts of what is left of the budget,
// after up to a quarter is set aside for comparing the job.
func (s *Search) nextWindow(parts int) window {
	const mostForJob = 0.25
	forJob := min(float64(comparisonLaunches(s.plan))/float64(s.Budget.Most), mostForJob)
	if s.plan.Budget.Time > 0 && forJob > 0 {
		forJob = mostForJob
	}
	spent := s.Budget.Spent()
	return window{spent, spent + (1-forJob-spent)/float64(parts)}
}
