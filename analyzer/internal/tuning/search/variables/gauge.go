package variables

import (
	"context"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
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

func (g *gauge) hasCalls(matches func(nccl.Collective) bool) bool {
	return slices.ContainsFunc(g.calls, func(c Call) bool { return matches(c.Collective) })
}

// A label is what a round's trials are told of their purpose.
type label struct{ phase, comparison string }

// measure runs a round under some variables, and stops at a launch that fails.
func (s *search) measure(ctx context.Context, g *gauge, under nccl.Variables, l label) (reading, error) {
	var outcomes []runner.Outcome
	var r reading
	s.rounds--
	for _, trial := range g.trials {
		trial.Variables = under
		trial.TriesVariables = len(under) > 0
		trial.Phase = l.phase
		trial.Comparison = l.comparison
		outcome, err := s.Runner.Run(ctx, trial)
		if err != nil {
			return r, err
		}
		if outcome.HasWrongStep() {
			outcome.Fail(runner.WrongResults, "computed wrong results")
		}
		if outcome.Failed() && len(under) == 0 {
			return r, runner.BrokenCluster(trial, outcome)
		}
		if outcome.Failed() {
			return reading{failed: &outcome}, nil
		}
		outcome.Timings = timingsOf(trial, outcome)
		s.keepSamples(outcome, s.Base.With(under...).String())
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

// measureBaseline is a gauge's first round, which must time something.
func (s *search) measureBaseline(ctx context.Context, g *gauge, phase string) (reading, error) {
	r, err := s.measure(ctx, g, nil, label{phase: phase})
	if err == nil && len(r.logs) == 0 {
		return r, errNothingTimed(g)
	}
	return r, err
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

// findCalls gives each call its share: of the job's time, of the workload's, or else an equal one.
func (g *gauge) findCalls(outcomes []runner.Outcome, workload []optimize.Use) {
	var micros []float64
	for i, outcome := range outcomes {
		times := logTimes(outcome)
		for _, t := range outcome.Timings {
			if log, isNew := times[t.Place]; isNew {
				g.calls = append(g.calls, Call{Place: t.Place, trial: i})
				micros = append(micros, math.Exp(log))
				delete(times, t.Place)
			}
		}
		for _, seen := range outcome.Seen {
			g.hasUntimedSends = g.hasUntimedSends || isSends(seen.Collective) && seen.Micros == 0
		}
	}
	if g.isJob() {
		workload = usesOf(outcomes[0].Seen)
	}
	total := 0.0
	for _, use := range workload {
		nearest := g.nearestCalls(use)
		for _, i := range nearest {
			time := use.Calls * micros[i] / float64(len(nearest))
			g.calls[i].Share += time
			total += time
		}
	}
	g.byTime = total > 0
	for i := range g.calls {
		if g.byTime {
			g.calls[i].Share /= total
		} else {
			g.calls[i].Share = 1 / float64(len(g.calls))
		}
	}
}

func usesOf(observations []measure.Observation) (all []optimize.Use) {
	for _, seen := range observations {
		if seen.Micros > 0 {
			all = append(all, optimize.Use{
				Collective: seen.Collective, Nodes: seen.Nodes, Ranks: seen.Ranks, Bytes: seen.Bytes, Calls: float64(seen.Calls),
			})
		}
	}
	return all
}

// nearestCalls finds the calls that stand for a size of the workload: one of each collective that may be it.
func (g *gauge) nearestCalls(use optimize.Use) (nearest []int) {
	const furthest = 4 // times larger or smaller
	collectives := []nccl.Collective{use.Collective}
	if !g.isJob() {
		collectives = runner.BenchmarksFor(use.Collective, use.Ranks)
	}
	hasShape := slices.ContainsFunc(g.calls, func(c Call) bool { return c.Ranks == use.Ranks })
	for _, collective := range collectives {
		best := -1
		least := math.Log(furthest)
		for i, c := range g.calls {
			distance := math.Abs(math.Log(float64(c.Bytes) / float64(use.Bytes)))
			if c.Collective == collective && (c.Ranks == use.Ranks || !hasShape) && distance < least {
				best = i
				least = distance
			}
		}
		if best >= 0 {
			nearest = append(nearest, best)
		}
	}
	return nearest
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
	if g.byMetric && higherIsBetter {
		return append(logs, -math.Log(outcomes[0].Metric))
	} else if g.byMetric {
		return append(logs, math.Log(outcomes[0].Metric))
	}
	return logs
}

// cost is the change in the logarithm of what is judged, given the changes in a reading.
func (g *gauge) cost(changes []float64) (cost float64) {
	if g.byMetric {
		return changes[len(g.calls)]
	}
	for i, c := range g.calls {
		if g.byTime {
			cost += c.Share * math.Exp(changes[i])
		} else {
			cost += c.Share * changes[i]
		}
	}
	if g.byTime {
		return math.Log(cost)
	}
	return cost
}

// matters reports whether a call must not get slower. Where the job's figure judges, it alone does.
func (g *gauge) matters(c Call) bool {
	const leastShare = 0.01
	return !g.byMetric && (!g.byTime || c.Share >= leastShare)
}
