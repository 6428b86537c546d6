package paired

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A failure is a setting that crashed, hung or computed wrong results. Its pair
// is then out for every collective of the shape, with any channel count.
type failure struct {
	nccl.Setting
	why string
}

// failureOf is nil for a setting that can select nothing that has failed.
func (s *search) failureOf(setting nccl.Setting) *failure {
	for i, f := range s.failed {
		bothNamePairs := setting.Pair != nccl.DefaultPair && f.Pair != nccl.DefaultPair
		if setting == f.Setting || bothNamePairs && setting.Covers(f.Pair) {
			return &s.failed[i]
		}
	}
	return nil
}

func (s *search) hasFailed(setting nccl.Setting) bool { return s.failureOf(setting) != nil }

// blame takes out the settings that failed in a launch.
func (s *search) blame(trial runner.Trial, outcome runner.Outcome) error {
	const cure = "mend the machine, and run again with --restart"
	log := outcome.Folder.Log()
	for i, m := range outcome.Measured {
		if m.Wrong == 0 {
			continue
		}
		step := trial.Steps[i]
		setting := s.forcedBy(trial, step)
		if setting == nccl.DefaultSetting {
			cause := fmt.Sprintf("with no rules, %s on %s computed wrong results", step, s.hosts)
			return diag.Problem{File: log, Cause: cause, Cure: cure}
		}
		s.fail(setting, fmt.Sprintf("it computed wrong results in %s: see %s", step, log))
		s.reportFailures()
	}
	if !outcome.Failed() {
		return nil
	}
	s.Budget.Expect(s.Budget.Most + 1)
	if outcome.InStep && len(outcome.Measured) < len(trial.Steps) {
		step := trial.Steps[len(outcome.Measured)]
		if setting := s.forcedBy(trial, step); setting != nccl.DefaultSetting && !s.hasFailed(setting) {
			s.fail(setting, fmt.Sprintf("in %s, its launch %s", step, outcome.Explain()))
			return nil
		}
		if slices.ContainsFunc(outcome.Measured, func(m runner.Measured) bool { return m.Wrong > 0 }) {
			return nil // what corrupted memory has been blamed
		}
	}
	const mostUnexplained = 2
	s.unexplained++
	cause := fmt.Sprintf("a launch on %s %s, with no candidate running", s.hosts, outcome.Reason)
	if s.unexplained > mostUnexplained {
		return diag.Problem{File: log, Cause: cause, Cure: cure}
	}
	s.Warn(diag.Problem{File: log, Cause: cause, Cure: "check the machine before you trust it"})
	return nil
}

// forcedBy is the setting of a step, or of the rule that it meets.
func (s *search) forcedBy(trial runner.Trial, step runner.Step) nccl.Setting {
	if i := s.firstRule(trial.Candidates, step.Collective, step.Bytes); i >= 0 {
		return trial.Candidates[i].Setting
	}
	return step.Setting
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

func (s *search) fail(setting nccl.Setting, why string) {
	if s.hasFailed(setting) {
		return
	}
	s.failed = append(s.failed, failure{setting, why})
	for _, series := range s.series {
		if series.collective.CanRun(setting.Pair) {
			f := measure.Failure{Shape: s.shapeOf(series.collective), Setting: setting, Why: why}
			s.unreported = append(s.unreported, f)
		}
		for _, p := range series.places {
			for _, c := range p.candidates {
				c.refused = c.refused || s.hasFailed(c.Setting)
			}
		}
	}
}

// reportFailures waits until the cluster is seen to work without them: a node that
// dies ends a launch in the middle of some innocent candidate.
func (s *search) reportFailures() {
	for _, f := range s.unreported {
		s.OnFailure(f)
	}
	s.unreported = nil
}
