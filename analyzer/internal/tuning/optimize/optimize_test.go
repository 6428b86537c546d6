package optimize

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

var (
	treeLL     = nccl.Setting{Pair: nccl.Pair{Algorithm: nccl.Tree, Protocol: nccl.LL}}
	ringLL     = nccl.Setting{Pair: nccl.Pair{Algorithm: nccl.Ring, Protocol: nccl.LL}}
	ringSimple = nccl.Setting{Pair: nccl.Pair{Algorithm: nccl.Ring, Protocol: nccl.Simple}}
	ringLL128  = nccl.Setting{Pair: nccl.Pair{Algorithm: nccl.Ring, Protocol: nccl.LL128}}
	nvls       = nccl.Setting{Pair: nccl.Pair{Algorithm: nccl.NVLS, Protocol: nccl.Simple}}
)

func sample(setting nccl.Setting, bytes uint64, run string, micros float64) measure.Sample {
	s := measure.Sample{Shape: measure.NewShape(nccl.AllReduce, 1, 8), Bytes: bytes, Setting: setting, Ran: nccl.DefaultSetting, Run: run}
	s.Values[measure.Latency] = micros
	return s
}

// exact is three identical runs of each setting, at 1000, 4000, 16000... bytes. A time of 0 is not measured.
func exact(times map[nccl.Setting][]float64) (samples []measure.Sample) {
	for setting, all := range times {
		for i, micros := range all {
			for run := range 3 {
				if micros > 0 {
					samples = append(samples, sample(setting, 1000<<(2*i), strconv.Itoa(run), micros))
				}
			}
		}
	}
	return samples
}

func optimizeSamples(samples []measure.Sample, o Options) Groups {
	return optimizeBy(measure.Latency, samples, o)
}

func optimizeBy(metric measure.Metric, samples []measure.Sample, o Options) Groups {
	sets, _ := curves.Estimate(samples, metric)
	return Choose(sets, o)
}

func spell(result Groups) (all []string) {
	for _, r := range result.Rules() {
		all = append(all, fmt.Sprint(r.Bytes.Min, "-", r.Bytes.Max, " ", r.Setting))
	}
	return all
}

func TestBoundaries(t *testing.T) {
	few, many := nccl.Setting{Pair: ringSimple.Pair, Channels: 4}, nccl.Setting{Pair: ringSimple.Pair, Channels: 16}
	for name, c := range map[string]struct {
		times map[nccl.Setting][]float64
		want  []string
	}{
		// Tree leads by a factor of 2 and then trails by 8: they cross a quarter of the way, at 1000 * 4^(1/4).
		"where the curves cross": {map[nccl.Setting][]float64{treeLL: {10, 800}, ringSimple: {20, 100}}, []string{"667-1414 tree/ll", "1415-6000 ring/simple"}},
		// ln(100/80) falls to 0, and passes -ln(0.98) at 0.909 of the way.
		"where the gain falls to 2%": {map[nccl.Setting][]float64{nccl.DefaultSetting: {100, 100}, treeLL: {80, 100}}, []string{"667-3528 tree/ll"}},
		"below min-gain":             {map[nccl.Setting][]float64{nccl.DefaultSetting: {100, 100}, treeLL: {98.5, 98.5}}, nil},
		"ties merge":                 {map[nccl.Setting][]float64{nccl.DefaultSetting: {99, 99, 99}, treeLL: {50, 50.1, 50}, ringSimple: {60, 50, 60}}, []string{"667-24000 tree/ll"}},
		"fewer channels on a tie":    {map[nccl.Setting][]float64{nccl.DefaultSetting: {99}, few: {50}, many: {50}, ringSimple: {50}}, []string{"667-1500 ring/simple, 4 channels"}},
		"no further than measured":   {map[nccl.Setting][]float64{nccl.DefaultSetting: {99, 99, 99}, treeLL: {0, 50, 0}}, []string{"2667-6000 tree/ll"}},
		"not across its own gap":     {map[nccl.Setting][]float64{nccl.DefaultSetting: {99, 99, 99, 99, 99, 99}, treeLL: {50, 0, 0, 0, 0, 50}}, []string{"667-1500 tree/ll", "682667-1536000 tree/ll"}},
		"nor across the sweep's": {
			map[nccl.Setting][]float64{nccl.DefaultSetting: {99, 99, 0, 0, 0, 0, 99, 99}, treeLL: {50, 50, 0, 0, 0, 0, 50, 50}},
			[]string{"667-6000 tree/ll", "2730667-24576000 tree/ll"},
		},
		"a chain of fallbacks": {
			map[nccl.Setting][]float64{nccl.DefaultSetting: {99}, nvls: {40}, ringLL128: {50}, treeLL: {70}, ringSimple: {60}},
			[]string{"667-1500 nvls/simple", "667-1500 ring/ll128", "667-1500 ring/simple"},
		},
	} {
		assert.Equal(t, c.want, spell(optimizeSamples(exact(c.times), Defaults())), name)
	}
}

func TestFixedRangesJudgeEverySize(t *testing.T) {
	o := Defaults()
	o.Ranges = []rules.Range{{Min: 0, Max: 5000}, {Min: 5001, Max: 20000}, {Min: 20001, Max: 1 << 30}}
	times := map[nccl.Setting][]float64{treeLL: {98, 6000, 10}, ringSimple: {100, 1000, 20}}
	assert.Equal(t, []string{"0-5000 ring/simple", "5001-20000 tree/ll"}, spell(optimizeSamples(exact(times), o)))

	times[nccl.DefaultSetting] = []float64{50, 9000, 20}
	assert.Equal(t, []string{"5001-20000 tree/ll"}, spell(optimizeSamples(exact(times), o)), "a rule may slow no size")
}

func TestOneLuckySampleDoesNotWin(t *testing.T) {
	samples := []measure.Sample{
		sample(treeLL, 1000, "1", 10), sample(treeLL, 1000, "2", 100), sample(treeLL, 1000, "3", 100),
		sample(ringSimple, 1000, "1", 11), sample(ringSimple, 1000, "2", 11),
	}
	assert.Equal(t, []string{"667-1500 ring/simple"}, spell(optimizeSamples(samples, Defaults())))
}

func TestPlacementsAreNotRepeats(t *testing.T) {
	var samples []measure.Sample
	for i := range 20 {
		for range 2 {
			samples = append(samples, sample(nccl.DefaultSetting, 8<<i, "slow", 130), sample(nccl.DefaultSetting, 8<<i, "fast", 100),
				sample(treeLL, 8<<i, "1", 100), sample(treeLL, 8<<i, "2", 101))
		}
	}
	assert.Empty(t, spell(optimizeSamples(samples, Defaults())))
}

func TestWrongResultsDisqualify(t *testing.T) {
	samples := exact(map[nccl.Setting][]float64{nccl.DefaultSetting: {99, 99}, ringLL128: {10, 10}, treeLL: {50, 50}})
	wrong := sample(ringLL128, 4000, "4", 10)
	wrong.Wrong = 3
	result := optimizeSamples(append(samples, wrong), Defaults())
	assert.Equal(t, []string{"667-6000 tree/ll"}, spell(result))
	assert.Equal(t, []curves.Rejection{{Setting: ringLL128, Why: "it computed wrong results"}}, result[0].Rejected())
}

func TestWhatRanCounts(t *testing.T) {
	samples := exact(map[nccl.Setting][]float64{nccl.DefaultSetting: {99, 99}, treeLL: {50, 98}})
	for i := range samples { // NCCL fell back to Ring at the second size
		if samples[i].Ran = (nccl.Setting{Pair: ringSimple.Pair, Channels: 8}); samples[i].Setting == treeLL && samples[i].Bytes == 1000 {
			samples[i].Ran = nccl.Setting{Pair: treeLL.Pair, Channels: 8}
		}
	}
	result := optimizeSamples(samples, Defaults())
	assert.Equal(t, 6, result[0].Rows()[1].Default.Runs)
	assert.Equal(t, NotCompared, result[0].Rows()[1].Verdict)
}

func TestRulesAroundNCCLsOwnChanges(t *testing.T) {
	// The default runs Ring/Simple at the first size, and Tree/LL at the second.
	optimize := func(times map[nccl.Setting][]float64) []string {
		samples := exact(times)
		for i := range samples {
			if s := &samples[i]; s.Setting == nccl.DefaultSetting {
				if s.Ran = ringSimple; s.Bytes == 4000 {
					s.Ran = treeLL
				}
			}
		}
		return spell(optimizeSamples(samples, Defaults()))
	}
	assert.Equal(t, []string{"667-3841 tree/ll", "4164-24000 tree/ll"}, optimize(map[nccl.Setting][]float64{nccl.DefaultSetting: {100, 100, 100}, treeLL: {50, 0, 50}}),
		"no rule where the pair is the default anyway")
	assert.Equal(t, []string{"667-1000 nvls/simple"}, optimize(map[nccl.Setting][]float64{nccl.DefaultSetting: {100, 20}, nvls: {50}}),
		"the default may jump just past the last size")
}

func TestOldRulesStandWhereNothingWasCompared(t *testing.T) {
	inJob := func(samples []measure.Sample) []measure.Sample {
		for i := range samples {
			samples[i].Placement = measure.InJob
		}
		return samples
	}
	for name, c := range map[string]struct {
		samples    []measure.Sample
		want       []string
		conclusion Conclusion
	}{
		"a job that ran with rules": {
			inJob(exact(map[nccl.Setting][]float64{treeLL: {50, 50}})),
			[]string{"0-9999999 ring/ll"}, DefaultMissing,
		},
		"and with none for one size": {
			inJob(exact(map[nccl.Setting][]float64{nccl.DefaultSetting: {99}, treeLL: {0, 50, 50}})),
			[]string{"0-9999999 ring/ll"}, DefaultMissing,
		},
		"two jobs with different rules": {
			inJob(exact(map[nccl.Setting][]float64{treeLL: {50}, ringSimple: {60}})),
			[]string{"0-666 ring/ll", "1501-9999999 ring/ll", "667-1500 tree/ll"}, RulesWithoutDefault,
		},
		"a default that stopped early": {
			exact(map[nccl.Setting][]float64{nccl.DefaultSetting: {99, 99}, ringLL: {99, 99, 50, 50}}),
			[]string{"0-999 ring/ll", "4001-9999999 ring/ll"}, NoGain,
		},
		"a gap between two sweeps": {
			exact(map[nccl.Setting][]float64{nccl.DefaultSetting: {99, 99, 0, 0, 0, 0, 99, 99}, ringLL: {99, 99, 0, 0, 0, 0, 99, 99}}),
			[]string{"0-999 ring/ll", "4001-4095999 ring/ll"}, NoGain,
		},
	} {
		old := rules.Rule{Conditions: c.samples[0].Over(rules.Range{Max: 9_999_999}), Setting: ringLL}
		d := rules.NewDocument("f")
		d.Append([]rules.Rule{old})
		result := optimizeSamples(c.samples, Defaults())
		result.Update(d)
		assert.Equal(t, c.want, spell(Groups{{Rules: d.Rules()}}), name)
		assert.Equal(t, c.conclusion, result[0].Conclusion(), name)
		if name == "a default that stopped early" {
			assert.Equal(t, 2, result[0].Uncompared())
		}
	}
}

func TestAFallbackBetweenSingleRunsIsProvisional(t *testing.T) {
	result := optimizeSamples([]measure.Sample{
		sample(treeLL, 1000, "1", 10), sample(ringLL128, 4000, "1", 5), sample(treeLL, 16000, "1", 10),
	}, Defaults())
	require.Len(t, result.Rules(), 4)
	for _, r := range result.Rules() {
		assert.True(t, r.Evidence.Provisional, r.String())
	}
}

func TestSingleSamplesNeedALargeGain(t *testing.T) {
	for micros, want := range map[float64][]string{94: nil, 90: {"667-1500 tree/ll"}} {
		samples := []measure.Sample{sample(nccl.DefaultSetting, 1000, "1", 100), sample(treeLL, 1000, "1", micros)}
		assert.Equal(t, want, spell(optimizeSamples(samples, Defaults())), micros)
	}
}

func TestARoundedBandwidthIsNoGain(t *testing.T) {
	for bandwidth, want := range map[float64][]string{0.02: nil, 0.04: {"667-1500 tree/ll"}, 0.0201: {"667-1500 tree/ll"}} {
		samples := exact(map[nccl.Setting][]float64{nccl.DefaultSetting: {0.01}, treeLL: {bandwidth}})
		for i := range samples {
			samples[i].Values[measure.Bandwidth] = samples[i].Values[measure.Latency]
		}
		assert.Equal(t, want, spell(optimizeBy(measure.Bandwidth, samples, Defaults())), bandwidth)
	}
}

func TestWorkloadWeighsAndPredicts(t *testing.T) {
	samples := exact(map[nccl.Setting][]float64{nccl.DefaultSetting: {100, 100}, treeLL: {50, 90}, ringSimple: {90, 80}})
	o := Defaults()
	o.Ranges = []rules.Range{{Min: 0, Max: 9999}}
	assert.Equal(t, []string{"0-9999 tree/ll"}, spell(optimizeSamples(samples, o)))

	o.Workload = []Use{{nccl.AllReduce, 1, 8, 4000, 10, 1, true}, {nccl.AllGather, 1, 8, 4000, 5, 3000, false}}
	result := optimizeSamples(samples, o)
	assert.Equal(t, []string{"0-9999 ring/simple"}, spell(result))
	saving := result.Saving(o.Workload)
	assert.InDelta(t, 200, saving.SavedMicros, 1e-9)
	assert.InDelta(t, 4000, saving.TotalMicros, 1e-9)
	assert.Equal(t, []float64{5, 15}, []float64{saving.UnmeasuredCalls, saving.Calls})

	o.Workload = o.Workload[1:]
	assert.Equal(t, &Saving{TotalMicros: 3000, UnmeasuredCalls: 5, Calls: 5}, optimizeSamples(samples, o).Saving(o.Workload))
}

func TestRulesAreAlwaysSound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var samples []measure.Sample
		for range rapid.IntRange(1, 40).Draw(t, "cells") {
			setting := rapid.SampledFrom([]nccl.Setting{nccl.DefaultSetting, nccl.DefaultSetting, treeLL, ringSimple, ringLL128, nvls}).Draw(t, "setting")
			bytes := rapid.SampledFrom([]uint64{1, 2, 3, 100, 101, 400, 1 << 20, 1 << 40, math.MaxUint64}).Draw(t, "bytes")
			nodes, micros := rapid.SampledFrom([]int{1, 1, rules.Any}).Draw(t, "nodes"), rapid.Float64Range(1, 100).Draw(t, "micros")
			for run := range rapid.IntRange(1, 3).Draw(t, "runs") {
				s := sample(setting, bytes, strconv.Itoa(run), micros)
				s.Nodes = nodes
				samples = append(samples, s)
			}
		}
		o := Defaults()
		if rapid.Bool().Draw(t, "fixed") {
			o.Ranges = []rules.Range{{Min: 0, Max: 100}, {Min: 101, Max: 1000}, {Min: 1 << 20, Max: rules.NoLimit}}
		}
		o.Workload = []Use{{nccl.AllReduce, 1, 8, 90, 1, 1, true}, {nccl.AllReduce, 2, 8, 500, 1, 7, false}}
		result := optimizeSamples(samples, o)
		require.NotNil(t, result.Saving(o.Workload))
		for _, g := range result {
			require.NotEmpty(t, g.Rows())
			for _, rejection := range g.Rejected() {
				require.False(t, g.Uses(rejection.Setting))
			}
		}
		d := rules.NewDocument("f")
		result.Update(d)
		text, err := d.Text()
		require.NoError(t, err)
		config, err := rules.Read("f", strings.NewReader(text))
		require.NoError(t, err)
		require.Empty(t, config.Review(), text)

		result.Update(d)
		require.Equal(t, config.Digest(), rules.Digest(d.Rules()), "a second run changes nothing in\n%s\n%v", text, d.Rules())
	})
}
