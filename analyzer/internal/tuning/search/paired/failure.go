package paired

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Failure is a pair that crashed, hung or computed wrong results. It is then
// out for every collective of the shape, with any channel count.
type Failure struct {
	nccl.Pair
	Why string
}

func (s *search) hasFailed(pair nccl.Pair) bool {
	return slices.ContainsFunc(s.failed, func(f Failure) bool { return pair != nccl.DefaultPair && pair.Covers(f.Pair) })
}

// blame takes out the pairs that failed in a launch.
func (s *search) blame(trial runner.Trial, outcome runner.Outcome) error {
	log := outcome.Folder.Log()
	for i, m := range outcome.Measured {
		if m.Wrong == 0 {
			continue
		}
		step := trial.Steps[i]
		pair := s.forcedPair(trial, step)
		if pair == nccl.DefaultPair {
			cause := fmt.Sprintf("with no rules, %s on %s computed wrong results", step, s.hosts)
			return diag.Problem{File: log, Cause: cause, Cure: "mend the machine, and run again with --restart"}
		}
		s.fail(pair, fmt.Sprintf("it computed wrong results in %s: see %s", step, log))
	}
	if !outcome.Failed() {
		return nil
	}
	s.Budget.Expect(s.Budget.Most + 1)
	if trial.RanOutOfTime(outcome) {
		return nil
	}
	if outcome.InStep && len(outcome.Measured) < len(trial.Steps) {
		step := trial.Steps[len(outcome.Measured)]
		if pair := s.forcedPair(trial, step); pair != nccl.DefaultPair {
			s.fail(pair, fmt.Sprintf("in %s, its launch %s", step, outcome.Explain()))
			return nil
		}
	}
	const mostBaselineFailures = 2
	s.baselineFailures++
	cause := fmt.Sprintf("a launch on %s %s, with no candidate running", s.hosts, outcome.Reason)
	if s.baselineFailures > mostBaselineFailures {
		return diag.Problem{File: log, Cause: cause, Cure: "mend the machine, and run again with --restart"}
	}
	s.Warn(diag.Problem{File: log, Cause: cause, Cure: "check the machine before you trust it"})
	return nil
}

// forcedPair is what a step, or the rule that it meets, makes NCCL run.
func (s *search) forcedPair(trial runner.Trial, step runner.Step) nccl.Pair {
	setting := step.Setting
	if i := s.firstRule(trial.Candidates, step.Collective, step.Bytes); i >= 0 {
		setting = trial.Candidates[i].Setting
	}
	if setting == nccl.DefaultSetting || setting.Exact() {
		return setting.Pair
	}
	for _, series := range s.series { // a rule that leaves part of the choice to NCCL
		for _, p := range series.within(rules.Range{Min: step.Bytes, Max: step.Bytes}) {
			if c := p.find(setting); c != nil && c.ran.Exact() && series.collective == step.Collective {
				return c.ran.Pair
			}
		}
	}
	return setting.Pair
}

// firstRule is the index of the rule that decides a call of the benchmark, or -1.
func (s *search) firstRule(all []rules.Rule, c nccl.Collective, bytes uint64) int {
	shape := s.shapeOf(c)
	call := rules.Call{Collective: c, Bytes: bytes, Nodes: shape.Nodes, Ranks: shape.Ranks, PipeOps: 1}
	if s.Plan.Graphs {
		call.RegBuff = 1
	}
	return slices.IndexFunc(all, func(r rules.Rule) bool { return r.Matches(call) })
}

func (s *search) fail(pair nccl.Pair, why string) {
	if slices.ContainsFunc(s.failed, func(f Failure) bool { return f.Pair == pair }) {
		return
	}
	s.failed = append(s.failed, Failure{pair, why})
	for _, series := range s.series {
		for _, p := range series.places {
			for _, c := range p.candidates[1:] {
				c.refused = c.refused || s.hasFailed(c.Pair)
			}
		}
	}
}
