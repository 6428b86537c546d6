package variables

import (
	"context"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A gauge times the same calls again and again: a benchmark's, or the job's.
type gauge struct {
	// trials are the launches of one round.
	trials []runner.Trial
	// byMetric says that the job's own figure judges, and follows the calls in a reading.
	byMetric bool

	// The first reading fixes the rest.
	hasRun          bool
	first           []float64
	calls           []Call
	hasUntimedSends bool
	checksResults   bool
	// byTime says that the calls' shares are of a workload's time. Otherwise each size counts alike.
	byTime bool
}

// A Call is one size of one collective that a gauge times.
type Call struct {
	runner.Place
	// Share is its weight in the whole.
	Share float64

	trial int
}

// A reading is what came of a round.
type reading struct {
	// logs has the logarithm of each call's time, and then of the metric as a cost.
	logs   []float64
	setups []runner.Setup
	// failed is the launch that failed, if one did. There are no logs then.
	failed *runner.Outcome
}

// Trials are the launches of one round, under no variables. They load no rules.
func Trials(p *plan.Plan, targets []runner.Target) (trials []runner.Trial) {
	if !p.IsBuiltIn() {
		for _, t := range targets {
			trials = append(trials, runner.Trial{Target: t, Observe: t.Job, LogsSetup: true, NoTuner: true})
		}
		return trials
	}
	for _, shape := range runner.ByHosts(targets) {
		hosts := runner.Target{Hosts: shape[0].Hosts}
		trials = append(trials, runner.Trial{Target: hosts, Steps: stepsFor(shape), LogsSetup: true, NoTuner: true})
	}
	return trials
}

// stepsFor goes through the sizes three times, so that a disturbance cannot take all the times of one.
func stepsFor(targets []runner.Target) (steps []runner.Step) {
	const repeats = 3
	for repeat := range repeats {
		for _, t := range targets {
			for _, bytes := range t.AlignedSizes() {
				steps = append(steps, runner.Step{
					Collective: t.Collective, Bytes: bytes, Datatype: t.Datatype, Setting: nccl.DefaultSetting,
					Calls: runner.CallsFor(bytes), InPlace: repeat == 1 && t.Collective.Tunable(), Check: repeat < 2,
				})
			}
		}
	}
	return steps
}

func (s *search) newGauge(trials []runner.Trial) *gauge {
	return &gauge{trials: trials, byMetric: trials[0].Job && s.Plan.Job.Metric != ""}
}

// jobGauge runs the job as it really will if it has a metric, and records it otherwise.
func (s *search) jobGauge() *gauge {
	trial := runner.Trial{Target: s.Plan.JobTarget(), Observe: s.Plan.Job.Metric == "", LogsSetup: true, NoTuner: true}
	return s.newGauge([]runner.Trial{trial})
}

func (g *gauge) isJob() bool { return g.trials[0].Job }

// isBlindToSends reports whether a job has sends that neither a time nor a metric speaks for.
func (g *gauge) isBlindToSends() bool { return g.hasUntimedSends && !g.byMetric }

func (g *gauge) hasCalls(matches func(nccl.Collective) bool) bool {
	return slices.ContainsFunc(g.calls, func(c Call) bool { return matches(c.Collective) })
}

// A round is what to run a gauge's launches under, and why.
type round struct {
	variables nccl.Variables
	// isBaseline says that they are the user's own, so that a failure is the cluster's.
	isBaseline bool
	// These are as in runner.Trial.
	phase, comparison string
}

// measure runs a round, and stops at a launch that fails.
func (s *search) measure(ctx context.Context, g *gauge, next round) (reading, error) {
	var outcomes []runner.Outcome
	var r reading
	s.rounds--
	for _, trial := range g.trials {
		trial.Variables = next.variables
		trial.TriesVariables = !next.isBaseline
		trial.Phase = next.phase
		trial.Comparison = next.comparison
		outcome, err := s.Runner.Run(ctx, trial)
		if err != nil {
			return r, err
		}
		if outcome.HasWrongStep() {
			outcome.Fail(runner.WrongResults, "computed wrong results")
		}
		if outcome.Failed() && next.isBaseline {
			return r, runner.BrokenCluster(trial, outcome)
		}
		if outcome.Failed() {
			return reading{failed: &outcome}, nil
		}
		outcome.Timings = timingsOf(trial, outcome)
		s.keepSamples(outcome, s.Base.With(next.variables...).String())
		outcomes = append(outcomes, outcome)
		r.setups = append(r.setups, outcome.Setup)
	}
	if !g.hasRun {
		g.findCalls(outcomes, s.Workload)
		g.first = g.logsOf(outcomes, s.Plan.Job.HigherIsBetter)
		g.hasRun = true
	}
	r.logs = g.logsOf(outcomes, s.Plan.Job.HigherIsBetter)
	return r, nil
}

func errNothingTimed(g *gauge) error {
	if !g.isJob() {
		return diag.Problem{Cause: "the benchmark timed no call", Cure: "give --sizes that fit the GPU's memory"}
	}
	return diag.Problem{
		Cause: "no call of the job could be timed, which takes NCCL 2.27, and 2.32.3 for all-to-all",
		Cure:  "give --job-metric, so that variables are judged by the job's own figure",
	}
}

// timingsOf gives the times of any kind of launch, with the shape that NCCL saw.
func timingsOf(trial runner.Trial, outcome runner.Outcome) (all []runner.Timing) {
	if trial.Job {
		return outcome.Timings
	}
	all = slices.Clone(outcome.Timings)
	for i, m := range outcome.Measured {
		if step := trial.Steps[i]; m.Micros > 0 {
			all = append(all, step.Timing(m))
		}
	}
	logged := nccl.Shape{Nodes: outcome.Setup.Nodes, Ranks: outcome.Setup.Ranks}
	shape := outcome.Shape.Or(logged).Or(nccl.Shape{Nodes: trial.Hosts.Count, Ranks: trial.Hosts.Ranks()})
	for i := range all {
		all[i].Shape = measure.NewShape(all[i].Collective, shape.Nodes, shape.Ranks)
	}
	return all
}

func (s *search) keepSamples(outcome runner.Outcome, under string) {
	s.findings.Origin.Simulated = s.findings.Origin.Simulated || outcome.Origin.Simulated
	if outcome.Origin.Hardware != "" {
		s.findings.Origin = outcome.Origin
	}
	for _, t := range outcome.Timings {
		sample := outcome.Sample(t, nccl.DefaultSetting, nccl.DefaultSetting)
		sample.Variables = under
		s.findings.Samples = append(s.findings.Samples, sample)
	}
}

// logTimes has the median of the logarithms of the times at each place.
func logTimes(outcome runner.Outcome) map[runner.Place]float64 {
	logs := map[runner.Place][]float64{}
	for _, t := range outcome.Timings {
		logs[t.Place] = append(logs[t.Place], math.Log(t.Micros))
	}
	medians := map[runner.Place]float64{}
	for place, own := range logs {
		medians[place] = stats.Median(own)
	}
	return medians
}

// logsOf takes a call that a launch did not time to be as it was at first, which credits no variable.
func (g *gauge) logsOf(outcomes []runner.Outcome, higherIsBetter bool) (logs []float64) {
	times := make([]map[runner.Place]float64, len(outcomes))
	for i, outcome := range outcomes {
		times[i] = logTimes(outcome)
	}
	for i, c := range g.calls {
		log, timed := times[c.trial][c.Place]
		if !timed {
			log = g.first[i]
		}
		logs = append(logs, log)
	}
	if !g.byMetric {
		return logs
	}
	metric := math.Log(outcomes[0].Metric)
	if higherIsBetter {
		metric = -metric
	}
	return append(logs, metric)
}
