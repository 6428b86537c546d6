package compare

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A noise is a simulated machine's. The deviations are of log times.
type noise struct {
	name string
	// launch moves a whole run, size both placements of a size, and sample each figure.
	launch, size, sample float64
	// drift moves neighbouring sizes together.
	drift float64
	// small is each figure's in the smallest third of the sizes, and smallShift moves those together.
	small, smallShift float64
	// spikes is the chance that a figure is 1.5 to 4 times too slow.
	spikes     float64
	heavyTails bool
	// calls makes it a job, whose sizes have that many calls and no placements.
	calls int
}

var noises = []noise{
	{name: "quiet", launch: 0.005, sample: 0.01},
	{name: "usual", launch: 0.03, sample: 0.04},
	{name: "launch5", launch: 0.05, sample: 0.01},
	{name: "launch10", launch: 0.10, sample: 0.03},
	{name: "sample10", launch: 0.02, sample: 0.10},
	{name: "size8", launch: 0.03, size: 0.08},
	{name: "drift", launch: 0.02, drift: 0.05, sample: 0.02},
	{name: "smallShift", launch: 0.01, smallShift: 0.08, sample: 0.02},
	{name: "smallSizes", launch: 0.02, small: 0.12, sample: 0.01},
	{name: "spikes", launch: 0.03, sample: 0.03, spikes: 0.01},
	{name: "heavyTails", launch: 0.03, sample: 0.03, heavyTails: true},
	{name: "job", launch: 0.05, size: 0.03, sample: 0.2, spikes: 0.05, calls: 20},
}

// An experiment compares two simulated sides, of which the new takes factor times as long at a size.
type experiment struct {
	noise
	runs, series, sizes int
	factor              func(size int) float64
}

func (n noise) draw(r *rand.Rand) float64 {
	if !n.heavyTails {
		return r.NormFloat64()
	}
	// Student's t with 3 degrees of freedom, scaled to a variance of 1.
	return r.NormFloat64() / math.Sqrt(square(r.NormFloat64())+square(r.NormFloat64())+square(r.NormFloat64()))
}

func (e experiment) side(r *rand.Rand, factor func(int) float64) *Side {
	side := &Side{Kind: Benchmarks}
	placements := []string{"out-of-place", "in-place"}
	if e.calls > 0 {
		side.Kind = Recordings
		placements = []string{"job"}
	}
	for launch := range e.series * e.runs {
		series := Series{Collective: "allreduce", Shape: nccl.Shape{Nodes: 1, Ranks: 2 + launch/e.runs}}
		shift := e.launch * e.draw(r)
		drift := e.drift * r.NormFloat64()
		smallShift := e.smallShift * r.NormFloat64()
		for size := range e.sizes {
			if size >= e.sizes/3 {
				smallShift = 0
			}
			drift = 0.8*drift + 0.6*e.drift*r.NormFloat64()
			bytes := uint64(1024) << size
			micros := factor(size) * (20 + float64(bytes)/1e5) * math.Exp(shift+smallShift+drift+e.size*e.draw(r))
			for _, placement := range placements {
				side.Timings = append(side.Timings, Timing{
					Series: series, Bytes: bytes, Run: launch, Placement: placement,
					Micros: e.figures(r, size, micros), Ran: nccl.DefaultSetting,
				})
			}
		}
	}
	return side
}

func (e experiment) figures(r *rand.Rand, size int, micros float64) (all []float64) {
	deviation := e.sample
	if size < e.sizes/3 {
		deviation = max(deviation, e.small)
	}
	for range max(e.calls, 1) {
		figure := micros * math.Exp(deviation*e.draw(r))
		if r.Float64() < e.spikes {
			figure *= 1.5 + 2.5*r.Float64()
		}
		all = append(all, figure)
	}
	return all
}

func unchanged(int) float64 { return 1 }

func everywhere(factor float64) func(int) float64 { return func(int) float64 { return factor } }

func at(changed int, factor float64) func(int) float64 {
	return func(size int) float64 {
		if size == changed {
			return factor
		}
		return 1
	}
}

// rate is the mean of a score over some seeded trials.
func (e experiment) rate(trials int, score func(*Result) float64) (mean float64) {
	r := rand.New(rand.NewPCG(16, uint64(e.runs*e.sizes)))
	for range trials {
		mean += score(Compare(e.side(r, unchanged), e.side(r, e.factor), Options{MinChange: 0.02})) / float64(trials)
	}
	return mean
}

func showsAnyChange(r *Result) float64 { return float64(min(r.Count(Faster)+r.Count(Slower), 1)) }

func shareSlower(r *Result) float64 { return float64(r.Count(Slower)) / float64(len(r.Rows)) }

func isFasterAt(size int) func(*Result) float64 {
	return func(r *Result) float64 {
		if r.Rows[size].Verdict == Faster {
			return 1
		}
		return 0
	}
}

func noiseNamed(name string) noise {
	return noises[slices.IndexFunc(noises, func(n noise) bool { return n.name == name })]
}

func TestEqualSidesSeldomDiffer(t *testing.T) {
	for _, name := range []string{"usual", "launch5", "spikes"} {
		for _, runs := range []int{1, 3} {
			e := experiment{noiseNamed(name), runs, 1, 12, unchanged}
			assert.LessOrEqual(t, e.rate(60, showsAnyChange), 0.05, "%s, %d runs", name, runs)
		}
	}
}

func TestChangesAreFound(t *testing.T) {
	usual := noiseNamed("usual")
	assert.Greater(t, experiment{usual, 1, 1, 12, at(5, 0.5)}.rate(50, isFasterAt(5)), 0.97)
	assert.Greater(t, experiment{usual, 1, 1, 12, everywhere(2)}.rate(20, shareSlower), 0.97)
	assert.Greater(t, experiment{usual, 3, 1, 12, at(5, 0.8)}.rate(50, isFasterAt(5)), 0.9)
}

func TestManyCallsAreNoRepeats(t *testing.T) {
	steady := noise{launch: 0.05, sample: 0.01, calls: 200}
	assert.LessOrEqual(t, experiment{steady, 1, 1, 3, unchanged}.rate(40, showsAnyChange), 0.05)
}

// BenchmarkVerdicts gives the figures of docs/benchmarks.md, in percent.
func BenchmarkVerdicts(b *testing.B) {
	const trials, sizes, middle = 1000, 21, 10
	for _, n := range noises {
		for _, runs := range []int{1, 2, 3} {
			b.Run(fmt.Sprintf("%s/runs=%d", n.name, runs), func(b *testing.B) {
				report := func(unit string, trials, series, sizes int, factor func(int) float64, score func(*Result) float64) {
					b.ReportMetric(100*experiment{n, runs, series, sizes, factor}.rate(trials, score), unit)
				}
				report("false-3-rows", trials, 1, 3, unchanged, showsAnyChange)
				report("false-21-rows", trials, 1, sizes, unchanged, showsAnyChange)
				report("false-105-rows", trials/4, 5, sizes, unchanged, showsAnyChange)
				report("found-one-half", trials/5, 1, sizes, at(middle, 0.5), isFasterAt(middle))
				report("found-one-20%", trials/5, 1, sizes, at(middle, 0.8), isFasterAt(middle))
				report("found-all-10%", trials/10, 1, sizes, everywhere(1.1), shareSlower)
				report("found-all-double", trials/10, 1, sizes, everywhere(2), shareSlower)
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}
