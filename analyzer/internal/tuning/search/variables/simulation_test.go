package variables

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A simulation is a family of clusters. Nothing tells the search which variables matter, or how.
type simulation struct {
	firstSeed, clusters, variables int
	// harmful is how many more variables only slow some calls.
	harmful int
	// nothingToGain leaves the gains out. Every other cluster keeps a variable that trades one collective for another.
	nothingToGain bool
	outliers      float64
	launches      int
}

// A cluster is one of them, with the variables that matter there.
type cluster struct {
	*world
	counts, mattering []int
}

func between(r *rand.Rand, least, most float64) float64 { return least + (most-least)*r.Float64() }

// someSizes is how much of an effect each size gets: the large ones, the small ones, or two that dip.
func someSizes(r *rand.Rand) func(uint64) float64 {
	dip := uint64(1) << (20 + r.IntN(8))
	switch r.IntN(5) {
	case 0:
		return func(bytes uint64) float64 { return (1 - transferShare(bytes)) / 2 }
	case 1:
		return func(bytes uint64) float64 {
			if bytes == dip || bytes == 2*dip {
				return 2.5
			}
			return 0
		}
	}
	return transferShare
}

// scaling changes the log time of some sizes of some collectives by a strength.
func scaling(r *rand.Rand, on []nccl.Collective, strength func(values) float64) effect {
	weight := someSizes(r)
	return func(v values, c nccl.Collective, bytes uint64) float64 {
		if !slices.Contains(on, c) {
			return 1
		}
		return math.Exp(strength(v) * weight(bytes))
	}
}

// ramp is 0 below a random value of a variable, and rises to 1 at a random peak, past which it falls a little.
func ramp(r *rand.Rand, variable, count int) func(values) float64 {
	peak := 1 + r.IntN(count)
	first := 1 + r.IntN(peak)
	return func(v values) float64 {
		value := v[name(variable)]
		if value < first {
			return 0
		}
		return 1 - 0.3*math.Abs(float64(value-peak))
	}
}

func (s simulation) cluster(seed uint64) cluster {
	r := rand.New(rand.NewPCG(seed, 3))
	counts := make([]int, s.variables)
	for i := range counts {
		counts[i] = 1 + r.IntN(3)
	}
	c := cluster{world: newWorld(seed, counts...), counts: counts}
	c.outliers = s.outliers
	c.plan.Budget.Launches = s.launches
	order := r.Perm(s.variables)
	c.mattering = order[:2+r.IntN(2)]
	shuffled := slices.Clone(collectives)
	r.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })

	// Two variables gain only together.
	a, b := ramp(r, order[0], counts[order[0]]), ramp(r, order[1], counts[order[1]])
	together := between(r, 0.25, 0.7)
	if !s.nothingToGain {
		c.effects = append(c.effects, scaling(r, shuffled[:1+r.IntN(3)], func(v values) float64 { return -together * min(a(v), b(v)) }))
	}
	// The last that matters speeds one collective up, and from some value on slows another. If it is
	// one of the two, only its values above those that the pair needs do.
	trader := c.mattering[len(c.mattering)-1]
	harmfulFrom := 1 + r.IntN(counts[trader])
	for len(c.mattering) == 2 && b(values{name(trader): harmfulFrom - 1}) == 0 {
		harmfulFrom++
		if harmfulFrom > counts[trader] {
			counts[trader]++
			c.plan.Vary = newWorld(seed, counts...).plan.Vary
		}
	}
	if s.nothingToGain {
		harmfulFrom = 1
	}
	gain, loss := between(r, 0.15, 0.4), between(r, 0.15, 0.4)
	if !s.nothingToGain || seed%2 == 0 {
		c.effects = append(c.effects,
			scaling(r, shuffled[1:2], func(v values) float64 { return -gain * math.Sqrt(float64(v[name(trader)])) }),
			scaling(r, shuffled[2:], func(v values) float64 { return loss * float64(max(v[name(trader)]-harmfulFrom+1, 0)) }))
	}
	for _, variable := range order[3 : 3+s.harmful] {
		harm, strength := ramp(r, variable, counts[variable]), between(r, 0.1, 0.6)
		c.effects = append(c.effects, scaling(r, shuffled[r.IntN(3):], func(v values) float64 { return strength * harm(v) }))
	}
	return c
}

// truth is the gain of some values over all sizes alike, and the largest loss at one.
func (c cluster) truth(v values) (gain, worstLoss float64) {
	var logs []float64
	for _, t := range c.targets() {
		for _, bytes := range t.Sizes() {
			logs = append(logs, math.Log(c.micros(v, t.Collective, bytes)/c.micros(nil, t.Collective, bytes)))
		}
	}
	sum := 0.0
	for _, log := range logs {
		sum += log
	}
	return -math.Expm1(sum / float64(len(logs))), math.Expm1(slices.Max(logs))
}

// bestGain tries every set of values that slows no size by more than 2%.
func (c cluster) bestGain(v values, variables []int) (best float64) {
	if len(variables) == 0 {
		if gain, loss := c.truth(v); loss <= 0.02 {
			return gain
		}
		return 0
	}
	for value := range c.counts[variables[0]] + 1 {
		v[name(variables[0])] = value
		best = max(best, c.bestGain(v, variables[1:]))
	}
	return best
}

type score struct {
	// found and possible add the gains up. A result that slows some size by over 5% finds nothing.
	found, possible                                 float64
	withVariables, harmed, needless, most, launches int
}

func (s simulation) run(tb testing.TB) (sc score) {
	tb.Helper()
	for i := range s.clusters {
		c := s.cluster(uint64(s.firstSeed + i))
		result := c.search(tb)
		v := valuesOf(rules.States(result.Kept))
		gain, loss := c.truth(v)
		if loss > 0.05 {
			sc.harmed++
			gain = 0
		}
		best := c.bestGain(values{}, c.mattering)
		sc.found += min(gain, best)
		sc.possible += best
		sc.withVariables += min(len(v), 1)
		for variable := range v {
			if !slices.ContainsFunc(c.mattering, func(i int) bool { return name(i) == variable }) {
				sc.needless++
			}
		}
		sc.launches += len(c.trials)
		sc.most = max(sc.most, len(c.trials))
	}
	return sc
}

func TestSimulatedClusters(t *testing.T) {
	gains := simulation{firstSeed: 1, clusters: 2, variables: 8}.run(t)
	assert.Greater(t, gains.found, 0.85*gains.possible)
	assert.Zero(t, gains.needless)
	assert.LessOrEqual(t, gains.most, usualRounds)
	assert.Zero(t, simulation{firstSeed: 1, clusters: 2, variables: 8, nothingToGain: true}.run(t).withVariables)
}

// docs/benchmarks.md has the figures. The search's constants were chosen on the seeds from 1001.
func BenchmarkSimulatedVariables(b *testing.B) {
	for _, c := range []struct {
		name string
		simulation
	}{
		{"60-clusters", simulation{firstSeed: 1, variables: 12}},
		{"60-others", simulation{firstSeed: 61, variables: 12}},
		{"budget-40", simulation{firstSeed: 1, variables: 12, launches: 40}},
		{"outliers", simulation{firstSeed: 1, variables: 12, outliers: 0.05}},
		{"20-variables-3-harmful", simulation{firstSeed: 1, variables: 20, harmful: 3}},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := c.simulation
			s.clusters = 60
			for b.Loop() {
				s.nothingToGain = false
				gains := s.run(b)
				s.nothingToGain = true
				none := s.run(b)
				b.ReportMetric(100*gains.found/gains.possible, "%-of-best-gain")
				b.ReportMetric(100*gains.possible/60, "%-best-gain")
				b.ReportMetric(float64(gains.launches)/60, "launches")
				b.ReportMetric(float64(max(gains.most, none.most)), "most-launches")
				b.ReportMetric(float64(gains.harmed), "with-a-size-5%-slower")
				b.ReportMetric(float64(gains.needless), "needless-variables")
				b.ReportMetric(float64(none.withVariables), "with-variables-for-nothing")
			}
		})
	}
}
