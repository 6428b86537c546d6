package runner

import (
	"context"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Shaper gives a benchmark's timings the shape that the tuner was last seen to
// have on the same hosts. The benchmark's own output does not tell it, with a
// split, with ranks that share a GPU, or on multi-node NVLink.
type Shaper struct {
	Runner
	// Split says that the benchmark is meant to form several communicators.
	Split bool
	Warn  func(diag.Problem)

	shapes map[Hosts]measure.Shape
}

// Run warns once of a shape that is not the one asked for.
func (s *Shaper) Run(ctx context.Context, trial Trial) (Outcome, error) {
	outcome, err := s.Runner.Run(ctx, trial)
	if err != nil || trial.Job {
		return outcome, err
	}
	if s.shapes == nil {
		s.shapes = map[Hosts]measure.Shape{}
	}
	if len(trial.Steps) > 0 {
		s.checkSteps(trial, outcome)
		return outcome, nil
	}
	isOwn := func(seen measure.Observation) bool { return seen.Collective == trial.Collective }
	if i := slices.IndexFunc(outcome.Seen, isOwn); i >= 0 {
		if _, known := s.shapes[trial.Hosts]; !known {
			s.check(trial.Hosts, outcome.Hosts, outcome.Seen[i].Shape)
		}
		s.shapes[trial.Hosts] = outcome.Seen[i].Shape
	}
	seen := s.shapes[trial.Hosts]
	outcome.Timings = slices.Clone(outcome.Timings)
	for i := range outcome.Timings {
		outcome.Timings[i].Shape = measure.NewShape(trial.Collective, seen.Nodes, seen.Ranks)
	}
	return outcome, nil
}

// checkSteps has only to warn: the built-in benchmark reports its own shape.
func (s *Shaper) checkSteps(trial Trial, outcome Outcome) {
	if _, known := s.shapes[trial.Hosts]; !known && outcome.Shape.Known() {
		s.shapes[trial.Hosts] = measure.NewShape(trial.Collective, outcome.Shape.Nodes, outcome.Shape.Ranks)
		s.check(trial.Hosts, outcome.Hosts, s.shapes[trial.Hosts])
	}
}

func (s *Shaper) check(asked Hosts, hosts int, seen measure.Shape) {
	asAsked := seen.Ranks == asked.Ranks() && (seen.Nodes == asked.Count || hosts == asked.Count)
	if asAsked && s.Split {
		s.Warn(diag.Problem{
			Cause: fmt.Sprintf("the split left %s in one group, and the rules will be for that", asked),
			Cure:  "a split needs a launcher, and an nccl-tests that knows NCCL_TESTS_SPLIT",
		})
	}
	if !asAsked && !s.Split {
		shape := seen.Over(rules.All).Shape()
		s.Warn(diag.Problem{
			Cause: fmt.Sprintf("the launch for %s ran on %s, and the rules will be for that", asked, shape),
			Cure:  "check the launcher",
		})
	}
}
