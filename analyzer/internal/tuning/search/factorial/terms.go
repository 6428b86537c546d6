package factorial

import (
	"slices"

	"github.com/nccltune/nccltune/internal/lists"
)

// A condition holds where a factor's level is in a range.
type condition struct{ factor, least, most int }

// A term is a main effect, with one condition, or an interaction, with two.
type term struct {
	conditions []condition
	// runs are those that meet the conditions.
	runs []int
	// aliases are the terms that the same runs meet, itself included. Only a chosen term has them.
	aliases []alias
}

// An alias is a term, and the probability that it is the true one.
type alias struct {
	*term
	chance float64
}

func newTerm(points []Point, conditions ...condition) *term {
	t := &term{conditions: conditions}
	for i, p := range points {
		if t.holdsAt(p) {
			t.runs = append(t.runs, i)
		}
	}
	return t
}

func (t *term) holdsAt(p Point) bool {
	for _, c := range t.conditions {
		if p[c.factor] < c.least || p[c.factor] > c.most {
			return false
		}
	}
	return true
}

// chanceAt is the probability that a chosen term's effect is there at a point.
func (t *term) chanceAt(p Point) (chance float64) {
	for _, a := range t.aliases {
		if a.holdsAt(p) {
			chance += a.chance
		}
	}
	return chance
}

// column is 1 for each of so many runs that meets the term, and 0 for the others.
func (t *term) column(runs int) []float64 {
	column := make([]float64, runs)
	for _, i := range t.runs {
		column[i] = 1
	}
	return column
}

// possibleTerms lists the main effects and the interactions that some run has met.
func possibleTerms(factors []Factor, points []Point) (all []*term) {
	add := func(conditions ...condition) {
		if t := newTerm(points, conditions...); len(t.runs) > 0 {
			all = append(all, t)
		}
	}
	for factor, f := range factors {
		for least := 1; least <= f.Levels && !f.Follower; least++ {
			for most := f.Levels; most >= least; most-- {
				add(condition{factor, least, most})
			}
		}
	}
	mains := slices.Clone(all)
	for i, a := range mains {
		for _, b := range mains[i+1:] {
			if a.conditions[0].factor != b.conditions[0].factor {
				add(a.conditions[0], b.conditions[0])
			}
		}
	}
	return all
}

// factorsOf lists those of some terms, in order.
func factorsOf(terms []*term) (factors []int) {
	for _, t := range terms {
		for _, c := range t.conditions {
			factors = append(factors, c.factor)
		}
	}
	return lists.Distinct(factors)
}
