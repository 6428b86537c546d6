package tuning

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// estimate brings the arms' costs up to date.
func (b *board) estimate() {
	type key struct {
		place
		nccl.Setting
	}
	points := map[key]optimize.Point{}
	for _, g := range b.optimize().Groups {
		for _, c := range g.Curves {
			for _, p := range c.Points {
				points[key{place{g.Shape, p.Bytes}, c.Setting}] = p
			}
		}
	}
	for _, sl := range b.slots {
		for _, a := range sl.arms {
			p := points[key{sl.place, a.Setting}]
			if a.cost, a.err, a.runs = math.Log(p.Cost), p.Error, p.Runs; a != sl.arms[0] {
				a.cost += optimize.Handicap(a.Setting) - optimize.Handicap(nccl.DefaultSetting)
			}
		}
	}
}

// round gives each slot's chosen arms one launch each. Timed, their order is
// drawn anew for every slot, so that a slow launch favours none.
func (b *board) round(until float64, phase string, observed bool, choose func(*slot) []*arm) error {
	queues := map[*slot][]*arm{}
	for _, sl := range b.slots {
		b.retireBanned(sl)
		queue := choose(sl)
		if queues[sl] = queue; !observed {
			b.random.Shuffle(len(queue), func(i, j int) { queue[i], queue[j] = queue[j], queue[i] })
		}
	}
	for b.room(until) > 0 {
		a := assignment{}
		for _, sl := range b.slots {
			if queue := slices.DeleteFunc(queues[sl], func(a *arm) bool { return a.out }); len(queue) > 0 {
				a[sl], queues[sl] = queue[0], queue[1:]
			} else {
				queues[sl] = nil
			}
		}
		if len(a) == 0 {
			break
		}
		if err := b.try(a, phase, observed); err != nil {
			return err
		}
	}
	b.estimate()
	return nil
}

func (sl *slot) where(keep func(*arm) bool) []*arm {
	return slices.DeleteFunc(slices.Clone(sl.arms), func(a *arm) bool { return a.out || !keep(a) })
}

// introduce confirms the new arms, and then times each once.
func (b *board) introduce(until float64, phase string) error {
	for range 2 { // the second time for those that shared a launch with one that failed
		if err := b.round(until, "confirming "+phase, true, func(sl *slot) []*arm { return sl.where(func(a *arm) bool { return !a.confirmed }) }); err != nil {
			return err
		}
	}
	return b.round(until, "timing "+phase, false, func(sl *slot) []*arm { return sl.where(func(a *arm) bool { return a.confirmed && a.runs == 0 }) })
}

// ranked lists the measured arms, the fastest first.
func (sl *slot) ranked() []*arm {
	arms := sl.where(func(a *arm) bool { return a.runs > 0 })
	slices.SortStableFunc(arms, func(a, b *arm) int { return cmp.Compare(a.cost, b.cost) })
	return arms
}

// near lists the best few arms that are within some standard errors and a margin of the best.
func (sl *slot) near(stdErrs, margin float64, most int) []*arm {
	arms := sl.ranked()
	if len(arms) == 0 {
		return nil
	}
	best := arms[0]
	arms = slices.DeleteFunc(arms, func(a *arm) bool { return a != best && a.cost-best.cost > stdErrs*math.Hypot(a.err, best.err)+margin })
	return arms[:min(len(arms), most)]
}

// pairs tries every offered pair once, and again unless it clearly lost.
func (b *board) pairs(until, atLatest float64) error {
	for _, sl := range b.slots {
		for _, p := range sl.offered {
			if p != sl.arms[0].ran.Pair {
				sl.add(nccl.Setting{Pair: p}, nil)
			}
		}
	}
	if err := b.introduce(atLatest, "the pairs"); err != nil {
		return err
	}
	return b.round(until, "timing the pairs", false, func(sl *slot) []*arm { return sl.near(doubtful, channelHeadroom/2, 3) })
}

// channels halves the count of each promising pair for as long as that does no
// clear harm. It also tries the most that any size got, which NCCL allows up to 2.30.
func (b *board) channels(until float64) error {
	const launchesForAStep = 4
	most := 0
	for _, sl := range b.slots {
		most = max(most, sl.arms[0].ran.Channels)
	}
	for b.room(until) >= launchesForAStep {
		added := false
		for _, sl := range b.slots {
			before := len(sl.arms)
			sl.expand(most)
			added = added || len(sl.arms) > before
		}
		if !added {
			break
		}
		if err := b.introduce(until, "channel counts"); err != nil {
			return err
		}
	}
	return nil
}

func (sl *slot) expand(most int) {
	const width = 3
	promising := sl.near(1, channelHeadroom, len(sl.arms))
	expanded := 0
	for _, a := range promising {
		harmed := a.parent != nil && (a.cost-a.parent.cost > doubtful*math.Hypot(a.err, a.parent.err) || a.Channels > a.parent.ran.Channels)
		if a.expanded || harmed || expanded == width || !a.ran.Exact() || rules.Uncapped(a.ran.Algorithm, sl.Nodes > 1) {
			continue
		}
		a.expanded = true
		own := cmp.Or(a.ran.Channels, nccl.MaxChannels/2) // NCCL before 2.24 does not say
		if own > 1 {
			sl.add(nccl.Setting{Pair: a.ran.Pair, Channels: 1 << (bits.Len(uint(own-1)) - 1)}, a)
			expanded++
		}
		if a == promising[0] && a.parent == nil && own > 1 && own < most {
			sl.add(nccl.Setting{Pair: a.ran.Pair, Channels: most}, a)
		}
	}
}

// finals spends the launches where they could still change the answer.
func (b *board) finals(until float64, phase string) error {
	for b.room(until) > 0 {
		a := assignment{}
		for _, sl := range b.slots {
			if open := sl.open(-math.Log1p(-b.options.MinGain)); len(open) > 0 {
				b.random.Shuffle(len(open), func(i, j int) { open[i], open[j] = open[j], open[i] })
				a[sl] = slices.MinFunc(open, func(a, b *arm) int { return cmp.Compare(a.runs, b.runs) })
			}
		}
		if len(a) == 0 {
			break
		}
		if err := b.try(a, phase, false); err != nil {
			return err
		}
		b.estimate()
	}
	return nil
}

// open lists the arms whose cost is still worth knowing better.
func (sl *slot) open(leastAdvantage float64) []*arm {
	base := sl.arms[0]
	// Only those that could be a rule count.
	rivals := slices.DeleteFunc(sl.near(doubtful, -negligible, 4), func(a *arm) bool {
		return a == base || base.cost-a.cost+doubtful*math.Hypot(a.err, base.err) < leastAdvantage
	})
	if base.runs == 0 {
		return []*arm{base}
	} else if len(rivals) == 0 {
		return nil
	}
	best := rivals[0]
	unproven := base.cost-best.cost < decisive*math.Hypot(best.err, base.err)
	if len(rivals) == 1 && !unproven && best.runs >= leastRuns {
		rivals = nil
	}
	if unproven || base.runs < leastRuns {
		rivals = append(rivals, base)
	}
	return rivals
}

// refine measures halfway between neighbouring sizes that got different answers.
func (b *board) refine(until float64) error {
	const leastLaunches = 12
	between, ok := b.target.between()
	if !ok || !b.Plan.Refine || b.room(until) < leastLaunches {
		return nil
	}
	found := b.optimize().Rules()
	answer := func(sl *slot) nccl.Setting {
		if i := slices.IndexFunc(found, func(r rules.Rule) bool { return r.Bytes.Contains(sl.bytes) }); i >= 0 {
			return found[i].Setting
		}
		return nccl.DefaultSetting
	}
	if !slices.ContainsFunc(b.slots, func(sl *slot) bool { return answer(sl) != answer(b.slots[0]) }) {
		return nil
	}
	fine, err := b.probe(between, "probing the crossovers")
	if err != nil {
		return err
	}
	fine.slots = slices.DeleteFunc(fine.slots, func(sl *slot) bool {
		i, same := slices.BinarySearchFunc(b.slots, sl.bytes, func(s *slot, bytes uint64) int { return cmp.Compare(s.bytes, bytes) })
		if same || i == 0 || i == len(b.slots) {
			return true
		}
		sl.add(answer(b.slots[i-1]), nil)
		sl.add(answer(b.slots[i]), nil)
		return answer(b.slots[i-1]) == answer(b.slots[i])
	})
	if err := fine.introduce(until, "the crossovers"); err != nil {
		return err
	}
	return fine.finals(until, "refining the crossovers")
}
