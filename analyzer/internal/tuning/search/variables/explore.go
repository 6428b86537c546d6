package variables

import (
	"context"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/factorial"
)

// leastRuns come before a model is fitted.
const leastRuns = 6

// runsNeeded is how many it takes to say that there is nothing to gain.
func (s *search) runsNeeded() int { return min(leastRuns+s.space.CountOpen(), usualRounds/2) }

// explore runs the design. It leaves as many rounds as validation is likely to need.
func (s *search) explore(ctx context.Context) error {
	const runsForAValue = 2
	planned := leastRuns + runsForAValue*s.space.CountOpen()
	forValidation := 2 * usualPairs
	for len(s.runs) < planned && s.roundsLeft() > forValidation && s.space.CountOpen() > 0 {
		next := s.space.Next(s.points(), s.model, s.random)
		if err := s.try(ctx, next); err != nil {
			return err
		}
		if len(s.runs) >= leastRuns {
			s.model = s.fit()
		}
		if s.roundsLeft() <= 2*longestValidation && s.model != nil {
			forValidation = 2 * s.pairsNeeded()
		}
	}
	return nil
}

// pairsNeeded is how many would show the gain that is now predicted. They take at most 2 in 5 of the rounds.
func (s *search) pairsNeeded() int {
	const stdErrs = 4.0
	advantage := s.predictedAdvantage(s.model.Predict(s.best(s.model)))
	if advantage <= s.leastAdvantage() {
		return usualPairs
	}
	noise, _ := s.model.Noise()
	ratio := stdErrs * noise / advantage
	pairs := math.Ceil(2 * ratio * ratio)
	most := min(longestValidation, (len(s.runs)+s.roundsLeft())/5)
	return max(int(min(pairs, float64(most))), usualPairs)
}

func (s *search) points() (all []factorial.Point) {
	for _, r := range s.runs {
		all = append(all, r.Point)
	}
	return all
}

// try runs a point, and if it fails, finds the cause.
func (s *search) try(ctx context.Context, p factorial.Point) error {
	failed, err := s.runPoint(ctx, p, "screening variables")
	if err != nil || failed == nil {
		return err
	}
	return s.blame(ctx, p, failed)
}

// fit lets a call with no share count a little, since it may show which variable acted.
func (s *search) fit() *factorial.Model {
	g := s.gauge
	var responses []factorial.Response
	groups := 0
	for _, c := range g.calls {
		responses = append(responses, factorial.Response{Group: c.trial, Weight: c.Share + 1/float64(len(g.calls))})
		groups = c.trial + 1
	}
	if g.byMetric {
		const weightOfAllCalls = 2
		responses = append(responses, factorial.Response{Group: groups, Weight: 4 * weightOfAllCalls})
	}
	runs := make([]factorial.Run, len(s.runs))
	for i, r := range s.runs {
		runs[i] = r.Run
	}
	return factorial.Fit(s.space, responses, runs)
}

// best has the fewest variables that keep the gain: each must earn half of the least gain worth having.
func (s *search) best(model *factorial.Model) factorial.Point {
	return model.Best(s.predictedAdvantage, s.leastAdvantage()/2)
}

func (s *search) leastAdvantage() float64 { return optimize.AdvantageOf(s.Plan.MinGain) }

// predictedAdvantage is the predicted advantage, or minus infinity if a call that matters is clearly slower.
func (s *search) predictedAdvantage(p factorial.Prediction) float64 {
	if s.slowerCall(p) >= 0 {
		return math.Inf(-1)
	}
	return -s.gauge.cost(p.Changes)
}

// slowerCall is the index of the call that loses most, among those that matter and clearly lose, or -1.
func (s *search) slowerCall(p factorial.Prediction) int {
	const clearStdErrs = 4
	worst := -1
	for i, c := range s.gauge.calls {
		isClear := p.Changes[i] > max(s.leastAdvantage(), clearStdErrs*p.StdErrs[i])
		if isClear && s.gauge.matters(c) && (worst < 0 || p.Changes[i] > p.Changes[worst]) {
			worst = i
		}
	}
	return worst
}

// hasRun reports whether some round that worked made all of some choices.
func (s *search) hasRun(choices ...factorial.Choice) bool {
	return slices.ContainsFunc(s.runs, func(r run) bool { return r.Point.Has(choices...) })
}
