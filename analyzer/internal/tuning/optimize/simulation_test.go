package optimize

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// An experiment is six candidates and the default at 24 sizes, with log-normal
// noise of 3% for each run and 4% for each sample, and slow outliers.
type experiment struct {
	runs, placements int
	outliers         float64
}

// sweep plants a candidate that takes 20% less time over six sizes from first, unless that is negative.
func (e experiment) sweep(r *rand.Rand, planted nccl.Setting, first int) (samples []measure.Sample) {
	settings := []nccl.Setting{nccl.DefaultSetting}
	for _, p := range nccl.AllReduce.Pairs()[:6] {
		settings = append(settings, nccl.Setting{Pair: p})
	}
	for _, setting := range settings {
		for run := range e.runs {
			slow := 0.03 * r.NormFloat64()
			for k := range 24 * e.placements {
				i := k / e.placements
				micros := (20 + float64(uint64(64)<<i)/1e5) * math.Exp(slow+0.04*r.NormFloat64())
				if r.Float64() < e.outliers {
					micros *= 1.2 + 1.8*r.Float64()
				}
				if setting == planted && first >= 0 && i >= first && i < first+6 {
					micros *= 0.8
				}
				samples = append(samples, sample(setting, 64<<i, strconv.Itoa(run), micros))
			}
		}
	}
	return samples
}

// score is the share of pure-noise sweeps with any rule, and of planted sizes that get the planted setting.
func (e experiment) score(trials int) (falseRules, captured float64) {
	r := rand.New(rand.NewPCG(7, 11))
	for range trials {
		if len(optimizeSamples(e.sweep(r, nccl.DefaultSetting, -1), Defaults()).Rules()) > 0 {
			falseRules++
		}
		planted, first := nccl.Setting{Pair: nccl.AllReduce.Pairs()[r.IntN(6)]}, r.IntN(19)
		found := optimizeSamples(e.sweep(r, planted, first), Defaults()).Rules()
		for i := first; i < first+6; i++ {
			if at := slices.IndexFunc(found, func(r rules.Rule) bool { return r.Bytes.Contains(64 << i) }); at >= 0 && found[at].Setting == planted {
				captured++
			}
		}
	}
	return falseRules / float64(trials), captured / float64(6*trials)
}

func TestNoiseGetsNoRuleAndAGainIsCaptured(t *testing.T) {
	for _, e := range []experiment{{3, 1, 0.03}, {3, 2, 0.03}} {
		falseRules, captured := e.score(100)
		assert.LessOrEqual(t, falseRules, 0.05, "%+v", e)
		assert.GreaterOrEqual(t, captured, 0.9, "%+v", e)
	}
	falseRules, _ := experiment{1, 2, 0.03}.score(50)
	assert.LessOrEqual(t, falseRules, 0.05, "single runs")
}

func BenchmarkSimulatedSweeps(b *testing.B) {
	for _, e := range []experiment{{3, 1, 0}, {3, 1, 0.02}, {3, 1, 0.05}, {3, 2, 0.02}, {3, 2, 0.05}, {2, 2, 0.02}, {1, 1, 0.02}, {1, 2, 0.02}} {
		b.Run(fmt.Sprintf("runs=%d/placements=%d/outliers=%g", e.runs, e.placements, e.outliers), func(b *testing.B) {
			falseRules, captured := e.score(1000)
			b.ReportMetric(100*falseRules, "%-false-rules")
			b.ReportMetric(100*captured, "%-captured")
		})
	}
}
