package variables

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/factorial"
	"github.com/nccltune/nccltune/internal/nccl"
)

// settle validates the best point. If that shows harm, it learns from those rounds, and tries once more.
func (s *search) settle(ctx context.Context) error {
	const attempts = 2
	for range attempts {
		if len(s.runs) < 2 {
			return nil
		}
		s.model = s.fit()
		best := s.best(s.model)
		if s.predictedAdvantage(s.model.Predict(best)) <= optimize.AdvantageOf(s.leastGain(s.gauge)) {
			s.findings.Verdict = s.verdictOfNone()
			return nil
		}
		v, err := s.validatePoint(ctx, best)
		if err != nil {
			return err
		}
		s.findings.Verdict = verdictOf[v.Status]
		if v.Status == Holds {
			return s.keepIfJobAgrees(ctx, best, v)
		}
		if v.failed != nil {
			s.blameCombination(best, v.failed)
		}
		if v.Status != Harmful || s.roundsLeft() < 2*leastPairs {
			return nil
		}
		s.learnFrom(best, v)
	}
	return nil
}

var verdictOf = map[Status]Verdict{
	Untested: Unfinished, Holds: Gains, Survived: Gains, Unproven: TooNoisy, NoGain: NothingToGain, Harmful: NothingToGain,
}

// verdictOfNone is for a search that found nothing to validate.
func (s *search) verdictOfNone() Verdict {
	// That is the standard error of a variable which is changed in half of the runs.
	noise, _ := s.model.Noise()
	stdErr := noise * 2 / math.Sqrt(float64(len(s.runs)))
	const foundAtStdErrs = 3
	switch {
	case len(s.runs) < s.runsNeeded():
		return Unfinished
	case s.space.CountOpen() == 0 && !s.hasChangedAnything():
		return NothingToTry
	case foundAtStdErrs*stdErr > optimize.LargeGain:
		return TooNoisy
	}
	return NothingToGain
}

func (s *search) hasChangedAnything() bool {
	return slices.ContainsFunc(s.runs, func(r run) bool { return len(r.Point.Choices()) > 0 })
}

func (s *search) validatePoint(ctx context.Context, p factorial.Point) (*Validation, error) {
	return s.validate(ctx, comparison{
		gauge:     s.validationGauge(),
		with:      s.variablesOf(p.Choices()...),
		pairsLeft: s.pairsLeft,
		claimed:   optimize.LargeGain / 2,
	})
}

// validationGauge does not record a job that has a metric.
func (s *search) validationGauge() *gauge {
	if s.gauge.byMetric {
		return s.jobGauge()
	}
	return s.gauge
}

func (s *search) pairsLeft(done int) int { return min(longestValidation-done, s.roundsLeft()/2) }

// learnFrom takes in a validation's rounds, and rules its point out.
func (s *search) learnFrom(p factorial.Point, v *Validation) {
	var whole []factorial.Choice
	for factor, level := range p {
		whole = append(whole, factorial.Choice{Factor: factor, Level: level})
	}
	s.space.Exclude(whole...)
	for i, with := range v.with {
		if len(with.logs) == len(s.gauge.first) { // a job with a metric is validated on that alone
			s.addRun(p, with)
			s.addRun(s.space.Origin(), v.without[i])
		}
	}
}

// keepIfJobAgrees lets the job decide on what a benchmark found.
func (s *search) keepIfJobAgrees(ctx context.Context, p factorial.Point, first *Validation) error {
	deciding := first
	if jobLaunches(s.Plan) > 0 {
		s.findings.Verdict = Unfinished
		onJob, err := s.validateOnJob(ctx, first.Variables, nil)
		if err != nil {
			return err
		}
		s.findings.Verdict = verdictOf[onJob.Status]
		if onJob.Status == Holds {
			deciding = onJob
		}
		if onJob.failed != nil {
			s.skipFailed(onJob.failed, p.Choices()...)
		}
	}
	if s.findings.Verdict == Gains {
		s.keep(p, first, deciding)
	}
	return nil
}

func (s *search) validateOnJob(ctx context.Context, with, without nccl.Variables) (*Validation, error) {
	pairsLeft := func(done int) int { return min(s.Plan.Job.Runs-done, s.Budget.LaunchesLeft(1)/2) }
	return s.validate(ctx, comparison{
		gauge: s.jobGauge(), with: with, without: without, pairsLeft: pairsLeft, claimed: s.Plan.MinGain,
	})
}

func describeLoss(place runner.Place, gain float64) string {
	return fmt.Sprintf("%s of %s %s", place.Collective, nccl.FormatSize(place.Bytes), optimize.DescribeLoss(gain))
}
