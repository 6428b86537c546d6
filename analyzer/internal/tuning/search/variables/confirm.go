package variables

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/catalogue"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/factorial"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// warnIfNoLog is silent for a search of a framework's variables, which NCCL's log would not show.
func (s *search) warnIfNoLog(setups []runner.Setup) {
	hasLog := slices.ContainsFunc(setups, func(setup runner.Setup) bool { return setup.Release != "" })
	isNCCLs := func(c catalogue.Candidate) bool { return strings.HasPrefix(c.Name, "NCCL_") }
	if !hasLog && (s.Plan.Variables || slices.ContainsFunc(s.candidates, isNCCLs)) {
		s.Warn(diag.Problem{
			Cause: "NCCL's log is not in the launch's output, so only the variables that apply anywhere are " +
				"searched, and nothing confirms that NCCL reads them",
			Cure: "let the ranks print to standard output, and do not set NCCL_DEBUG in the command",
		})
	}
}

// confirm takes out each of a point's values that the logs show to do nothing. NCCL reads some
// variables only if others let it, so that takes two rounds with the value, and none against.
func (s *search) confirm(p factorial.Point) {
	const leastRounds = 2
	for _, choice := range p.Choices() {
		candidate := s.candidates[choice.Factor]
		var reasons []string
		for _, r := range s.runs {
			if r.Point.Has(choice) {
				reasons = append(reasons, whyIdle(candidate, s.variableOf(choice), s.runs[0].setups, r.setups))
			}
		}
		isOpen := s.space.Allows(s.space.Origin().With(choice))
		if len(reasons) >= leastRounds && !slices.Contains(reasons, "") && isOpen {
			s.space.Exclude(choice)
			s.findings.Skipped = append(s.findings.Skipped, Skipped{Variables: s.variablesOf(choice), Why: reasons[0]})
		}
	}
}

// whyIdle is empty unless the logs of a round show that a value was not read, or changed nothing.
func whyIdle(c catalogue.Candidate, v nccl.Variable, before, after []runner.Setup) string {
	read := runner.ValuesRead(v.Name, after)
	isOwn := func(value string) bool { return strings.EqualFold(value, v.Value) }
	switch {
	case !c.Logged || !runner.ShowReads(after):
		return ""
	case len(read) > 0 && !slices.ContainsFunc(read, isOwn) && (!v.Unset || slices.Contains(read, c.Current)):
		return "NCCL read " + diag.Quote(read[0]) + " instead, so the job or a plugin sets it"
	case len(read) == 0 && !v.Unset:
		return "NCCL did not read it"
	}
	if _, _, changed := figureChange(c.Figure, before, after); changed || !statesFigure(c.Figure, after) {
		return ""
	}
	if v.Unset {
		return fmt.Sprintf("unsetting it did not change the %s", c.Figure)
	}
	return fmt.Sprintf("NCCL read it, but it did not change the %s", c.Figure)
}

func statesFigure(f runner.Figure, setups []runner.Setup) bool {
	return slices.ContainsFunc(setups, func(setup runner.Setup) bool {
		_, stated := setup.Figures[f]
		return stated
	})
}

// figureChange finds a launch whose figure differs from before.
func figureChange(f runner.Figure, before, after []runner.Setup) (from, to int, changed bool) {
	for i := range min(len(before), len(after)) {
		from, wasStated := before[i].Figures[f]
		to, isStated := after[i].Figures[f]
		if wasStated && isStated && from != to {
			return from, to, true
		}
	}
	return 0, 0, false
}

// describeLog says what the logs of a round show of a value.
func describeLog(c catalogue.Candidate, v nccl.Variable, before, after []runner.Setup) string {
	if from, to, changed := figureChange(c.Figure, before, after); changed {
		return fmt.Sprintf("%s: from %d to %d", c.Figure, from, to)
	}
	isRead := len(runner.ValuesRead(v.Name, after)) > 0
	switch {
	case isRead && !v.Unset:
		return "NCCL read it"
	case !isRead && len(runner.ValuesRead(v.Name, before)) > 0:
		return "NCCL no longer reads it"
	}
	return "nothing"
}
