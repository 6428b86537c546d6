package tuning

import (
	"fmt"
	"path/filepath"

	"github.com/nccltune/nccltune/internal/rules"
)

// Preview lists the kinds of command that Tune would run, and the most launches in all.
func (s *Session) Preview() (commands []string, most int, err error) {
	show := func(r request, what string) {
		commands = append(commands, fmt.Sprintf("# %s: %s\n%s", r.target, what, s.command(r, filepath.Join(s.Dir, "launches", "N")).Line(s.Env)))
	}
	targets := []target{s.jobTarget()}
	switch {
	case s.Plan.recordsJob():
		show(request{target: s.jobTarget(), observed: true}, "record which sizes matter; they will replace the shapes and sizes below")
		assumed := s.Plan
		if len(assumed.Shapes) == 0 {
			assumed.Shapes = []Placement{{1, 8}}
		}
		targets, _ = assumed.targets(nil)
	case !s.Plan.Job.Sweep:
		if targets, _, err = s.targetsOf(s.Plan.Workload); err != nil {
			return nil, 0, err
		}
	}
	s.allow(len(commands) + s.Plan.mostLaunches(len(targets)))
	some := []rules.Rule{{}}
	for _, t := range targets {
		show(request{target: t, rules: harmless, observed: true}, "probe what NCCL offers and picks")
		if !t.job {
			show(request{target: t, rules: some, observed: true}, "confirm that candidates run, untimed; each launch has its own rules and digest")
		}
		show(request{target: t, rules: some, observed: t.job}, "time candidates, in turn with the default; later, validate the rules")
		show(request{target: t, alone: true, observed: t.job}, "validate against no tuner at all")
	}
	if s.Plan.Job.Metric != "" {
		show(request{target: s.jobTarget(), rules: some}, fmt.Sprintf("%d runs with the rules", s.Plan.Job.Runs))
		show(request{target: s.jobTarget(), alone: true}, fmt.Sprintf("%d runs with no plugin", s.Plan.Job.Runs))
	}
	return commands, s.most, nil
}
