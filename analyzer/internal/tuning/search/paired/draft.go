package paired

import (
	"cmp"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

const (
	// switchPrice is what one more rule must earn, in logarithms at one size of the ladder.
	switchPrice = 0.012
	// A draft must lead the baseline by this many standard errors. Noise gives
	// few such leads, and validation has to catch only those.
	draftStdErrs = 2.5
)

// A draftRule is a setting over a range of sizes: a rule to be, or one to verify.
type draftRule struct {
	series *series
	rule   rules.Rule
	// places are those that vouch for it, ascending.
	places []*place
	// isFallback says that an earlier rule decides all its sizes.
	isFallback bool
	// harmInFile says what the launch with the file showed against it.
	harmInFile string
}

func (s *search) newDraft(setting nccl.Setting, places []*place) *draftRule {
	series := places[0].series
	sizes := rules.Range{Min: places[0].bytes, Max: places[len(places)-1].bytes}
	rule := rules.Rule{Conditions: s.shapeOf(series.collective).Over(sizes), Setting: setting}
	return &draftRule{series: series, rule: rule, places: places}
}

// draft lays out rules from what the race has shown. Both ends of each are sizes that validation will time.
func (s *search) draft() (drafts []*draftRule) {
	for _, series := range s.series {
		timed := series.where((*place).isTimed)
		chosen := s.choose(timed)
		for from := 0; from < len(timed); {
			to := from + 1
			for to < len(timed) && chosen[to] == chosen[from] {
				to++
			}
			if chosen[from] != nccl.DefaultSetting && s.isPromising(chosen[from], timed[from:to]) {
				drafts = append(drafts, s.newDraft(chosen[from], timed[from:to]))
			}
			from = to
		}
	}
	return drafts
}

// isPromising weighs the sizes by their precision.
func (s *search) isPromising(setting nccl.Setting, places []*place) bool {
	var sum, weights, betweenLaunches float64
	for _, p := range places {
		c := p.estimate(setting)
		if c == nil {
			continue
		}
		weight := 1 / p.samplingVariance(c)
		sum += weight * c.advantage
		betweenLaunches += weight * s.noise.of(p, c).variance / float64(c.launches)
		weights += weight
	}
	stdErr := math.Sqrt((1 + betweenLaunches) / weights)
	return sum/weights > max(s.Options.LeastAdvantage(), draftStdErrs*stdErr)
}

// A path is a choice for one size, and for all those before it.
type path struct {
	setting  nccl.Setting
	worth    float64
	previous *path
}

// choose picks a setting for each place. The Viterbi algorithm finds the sequence
// that is worth the most, with a price for each rule.
func (s *search) choose(places []*place) []nccl.Setting {
	byWorth := func(a, b *path) int { return cmp.Compare(a.worth, b.worth) }
	paths := []*path{{setting: nccl.DefaultSetting}}
	for _, p := range places {
		best := slices.MaxFunc(paths, byWorth)
		extended := []*path{{nccl.DefaultSetting, best.worth, best}}
		for _, c := range p.candidates[1:] {
			worth, usable := s.worth(p, c.Setting)
			if !usable {
				continue
			}
			next := &path{c.Setting, best.worth - switchPrice, best}
			own := slices.IndexFunc(paths, func(before *path) bool { return before.setting == c.Setting })
			if own >= 0 && paths[own].worth >= next.worth {
				next = &path{c.Setting, paths[own].worth, paths[own]}
			}
			next.worth += worth
			extended = append(extended, next)
		}
		paths = slices.Concat(extended, s.extendUntried(p, paths))
	}
	chosen := make([]nccl.Setting, len(places))
	last := slices.MaxFunc(paths, byWorth)
	for i := range slices.Backward(chosen) {
		chosen[i] = last.setting
		last = last.previous
	}
	return chosen
}

// extendUntried extends the paths whose settings were not tried at a size between those
// of the ladder, or a rule would break there. Each is taken to be a little behind
// the leader, until validation has timed it.
func (s *search) extendUntried(p *place, paths []*path) (extended []*path) {
	const behind = 0.02
	if p.isOnLadder() || len(p.ranking()) == 0 {
		return nil
	}
	leader, usable := s.worth(p, p.ranking()[0].Setting)
	for _, before := range paths {
		if usable && p.find(before.setting) == nil {
			extended = append(extended, &path{before.setting, before.worth + leader - p.weight*behind, before})
		}
	}
	return extended
}

// worth is a setting's advantage above the least worth having. A lead from few
// timings is likely to be luck, since it is the best of many, so it is discounted.
func (s *search) worth(p *place, setting nccl.Setting) (worth float64, usable bool) {
	const discountStdErrs = 0.5
	c := p.estimate(setting)
	if c == nil || c == p.baseline() || c.advantage+closeStdErrs*c.stdErr < 0 {
		return 0, false
	}
	handicap := optimize.Handicap(c.ran) - optimize.Handicap(nccl.DefaultSetting)
	return p.weight * (c.advantage - discountStdErrs*c.stdErr - handicap - s.Options.LeastAdvantage()/2), true
}
