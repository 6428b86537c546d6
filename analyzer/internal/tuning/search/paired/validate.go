package paired

import (
	"context"
	"math"
	"slices"

	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A rule keeps a size only if a loss of tolerance there is this many standard errors away.
const (
	tolerance   = 0.02
	safeStdErrs = 2.5
)

// draftAndValidate fixes the settings. From here on a rule can only shrink.
func (s *search) draftAndValidate(ctx context.Context, t phaseRun) error {
	s.drafts = s.draft()
	for _, d := range s.drafts {
		if s.Plan.Refine {
			d.series.fill(d.rule.Bytes)
		}
		d.places = d.series.within(d.rule.Bytes)
	}
	return s.validate(ctx, t)
}

// validate times each rule against the baseline, at its ends and all the sizes
// inside. The repeats go where the lead is narrow.
func (s *search) validate(ctx context.Context, t phaseRun) error {
	var matchups []matchup
	for _, d := range s.drafts {
		for _, p := range d.places {
			if rivals := s.usableCandidates(p, []nccl.Setting{d.rule.Setting}); len(rivals) > 0 {
				matchups = append(matchups, matchup{p, rivals, p.repeatsToValidate(d)})
			}
		}
	}
	if len(matchups) == 0 {
		return errNoRules
	}
	return s.compare(ctx, t, matchups, true)
}

func (p *place) repeatsToValidate(d *draftRule) int {
	const leadInStdErrs = 6
	c := p.estimate(d.rule.Setting)
	if c == nil {
		return d.places[0].repeats(aimedStdErr)
	}
	lead := max(math.Abs(c.advantage)-c.stdErr, leastDeviation)
	// A short rule has few sizes to average over.
	return p.repeats(min(lead/leadInStdErrs, aimedStdErr*math.Sqrt(float64(len(d.places)))))
}

// isSafe goes by all the timings of a setting at a place.
func (p *place) isSafe(setting nccl.Setting) bool {
	c := p.estimate(setting)
	return c != nil && c.advantage >= 0 && c.advantage-safeStdErrs*c.stdErr > -tolerance
}

// trimmed cuts out of each draft the sizes where it is not safe. One that is safe
// nowhere stays whole, so that it can be reported.
func (s *search) trimmed() (drafts []*draftRule) {
	for _, whole := range s.drafts {
		before := len(drafts)
		isUnsafe := func(p *place) bool { return !p.isSafe(whole.rule.Setting) }
		for rest := whole.places; len(rest) > 0; {
			end := slices.IndexFunc(rest, isUnsafe)
			if end < 0 {
				end = len(rest)
			}
			if end > 0 {
				drafts = append(drafts, s.newDraft(whole.rule.Setting, rest[:end]))
			}
			rest = rest[min(end+1, len(rest)):]
		}
		if len(drafts) == before {
			drafts = append(drafts, whole)
		}
	}
	return drafts
}

// closeGaps gives the sizes between two neighbouring rules to one that is safe on both sides.
func closeGaps(drafts []*draftRule) {
	for i, below := range drafts {
		last := below.places[len(below.places)-1]
		next := lists.First(below.series.within(rules.Range{Min: last.bytes + 1, Max: rules.NoLimit}), 1)
		if len(next) == 0 {
			continue
		}
		touches := i+1 < len(drafts) && drafts[i+1].places[0] == next[0]
		if next[0].bytes-last.bytes <= below.series.grain || touches && next[0].isSafe(below.rule.Setting) {
			below.rule.Bytes.Max = next[0].bytes - 1
		} else if touches && last.isSafe(drafts[i+1].rule.Setting) {
			drafts[i+1].rule.Bytes.Min = last.bytes + 1
		}
	}
}

// settle trims the drafts, once. After that a rule stays as it is, or goes.
func (s *search) settle() {
	if s.verifying || s.settled {
		return
	}
	s.settled = true
	s.drafts = s.trimmed()
	closeGaps(s.held())
}

func (s *search) held() []*draftRule {
	return slices.DeleteFunc(slices.Clone(s.drafts), func(d *draftRule) bool { return s.judge(d).Status != Holds })
}
