package paired

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

const (
	// A candidate within this many standard errors of the best stays in the race.
	closeStdErrs = 2
	// leastRepeats times a candidate in place and out of place.
	leastRepeats = 2
	// The repeats of a launch aim at this standard error for each candidate, if they can within mostRepeats.
	aimedStdErr = 0.012
	mostRepeats = 16
)

// A matchup is what one launch compares at one place, besides the baseline.
type matchup struct {
	*place
	rivals  []*candidate
	repeats int
}

// repeats is how many timings give a standard error. It is even, so that both placements count alike.
func (p *place) repeats(stdErr float64) int {
	needed := math.Pow(cmp.Or(p.deviation, unknownDeviation)/stdErr, 2)
	return int(min(max(2*math.Round(needed/2), leastRepeats), mostRepeats))
}

// timePairs times every pair at every size. Those that NCCL does not offer cost no time.
func (s *search) timePairs(ctx context.Context, t phaseRun) error {
	var matchups []matchup
	for _, series := range s.series {
		for _, p := range series.places {
			m := matchup{place: p, repeats: leastRepeats}
			for _, pair := range series.collective.Pairs() {
				m.rivals = append(m.rivals, p.candidate(nccl.Setting{Pair: pair}))
			}
			matchups = append(matchups, m)
		}
	}
	return s.compare(ctx, t, matchups, false)
}

// race times the candidates that could still win, and the next channel counts.
func (s *search) race(ctx context.Context, t phaseRun) error {
	return s.compare(ctx, t, s.ladderMatchups(), false)
}

func (s *search) ladderMatchups() (matchups []matchup) {
	for _, series := range s.series {
		ladder := series.where(func(p *place) bool { return p.isOnLadder() && p.isTimed() })
		for i, p := range ladder {
			settings := p.contenders(s.Options.LeastAdvantage())
			m := matchup{place: p, repeats: leastRepeats}
			if len(settings) > 1 || len(settings) == 1 && !p.estimate(settings[0]).isClearWin() {
				m.repeats = p.repeats(aimedStdErr)
			}
			// A rule spans sizes, so what leads next door is tried here too.
			for _, neighbour := range ladder[max(i-1, 0):min(i+2, len(ladder))] {
				for _, setting := range lists.First(neighbour.contenders(s.Options.LeastAdvantage()), 1) {
					if p.find(setting) == nil {
						settings = append(settings, setting)
					}
				}
			}
			m.rivals = s.usableCandidates(p, settings)
			matchups = append(matchups, m)
			if fresh := s.usableCandidates(p, s.newChannelCounts(p)); len(fresh) > 0 {
				matchups = append(matchups, matchup{p, fresh, p.repeats(2 * aimedStdErr)})
			}
		}
	}
	return matchups
}

// usableCandidates turns settings into the candidates of a place, less those that are out.
func (s *search) usableCandidates(p *place, settings []nccl.Setting) (all []*candidate) {
	for _, setting := range settings {
		c := p.candidate(setting)
		if !c.refused && !s.hasFailed(setting) && !slices.Contains(all, c) {
			all = append(all, c)
		}
	}
	return all
}

func (c *candidate) isClearWin() bool {
	const clearStdErrs = 5
	return c.advantage > clearStdErrs*c.stdErr
}

// contenders are the few settings that may be the best, and may gain enough for a rule. The fastest is first.
func (p *place) contenders(leastAdvantage float64) (all []nccl.Setting) {
	const most = 4
	ranking := p.ranking()
	for _, c := range ranking {
		isClose := ranking[0].advantage-c.advantage <= closeStdErrs*math.Hypot(c.stdErr, ranking[0].stdErr)
		if c != p.baseline() && isClose && c.advantage+closeStdErrs*c.stdErr > leastAdvantage {
			all = append(all, c.Setting)
		}
	}
	return lists.First(all, most)
}

// newChannelCounts halves the count of the promising pairs a few times, unless
// fewer have done clear harm. For the best pair it also tries the most that any
// size got, which NCCL allows up to 2.30.
func (s *search) newChannelCounts(p *place) (all []nccl.Setting) {
	const halvings = 3
	const mostPairs = 4
	ranking := p.ranking()
	var pairs []nccl.Pair
	for _, best := range ranking {
		pair := best.ran.Pair
		behind := ranking[0].advantage - best.advantage - math.Hypot(best.stdErr, ranking[0].stdErr)
		if slices.Contains(pairs, pair) || len(pairs) == mostPairs || behind > optimize.ChannelHeadroom || !pair.Exact() ||
			rules.Uncapped(pair.Algorithm, s.shape.Nodes > 1) {
			continue
		}
		pairs = append(pairs, pair)
		fewest := fewestChannels(ranking, pair)
		harm := best.advantage - fewest.advantage - closeStdErrs*math.Hypot(best.stdErr, fewest.stdErr)
		count := fewest.ran.ChannelsOrGuess()
		for step := 0; step < halvings && count > 1 && harm <= 0; step++ {
			count = nccl.FewerChannels(count)
			all = append(all, nccl.Setting{Pair: pair, Channels: count})
		}
		if most := p.series.mostChannels(); len(pairs) == 1 && best.Channels == 0 && best.ran.ChannelsOrGuess() < most {
			all = append(all, nccl.Setting{Pair: pair, Channels: most})
		}
	}
	return slices.DeleteFunc(all, func(setting nccl.Setting) bool { return p.find(setting) != nil })
}

func fewestChannels(all []*candidate, pair nccl.Pair) (fewest *candidate) {
	for _, c := range all {
		if c.ran.Pair == pair && (fewest == nil || c.ran.ChannelsOrGuess() < fewest.ran.ChannelsOrGuess()) {
			fewest = c
		}
	}
	return fewest
}

func (s *series) mostChannels() (most int) {
	for _, p := range s.places {
		most = max(most, p.baseline().ran.Channels)
	}
	return most
}

// raceBetweenSizes also times the leaders of each two neighbours at the sizes between them.
func (s *search) raceBetweenSizes(ctx context.Context, t phaseRun) error {
	const fromEachSide = 2
	matchups := s.ladderMatchups()
	for _, series := range s.series {
		ladder := series.where((*place).isTimed)
		for i := 1; i < len(ladder) && s.Plan.Refine; i++ {
			settings := slices.Concat(
				lists.First(ladder[i-1].gainers(s.Options.LeastAdvantage()), fromEachSide),
				lists.First(ladder[i].gainers(s.Options.LeastAdvantage()), fromEachSide))
			if len(settings) == 0 {
				continue
			}
			between := rules.Range{Min: ladder[i-1].bytes + 1, Max: ladder[i].bytes - 1}
			series.fill(between)
			for _, p := range series.within(between) {
				matchups = append(matchups, matchup{p, s.usableCandidates(p, settings), ladder[i].repeats(2 * aimedStdErr)})
			}
		}
	}
	return s.compare(ctx, t, matchups, false)
}

// gainers are the contenders that seem to gain enough.
func (p *place) gainers(leastAdvantage float64) []nccl.Setting {
	gainsTooLittle := func(setting nccl.Setting) bool { return p.estimate(setting).advantage < leastAdvantage }
	return slices.DeleteFunc(p.contenders(leastAdvantage), gainsTooLittle)
}
