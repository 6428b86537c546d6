package optimize

import (
	"math"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
)

// alpha is the probability that noise alone gives a shape any rule.
const alpha = 0.025

// findWins marks where each candidate beats the default. With no default, every
// measurement may serve.
func (g *Group) findWins() {
	g.wins = map[*curves.Curve][]bool{}
	comparisons := 0
	for _, c := range g.Candidates {
		g.wins[c] = make([]bool, len(g.Sizes))
		for i := range c.Points {
			g.wins[c][i] = g.Default == nil && c.Points[i].Measured() && !g.isLone(i)
			if c.Points[i].Compared {
				comparisons++
			}
		}
	}
	for _, c := range g.Candidates {
		g.markWins(c, stats.Bonferroni(alpha, comparisons))
	}
}

// markWins looks for stretches of sizes that each pass Student's t at alpha. A
// stretch wins if one of them also passes with a Bonferroni correction over all
// sizes and candidates. The rest need none: a real win has led to them.
func (g *Group) markWins(c *curves.Curve, correctedAlpha float64) {
	var stretch []int
	proven := false
	for i := range c.Points {
		point := &c.Points[i]
		if !point.Compared {
			continue
		}
		if point.Advantage <= g.options.LeastAdvantage() || !(point.Advantage > point.Margin(alpha)) {
			stretch = nil
			proven = false
			continue
		}
		stretch = append(stretch, i)
		proven = proven || g.corroboratedAdvantage(c, i) > point.Margin(correctedAlpha)
		if proven {
			for _, j := range stretch {
				g.wins[c][j] = true
			}
			stretch = nil
		}
	}
}

// corroboratedAdvantage distrusts a single sample of the default, which may be a
// spike: in a sweep of some length, a neighbouring size must share the advantage.
func (g *Group) corroboratedAdvantage(c *curves.Curve, i int) float64 {
	const leastSizes = 6
	if g.Default.Points[i].HasRepeats() || len(g.Sizes) < leastSizes {
		return c.Points[i].Advantage
	}
	shared := math.Inf(-1)
	for _, direction := range []int{-1, 1} {
		for j := i + direction; j >= 0 && j < len(c.Points); j += direction {
			if c.Points[j].Compared {
				shared = max(shared, c.Points[j].Advantage)
				break
			}
		}
	}
	return min(c.Points[i].Advantage, shared)
}

// isLone reports whether recordings show one setting at a size and nothing else.
// That is only the rule that the job ran with, and no evidence for it.
func (g *Group) isLone(i int) bool {
	settings := 0
	for _, c := range g.All() {
		if c.Points[i].Measured() {
			settings++
		}
	}
	return g.FromJob && settings == 1
}
