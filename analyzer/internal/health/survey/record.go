package survey

import (
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
)

// record takes in a round, and judges all the runs so far.
func (s *survey) record(p phase, groups []runner.Group, outcomes []runner.Outcome) {
	s.Rounds++
	s.counts[p]++
	for i, group := range groups {
		outcome := outcomes[i]
		s.Simulated = s.Simulated || outcome.Origin.Simulated
		if p == together {
			s.Together = &Measurement{group.Hosts, outcome}
			return
		}
		s.addRun(group, outcome)
	}
	s.Verdict = nodes.Judge(s.comparableRuns())
}

// overNVLink ends the name of the test of pairs within one NVLink domain. They are many times as fast as the others.
const overNVLink = " over NVLink"

// comparableRuns counts a pair that failed among those over NVLink, if all that passed are. Nothing shows how it
// would have run, and a test with nothing but failures blames no node.
func (s *survey) comparableRuns() []nodes.Run {
	isPair := func(r nodes.Run) bool { return len(r.Hosts) == 2 }
	passedOnNetwork := func(r nodes.Run) bool { return isPair(r) && !r.Failed && !strings.HasSuffix(r.Test, overNVLink) }
	passed := slices.IndexFunc(s.runs, func(r nodes.Run) bool { return isPair(r) && !r.Failed })
	if passed < 0 || slices.ContainsFunc(s.runs, passedOnNetwork) {
		return s.runs
	}
	runs := slices.Clone(s.runs)
	for i := range runs {
		if isPair(runs[i]) {
			runs[i].Test = runs[passed].Test
		}
	}
	return runs
}

func (s *survey) addRun(group runner.Group, outcome runner.Outcome) {
	step := group.Steps[0]
	if !outcome.Failed() && outcome.Measured[0].TooLarge {
		outcome.Fail(runner.NoResults, "has too little free GPU memory for "+step.String())
	}
	run := nodes.Run{Hosts: group.Hosts, Test: step.String(), Failed: outcome.Failed()}
	ranks := len(group.Hosts) * s.Shape.GPUs
	switch {
	case run.Failed:
		s.failed[pairOf(group.Hosts...)]++
		run.Source = string(outcome.Folder)
		s.Failures[run.Source] = outcome
	case ranks == 1:
		run.Untimed = true
	default:
		run.Bandwidth = float64(step.Bytes) * step.Collective.BusFactor(ranks) / outcome.Measured[0].Micros / 1e3
	}
	if len(group.Hosts) > 1 && outcome.Shape.Nodes == 1 && !run.Failed {
		run.Test += overNVLink
	}
	s.met[pairOf(group.Hosts...)]++
	s.runs = append(s.runs, run)
	if group.KeepFiles {
		s.Logged = append(s.Logged, Measurement{group.Hosts, outcome})
		for _, host := range group.Hosts {
			s.logged[host] = true
		}
	}
}

// A pair is two hosts in order, or one host twice.
type pair [2]string

func pairOf(hosts ...string) pair { return pair{slices.Min(hosts), slices.Max(hosts)} }
