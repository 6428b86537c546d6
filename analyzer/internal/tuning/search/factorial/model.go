package factorial

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// A Response is one thing that every run measures.
type Response struct {
	// Group numbers, from 0, the responses that are measured together and so share some of their noise.
	Group int
	// Weight is how much it counts when the terms are chosen.
	Weight float64
}

// A Run is a point, and the logarithm of each response there.
type Run struct {
	Point Point
	Logs  []float64
}

// A Model predicts the responses at points that were not run.
//
// It splits each run into the level of each group, which is as noisy as a whole
// run is, and the shape: how the responses stand against their group's level.
// An effect on only some responses shows in the shape long before it does in the level.
type Model struct {
	space        *Space
	responses    []Response
	level, shape *part
	terms        []*term
}

// A part is a ridge regression of some values on the terms that matter to them.
type part struct {
	values   [][]float64 // by run, then by response or group
	features []feature
	// solution turns the features of a point into a weight for each run.
	solution *mat.Dense
	// noise is the standard deviation of each column of values.
	noise   []float64
	freedom float64
}

// A feature is a term with a penalty on its coefficient.
type feature struct {
	*term
	penalty float64
}

// Neighbouring responses share noise, so many of them are worth no more than a few independent ones.
const mostIndependent = 6

// Fit needs at least two runs.
func Fit(space *Space, responses []Response, runs []Run) *Model {
	points := make([]Point, len(runs))
	for i, run := range runs {
		points[i] = run.Point
	}
	m := &Model{space: space, responses: responses}
	levels, shapes, groupWeights := split(responses, runs)
	weights := make([]float64, len(responses))
	for i, response := range responses {
		weights[i] = response.Weight
	}
	possible := possibleTerms(space.Factors, points)
	choose := func(values [][]float64, weights []float64, independent int, given []*term) []*term {
		r := regression{factors: space.Factors, possible: possible, gram: gramOf(values, weights), given: given}
		r.responses = float64(min(independent, mostIndependent))
		return r.stepwise()
	}
	const responsesForOne = 2
	shapeTerms := choose(shapes, weights, (len(responses)-len(groupWeights)+1)/responsesForOne, nil)
	terms := choose(levels, groupWeights, len(groupWeights), shapeTerms)
	m.terms = terms
	m.shape = newPart(shapes, featuresOf(shapeTerms, points))
	m.level = newPart(levels, featuresOf(terms, points))
	if len(terms) > len(shapeTerms) { // terms that were picked to fit the levels make their noise look too small
		m.level.freedom = 0
	}
	return m
}

func split(responses []Response, runs []Run) (levels, shapes [][]float64, groupWeights []float64) {
	for _, response := range responses {
		for len(groupWeights) <= response.Group {
			groupWeights = append(groupWeights, 0)
		}
		groupWeights[response.Group] += response.Weight
	}
	for _, run := range runs {
		shape := floats.SubTo(make([]float64, len(responses)), run.Logs, runs[0].Logs)
		level := make([]float64, len(groupWeights))
		for i, response := range responses {
			level[response.Group] += shape[i] * response.Weight / groupWeights[response.Group]
		}
		for i, response := range responses {
			shape[i] -= level[response.Group]
		}
		levels = append(levels, level)
		shapes = append(shapes, shape)
	}
	return levels, shapes, groupWeights
}

func gramOf(values [][]float64, weights []float64) *mat.Dense {
	gram := mat.NewDense(len(values), len(values), nil)
	weighted := make([]float64, len(weights))
	for i, a := range values {
		floats.MulTo(weighted, a, weights)
		floats.Scale(1/floats.Sum(weights), weighted)
		for j, b := range values {
			gram.Set(i, j, floats.Dot(weighted, b))
		}
	}
	return gram
}

// featuresOf has a constant and the terms, which are all but free. Each level within
// a term's range gets a feature too, so that the better of two similar levels can show.
func featuresOf(terms []*term, points []Point) []feature {
	const free = 1e-6
	const restrained = 1
	features := []feature{{newTerm(points), free}}
	for _, t := range terms {
		features = append(features, feature{t, free})
		for i, c := range t.conditions {
			for level := c.least; level <= c.most && c.least < c.most; level++ {
				narrow := slices.Clone(t.conditions)
				narrow[i] = condition{c.factor, level, level}
				within := newTerm(points, narrow...)
				within.aliases = []alias{{within, 1}}
				features = append(features, feature{within, restrained})
			}
		}
	}
	return features
}

func newPart(values [][]float64, features []feature) *part {
	design := mat.NewDense(len(values), len(features), nil)
	for j, f := range features {
		design.SetCol(j, f.column(len(values)))
	}
	var normal, hat mat.Dense
	normal.Mul(design.T(), design)
	for j, f := range features {
		normal.Set(j, j, normal.At(j, j)+f.penalty)
	}
	p := &part{values: values, features: features, solution: new(mat.Dense)}
	_ = p.solution.Solve(&normal, design.T()) // the penalties keep it from being singular
	hat.Mul(design, p.solution)
	p.noise = make([]float64, len(values[0]))
	for i, run := range values {
		for j, fitted := range p.combine(hat.RawRowView(i)) {
			p.noise[j] += (run[j] - fitted) * (run[j] - fitted)
		}
	}
	p.freedom = max(float64(len(values))-hat.Trace(), 1)
	for j, squares := range p.noise {
		p.noise[j] = math.Sqrt(squares / p.freedom)
	}
	return p
}

// combine is the weighted sum of the runs.
func (p *part) combine(weights []float64) []float64 {
	sum := make([]float64, len(p.values[0]))
	for i, run := range p.values {
		floats.AddScaled(sum, weights[i], run)
	}
	return sum
}

// change is the difference from the origin at a point, and its standard error in units of the noise.
func (p *part) change(at Point) (change []float64, stdErr float64) {
	weights := make([]float64, len(p.values))
	for j, f := range p.features[1:] {
		floats.AddScaled(weights, f.chanceAt(at), p.solution.RawRowView(j+1))
	}
	return p.combine(weights), floats.Norm(weights, 2)
}

// A Prediction is how the logarithm of each response differs from the origin's.
type Prediction struct{ Changes, StdErrs []float64 }

// Predict gives the prediction at a point.
func (m *Model) Predict(at Point) Prediction {
	levels, levelErr := m.level.change(at)
	changes, shapeErr := m.shape.change(at)
	stdErrs := make([]float64, len(changes))
	for group, level := range levels {
		var members []int
		for i, response := range m.responses {
			if response.Group == group {
				members = append(members, i)
				stdErrs[i] = shapeErr * m.shape.noise[i]
			}
		}
		level, stdErr := refineLevel(level, levelErr*m.level.noise[group], members, Prediction{changes, stdErrs})
		for _, i := range members {
			changes[i] += level
			stdErrs[i] = math.Hypot(stdErr, stdErrs[i])
		}
	}
	return Prediction{changes, stdErrs}
}

// refineLevel improves the estimate of a group's level. Most factors leave many responses
// alone, so where many agree on a change that the level's noise could explain, that change is none.
func refineLevel(level, stdErr float64, members []int, shape Prediction) (refined, refinedStdErr float64) {
	const (
		leastAgreeing = 4
		leastShare    = 0.25
		agreeStdErrs  = 1.5
		noiseStdErrs  = 3
	)
	var best []float64
	for _, i := range members {
		if math.Abs(level+shape.Changes[i]) > noiseStdErrs*stdErr {
			continue
		}
		var agreeing []float64
		for _, j := range members {
			if math.Abs(shape.Changes[j]-shape.Changes[i]) <= agreeStdErrs*shape.StdErrs[j] {
				agreeing = append(agreeing, shape.Changes[j])
			}
		}
		if len(agreeing) > len(best) {
			best = agreeing
		}
	}
	if len(best) < leastAgreeing || float64(len(best)) < leastShare*float64(len(members)) {
		return level, stdErr
	}
	return -floats.Sum(best) / float64(len(best)), stdErr / noiseStdErrs
}

// Noise is the largest standard deviation of a group's level from run to run, and its degrees of freedom.
func (m *Model) Noise() (stdDev, freedom float64) { return floats.Max(m.level.noise), m.level.freedom }
