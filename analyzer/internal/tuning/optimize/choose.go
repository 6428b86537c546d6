package optimize

import (
	"cmp"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/internal/nccl"
)

const (
	// leastTie is the difference below which two settings tie, however exact the runs.
	leastTie = 0.005
	// channelPrice is what each doubling of channels must earn, since every
	// channel takes an SM from the job.
	channelPrice = 0.002
)

// Handicap is added to the logarithm of a cost. It breaks ties in favour of
// fewer channels, and of pairs that NCCL always offers.
func Handicap(s nccl.Setting) float64 {
	handicap := channelPrice * math.Log2(float64(cmp.Or(s.Channels, nccl.MaxChannels)))
	if s.MayBeWithheld() {
		handicap += channelPrice
	}
	return handicap
}

// eligibleCost is a candidate's cost at a size where a rule may use it: where
// it wins, or between two sizes where it does.
func (g *Group) eligibleCost(c *curves.Curve, i int) (cost float64, ok bool) {
	low, high, ok := c.Bracket(i)
	if !ok || !g.wins[c][low] || !g.wins[c][high] {
		return 0, false
	}
	return g.CostAt(c, g.Sizes[i])
}

// switchPrice is what a change of setting before size i must earn: about the
// error of one comparison.
func (g *Group) switchPrice(candidates []*curves.Curve, i int) float64 {
	runs := 1
	for _, c := range candidates {
		if g.wins[c][i] {
			runs = max(runs, c.Points[i].Runs)
		}
	}
	return max(leastTie, g.Info[i].Deviation/math.Sqrt(float64(runs)))
}

// A path is a choice for one size, and for all those before it.
type path struct {
	curve    *curves.Curve
	total    float64
	previous *path
}

func cheapest(paths []*path) *path {
	return slices.MinFunc(paths, func(a, b *path) int { return cmp.Compare(a.total, b.total) })
}

// chooseBySize picks a candidate, or nil, for each size. The Viterbi algorithm
// finds the sequence with the least total cost, with a price for each change.
func (g *Group) chooseBySize(candidates []*curves.Curve) []*curves.Curve {
	paths := []*path{{}}
	for i := range g.Sizes {
		best := cheapest(paths)
		price := g.switchPrice(candidates, i)
		var extended []*path
		for _, c := range candidates {
			cost, ok := g.eligibleCost(c, i)
			if !ok {
				continue
			}
			next := &path{c, best.total + price, best}
			own := slices.IndexFunc(paths, func(p *path) bool { return p.curve == c })
			if own >= 0 && paths[own].total <= next.total {
				next = &path{c, paths[own].total, paths[own]}
			}
			next.total += g.weights[i] * (cost + Handicap(c.Setting))
			extended = append(extended, next)
		}
		paths = extended
		if len(paths) == 0 {
			paths = []*path{{previous: best}}
		}
	}
	chosen := make([]*curves.Curve, len(g.Sizes))
	last := cheapest(paths)
	for i := range slices.Backward(chosen) {
		chosen[i] = last.curve
		last = last.previous
	}
	return chosen
}

// chooseForRange picks one candidate, or nil, for all the sizes from from to to:
// the one measured at the most of them, and then the one with the least regret.
// Regret is a ratio at each size, so that large sizes do not drown small ones.
func (g *Group) chooseForRange(candidates []*curves.Curve, from, to int) (best *curves.Curve) {
	least := g.options.LeastAdvantage()
	bestSizes := 0
	bestRegret := 0.0
	for _, c := range candidates {
		var weight, regret, advantage float64
		var wins, loses bool
		sizes := 0
		for i := from; i < to; i++ {
			point := &c.Points[i]
			if !point.Compared && !g.wins[c][i] {
				continue
			}
			sizes++
			weight += g.weights[i]
			regret += g.weights[i] * (point.Cost - fastest(g.All(), i).Points[i].Cost + Handicap(c.Setting))
			advantage += g.weights[i] * point.Advantage
			wins = wins || g.wins[c][i]
			loses = loses || point.Compared && -point.Advantage > max(least, point.Margin(alpha))
		}
		if !wins || loses || g.Default != nil && advantage/weight <= least {
			continue
		}
		regret /= weight
		if sizes > bestSizes || sizes == bestSizes && regret < bestRegret {
			best = c
			bestSizes = sizes
			bestRegret = regret
		}
	}
	return best
}

// fastest is nil if none of the curves was measured at size i.
func fastest(all []*curves.Curve, i int) (best *curves.Curve) {
	for _, c := range all {
		if c.Points[i].Measured() && (best == nil || c.Points[i].Cost < best.Points[i].Cost) {
			best = c
		}
	}
	return best
}
