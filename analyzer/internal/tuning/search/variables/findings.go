package variables

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/factorial"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Verdict is the answer of a search.
type Verdict string

// The verdicts. After the last two, older variables stand.
const (
	Gains         Verdict = "gains"
	NothingToGain Verdict = "nothing to gain"
	NothingToTry  Verdict = "nothing to try"
	TooNoisy      Verdict = "could not tell"
	Unfinished    Verdict = "unfinished"
)

// Findings are all that a search or a verification learnt.
type Findings struct {
	Verdict Verdict
	// Kept has the variables that held. Their evidence is of all of them together.
	Kept []rules.Variable
	// Base has the variables that every launch had besides: the user's own, and the runner's over them.
	Base     nccl.Variables
	Searched []Searched
	Skipped  []Skipped
	// Validations are in the order in which they ran.
	Validations []*Validation
	// HasTunableCalls says that a tuner sees some of the calls that were timed.
	HasTunableCalls bool
	// HasUnjudgedSends says that a swept job has sends which nothing measured.
	HasUnjudgedSends bool
	// LaunchesNeeded is the least budget that lets the search finish, or 0 if that is not known.
	LaunchesNeeded int
	Origin         measure.Origin
	Samples        []measure.Sample
}

// Searched is one value that a search could try.
type Searched struct {
	nccl.Variable
	Risk   string
	Rounds int
	// Gain is what the value adds to the best of the other variables, as the search's own
	// rounds estimate it. It is 0 if no effect was found.
	Gain float64
	// Loss names a call that it clearly slows, if there is one.
	Loss string
}

// Skipped are values that were taken out of a search: one, or several that fail together.
type Skipped struct {
	Variables nccl.Variables
	Why       string
	// Failed says that they hung, crashed or computed wrong results.
	Failed bool
}

// HasAnswer reports whether the search came to an end, and could tell.
func (f *Findings) HasAnswer() bool { return f.Verdict != TooNoisy && f.Verdict != Unfinished }

// Covers reports whether the search had an answer for a variable.
func (f *Findings) Covers(name string) bool {
	wasRun := func(s Searched) bool { return s.Name == name && s.Rounds > 0 }
	return f.HasAnswer() && slices.ContainsFunc(f.Searched, wasRun)
}

// HasFailed reports whether a value hung, crashed or computed wrong results.
func (f *Findings) HasFailed(v nccl.Variable) bool {
	return slices.ContainsFunc(f.Skipped, func(s Skipped) bool {
		return s.Failed && slices.Equal(s.Variables, nccl.Variables{v})
	})
}

// keep makes a point's values the result. The logs are those of the first validation, and the gain that of the deciding one.
func (s *search) keep(p factorial.Point, first, deciding *Validation) {
	for _, choice := range p.Choices() {
		c := s.candidates[choice.Factor]
		kept := rules.Variable{Variable: s.variableOf(choice), Replaces: c.Current}
		kept.Evidence = rules.VariableEvidence{
			Evidence: s.findings.Origin.Evidence(),
			Launches: deciding.Launches, JudgedOn: deciding.On,
			Log: describeLog(c, kept.Variable, first.without[0].setups, first.with[0].setups),
		}
		deciding.Gain.Prove(&kept.Evidence.Evidence)
		s.findings.Kept = append(s.findings.Kept, kept)
	}
}

func (s *search) describeCandidates() (all []Searched) {
	var best factorial.Point
	if s.model != nil {
		best = s.best(s.model)
	}
	for factor, c := range s.candidates {
		for i, try := range c.Tries {
			choice := factorial.Choice{Factor: factor, Level: i + 1}
			searched := Searched{Variable: try, Risk: c.Risk}
			searched.Rounds = lists.Count(s.runs, func(r run) bool { return r.Point.Has(choice) })
			if s.model != nil && searched.Rounds > 0 {
				s.estimate(&searched, best.With(choice), best.With(factorial.Choice{Factor: factor}))
			}
			all = append(all, searched)
		}
	}
	return all
}

func (s *search) estimate(searched *Searched, with, without factorial.Point) {
	after := s.model.Predict(s.space.Complete(with))
	before := s.model.Predict(without)
	searched.Gain = optimize.FractionSaved(s.gauge.cost(before.Changes) - s.gauge.cost(after.Changes))
	if i := s.slowerCall(after); i >= 0 && !floats.Equal(after.Changes, before.Changes) {
		searched.Loss = describeLoss(s.gauge.calls[i].Place, optimize.FractionSaved(-after.Changes[i]))
	}
}
