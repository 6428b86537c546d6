package optimize

import (
	"cmp"
	"math"
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
)

const (
	// leastTie is the difference below which two settings tie, however exact the runs.
	leastTie = 0.005
	// channelPrice is what each doubling of channels must earn, since every
	// channel takes an SM from the job.
	channelPrice = 0.002
)

// eligibleCost is a candidate's cost at a size where a rule may use it: where
// it wins, or between two sizes where it does.
func (s *sweep) eligibleCost(c *curve, i int) (cost float64, ok bool) {
	low, high, ok := c.bracket(i)
	if !ok || !c.cells[low].wins || !c.cells[high].wins {
		return 0, false
	}
	return s.costAt(c, s.sizes[i])
}

// Handicap is added to the logarithm of a cost. It breaks ties: in favour of fewer channels, and of pairs that NCCL
// always offers.
func Handicap(s nccl.Setting) float64 {
	h := channelPrice * math.Log2(float64(cmp.Or(s.Channels, nccl.MaxChannels)))
	if s.MayBeWithheld() {
		h += channelPrice
	}
	return h
}

// switchPrice is what a change of setting before size i must earn: about the
// error of one comparison.
func (s *sweep) switchPrice(candidates []*curve, i int) float64 {
	runs := 1
	for _, c := range candidates {
		if c.cells[i].wins {
			runs = max(runs, len(c.cells[i].runs))
		}
	}
	return max(leastTie, s.deviation[i]/math.Sqrt(float64(runs)))
}

// choose picks a candidate, or nil, for each size: the sequence with the least
// total cost, counting a price for each change.
func (s *sweep) choose(candidates []*curve) []*curve {
	type step struct {
		curve    *curve
		total    float64
		previous *step
	}
	byTotal := func(a, b *step) int { return cmp.Compare(a.total, b.total) }
	steps := []*step{{}}
	for i := range s.sizes {
		cheapest, price := slices.MinFunc(steps, byTotal), s.switchPrice(candidates, i)
		var next []*step
		for _, c := range candidates {
			cost, ok := s.eligibleCost(c, i)
			if !ok {
				continue
			}
			from := &step{c, cheapest.total + price, cheapest}
			if j := slices.IndexFunc(steps, func(st *step) bool { return st.curve == c }); j >= 0 && steps[j].total <= from.total {
				from.total, from.previous = steps[j].total, steps[j]
			}
			from.total += s.weights[i] * (cost + Handicap(c.Setting))
			next = append(next, from)
		}
		if steps = next; len(next) == 0 {
			steps = []*step{{previous: cheapest}}
		}
	}
	chosen := make([]*curve, len(s.sizes))
	for i, st := len(chosen)-1, slices.MinFunc(steps, byTotal); i >= 0; i, st = i-1, st.previous {
		chosen[i] = st.curve
	}
	return chosen
}

// chooseFor picks one candidate, or nil, for all the sizes from from to to. It
// is judged by its ratio to the others at each size, so that large sizes do not
// drown small ones, nor the reverse.
func (s *sweep) chooseFor(candidates []*curve, from, to int) (best *curve) {
	lowest := make([]float64, len(s.sizes))
	for i := from; i < to; i++ {
		lowest[i] = math.Inf(1)
		for _, c := range s.curves() {
			if c.cells[i].measured() {
				lowest[i] = min(lowest[i], c.cells[i].cost)
			}
		}
	}
	bestSizes, bestRegret := 0, 0.0
	for _, c := range candidates {
		var (
			sizes                     int
			weight, regret, advantage float64
			wins, loses               bool
		)
		for i := from; i < to; i++ {
			if cell := &c.cells[i]; cell.compared || cell.wins {
				sizes++
				weight += s.weights[i]
				regret += s.weights[i] * (cell.cost - lowest[i] + Handicap(c.Setting))
				advantage += s.weights[i] * cell.advantage
				wins = wins || cell.wins
				loses = loses || cell.compared && -cell.advantage > max(s.leastAdvantage(), cell.margin(risk))
			}
		}
		if !wins || loses || s.baseline != nil && advantage/weight <= s.leastAdvantage() {
			continue
		}
		if regret /= weight; sizes > bestSizes || sizes == bestSizes && regret < bestRegret {
			best, bestSizes, bestRegret = c, sizes, regret
		}
	}
	return best
}
