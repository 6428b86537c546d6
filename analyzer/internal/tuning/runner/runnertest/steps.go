package runnertest

import (
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A launchNoise is what one launch adds to the logarithm of every time.
type launchNoise struct {
	slowness float64
	byPair   [nccl.NumAlgorithms][nccl.NumProtocols]float64
}

func (c *Cluster) newLaunchNoise() (n launchNoise) {
	n.slowness = c.RunNoise * c.random.NormFloat64()
	for a := 0; a < len(n.byPair) && c.PairNoise > 0; a++ {
		for p := range n.byPair[a] {
			n.byPair[a][p] = c.PairNoise * c.random.NormFloat64()
		}
	}
	return n
}

// sample is one timing of some calls, which costs their time.
func (c *Cluster) sample(n launchNoise, micros float64, ran nccl.Pair, calls int) float64 {
	micros *= math.Exp(n.slowness + n.byPair[ran.Algorithm][ran.Protocol] + c.SampleNoise*c.random.NormFloat64())
	c.Seconds += float64(calls) * micros / 1e6
	return micros
}

// runSteps plays the built-in benchmark.
func (c *Cluster) runSteps(trial runner.Trial, noise launchNoise, outcome *runner.Outcome) {
	truth := c.Truth(trial.Hosts)
	outcome.Shape = nccl.Shape{Nodes: truth.Nodes, Ranks: truth.Ranks()}
	switches := slices.ContainsFunc(trial.Steps, func(s runner.Step) bool {
		return s.Baseline || s.Setting != nccl.DefaultSetting
	})
	for _, step := range trial.Steps {
		if c.Memory > 0 && step.Bytes > c.Memory {
			outcome.Measured = append(outcome.Measured, runner.Measured{Ran: nccl.DefaultSetting, TooLarge: true})
			continue
		}
		seen, rule := c.decide(trial.Hosts, rulesFor(trial, step), step.Collective, step.Bytes)
		forces := step.Setting != nccl.DefaultSetting
		m := runner.Measured{Ran: nccl.DefaultSetting}
		if switches {
			m.Ran = seen.Ran
			m.Applied = rule >= 0 && seen.Applied.Channels == step.Setting.Channels
		}
		fault := c.Faults[seen.Applied.Pair]
		if fault != "" && fault != runner.WrongResults {
			outcome.Fail(fault, string(fault))
			outcome.InStep = true
			return
		}
		if fault == runner.WrongResults && step.Check {
			m.Wrong = 1
		}
		if step.Calls > 0 && (!forces || rule >= 0) {
			micros := truth.Micros(step.Collective, step.Bytes, seen.Ran)
			m.Micros = c.sample(noise, micros, seen.Ran.Pair, step.AllCalls())
		}
		outcome.Measured = append(outcome.Measured, m)
	}
}

func rulesFor(trial runner.Trial, step runner.Step) []rules.Rule {
	if step.Baseline {
		return nil
	}
	if step.Setting == nccl.DefaultSetting {
		return trial.Candidates
	}
	forced := runner.NoOpRules[0]
	forced.Collective = step.Collective
	forced.Bytes = rules.All
	forced.Setting = step.Setting
	return []rules.Rule{forced}
}
