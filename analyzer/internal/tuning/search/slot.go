package search

import (
	"cmp"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

const (
	// A lead of this many standard errors settles a comparison with the default.
	provenStdErrs = 6
	// A candidate within this many standard errors of the best stays in the race.
	closeStdErrs = 2
	// negligible is a difference between two settings that is not worth a launch.
	negligible = 0.005
	// leastRuns is how often a winner and the default are measured, however clear.
	leastRuns = 3
)

// A slot is one size of one shape, and the settings that compete for it. A rule
// can be for one size, so a launch tries a different candidate in every slot.
type slot struct {
	runner.Place
	sizes      rules.Range // what a rule for it covers
	offered    []nccl.Pair
	candidates []*candidate // the default first
}

type candidate struct {
	nccl.Setting
	parent *candidate // the same pair with other channels
	// ran is what an observed launch showed; the default setting until then.
	ran                          nccl.Setting
	confirmed, retired, expanded bool

	cost, stdErr float64 // in logarithms
	runs         int
}

// noise is the standard error of the difference between two candidates.
func noise(a, b *candidate) float64 { return math.Hypot(a.stdErr, b.stdErr) }

func newSlot(seen measure.Observation) *slot {
	s := &slot{Place: runner.PlaceOf(seen), sizes: rules.All, offered: seen.Offered}
	s.candidates = []*candidate{{Setting: nccl.DefaultSetting, ran: whatRan(seen), confirmed: true}}
	if len(s.offered) == 0 { // NCCL 2.21 does not say, and the plugin then applies only what is safe
		s.offered = slices.DeleteFunc(seen.Collective.Pairs(), nccl.Pair.MayBeWithheld)
	}
	return s
}

func (s *slot) byDefault() *candidate { return s.candidates[0] }

func (s *slot) add(setting nccl.Setting, parent *candidate) {
	if !slices.ContainsFunc(s.candidates, func(c *candidate) bool { return c.Setting == setting }) {
		s.candidates = append(s.candidates, &candidate{Setting: setting, parent: parent, ran: nccl.DefaultSetting})
	}
}

// where lists the candidates that are not retired, and pass a test.
func (s *slot) where(test func(*candidate) bool) []*candidate {
	return slices.DeleteFunc(slices.Clone(s.candidates), func(c *candidate) bool { return c.retired || !test(c) })
}

func (s *slot) unconfirmed() []*candidate {
	return s.where(func(c *candidate) bool { return !c.confirmed })
}

func (s *slot) untimed() []*candidate {
	return s.where(func(c *candidate) bool { return c.confirmed && c.runs == 0 })
}

// leaders lists the fastest few of those within some standard errors and a margin of the best.
func (s *slot) leaders(stdErrs, margin float64, most int) []*candidate {
	timed := s.where(func(c *candidate) bool { return c.runs > 0 })
	slices.SortStableFunc(timed, func(a, b *candidate) int { return cmp.Compare(a.cost, b.cost) })
	var leaders []*candidate
	for i, c := range timed {
		if len(leaders) < most && (i == 0 || c.cost-timed[0].cost <= stdErrs*noise(c, timed[0])+margin) {
			leaders = append(leaders, c)
		}
	}
	return leaders
}

// addChannelCounts halves the count of a few promising candidates, unless the
// last change did clear harm. For the best pair it also tries the most that any
// size got, which NCCL allows up to 2.30. It reports whether anything is new.
func (s *slot) addChannelCounts(mostChannels int) bool {
	const mostHalved = 3
	before := len(s.candidates)
	halved := 0
	for i, c := range s.leaders(1, optimize.ChannelHeadroom, before) {
		if c.expanded || c.isDeadEnd() || halved == mostHalved || !c.ran.Exact() ||
			rules.Uncapped(c.ran.Algorithm, s.Nodes > 1) {
			continue
		}
		c.expanded = true
		own := c.ran.ChannelsOrGuess()
		if own == 1 {
			continue
		}
		s.add(nccl.Setting{Pair: c.ran.Pair, Channels: nccl.FewerChannels(own)}, c)
		halved++
		if i == 0 && c.parent == nil && own < mostChannels {
			s.add(nccl.Setting{Pair: c.ran.Pair, Channels: mostChannels}, c)
		}
	}
	return len(s.candidates) > before
}

// isDeadEnd reports whether a channel count is clearly slower than its parent's, or above it.
func (c *candidate) isDeadEnd() bool {
	parent := c.parent
	return parent != nil && (c.cost-parent.cost > closeStdErrs*noise(c, parent) || c.Channels > parent.ran.Channels)
}

// undecided lists the candidates whose cost is still worth knowing better.
func (s *slot) undecided(leastAdvantage float64) []*candidate {
	base := s.byDefault()
	if base.runs == 0 {
		return []*candidate{base}
	}
	cannotBeARule := func(c *candidate) bool {
		return c == base || base.cost-c.cost+closeStdErrs*noise(c, base) < leastAdvantage
	}
	rivals := slices.DeleteFunc(s.leaders(closeStdErrs, -negligible, 4), cannotBeARule)
	if len(rivals) == 0 {
		return nil
	}
	best := rivals[0]
	unproven := base.cost-best.cost < provenStdErrs*noise(best, base)
	if len(rivals) == 1 && !unproven && best.runs >= leastRuns {
		rivals = nil
	}
	if unproven || base.runs < leastRuns {
		rivals = append(rivals, base)
	}
	return rivals
}

// lacksTimings reports whether a pair was not timed, or the default only once.
func (s *slot) lacksTimings() bool {
	untimedPairs := s.where(func(c *candidate) bool { return c.parent == nil && c.runs == 0 })
	return s.byDefault().runs < 2 || len(untimedPairs) > 0
}
