package paired

import (
	"context"
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Verify validates the rules of a config on one shape. It has a verdict for each
// rule, in their order, and neither trims nor changes any.
func Verify(ctx context.Context, r Request, all []rules.Rule) (*Findings, error) {
	s := newSearch(r)
	s.verifying = true
	s.file = func() []rules.Rule {
		return slices.DeleteFunc(slices.Clone(all), func(r rules.Rule) bool { return s.hasFailed(r.Setting) })
	}
	probe := func(ctx context.Context, t phaseRun) error {
		err := s.timeBaseline(ctx, t)
		s.placeRules(all)
		return err
	}
	complete, err := s.runSchedule(ctx, []phase{
		{"probing", 6, probe},
		{"validating", 5, s.validate},
		{"validating", 3, s.validate},
		{"validating", 1, s.validate},
		{"loading the rules as a job does", 4, s.runFile},
		{"running with no rules", 2, s.runBaseline},
	})
	if err != nil {
		return nil, err
	}
	s.reportFailures()
	f := s.findings(complete)
	judged := f.Verdicts
	f.Verdicts = nil
	for _, rule := range all {
		verdict := Verdict{Rule: rule}
		if i := slices.IndexFunc(judged, func(v Verdict) bool { return v.Rule == rule }); i >= 0 {
			verdict = judged[i]
		}
		f.Verdicts = append(f.Verdicts, verdict)
	}
	return f, nil
}

// timeBaseline finds the shape that NCCL sees, the sizes that fit, and the noise.
func (s *search) timeBaseline(ctx context.Context, t phaseRun) error {
	var matchups []matchup
	for _, series := range s.series {
		for _, p := range series.places {
			matchups = append(matchups, matchup{place: p, repeats: leastRepeats})
		}
	}
	return s.compare(ctx, t, matchups, false)
}

// placeRules makes a draft of each rule that a call of the benchmark can meet.
func (s *search) placeRules(all []rules.Rule) {
	for _, series := range s.series {
		span := series.span()
		for _, rule := range all {
			if s.firstRule([]rules.Rule{rule}, series.collective, rule.Bytes.Min) == 0 && span.Min <= span.Max {
				s.addSizesOf(series, rule.Bytes, span)
			}
		}
		for i, rule := range all {
			decides := func(p *place) bool { return s.firstRule(all, series.collective, p.bytes) == i }
			matches := func(p *place) bool { return s.firstRule(all[i:i+1], series.collective, p.bytes) == 0 }
			d := &draftRule{series: series, rule: rule, places: series.where(decides)}
			if len(d.places) == 0 {
				d.places = series.where(matches)
				d.isFallback = true
			}
			if len(d.places) > 0 && rule.Setting != nccl.DefaultSetting {
				s.drafts = append(s.drafts, d)
			}
		}
	}
}

// addSizesOf adds the ends and the insides of a rule, as far as they lie within
// the plan's sizes. A rule that is wholly outside them gets its nearest size.
func (s *search) addSizesOf(series *series, sizes, span rules.Range) {
	low := min(max(span.Min, sizes.Min), sizes.Max)
	high := max(min(span.Max, sizes.Max), sizes.Min)
	for _, unit := range []uint64{series.grain, series.element} {
		ends := []uint64{low + (unit-low%unit)%unit, high - high%unit}
		ends = slices.DeleteFunc(ends, func(bytes uint64) bool { return bytes == 0 || !sizes.Contains(bytes) })
		for _, bytes := range ends {
			series.add(bytes, betweenWeight)
		}
		if len(ends) > 0 {
			break
		}
	}
	if s.Plan.Refine && sizes.Overlaps(span) {
		series.fill(sizes.Intersect(span))
	}
}
