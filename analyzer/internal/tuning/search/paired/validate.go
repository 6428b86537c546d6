package paired

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A rule keeps a size only if a loss of tolerance there is this many standard errors away.
const (
	tolerance   = 0.02
	safeStdErrs = 2.5
)

// draftAndValidate fixes the settings. From here on a rule can only shrink.
func (s *search) draftAndValidate(ctx context.Context, t turn) error {
	s.pieces = s.draft()
	for _, piece := range s.pieces {
		if s.Plan.Refine {
			piece.series.fill(piece.rule.Bytes)
		}
		piece.places = piece.series.within(piece.rule.Bytes)
	}
	return s.validate(ctx, t)
}

// validate times each rule against the baseline, at its ends and all the sizes
// inside. The repeats go where the lead is narrow.
func (s *search) validate(ctx context.Context, t turn) error {
	var heats []heat
	for _, piece := range s.pieces {
		for _, p := range piece.places {
			if rivals := s.admit(p, []nccl.Setting{piece.rule.Setting}); len(rivals) > 0 {
				heats = append(heats, heat{p, rivals, p.repeatsToValidate(piece)})
			}
		}
	}
	if len(heats) == 0 {
		return errNoRules
	}
	return s.compare(ctx, t, heats, true)
}

func (p *place) repeatsToValidate(piece *piece) int {
	const leadInStdErrs = 6
	c := p.estimate(piece.rule.Setting)
	if c == nil {
		return piece.places[0].repeats(aimedStdErr)
	}
	lead := max(math.Abs(c.advantage)-c.stdErr, leastDeviation)
	// A short rule has few sizes to average over.
	return p.repeats(min(lead/leadInStdErrs, aimedStdErr*math.Sqrt(float64(len(piece.places)))))
}

// isSafe goes by all the timings of a setting at a place.
func (p *place) isSafe(setting nccl.Setting) bool {
	c := p.estimate(setting)
	return c != nil && c.advantage >= 0 && c.advantage-safeStdErrs*c.stdErr > -tolerance
}

// trimmed cuts out of each piece the sizes where it is not safe. One that is safe
// nowhere stays whole, so that it can be reported.
func (s *search) trimmed() (pieces []*piece) {
	for _, whole := range s.pieces {
		before := len(pieces)
		isUnsafe := func(p *place) bool { return !p.isSafe(whole.rule.Setting) }
		for rest := whole.places; len(rest) > 0; {
			end := slices.IndexFunc(rest, isUnsafe)
			if end < 0 {
				end = len(rest)
			}
			if end > 0 {
				pieces = append(pieces, s.newPiece(whole.rule.Setting, rest[:end]))
			}
			rest = rest[min(end+1, len(rest)):]
		}
		if len(pieces) == before {
			pieces = append(pieces, whole)
		}
	}
	return pieces
}

// closeGaps gives the sizes between two neighbouring rules to one that is safe on both sides.
func closeGaps(pieces []*piece) {
	for i, below := range pieces {
		last := below.places[len(below.places)-1]
		next := first(below.series.within(rules.Range{Min: last.bytes + 1, Max: rules.NoLimit}), 1)
		if len(next) == 0 {
			continue
		}
		touches := i+1 < len(pieces) && pieces[i+1].places[0] == next[0]
		if next[0].bytes-last.bytes <= below.series.grain || touches && next[0].isSafe(below.rule.Setting) {
			below.rule.Bytes.Max = next[0].bytes - 1
		} else if touches && last.isSafe(pieces[i+1].rule.Setting) {
			pieces[i+1].rule.Bytes.Min = last.bytes + 1
		}
	}
}

// A Status is what fresh launches made of a rule.
type Status int

// The statuses.
const (
	// Untested has no fresh timings.
	Untested Status = iota
	Holds
	// TooNoisy may gain enough, and may not.
	TooNoisy
	NoGain
	// Harmful failed, does not run, or slows a size.
	Harmful
)

// A Verdict is the validation of one rule.
type Verdict struct {
	Rule   rules.Rule
	Status Status
	Why    string
	Gain   *optimize.Gain
	// Launches counts the fresh ones that Gain is from.
	Launches int
}

// A lead is a mean advantage over some sizes, and its uncertainty.
type lead struct {
	advantage float64
	estimate
	launches int
}

func (l lead) margin(alpha float64) float64 {
	return stats.CriticalT(alpha, l.degreesOfFreedom) * math.Sqrt(l.variance)
}

// freshLead uses only the launches that came after the choice of a setting, whose
// timings were not picked for being good.
func (s *search) freshLead(setting nccl.Setting, places []*place) (l lead) {
	var sizes, sampling, betweenLaunches float64
	byLaunch := make([]stats.Paired, len(s.launches))
	for _, p := range places {
		c := p.find(setting)
		var all stats.Paired
		launches := 0
		for i, launch := range s.launches {
			if own := p.differences(c, i); launch.fresh && len(own) > 0 {
				all = append(all, own...)
				byLaunch[i] = append(byLaunch[i], p.mean(own))
				launches++
			}
		}
		if launches == 0 {
			continue
		}
		sizes++
		l.advantage += p.mean(all)
		l.launches = max(l.launches, launches)
		sampling += 2 * p.deviation * p.deviation / float64(len(all))
		noise := s.noise.of(p, c)
		betweenLaunches += noise.variance / float64(launches)
		l.degreesOfFreedom += noise.degreesOfFreedom
	}
	if sizes == 0 {
		return l
	}
	l.advantage /= sizes
	l.degreesOfFreedom /= sizes
	l.variance = sampling/(sizes*sizes) + betweenLaunches/sizes
	l.widenFor(byLaunch, int(sizes))
	return l
}

// widenFor is for a rule whose launches disagree far more than those of the others do.
func (l *lead) widenFor(byLaunch []stats.Paired, sizes int) {
	var means stats.Paired
	for _, bySize := range byLaunch {
		if len(bySize) == sizes {
			means = append(means, bySize.Mean())
		}
	}
	if len(means) >= 2 && means.StdErr() > spikeDeviations*math.Sqrt(l.variance) {
		l.variance = means.StdErr() * means.StdErr()
	}
}

// judge holds a rule whose gain is above the least worth having, with its 95% interval above zero.
func (s *search) judge(piece *piece) Verdict {
	v := Verdict{Rule: piece.rule, Why: "the budget ran out first"}
	l := s.freshLead(piece.rule.Setting, piece.places)
	margin := 0.0
	if l.launches > 0 {
		margin = l.margin(stats.Tail95)
		v.Launches = l.launches
		v.Gain = optimize.GainOf(l.advantage, margin)
	}
	least := s.Options.LeastAdvantage()
	isUnsafe := func(p *place) bool { return !p.isSafe(piece.rule.Setting) }
	switch harm := s.harm(piece); {
	case harm != "":
		v.Status = Harmful
		v.Why = harm
	case l.launches == 0:
	case l.advantage > max(least, margin) && (s.verifying || !slices.ContainsFunc(piece.places, isUnsafe)):
		v.Status = Holds
		v.Why = ""
	case l.advantage+margin < least || l.advantage > margin && l.advantage <= least:
		v.Status = NoGain
		v.Why = "fresh runs do not show a gain of " + percent(s.Options.MinGain)
	default:
		v.Status = TooNoisy
		v.Why = "the runs are too noisy to tell whether it gains " + percent(s.Options.MinGain)
	}
	return v
}

func percent(fraction float64) string { return fmt.Sprintf("%.1f%%", 100*fraction) }

// harm is empty for a rule that ran as it should, and clearly slows no size.
func (s *search) harm(piece *piece) string {
	if f := s.failureOf(piece); f != nil {
		return f.Why
	}
	harm := piece.objection
	worst := -tolerance
	for _, p := range piece.places {
		c := p.find(piece.rule.Setting)
		if c != nil && c.refused {
			return "NCCL does not offer it, or did not run it, at " + nccl.FormatSize(p.bytes)
		}
		l := s.freshLead(piece.rule.Setting, []*place{p})
		if l.launches > 0 && l.advantage < min(worst, -l.margin(stats.Bonferroni(stats.Tail95, len(piece.places)))) {
			worst = l.advantage
			harm = "it takes " + percent(math.Expm1(-worst)) + " more time at " + nccl.FormatSize(p.bytes)
		}
	}
	return harm
}

// failureOf is nil if no pair that a piece names, or was seen to run, has failed.
func (s *search) failureOf(piece *piece) *Failure {
	for i, f := range s.failed {
		ranIt := func(p *place) bool {
			c := p.find(piece.rule.Setting)
			return c != nil && c.ran.Pair == f.Pair
		}
		if piece.rule.Pair == f.Pair || slices.ContainsFunc(piece.places, ranIt) {
			return &s.failed[i]
		}
	}
	return nil
}

// settle trims the drafts, once. After that a rule stays as it is, or goes.
func (s *search) settle() {
	if s.verifying || s.settled {
		return
	}
	s.settled = true
	s.pieces = s.trimmed()
	closeGaps(s.held())
}

func (s *search) held() []*piece {
	return slices.DeleteFunc(slices.Clone(s.pieces), func(p *piece) bool { return s.judge(p).Status != Holds })
}

func (s *search) heldRules() (all []rules.Rule) {
	for _, piece := range s.held() {
		all = append(all, piece.rule)
	}
	return all
}
