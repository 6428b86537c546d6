package variables

import (
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
)

// This file weighs the calls that a gauge times.

// findCalls learns from the first round what a gauge times.
func (g *gauge) findCalls(outcomes []runner.Outcome, workload []optimize.Use) {
	var micros []float64
	for i, outcome := range outcomes {
		times := logTimes(outcome)
		for _, t := range outcome.Timings {
			if log, isNew := times[t.Place]; isNew {
				g.calls = append(g.calls, Call{Place: t.Place, trial: i})
				micros = append(micros, math.Exp(log))
				delete(times, t.Place)
			}
		}
		if slices.ContainsFunc(outcome.Seen, isUntimedSend) {
			g.hasUntimedSends = true
		}
		if !g.isJob() && slices.ContainsFunc(outcome.Timings, isChecked) {
			g.checksResults = true
		}
	}
	if g.isJob() {
		workload = usesOf(outcomes[0].Seen)
	}
	g.shareOut(workload, micros)
}

func isUntimedSend(seen measure.Observation) bool {
	return isSends(seen.Collective) && seen.Micros == 0
}

func isChecked(t runner.Timing) bool { return t.Wrong != measure.Unchecked }

// shareOut gives each call its share of a workload's time, or else an equal one. micros has the time of each.
func (g *gauge) shareOut(workload []optimize.Use, micros []float64) {
	total := 0.0
	for _, use := range workload {
		nearest := g.nearestCalls(use)
		for _, i := range nearest {
			time := use.Calls * micros[i] / float64(len(nearest))
			g.calls[i].Share += time
			total += time
		}
	}
	g.byTime = total > 0
	for i := range g.calls {
		if g.byTime {
			g.calls[i].Share /= total
		} else {
			g.calls[i].Share = 1 / float64(len(g.calls))
		}
	}
}

func usesOf(observations []measure.Observation) (all []optimize.Use) {
	for _, seen := range observations {
		if seen.Micros > 0 {
			all = append(all, optimize.Use{
				Collective: seen.Collective, Nodes: seen.Nodes, Ranks: seen.Ranks, Bytes: seen.Bytes, Calls: float64(seen.Calls),
			})
		}
	}
	return all
}

// nearestCalls finds the calls that stand for a size of the workload: one of each collective that may be it.
func (g *gauge) nearestCalls(use optimize.Use) (nearest []int) {
	const furthest = 4 // times larger or smaller
	collectives := []nccl.Collective{use.Collective}
	if !g.isJob() {
		collectives = runner.BenchmarksFor(use.Collective, use.Ranks)
	}
	hasShape := g.closestShape(use)
	for _, collective := range collectives {
		best := -1
		least := math.Log(furthest)
		for i, c := range g.calls {
			distance := math.Abs(math.Log(float64(c.Bytes) / float64(use.Bytes)))
			if c.Collective == collective && hasShape(c) && distance < least {
				best = i
				least = distance
			}
		}
		if best >= 0 {
			nearest = append(nearest, best)
		}
	}
	return nearest
}

// closestShape picks out the calls with a use's nodes and ranks, or failing that its ranks, or else all.
func (g *gauge) closestShape(use optimize.Use) func(Call) bool {
	hasRanks := func(c Call) bool { return c.Ranks == use.Ranks }
	hasBoth := func(c Call) bool { return hasRanks(c) && c.Nodes == use.Nodes }
	switch {
	case slices.ContainsFunc(g.calls, hasBoth):
		return hasBoth
	case slices.ContainsFunc(g.calls, hasRanks):
		return hasRanks
	}
	return func(Call) bool { return true }
}

// cost is the change in the logarithm of what is judged, given the changes in a reading.
func (g *gauge) cost(changes []float64) (cost float64) {
	if g.byMetric {
		return changes[len(g.calls)]
	}
	for i, c := range g.calls {
		if g.byTime {
			cost += c.Share * math.Exp(changes[i])
		} else {
			cost += c.Share * changes[i]
		}
	}
	if g.byTime {
		return math.Log(cost)
	}
	return cost
}

// matters reports whether a call must not get slower. Where the job's figure judges, it alone does.
func (g *gauge) matters(c Call) bool {
	const leastShare = 0.01
	return !g.byMetric && (!g.byTime || c.Share >= leastShare)
}
