package factorial

import (
	"math"
	"math/rand/v2"
)

// A designer judges the points that could be run next.
type designer struct {
	*Space
	model *Model
	// met counts the runs that have made each two choices, or with the same choice twice, each one.
	met [][]int
	// first has the index there of each factor's level 0.
	first []int
}

// Next is the point to run after some others. The design is a covering array, built one run at a
// time: it first runs the pairs of levels that have been run least, so that two factors that help only
// together are seen, and none is confounded with another. Once a model, which may be nil, has found
// effects, the point also tells apart the terms that could explain them. It is found by coordinate exchange.
func (s *Space) Next(done []Point, model *Model, random *rand.Rand) Point {
	const starts = 6
	d := newDesigner(s, model, done)
	best := s.Origin()
	highest := math.Inf(-1)
	for range starts {
		if p, merit := d.improve(d.draw(random), random); merit > highest {
			best = p
			highest = merit
		}
	}
	return best
}

func newDesigner(s *Space, model *Model, done []Point) designer {
	d := designer{Space: s, model: model}
	choices := 0
	for _, f := range s.Factors {
		d.first = append(d.first, choices)
		choices += f.Levels + 1
	}
	for range choices {
		d.met = append(d.met, make([]int, choices))
	}
	for _, p := range done {
		eachPair(p, func(a, b Choice) { *d.count(a, b)++ })
	}
	return d
}

func (d designer) count(a, b Choice) *int {
	return &d.met[d.first[a.Factor]+a.Level][d.first[b.Factor]+b.Level]
}

func eachPair(p Point, visit func(a, b Choice)) {
	for a := range p {
		for b := a; b < len(p); b++ {
			visit(Choice{a, p[a]}, Choice{b, p[b]})
		}
	}
}

// draw gives each factor a random level that goes with those before it.
func (d designer) draw(random *rand.Rand) Point {
	p := d.Origin()
	for _, factor := range random.Perm(len(p)) {
		next := d.Complete(p.With(Choice{factor, random.IntN(d.Factors[factor].Levels + 1)}))
		if d.Allows(next) {
			p = next
		}
	}
	return p
}

// improve changes one factor at a time, for as long as that helps.
func (d designer) improve(p Point, random *rand.Rand) (_ Point, highest float64) {
	highest = d.merit(p)
	for improved := true; improved; {
		improved = false
		for _, factor := range random.Perm(len(p)) {
			for level := range d.Factors[factor].Levels + 1 {
				next := d.Complete(p.With(Choice{factor, level}))
				if merit := d.merit(next); merit > highest && d.Allows(next) {
					p = next
					highest = merit
					improved = true
				}
			}
		}
	}
	return p, highest
}

// merit is the mean novelty of a point's pairs of levels, and more for each effect that may or may not be there.
func (d designer) merit(p Point) float64 {
	const unchangedWeight = 0.5
	const doubtWeight = 0.1
	novelty := 0.0
	pairs := 0.0
	eachPair(p, func(a, b Choice) {
		weight := 1.0
		if a.Level == 0 || b.Level == 0 {
			weight = unchangedWeight
		}
		met := float64(*d.count(a, b))
		novelty += weight / ((1 + met) * (1 + met))
		pairs++
	})
	merit := novelty / pairs
	if d.model != nil {
		for _, t := range d.model.terms {
			chance := t.chanceAt(p)
			merit += doubtWeight * chance * (1 - chance)
		}
	}
	return merit
}
