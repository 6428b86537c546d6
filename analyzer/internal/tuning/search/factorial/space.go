// Package factorial plans and reads experiments that change many factors at
// once, where each run is costly and few factors matter. It knows nothing of NCCL.
//
// Stepwise regression finds the factors and pairs of factors that matter (stepwise.go),
// and a Model predicts from them (model.go) which point is best (best.go). Each next
// run keeps the design even, and settles what the model is unsure of (design.go).
package factorial

import (
	"slices"
)

// A Point has a level for each factor. Level 0 leaves the factor unchanged.
type Point []int

// A Choice is one factor at one level.
type Choice struct{ Factor, Level int }

// Choices lists what a point changes.
func (p Point) Choices() (all []Choice) {
	for factor, level := range p {
		if level > 0 {
			all = append(all, Choice{factor, level})
		}
	}
	return all
}

// Has reports whether a point makes all of some choices.
func (p Point) Has(choices ...Choice) bool {
	return !slices.ContainsFunc(choices, func(c Choice) bool { return p[c.Factor] != c.Level })
}

// With is a copy that makes some more choices.
func (p Point) With(choices ...Choice) Point {
	p = slices.Clone(p)
	for _, c := range choices {
		p[c.Factor] = c.Level
	}
	return p
}

// A Factor has the levels from 1 to Levels besides 0, and neighbouring levels tend to act alike.
type Factor struct {
	Levels int
	// Follower says that it changes only where another factor needs it to.
	Follower bool
}

// A Space is the points that may be run.
type Space struct {
	Factors []Factor
	// Needs gives, for a choice, the least level that another factor must have for it to work.
	Needs map[Choice]Choice

	excluded [][]Choice
}

// Origin is the point that changes nothing.
func (s *Space) Origin() Point { return make(Point, len(s.Factors)) }

// Exclude rules out every point that makes all of some choices.
func (s *Space) Exclude(choices ...Choice) { s.excluded = append(s.excluded, choices) }

// Allows reports whether nothing has ruled a point out.
func (s *Space) Allows(p Point) bool {
	return !slices.ContainsFunc(s.excluded, func(choices []Choice) bool { return p.Has(choices...) })
}

// Complete is a copy of a point with all that its choices need, and no follower that none needs.
func (s *Space) Complete(p Point) Point {
	p = slices.Clone(p)
	for factor := range p {
		if s.Factors[factor].Follower {
			p[factor] = 0
		}
	}
	for _, c := range p.Choices() {
		if need, found := s.Needs[c]; found {
			p[need.Factor] = max(p[need.Factor], need.Level)
		}
	}
	return p
}

// OpenLevels lists the levels above 0 that a factor can still be given.
func (s *Space) OpenLevels(factor int) (levels []int) {
	for level := 1; level <= s.Factors[factor].Levels && !s.Factors[factor].Follower; level++ {
		if s.Allows(s.Complete(s.Origin().With(Choice{factor, level}))) {
			levels = append(levels, level)
		}
	}
	return levels
}

// CountOpen is the number of choices that can still be made.
func (s *Space) CountOpen() (n int) {
	for factor := range s.Factors {
		n += len(s.OpenLevels(factor))
	}
	return n
}
