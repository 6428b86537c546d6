package optimize

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

func open(t require.TestingT, dir, text string) *rules.Document {
	path := filepath.Join(dir, "old.conf")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	d, err := rules.OpenDocument(path)
	require.NoError(t, err)
	return d
}

func spellRulings(all []Ruling) (texts []string) {
	for _, r := range all {
		texts = append(texts, fmt.Sprintf("%d: %d-%d: %s", r.Rule.Line, r.Calls.Bytes.Min, r.Calls.Bytes.Max, r.Why))
	}
	return texts
}

// scattered is runs of each setting at 1000 and 4000 bytes, with these times.
func scattered(times map[nccl.Setting][]float64) (samples []measure.Sample) {
	for setting, runs := range times {
		for run, micros := range runs {
			samples = append(samples, sample(setting, 1000, strconv.Itoa(run), micros), sample(setting, 4000, strconv.Itoa(run), micros))
		}
	}
	return samples
}

func TestAnOldRuleGoesOnlyOnEvidence(t *testing.T) {
	const old = "# evidence = {gain = 0.2}\nallreduce,700,5000,tree,ll,-1,1,8\n"
	const remnant = "it only reached here from sizes that were measured again"
	steady := []float64{100, 101, 99}
	for name, c := range map[string]struct {
		times         map[nccl.Setting][]float64
		rules         []string
		removed, kept []string
		conclusion    Conclusion
	}{
		"too noisy": {
			map[nccl.Setting][]float64{nccl.DefaultSetting: {70, 100, 140}, treeLL: {72, 105, 150}},
			[]string{"700-5000 tree/ll"}, nil, []string{"2: 700-5000: the runs cannot tell whether it still gains"}, TooNoisy,
		},
		"not measured": {
			map[nccl.Setting][]float64{nccl.DefaultSetting: steady, ringLL: steady},
			[]string{"700-5000 tree/ll"}, nil, []string{"2: 700-5000: its setting was not compared with the default"}, NoGain,
		},
		"no gain any more": {
			map[nccl.Setting][]float64{nccl.DefaultSetting: steady, treeLL: steady},
			nil, []string{"2: 1000-4000: it now gains 0.0%", "2: 700-999: " + remnant, "2: 4001-5000: " + remnant}, nil, NoGain,
		},
		"slower": {
			map[nccl.Setting][]float64{nccl.DefaultSetting: steady, treeLL: {250, 252.5, 247.5}},
			nil, []string{"2: 1000-4000: it now runs 2.5 times slower", "2: 700-999: " + remnant, "2: 4001-5000: " + remnant}, nil, NoGain,
		},
		"another is better": {
			map[nccl.Setting][]float64{nccl.DefaultSetting: steady, ringLL: {50, 51, 49}},
			[]string{"667-6000 ring/ll"}, []string{"2: 700-5000: a new rule has ring/ll"}, nil, Gains,
		},
		"a fallback for one that may be withheld": {
			map[nccl.Setting][]float64{nccl.DefaultSetting: steady, nvls: {50, 51, 49}},
			[]string{"667-6000 nvls/simple", "700-5000 tree/ll"}, nil, []string{"2: 700-5000: its setting was not compared with the default"}, Gains,
		},
		"the same again": {
			map[nccl.Setting][]float64{nccl.DefaultSetting: steady, treeLL: {80, 81, 79}},
			[]string{"667-6000 tree/ll"}, nil, nil, Gains,
		},
	} {
		d := open(t, t.TempDir(), old)
		groups := optimizeSamples(scattered(c.times), Defaults())
		changes := groups.Update(d)
		assert.Equal(t, c.rules, spell(Groups{{Rules: d.Rules()}}), name)
		assert.Equal(t, c.removed, spellRulings(changes.Removed), name)
		assert.Equal(t, c.kept, spellRulings(changes.Kept), name)
		assert.Equal(t, c.conclusion, groups[0].Conclusion(), name)
	}
}

func TestARuleWhoseIntervalReachesZeroDoesNotShip(t *testing.T) {
	groups := optimizeSamples(exact(map[nccl.Setting][]float64{nccl.DefaultSetting: {100}, treeLL: {80}}), Defaults())
	(&Gain{Value: 0.17, Low: -0.07, High: 0.36}).Prove(&groups[0].Rules[0].Evidence)
	d := rules.NewDocument("f")
	groups.Update(d)
	assert.Empty(t, d.Rules())
	assert.Equal(t, TooNoisy, groups[0].Conclusion())
}

func TestNoSpreadIsNotCertainty(t *testing.T) {
	o := Defaults()
	evidence := optimizeSamples(exact(map[nccl.Setting][]float64{nccl.DefaultSetting: {100}, treeLL: {68}}), o).Rules()[0].Evidence
	assert.InDelta(t, 0.3167, evidence.GainLow, 0.0001)
	assert.InDelta(t, 0.3233, evidence.GainHigh, 0.0001)

	o.MinGain = 0
	assert.Empty(t, optimizeSamples(exact(map[nccl.Setting][]float64{nccl.DefaultSetting: {100}, treeLL: {99.7}}), o).Rules())
}

func TestWrongResultsImplicateTheWholePair(t *testing.T) {
	few := nccl.Setting{Pair: treeLL.Pair, Channels: 4}
	anyTree := nccl.Setting{Pair: nccl.Pair{Algorithm: nccl.Tree, Protocol: nccl.DefaultProtocol}}
	samples := exact(map[nccl.Setting][]float64{nccl.DefaultSetting: {99}, treeLL: {10}, anyTree: {20}, ringLL: {50}})
	wrong := sample(few, 1000, "4", 10)
	wrong.Wrong = 1
	assert.Equal(t, []string{"667-1500 ring/ll"}, spell(optimizeSamples(append(samples, wrong), Defaults())))
}

func TestASecondRunKeepsTheDigest(t *testing.T) {
	const old = "allreduce,0,4000,default,default,4,1,-1\nallreduce,0,16000,ring,ll128,-1,1,8\n" +
		"allreduce,600,1000,default,default,-1,1,8\nallreduce,600,2500,ring,simple,-1,1,8\n"
	times := map[nccl.Setting][]float64{nccl.DefaultSetting: {100, 100, 100}, ringSimple: {60, 60, 60}}
	failure := measure.Failure{Shape: measure.NewShape(nccl.AllReduce, 1, 8), Setting: ringLL128, Why: "it crashed"}
	d := open(t, t.TempDir(), old)
	optimizeSamples(exact(times), Defaults()).Update(d, failure)
	digest := rules.Digest(d.Rules())
	optimizeSamples(exact(times), Defaults()).Update(d, failure)
	assert.Equal(t, digest, rules.Digest(d.Rules()))
}

// Whatever the old file and the measurements, and whichever pairs NCCL offers: no rule selects
// the pair that failed, other shapes are decided as before, and every call that an old rule lost is listed.
func TestAnUpdateIsSafe(t *testing.T) {
	dir := t.TempDir()
	sizes := []uint64{0, 600, 1000, 2500, 4000, 7000, 16000, 100000}
	rapid.Check(t, func(t *rapid.T) {
		var old strings.Builder
		for range rapid.IntRange(1, 6).Draw(t, "rules") {
			from := rapid.IntRange(0, len(sizes)-1).Draw(t, "from")
			fmt.Fprintf(&old, "allreduce,%d,%d,%s,%s,%s\n", sizes[from], rapid.SampledFrom(sizes[from:]).Draw(t, "to"),
				rapid.SampledFrom([]string{"ring,ll128", "ring,default", "default,ll128", "tree,ll", "ring,simple", "nvls,simple", "default,default"}).Draw(t, "pair"),
				rapid.SampledFrom([]string{"-1", "4"}).Draw(t, "channels"),
				rapid.SampledFrom([]string{"1,8", "1,8", "-1,-1", "1,-1", "2,16"}).Draw(t, "shape"))
		}
		times := map[nccl.Setting][]float64{nccl.DefaultSetting: {100, 100, 100}}
		for _, s := range []nccl.Setting{treeLL, ringSimple, ringLL128, nvls} {
			times[s] = rapid.SliceOfN(rapid.SampledFrom([]float64{0, 60, 80, 100, 150}), 3, 3).Draw(t, "times")
		}
		failure := measure.Failure{Shape: measure.NewShape(nccl.AllReduce, 1, 8), Setting: ringLL128, Why: "it crashed"}
		d := open(t, dir, old.String())
		before := d.Rules()
		changes := optimizeSamples(exact(times), Defaults()).Update(d, failure)
		text, err := d.Text()
		require.NoError(t, err)
		after := d.Rules()

		offered := rapid.SliceOfNDistinct(rapid.SampledFrom(nccl.AllReduce.Pairs()), 1, -1, rapid.ID).Draw(t, "offered")
		for _, bytes := range sizes {
			call := rules.Call{Collective: nccl.AllReduce, Bytes: bytes, Nodes: 1, Ranks: 8, PipeOps: 1}
			for _, pairs := range [][]nccl.Pair{offered, {ringLL128.Pair}} {
				require.NotEqual(t, ringLL128.Pair, rules.Decide(after, call, nccl.Offer(pairs...)).Pair, text)
			}
			all := nccl.Offer(nccl.AllReduce.Pairs()...)
			if was := rules.Decide(before, call, all); was.Setting != nccl.DefaultSetting {
				isListed := func(r Ruling) bool { return r.Rule.Line == before[was.Rule].Line && r.Calls.Matches(call) }
				stays := func(r rules.Rule) bool { return r.Matches(call) && r.Setting == before[was.Rule].Setting }
				require.True(t, slices.ContainsFunc(changes.Removed, isListed) || slices.ContainsFunc(after, stays), "%d in\n%s", bytes, text)
			}
			for _, shape := range [][2]int{{1, 4}, {2, 16}} {
				call.Nodes, call.Ranks = shape[0], shape[1]
				require.Equal(t, rules.Decide(before, call, nccl.Offer(offered...)).Setting, rules.Decide(after, call, nccl.Offer(offered...)).Setting, text)
			}
		}
		if len(review(t, old.String())) == 0 {
			require.Empty(t, review(t, text), text)
		}
		again := open(t, dir, text)
		require.Empty(t, optimizeSamples(exact(times), Defaults()).Update(again, failure).Removed, text)
		require.Equal(t, rules.Digest(after), rules.Digest(again.Rules()), "a second run changes nothing in\n%s", text)
	})
}

func review(t require.TestingT, text string) []rules.Finding {
	config, err := rules.Read("f", strings.NewReader(text))
	require.NoError(t, err)
	return rules.Errors(config.Review())
}
