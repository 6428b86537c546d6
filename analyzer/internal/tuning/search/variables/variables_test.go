package variables

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// quiet has little noise, and a few large sizes.
func quiet(counts ...int) *world {
	w := newWorld(1, counts...)
	w.runNoise, w.sampleNoise = 0.004, 0.004
	w.plan.Sizes, w.plan.Factor = rules.Range{Min: 1 << 20, Max: 64 << 20}, 8
	return w
}

// when multiplies the times of some collectives, or of all, under some values.
func (w *world) when(wanted values, factor float64, on ...nccl.Collective) {
	w.effects = append(w.effects, func(v values, c nccl.Collective, _ uint64) float64 {
		if meets(v, wanted) && (len(on) == 0 || slices.Contains(on, c)) {
			return factor
		}
		return 1
	})
}

func meets(v, wanted values) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(wanted)), func(name string) bool { return v[name] != wanted[name] })
}

func (w *world) failWhen(wanted values, failure runner.Failure) {
	w.fails = func(v values) runner.Failure {
		if meets(v, wanted) {
			return failure
		}
		return ""
	}
}

func TestTwoVariablesThatHelpOnlyTogetherAreKeptAndNoOther(t *testing.T) {
	for _, benchmark := range [][]string{nil, {"nccl-tests"}} {
		w := quiet(2, 2, 1, 1)
		w.plan.Benchmark = benchmark
		w.when(values{"V0": 2, "V2": 1}, 0.5, nccl.AllToAll)
		found := w.search(t)
		require.Equal(t, "V0=2 V2=1", kept(found))
		evidence := found.Kept[0].Evidence
		assert.InDelta(t, 0.206, evidence.Gain, 0.01, "the cube root of a half")
		assert.Equal(t, rules.JudgedOnBenchmark, evidence.JudgedOn)
		assert.True(t, evidence.Simulated)
		assert.True(t, slices.ContainsFunc(found.Samples, func(s measure.Sample) bool { return s.Variables == "V0=2 V2=1" }))
	}
}

func TestAGainIsRefusedIfACallThatMattersLoses(t *testing.T) {
	trade := func(workload ...optimize.Use) *Findings {
		w := quiet(1, 1)
		w.workload = workload
		w.when(values{"V1": 1}, 0.5, nccl.AllReduce)
		w.when(values{"V1": 1}, 1.25, nccl.AllToAll)
		return w.search(t)
	}
	found := trade()
	assert.Equal(t, NothingToGain, found.Verdict)
	assert.Contains(t, found.Searched[1].Loss, "alltoall")

	use := func(c nccl.Collective, calls float64) optimize.Use {
		return optimize.Use{Collective: c, Ranks: 16, Bytes: 8 << 20, Calls: calls}
	}
	assert.Empty(t, kept(trade(use(nccl.AllReduce, 90), use(nccl.AllToAll, 10))))
	found = trade(use(nccl.AllReduce, 999), use(nccl.AllToAll, 1))
	require.Equal(t, "V1=1", kept(found))
	assert.InDelta(t, 0.5, found.Kept[0].Evidence.Gain, 0.01, "of the workload's time")
}

func TestShapesWithTheSameRanksHaveTheirOwnShares(t *testing.T) {
	g := &gauge{trials: []runner.Trial{{}}}
	var workload []optimize.Use
	for i, nodes := range []int{1, 8} {
		place := runner.Place{Shape: measure.NewShape(nccl.AllReduce, nodes, 8), Bytes: 1 << 20}
		g.calls = append(g.calls, Call{Place: place, trial: i})
		workload = append(workload, optimize.Use{Collective: nccl.AllReduce, Nodes: nodes, Ranks: 8, Bytes: 1 << 20, Calls: 1})
	}
	g.shareOut(workload, []float64{10, 30})
	assert.InDelta(t, 0.25, g.calls[0].Share, 1e-9)
	assert.InDelta(t, 0.75, g.calls[1].Share, 1e-9)
}

func TestAValueThatFailsIsSkippedAndListed(t *testing.T) {
	for _, failure := range []runner.Failure{runner.Hung, runner.Crashed, runner.WrongResults} {
		w := quiet(2, 2, 1, 1)
		w.when(values{"V1": 2}, 0.5)
		w.when(values{"V3": 1}, 0.8)
		w.failWhen(values{"V1": 2}, failure)
		found := w.search(t)
		assert.Equal(t, "V3=1", kept(found), failure)
		require.Len(t, found.Skipped, 1)
		assert.True(t, found.HasFailed(nccl.Variable{Name: "V1", Value: "2"}))
		assert.Contains(t, found.Skipped[0].Why, string(failure))
	}
}

func TestValuesThatFailOnlyTogetherAreNotDelivered(t *testing.T) {
	w := quiet(1, 1, 1, 1)
	w.when(values{"V0": 1}, 0.7)
	w.when(values{"V1": 1}, 0.9)
	w.failWhen(values{"V0": 1, "V1": 1}, runner.Crashed)
	assert.Equal(t, "V0=1", kept(w.search(t)))
}

func TestABrokenClusterBlamesNoValue(t *testing.T) {
	w := quiet(2, 2)
	w.fails = func(values) runner.Failure {
		if len(w.trials) > 3 {
			return runner.Crashed
		}
		return ""
	}
	_, err := Search(t.Context(), w.request())
	require.ErrorContains(t, err, "mend that")
	assert.Len(t, w.trials, 5)
	assert.Empty(t, w.warnings)
}

func (w *world) isValidating() bool { return w.trials[len(w.trials)-1].Comparison != "" }

func TestAClusterThatBreaksInValidationIsNotNothingToGain(t *testing.T) {
	w := quiet(1, 1)
	w.when(values{"V0": 1}, 0.8)
	isBroken := false
	w.fails = func(v values) runner.Failure {
		isBroken = isBroken || w.isValidating() && v["V0"] == 1
		if isBroken {
			return runner.Crashed
		}
		return ""
	}
	_, err := Search(t.Context(), w.request())
	require.ErrorContains(t, err, "mend that")
}

func TestAValueThatCorruptsOnlyOnceIsNeverKept(t *testing.T) {
	for occasion := 1; occasion <= 7; occasion++ { // the last are in validation
		w := quiet(1, 1)
		w.when(values{"V0": 1}, 0.7)
		w.when(values{"V1": 1}, 0.9)
		uses := 0
		w.fails = func(v values) runner.Failure {
			uses += v["V0"]
			if v["V0"] == 1 && uses == occasion {
				return runner.WrongResults
			}
			return ""
		}
		found := w.search(t)
		assert.NotContains(t, kept(found), "V0", occasion)
		assert.True(t, found.HasFailed(nccl.Variable{Name: "V0", Value: "1"}), occasion)
	}
}

func TestSendsThatAJobCannotTimeAreNotTakenForNoGain(t *testing.T) {
	search := func(sweep bool) *Findings {
		w := quiet(1)
		w.plan.Job.Command = []string{"train"}
		w.plan.Job.Sweep = sweep
		w.untimedSends = true
		w.when(values{"V0": 1}, 0.5, nccl.AllToAll)
		return w.search(t)
	}
	found := search(false)
	require.Equal(t, "V0=1", kept(found))
	assert.Equal(t, rules.JudgedOnBenchmark, found.Kept[0].Evidence.JudgedOn)
	assert.Equal(t, Survived, found.Validations[1].Status)
	assert.True(t, search(true).HasUnjudgedSends)
}

func TestPeerAccessIsTurnedOnOnlyWhereResultsAreChecked(t *testing.T) {
	for _, unchecked := range []bool{false, true} {
		w := quiet()
		w.plan.Variables = true
		w.plan.Benchmark = []string{"nccl-tests"}
		w.plan.Budget.Launches = len(collectives)
		w.unchecked = unchecked
		w.setup = func(nccl.Variables) runner.Setup { return runner.Setup{Features: []runner.Feature{runner.PCIe}} }
		isTried := slices.ContainsFunc(w.search(t).Searched, func(s Searched) bool { return s.Name == "NCCL_P2P_LEVEL" })
		assert.Equal(t, !unchecked, isTried)
	}
}

func TestTheBudgetThatIsAskedForSuffices(t *testing.T) {
	search := func(launches int) *Findings {
		w := quiet(2, 1)
		w.plan.Budget.Launches = launches
		return w.search(t)
	}
	needed := search(1).LaunchesNeeded
	assert.Equal(t, Unfinished, search(needed-1).Verdict)
	assert.Equal(t, NothingToGain, search(needed).Verdict)
}

func TestTheThreeAnswersAreToldApart(t *testing.T) {
	assert.Equal(t, NothingToGain, quiet(2, 2).search(t).Verdict)

	noisy := quiet(2, 2)
	noisy.runNoise = 0.3
	assert.Equal(t, TooNoisy, noisy.search(t).Verdict)

	for launches := 1; launches <= 12; launches++ {
		short := quiet(2, 2, 2, 2)
		short.plan.Budget.Launches = launches
		assert.Equal(t, Unfinished, short.search(t).Verdict)
		assert.LessOrEqual(t, len(short.trials), launches)
	}
}

func TestTheJobDecides(t *testing.T) {
	search := func(sweep bool, costOfV0 float64) *Findings {
		w := quiet(1, 1)
		w.plan.Job.Command, w.plan.Job.Metric, w.plan.Job.Sweep = []string{"train"}, "step (.*)", sweep
		w.when(values{"V0": 1}, 0.8)
		w.when(values{"V1": 1}, 1.1)
		w.jobCost = func(v values) float64 { return (1 + float64(v["V0"])*costOfV0) * (1 - 0.15*float64(v["V1"])) }
		return w.search(t)
	}
	found := search(false, 0)
	require.Equal(t, "V0=1", kept(found))
	assert.Equal(t, rules.JudgedOnJob, found.Kept[0].Evidence.JudgedOn)
	assert.InDelta(t, 0.1, found.Kept[0].Evidence.Gain, 0.01)
	assert.Empty(t, kept(search(false, 0.2)), "its SMs cost the job more than its calls gain")
	assert.Equal(t, "V1=1", kept(search(true, 0.2)), "slower calls that leave the job faster")
}

// netPeers has NCCL's log for 2 nodes, where a peer gets no more channels than there are for sends.
func netPeers(set nccl.Variables) runner.Setup {
	v := valuesOf(set)
	p2p := max(2, v["NCCL_MIN_P2P_NCHANNELS"])
	setup := runner.Setup{
		Release: "2.30.7", Nodes: 2, Ranks: 16, Features: []runner.Feature{runner.SeveralNodes},
		Read: map[string][]string{"NCCL_SOCKET_IFNAME": {"eth0"}},
		Figures: map[runner.Figure]int{
			runner.Channels: 16, runner.P2PChannels: p2p, runner.P2PChunk: 2 << 20,
			runner.ChannelsPerPeer: min(p2p, max(2, v["NCCL_NCHANNELS_PER_NET_PEER"])),
		},
	}
	for _, one := range set {
		if !one.Unset && one.Name != "NCCL_IGNORE_CPU_AFFINITY" {
			setup.Read[one.Name] = []string{one.Value}
		}
	}
	if _, isSet := setup.Read["NCCL_BUFFSIZE"]; isSet {
		setup.Read["NCCL_BUFFSIZE"] = []string{strconv.Itoa(4 << 20)}
	}
	return setup
}

func TestTheLogPicksTheCandidatesAndConfirmsThem(t *testing.T) {
	w := quiet()
	w.plan.Variables, w.setup = true, netPeers
	w.effects = []effect{func(v values, c nccl.Collective, _ uint64) float64 {
		if c != nccl.AllToAll {
			return 1
		}
		return 2 / float64(min(max(2, v["NCCL_MIN_P2P_NCHANNELS"]), max(2, v["NCCL_NCHANNELS_PER_NET_PEER"])))
	}}
	found := w.search(t)
	require.Equal(t, "NCCL_MIN_P2P_NCHANNELS=8 NCCL_NCHANNELS_PER_NET_PEER=8", kept(found))
	assert.Equal(t, "channels for each peer: from 2 to 8", found.Kept[0].Evidence.Log)
	why := map[string]string{}
	for _, s := range found.Skipped {
		why[s.Variables.String()] = s.Why
	}
	assert.Equal(t, "NCCL did not read it", why["NCCL_IGNORE_CPU_AFFINITY=1"])
	assert.Contains(t, why["NCCL_BUFFSIZE=8388608"], `read "4194304" instead`)
	assert.Equal(t, "NCCL read it, but it did not change the channels", why["NCCL_MIN_CTAS=32"])
}

func TestVerify(t *testing.T) {
	stored := []rules.Variable{{Variable: nccl.Variable{Name: "V0", Value: "2"}, Replaces: "1"}}
	stored[0].Evidence.Gain = 0.2
	for factor, want := range map[float64]Verdict{0.8: Gains, 0.9: NothingToGain, 1.2: NothingToGain} {
		w := quiet()
		w.when(values{"V0": 1}, 0.9)
		w.when(values{"V0": 2}, factor)
		found, err := Verify(t.Context(), w.request(), stored)
		require.NoError(t, err)
		assert.Equal(t, want, found.Verdict, factor)
	}
}

func TestABenchmarkDoesNotCondemnWhatASweepOfTheJobFound(t *testing.T) {
	stored := []rules.Variable{{Variable: nccl.Variable{Name: "V0", Value: "1"}}}
	stored[0].Evidence.JudgedOn = rules.JudgedOnJob
	w := quiet()
	w.when(values{"V0": 1}, 1.1)
	found, err := Verify(t.Context(), w.request(), stored)
	require.NoError(t, err)
	assert.Equal(t, Unfinished, found.Verdict)
	require.Len(t, w.warnings, 1)
	assert.Contains(t, w.warnings[0], "found on the job")
}
