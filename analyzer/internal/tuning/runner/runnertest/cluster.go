// Package runnertest is a runner for tests and benchmarks: the simulated clusters
// of nccl-sim, in memory. It tests statistics and the search, never NCCL.
package runnertest

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/costmodel"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
	"github.com/nccltune/nccltune/internal/sim"
)

// A Cluster runs benchmarks, and as a job the calls of sim.Step. Start from New.
type Cluster struct {
	// Seed is that of a sim.Cluster.
	Seed                  uint64
	RunNoise, SampleNoise float64
	// PairNoise is how much one launch favours one pair over another.
	PairNoise float64
	// StartSeconds is what a launch takes besides its calls. With 0, every launch takes one second in all.
	StartSeconds float64
	// Memory, unless it is 0, is the largest size that the built-in benchmark can run.
	Memory uint64
	// HostsPerDomain is how many hosts make one of NCCL's nodes.
	HostsPerDomain int
	// Withheld pairs are not offered, and Ignored ones give way to NCCL's own choice.
	Withheld, Ignored []nccl.Pair
	// Faults say what happens when a rule forces a pair.
	Faults map[nccl.Pair]runner.Failure
	// Edit, if set, may change what is seen of each size.
	Edit func(*measure.Observation)

	// Trials has those that were run, and Seconds their simulated time in calls.
	Trials  []runner.Trial
	Seconds float64

	random *rand.Rand
}

// New has the default noise of nccl-sim, which repeats for a seed of its own.
func New(seed, noiseSeed uint64) *Cluster {
	random := rand.New(rand.NewPCG(seed, noiseSeed))
	return &Cluster{Seed: seed, RunNoise: 0.03, SampleNoise: 0.04, HostsPerDomain: 1, random: random}
}

// Truth is the cluster with no noise.
func (c *Cluster) Truth(hosts runner.Hosts) sim.Cluster {
	nodes := max(hosts.Count/c.HostsPerDomain, 1)
	return sim.Cluster{Machine: costmodel.Machine{Nodes: nodes, PerNode: hosts.Ranks() / nodes}, Seed: c.Seed}
}

// TrueMicros is the time of a call under some rules, with no noise.
func (c *Cluster) TrueMicros(hosts runner.Hosts, all []rules.Rule, collective nccl.Collective, bytes uint64) float64 {
	seen, _ := c.decide(hosts, all, collective, bytes)
	return c.Truth(hosts).Micros(collective, bytes, seen.Ran)
}

// decide also gives the index of the rule that fired, or -1.
func (c *Cluster) decide(
	hosts runner.Hosts, all []rules.Rule, collective nccl.Collective, bytes uint64,
) (measure.Observation, int) {
	truth := c.Truth(hosts)
	seen := measure.Observation{Shape: measure.NewShape(collective, truth.Nodes, truth.Ranks()), Bytes: bytes, Asked: true}
	costs := truth.Costs(collective, bytes)
	for _, p := range collective.Pairs() {
		if covers(c.Withheld, p) {
			costs[p.Algorithm][p.Protocol] = nccl.NotOffered
		} else if costs.Of(p) != nccl.NotOffered {
			seen.Offered = append(seen.Offered, p)
		}
	}
	call := rules.Call{Collective: collective, Bytes: bytes, Nodes: truth.Nodes, Ranks: truth.Ranks(), PipeOps: 1}
	decision := rules.Decide(all, call, costs)
	seen.Applied = decision.Setting
	seen.Own, _ = costs.Cheapest(nccl.DefaultPair)
	seen.Ran.Pair, _ = costs.Cheapest(decision.Pair)
	if covers(c.Ignored, seen.Ran.Pair) {
		seen.Ran.Pair = seen.Own
	}
	seen.Ran.Channels = truth.Channels(seen.Ran.Pair, bytes)
	if decision.Channels > 0 {
		seen.Ran.Channels = min(seen.Ran.Channels, decision.Channels)
	}
	return seen, decision.Rule
}

func covers(all []nccl.Pair, p nccl.Pair) bool {
	return slices.ContainsFunc(all, func(q nccl.Pair) bool { return q.Covers(p) })
}

// Run plays a launch.
func (c *Cluster) Run(ctx context.Context, trial runner.Trial) (outcome runner.Outcome, err error) {
	var lines []int
	if trial.Observe {
		_, lines, err = runner.FormatRules(trial.Candidates)
	}
	if err != nil {
		return outcome, err
	}
	c.Trials = append(c.Trials, trial)
	outcome = runner.Outcome{Number: len(c.Trials), Seconds: 1, Origin: measure.Origin{Simulated: true}}
	before := c.Seconds
	noise := c.newLaunchNoise()
	if len(trial.Steps) > 0 {
		c.runSteps(trial, noise, &outcome)
	} else {
		c.runCalls(trial, lines, noise, &outcome)
	}
	if c.StartSeconds > 0 {
		outcome.Seconds = c.StartSeconds + c.Seconds - before
	}
	outcome.Hosts = trial.Hosts.Count
	return outcome, ctx.Err()
}

// runCalls plays nccl-tests or the job. The trial's rules start on some lines.
func (c *Cluster) runCalls(trial runner.Trial, lines []int, noise launchNoise, outcome *runner.Outcome) {
	for _, call := range callsOf(trial) {
		seen, rule := c.decide(trial.Hosts, trial.Candidates, call.Collective, call.Bytes)
		fault := c.Faults[seen.Applied.Pair]
		if fault != "" {
			outcome.Fail(fault, string(fault))
		}
		if fault != "" && fault != runner.WrongResults {
			break
		}
		timings := c.time(trial, seen, noise, call.Times)
		if fault == runner.WrongResults {
			timings[0].Wrong = 1
		}
		outcome.Metric += timings[0].Micros * float64(call.Times)
		seen.Calls = call.Times
		seen.Micros = timings[0].Micros
		if c.Edit != nil {
			c.Edit(&seen)
		}
		if seen.Micros > 0 {
			outcome.Timings = append(outcome.Timings, timings...)
		}
		if trial.Observe && rule >= 0 {
			seen.Rule = lines[rule]
		}
		if trial.Observe {
			outcome.Seen = append(outcome.Seen, seen)
		}
	}
}

// callsOf has as many iterations as package process asks nccl-tests for.
func callsOf(trial runner.Trial) (calls []sim.Call) {
	if trial.Job {
		return sim.Step
	}
	iterations := 26
	if trial.Observe {
		iterations = 4
	}
	for _, bytes := range trial.Sizes() {
		calls = append(calls, sim.Call{Collective: trial.Collective, Bytes: bytes, Times: iterations})
	}
	return calls
}

func (c *Cluster) time(
	trial runner.Trial, seen measure.Observation, noise launchNoise, times int,
) (all []runner.Timing) {
	placements := []string{"out-of-place", "in-place"}
	if trial.Job {
		placements = []string{""}
	}
	micros := c.Truth(trial.Hosts).Micros(seen.Collective, seen.Bytes, seen.Ran)
	for _, placement := range placements {
		noisy := c.sample(noise, micros, seen.Ran.Pair, times)
		all = append(all, runner.Timing{Place: runner.PlaceOf(seen), Micros: noisy, Placement: placement})
	}
	return all
}
