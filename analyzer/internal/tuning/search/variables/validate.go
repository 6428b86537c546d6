package variables

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// These count pairs of rounds. The longest needs a budget above the usual limit.
const (
	leastPairs        = 2
	usualPairs        = 3
	longestValidation = 8
)

// A Validation compares some variables with none, on launches that had no part in choosing them.
type Validation struct {
	// On is rules.JudgedOnBenchmark or rules.JudgedOnJob.
	On        string
	Variables nccl.Variables
	// Metric is the job's, if that judged.
	Metric          string
	Pairs, Launches int
	Status          Status
	// Gain is of the whole, and nil if there were too few pairs or nothing could be timed.
	Gain  *optimize.Gain
	Calls []CallChange
	// Why explains any status but Holds.
	Why string

	with, without []reading
	// failed is a launch that failed with the variables.
	failed *runner.Outcome
}

// A Status is what fresh launches made of some variables.
type Status string

// The statuses. Survived is for a job that ran with them, and whose gain could not be timed.
const (
	Untested Status = "not tested"
	Holds    Status = "holds"
	Survived Status = "survived"
	Unproven Status = "too noisy"
	NoGain   Status = "no gain"
	Harmful  Status = "harmful"
)

// A CallChange is one call with and without the variables.
type CallChange struct {
	Call
	BeforeMicros, AfterMicros float64
	Gain                      *optimize.Gain
	// Slower says that it matters, and is clearly slower.
	Slower bool
}

// A comparison is what a validation sets against each other.
type comparison struct {
	gauge         *gauge
	with, without nccl.Variables
	// pairsLeft says how many more may run, given how many have.
	pairsLeft func(done int) int
	// claimed is the gain that must be ruled out before there is said to be none.
	claimed float64
}

// validate is a sequential two-sample t-test. The order alternates, so that a drift favours neither side.
func (s *search) validate(ctx context.Context, c comparison) (*Validation, error) {
	v := &Validation{On: rules.JudgedOnBenchmark, Variables: c.with, Status: Untested, Why: "the budget ran out first"}
	if c.gauge.isJob() {
		v.On = rules.JudgedOnJob
	}
	if c.gauge.byMetric {
		v.Metric = s.Plan.Job.Metric
	}
	s.findings.Validations = append(s.findings.Validations, v)
	for c.pairsLeft(v.Pairs) > 0 {
		if err := s.runPair(ctx, v, c); err != nil {
			return v, err
		}
		if v.failed != nil {
			return v, s.blameVariables(ctx, v, c)
		}
		if settled := s.judge(v, c); settled {
			break
		}
	}
	return v, nil
}

// round is one side of the comparison.
func (c comparison) round(isWith bool) round {
	r := round{variables: c.with, phase: "validating variables", comparison: rules.DigestWith(nil, c.with)}
	if !isWith {
		r.variables = c.without
		r.isBaseline = true
	}
	return r
}

// runPair stops at a launch that fails with the variables.
func (s *search) runPair(ctx context.Context, v *Validation, c comparison) error {
	startsWith := v.Pairs%2 == 1
	for _, isWith := range []bool{startsWith, !startsWith} {
		r, err := s.measure(ctx, c.gauge, c.round(isWith))
		if err != nil {
			return err
		}
		v.Launches += len(c.gauge.trials)
		switch {
		case r.failed != nil:
			v.failed = r.failed
			return nil
		case isWith:
			v.with = append(v.with, r)
		default:
			v.without = append(v.without, r)
		}
	}
	v.Pairs++
	return nil
}

// blameVariables first runs without them again, so that a broken cluster is an error and condemns none.
func (s *search) blameVariables(ctx context.Context, v *Validation, c comparison) error {
	v.mark(Harmful, "a launch with them "+v.failed.Explain())
	check := c.round(false)
	check.phase = "checking the cluster"
	s.allowOneMoreRound()
	_, err := s.measure(ctx, c.gauge, check)
	return runner.IgnoreBudget(err)
}

func (v *Validation) mark(status Status, why string) {
	v.Status = status
	v.Why = why
}

// judge gives the verdict so far, and reports whether more pairs are unlikely to change it.
func (s *search) judge(v *Validation, c comparison) (settled bool) {
	const settlingAlpha = 0.002
	if len(c.gauge.first) == 0 {
		v.mark(Survived, "the job ran with them, but none of its calls could be timed")
		return true
	}
	if v.Pairs < leastPairs {
		return false
	}
	costs := func(readings []reading) (all []float64) {
		for _, r := range readings {
			changes := floats.SubTo(make([]float64, len(r.logs)), r.logs, c.gauge.first)
			all = append(all, c.gauge.cost(changes))
		}
		return all
	}
	whole := stats.TwoSamples(costs(v.without), costs(v.with))
	if s.model != nil && c.gauge == s.gauge {
		noise, freedom := s.model.Noise()
		whole = whole.PoolWith(noise*math.Sqrt(2/float64(v.Pairs)), freedom)
	}
	v.Gain = optimize.GainOf(whole.Difference, whole.Margin(stats.Tail95))
	v.Calls = s.compareCalls(v, c.gauge)
	least := s.leastGain(c.gauge)
	slower := slowest(v.Calls)
	switch {
	case slower != nil:
		v.mark(Harmful, describeLoss(slower.Place, slower.Gain.Value))
		return v.Pairs >= usualPairs
	case v.Gain.Value > least && v.Gain.IsProven():
		v.mark(Holds, "")
	case c.gauge.isBlindToSends() && !s.Plan.Job.Sweep:
		v.mark(Survived, "none of its timed calls is clearly slower, but its all-to-all or sends could not be timed")
		return v.Pairs >= usualPairs
	case v.Gain.High < 0:
		v.mark(Harmful, "it "+optimize.DescribeLoss(v.Gain.Value))
	case v.Gain.Value <= least && v.Gain.High < max(c.claimed, least):
		v.mark(NoGain, "fresh runs show no gain worth having")
	default:
		v.mark(Unproven, "the runs are too noisy to tell its gain from none")
	}
	isClear := math.Abs(whole.Difference-optimize.AdvantageOf(least)) > whole.Margin(settlingAlpha)
	return v.Pairs >= usualPairs && isClear
}

// leastGain is any at all in a job's own figure, of which communication is only a part.
func (s *search) leastGain(g *gauge) float64 {
	if g.byMetric {
		return 0
	}
	return s.Plan.MinGain
}

// compareCalls tests each call with a Bonferroni correction. A few launches say little of
// one call's noise, so that is moderated by the noise of all the calls.
func (s *search) compareCalls(v *Validation, g *gauge) (changes []CallChange) {
	column := func(readings []reading, i int) (logs []float64) {
		for _, r := range readings {
			logs = append(logs, r.logs[i])
		}
		return logs
	}
	var tests []stats.Contrast
	mattering := 0
	for i, c := range g.calls {
		tests = append(tests, stats.TwoSamples(column(v.without, i), column(v.with, i)))
		if g.matters(c) {
			mattering++
		}
	}
	alpha := stats.Bonferroni(2*stats.Tail95, max(mattering, 1))
	for i, test := range stats.Moderate(tests) {
		before := stats.Mean(column(v.without, i))
		changes = append(changes, CallChange{
			Call: g.calls[i], BeforeMicros: math.Exp(before), AfterMicros: math.Exp(before - test.Difference),
			Gain:   optimize.GainOf(test.Difference, test.Margin(stats.Tail95)),
			Slower: g.matters(g.calls[i]) && -test.Difference > max(s.leastAdvantage(), test.Margin(alpha)),
		})
	}
	return changes
}

func slowest(calls []CallChange) (worst *CallChange) {
	for i, c := range calls {
		if c.Slower && (worst == nil || c.Gain.Value < worst.Gain.Value) {
			worst = &calls[i]
		}
	}
	return worst
}
