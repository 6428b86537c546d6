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
		next := lists.First(below.series.within(rules.Range{Min: last.bytes + 1, Max: rules.NoLimit}), 1)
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
