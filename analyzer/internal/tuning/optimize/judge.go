package optimize

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

const (
	// removalAlpha is the probability that noise alone takes an older rule away.
	removalAlpha = 0.01
	// ChannelHeadroom is how far behind a pair may be, in logarithms, and still win with other channels.
	ChannelHeadroom = 0.3
)

// A finding is about some sizes of an older rule.
type finding struct {
	sizes rules.Range
	why   string
}

// Refutes reports whether a gain is evidence against a rule: it is not worth
// having, and its interval leaves out the gain that the rule was made for. A rule
// that states none is taken to claim a large one.
func (g *Gain) Refutes(r rules.Rule, minGain float64) bool {
	claimed := cmp.Or(max(r.Evidence.Gain, 0), LargeGain)
	return g.Value <= minGain && g.High < max(claimed, minGain)
}

// judge divides some sizes of an older rule, which no new rule has taken, into
// those with evidence against it and those that were measured and have none.
func (g *Group) judge(old rules.Rule, sizes rules.Range) (against, kept []finding) {
	all := g.refutedInValidation(old)
	if !g.Unsettled {
		all = append(all, g.refutedByCurves(old, sizes)...)
		all = append(all, g.outdatedByHardware(old)...)
	}
	left := []rules.Range{sizes}
	for _, f := range all {
		for _, r := range left {
			if r.Overlaps(f.sizes) {
				against = append(against, finding{r.Intersect(f.sizes), f.why})
			}
		}
		left = rules.Without(left, f.sizes)
	}
	for _, r := range left {
		from, to := g.indexes(r)
		wasCut := r != sizes || r != old.Bytes && g.Over(r).CoversShape(old.Conditions)
		switch {
		case from == to && wasCut && g.isRemnant(r):
			against = append(against, finding{r, "it only reached here from sizes that were measured again"})
		case g.Unsettled || !slices.ContainsFunc(g.Info[from:to], wasTried):
		case len(g.showings(old.Setting, from, to)) == 0:
			kept = append(kept, finding{r, "its setting was not compared with the default"})
		default:
			kept = append(kept, finding{r, "the runs cannot tell whether it still gains"})
		}
	}
	return against, kept
}

func wasTried(info curves.SizeInfo) bool { return info.Tried }

// isRemnant reports whether some unmeasured sizes lie between two measured ones,
// or are no further from one than a rule would reach.
func (g *Group) isRemnant(r rules.Range) bool {
	if g.Unsettled || g.IsTooNoisy() {
		return false
	}
	next, _ := g.indexes(r)
	if next > 0 && next < len(g.Sizes) && g.Bridges(next-1, next) {
		return true
	}
	for _, size := range g.Sizes[max(next-1, 0):min(next+1, len(g.Sizes))] {
		holdsBoth := func(fixed rules.Range) bool { return fixed.Contains(size) && fixed.Covers(r) }
		if g.extend(rules.Range{Min: size, Max: size}).Covers(r) || slices.ContainsFunc(g.options.Ranges, holdsBoth) {
			return true
		}
	}
	return false
}

// refutedInValidation finds where the same setting was a new rule too, and was dropped.
func (g *Group) refutedInValidation(old rules.Rule) (all []finding) {
	for _, d := range g.Dropped {
		if d.Rule.Setting == old.Setting && (d.Unproven == nil || g.isRefuted(old, d.Unproven)) {
			all = append(all, finding{d.Rule.Bytes, d.Why})
		}
	}
	return all
}

// isRefuted takes nothing but a clear loss from runs that are too noisy.
func (g *Group) isRefuted(old rules.Rule, gain *Gain) bool {
	return gain.Refutes(old, g.options.MinGain) && (gain.High < 0 || !g.IsTooNoisy())
}

// refutedByCurves judges the sizes together, since a rule's gain is their mean.
// If that does not refute it, it still loses the sizes that it clearly slows.
func (g *Group) refutedByCurves(old rules.Rule, sizes rules.Range) []finding {
	from, to := g.indexes(sizes)
	if from == to && from > 0 && to < len(g.Sizes) && g.Bridges(from-1, to) {
		from--
		to++
	}
	showings := g.showings(old.Setting, from, to)
	if len(showings) == 0 {
		return nil
	}
	together := g.pool(showings, removalAlpha)
	why := fmt.Sprintf("it now gains %.1f%%", 100*together.Value)
	if slices.ContainsFunc(showings, func(s showing) bool { return s.isStandIn }) {
		why = "nothing that was measured with its pair gains here"
	} else if together.Value < 0 {
		why = "it now " + DescribeLoss(together.Value)
	}
	if !g.isRefuted(old, together) {
		why = "it is now clearly slower than the default"
		each := stats.Bonferroni(removalAlpha, len(showings))
		showings = slices.DeleteFunc(showings, func(s showing) bool { return g.pool([]showing{s}, each).High >= 0 })
	}
	var refuted []int
	for _, s := range showings {
		refuted = append(refuted, s.index)
	}
	isShown := func(i int) bool { return len(g.showings(old.Setting, i, i+1)) > 0 }
	return g.stretches(refuted, isShown, why)
}

// outdatedByHardware is for a rule whose evidence is of another GPU model, and
// so says nothing for it here. It loses the sizes that have an answer on this one.
func (g *Group) outdatedByHardware(old rules.Rule) []finding {
	then := rules.GPUModels{}.With(old.Evidence.Hardware)
	now := rules.GPUModels{}.With(g.Origin.Hardware)
	if len(then) == 0 || len(now) == 0 || slices.ContainsFunc(now, then.Has) || g.IsTooNoisy() {
		return nil
	}
	isAnswered := func(i int) bool { return g.Info[i].Tried && g.hasAnswer(i) }
	var answered []int
	for i := range g.Sizes {
		if isAnswered(i) {
			answered = append(answered, i)
		}
	}
	why := fmt.Sprintf("it is from %s, and these sizes are now measured on %s", old.Evidence.Hardware, g.Origin.Hardware)
	return g.stretches(answered, isAnswered, why)
}

// stretches joins the sizes that some measured ones speak for: each up to the next that is known.
func (g *Group) stretches(indexes []int, isKnown func(int) bool, why string) (all []finding) {
	for _, i := range indexes {
		r := rules.Range{Min: g.Sizes[i], Max: g.Sizes[i]}
		for j := i - 1; j >= 0 && g.Bridges(j, i); j-- {
			if isKnown(j) {
				r.Min = g.Sizes[j] + 1
				break
			}
		}
		for j := i + 1; j < len(g.Sizes) && g.Bridges(i, j); j++ {
			if isKnown(j) {
				r.Max = g.Sizes[j] - 1
				break
			}
		}
		if last := len(all) - 1; last >= 0 && all[last].sizes.Max+1 >= r.Min {
			all[last].sizes.Max = r.Max
		} else {
			all = append(all, finding{r, why})
		}
	}
	return all
}

// A showing is how a setting did against the default at one size.
type showing struct {
	index     int
	advantage float64
	point     *curves.Point // nil where the setting is NCCL's own choice
	// isStandIn says that the point is of another setting with the same pair.
	isStandIn bool
}

func (g *Group) pool(showings []showing, alpha float64) *Gain {
	var pooled pool
	for _, s := range showings {
		switch {
		case s.point == nil:
			pooled.add(0, 0, 1)
		case s.point.Provisional:
			pooled.add(s.advantage, s.point.Margin(alpha), 1)
		default:
			pooled.add(s.advantage, s.point.Margin(alpha), g.Info[s.index].Correlation)
		}
	}
	return pooled.gain()
}

func (g *Group) showings(s nccl.Setting, from, to int) (all []showing) {
	for i := from; i < to; i++ {
		if one, ok := g.showing(s, i); ok {
			all = append(all, one)
		}
	}
	return all
}

// showing gives a setting that was not itself measured the benefit of the doubt:
// the best of those with a pair that it can select, and more if no channel count was tried.
func (g *Group) showing(s nccl.Setting, i int) (_ showing, ok bool) {
	own := g.Info[i].DefaultRan
	if c := g.Curve(s); c != nil && c.Points[i].Compared {
		return showing{index: i, advantage: c.Points[i].Advantage, point: &c.Points[i]}, true
	}
	if own.Exact() && s.Channels == 0 && s.Covers(own) {
		return showing{index: i}, true
	}
	if s.Pair == nccl.DefaultPair && !own.Exact() {
		return showing{}, false
	}
	if s.Pair == nccl.DefaultPair {
		s.Pair = own
	}
	var best *curves.Point
	triedChannels := false
	for _, c := range g.Candidates {
		if point := &c.Points[i]; point.Compared && s.Covers(c.Pair) {
			triedChannels = triedChannels || c.Channels > 0
			if best == nil || point.Advantage > best.Advantage {
				best = point
			}
		}
	}
	if best == nil {
		return showing{}, false
	}
	standIn := showing{index: i, advantage: best.Advantage, point: best, isStandIn: true}
	if s.Channels > 0 && !triedChannels { // its interval then reaches as far as other channels could
		standIn.advantage += max(ChannelHeadroom-best.Margin(removalAlpha), 0)
	}
	return standIn, true
}

// TimesSlower is the ratio of times for a loss that is too large to be read as a percentage.
func TimesSlower(gain float64) (ratio float64, isLarge bool) { return 1 - gain, gain <= -1 }

// DescribeLoss reads "takes 12.0% more time", or "runs 2.5 times slower".
func DescribeLoss(gain float64) string {
	if ratio, isLarge := TimesSlower(gain); isLarge {
		return fmt.Sprintf("runs %.1f times slower", ratio)
	}
	return fmt.Sprintf("takes %.1f%% more time", -100*gain)
}
