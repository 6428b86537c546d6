package factorial

import (
	"math"
)

// Best is the allowed point with the highest worth, less a price for each factor that it
// changes. It climbs from the origin, changing one or two active factors at a step, so it
// also finds two that help only together.
func (m *Model) Best(worth func(Prediction) float64, price float64) Point {
	moves := m.moves()
	best := m.space.Origin()
	highest := worth(m.Predict(best))
	for improved := true; improved; {
		improved = false
		from := best
		for _, move := range moves {
			p := m.space.Complete(m.withoutInactive(from).With(move...))
			value := math.Inf(-1)
			if m.space.Allows(p) {
				value = worth(m.Predict(p)) - price*float64(len(p.Choices()))
			}
			if value > highest {
				best = p
				highest = value
				improved = true
			}
		}
	}
	return best
}

// withoutInactive drops the factors that a point changes only because another needs them.
func (m *Model) withoutInactive(p Point) Point {
	kept := m.space.Origin()
	for _, factor := range factorsOf(m.terms) {
		kept[factor] = p[factor]
	}
	return kept
}

func (m *Model) moves() (moves [][]Choice) {
	var choices []Choice
	for _, factor := range factorsOf(m.terms) {
		for level := 0; level <= m.space.Factors[factor].Levels; level++ {
			choices = append(choices, Choice{factor, level})
		}
	}
	for i, a := range choices {
		moves = append(moves, []Choice{a})
		for _, b := range choices[i+1:] {
			if a.Factor != b.Factor {
				moves = append(moves, []Choice{a, b})
			}
		}
	}
	return moves
}
