package factorial

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
)

// A regression chooses the terms that explain several responses at once.
type regression struct {
	factors  []Factor
	possible []*term
	// gram has the weighted mean, over the responses, of the product of each two runs' values.
	gram *mat.Dense
	// responses is how many independent ones the gram is worth.
	responses float64
	// given terms stay, and cost nothing.
	given []*term

	runs int
	// unexplained is the sum of squares that the given terms leave.
	unexplained float64
}

// leastNoise keeps runs with no noise, which only a simulator gives, from being fitted to their last digits.
const leastNoise = 0.002

// stepwise adds the best term again and again, each time letting the earlier ones be swapped,
// and returns the set with the best extended BIC. It goes on past a term that does not pay,
// since one large effect can look like noise until the others are found.
func (r *regression) stepwise() []*term {
	const runsForATerm = 2.5
	const patience = 2
	r.runs, _ = r.gram.Dims()
	r.unexplained = r.withFloor(r.fit(nil).squares.Trace())
	var terms, best []*term
	least := 0.0
	for len(terms) < len(best)+patience && float64(len(r.given)+len(terms)+1)*runsForATerm < float64(r.runs) {
		added, score := r.bestAddition(terms)
		if added == nil {
			break
		}
		terms = append(terms, added)
		for range len(terms) - 1 {
			terms = slices.Clone(terms[1:])
			added, score = r.bestAddition(terms)
			terms = append(terms, added)
		}
		if score < least {
			best = slices.Clone(terms)
			least = score
		}
	}
	for i, t := range best {
		t.aliases = r.aliasesOf(t, slices.Delete(slices.Clone(best), i, i+1))
	}
	return slices.Concat(r.given, best)
}

// bestAddition is nil if no term adds anything to some others. Its score is below 0 if they all pay.
func (r *regression) bestAddition(terms []*term) (best *term, least float64) {
	f := r.fit(terms)
	left := f.squares.Trace()
	active := factorsOf(r.given)
	picks := 1.0
	for _, t := range terms {
		picks *= r.picks(t, active)
		active = append(active, factorsOf([]*term{t})...)
	}
	count := float64(len(terms) + 1)
	freedom := float64(r.runs-len(r.given)) - count
	least = math.Inf(1)
	for _, t := range r.possible {
		const independent = 1e-6
		length := sumOver(f.projection, t.runs)
		if length < independent {
			continue
		}
		ratio := r.withFloor(left-sumOver(f.squares, t.runs)/length) / r.unexplained
		bic := r.responses * (freedom*math.Log(ratio) + count*math.Log(float64(r.runs)))
		score := bic + 2*math.Log(picks*r.picks(t, active))
		if score < least {
			best = t
			least = score
		}
	}
	return best, least
}

func (r *regression) withFloor(squares float64) float64 {
	return max(squares, 0) + float64(r.runs)*leastNoise*leastNoise
}

// picks is how many like terms one was picked from. A factor that is known to be active is a likely pick.
func (r *regression) picks(t *term, active []int) float64 {
	picks := 1.0
	for _, c := range t.conditions {
		levels := r.factors[c.factor].Levels
		picks *= float64(levels * (levels + 1) / 2)
		if slices.Contains(active, c.factor) {
			picks *= 2
		} else {
			picks *= float64(len(r.factors))
		}
	}
	return picks
}

// aliasesOf weighs the terms that the runs cannot tell from a chosen one. An effect that few runs have shown has many.
func (r *regression) aliasesOf(chosen *term, others []*term) (aliases []alias) {
	active := factorsOf(slices.Concat(r.given, others))
	total := 0.0
	for _, t := range r.possible {
		if slices.Equal(t.runs, chosen.runs) {
			aliases = append(aliases, alias{t, 1 / r.picks(t, active)})
			total += 1 / r.picks(t, active)
		}
	}
	for i := range aliases {
		aliases[i].chance /= total
	}
	return aliases
}

// A fit is what a constant and some terms leave unexplained.
type fit struct {
	// projection takes them out of a column, and squares is the gram with them taken out.
	projection, squares *mat.Dense
}

func (r *regression) fit(terms []*term) fit {
	f := fit{mat.NewDense(r.runs, r.runs, nil), new(mat.Dense)}
	columns := [][]float64{slices.Repeat([]float64{1}, r.runs)}
	for i := range r.runs {
		f.projection.Set(i, i, 1)
	}
	for _, t := range slices.Concat(r.given, terms) {
		columns = append(columns, t.column(r.runs))
	}
	for _, column := range columns {
		var direction mat.VecDense
		direction.MulVec(f.projection, mat.NewVecDense(r.runs, column))
		f.projection.RankOne(f.projection, -1/mat.Dot(&direction, &direction), &direction, &direction)
	}
	f.squares.Product(f.projection, r.gram, f.projection)
	return f
}

// sumOver is the quadratic form of a matrix at a column of zeros, with ones at some runs.
func sumOver(m *mat.Dense, runs []int) (sum float64) {
	for _, i := range runs {
		row := m.RawRowView(i)
		for _, j := range runs {
			sum += row[j]
		}
	}
	return sum
}
