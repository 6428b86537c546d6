package search

import (
	"math"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner/runnertest"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

var (
	simulatedShapes  = []runner.Hosts{oneNode, {Count: 2, GPUs: 8}, {Count: 4, GPUs: 8}, {Count: 1, GPUs: 4}, {Count: 8, GPUs: 1}}
	threeCollectives = []nccl.Collective{nccl.AllReduce, nccl.AllGather, nccl.ReduceScatter}
)

// A simulation is tunings of random clusters or, with nothingToGain, of ones that match NCCL's model.
type simulation struct {
	firstSeed, clusters    int
	collectives            []nccl.Collective
	builtIn, nothingToGain bool
}

// A score adds up the tunings of a simulation. A gain is the sum, over the
// sizes, of the share of the default's true time that is saved.
type score struct {
	withRules, rules         int
	gain, bestGain           float64
	gainBetween              float64
	bestGainBetween          float64
	slowest                  float64
	slowed                   int // clusters with a size that is over 2% slower
	launches, mostLaunches   int
	steps                    int
	seconds                  []float64 // of each cluster
	callSeconds, gridSeconds float64
}

func bestMicros(cluster *runnertest.Cluster, hosts runner.Hosts, c nccl.Collective, bytes uint64) float64 {
	truth := cluster.Truth(hosts)
	best := math.Inf(1)
	for _, p := range c.Pairs() {
		_, offered := truth.Curve(c, p, bytes)
		for channels := 1; offered && channels <= truth.Channels(p, bytes); channels++ {
			best = min(best, truth.Micros(c, bytes, nccl.Setting{Pair: p, Channels: channels}))
		}
	}
	return best
}

// gridSeconds is the time in calls of trying every offered pair with 6 channel counts, in 5 runs of nccl-tests.
func gridSeconds(cluster *runnertest.Cluster, hosts runner.Hosts, c nccl.Collective, bytes uint64) (seconds float64) {
	const calls = 5 * 2 * 26
	truth := cluster.Truth(hosts)
	for _, p := range c.Pairs() {
		_, offered := truth.Curve(c, p, bytes)
		for channels := 1; offered && channels <= 32; channels *= 2 {
			seconds += calls * truth.Micros(c, bytes, nccl.Setting{Pair: p, Channels: channels}) / 1e6
		}
	}
	return seconds
}

// add looks at the 21 sizes of the plan, and at 31 between each two.
func (sc *score) add(f *fixture, found []rules.Rule) {
	hosts := f.plan.Shapes[0]
	slowest := 0.0
	for _, c := range f.plan.Collectives {
		for i := range 20*32 + 1 {
			bytes := uint64(math.Exp2(10 + float64(i)/32))
			bytes -= bytes % c.TunerBytes(4, hosts.Ranks())
			usual := f.TrueMicros(hosts, nil, c, bytes)
			gain := 1 - f.TrueMicros(hosts, found, c, bytes)/usual
			slowest = max(slowest, -gain)
			if i%32 == 0 {
				sc.gain += gain
				sc.gridSeconds += gridSeconds(f.Cluster, hosts, c, bytes)
				sc.bestGain += 1 - bestMicros(f.Cluster, hosts, c, bytes)/usual
			} else if i%4 == 1 {
				sc.gainBetween += gain
				sc.bestGainBetween += 1 - bestMicros(f.Cluster, hosts, c, bytes)/usual
			}
		}
	}
	sc.slowest = max(sc.slowest, slowest)
	if slowest > 0.02 {
		sc.slowed++
	}
	if len(found) > 0 {
		sc.withRules++
	}
	sc.rules += len(found)
	sc.callSeconds += f.Seconds
	sc.launches += len(f.Trials)
	sc.mostLaunches = max(sc.mostLaunches, len(f.Trials))
	for _, trial := range f.Trials {
		sc.steps += len(trial.Steps)
	}
}

func (s simulation) run(tb testing.TB) (sc score) {
	tb.Helper()
	var tunings errgroup.Group
	tunings.SetLimit(runtime.GOMAXPROCS(0))
	var mu sync.Mutex
	sc.seconds = make([]float64, s.clusters)
	for i := range s.clusters {
		seed := uint64(s.firstSeed + i)
		cluster := runnertest.New(seed, seed-1)
		if s.nothingToGain {
			cluster = runnertest.New(0, seed-1)
		}
		cluster.PairNoise, cluster.StartSeconds = 0.01, 30
		f := newFixture(cluster, simulatedShapes[i%len(simulatedShapes)])
		f.plan.Collectives = s.collectives
		if s.builtIn {
			f.plan.Benchmark = nil
		}
		tunings.Go(func() error {
			search := f.search()
			result, err := search.Tune(tb.Context(), f.targets(), nil)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				sc.add(f, result.Groups.Rules())
				sc.seconds[i] = search.Budget.Seconds
			}
			return err
		})
	}
	require.NoError(tb, tunings.Wait())
	return sc
}

func TestSimulatedClusters(t *testing.T) {
	for _, builtIn := range []bool{true, false} {
		s := simulation{firstSeed: 1, clusters: 5, collectives: threeCollectives[:1], builtIn: builtIn}
		sc := s.run(t)
		assert.Greater(t, sc.gain/sc.bestGain, 0.9)
		assert.Less(t, sc.callSeconds/sc.gridSeconds, 1.0/3)
		if builtIn {
			assert.Zero(t, sc.slowed)
			assert.Equal(t, 8, sc.mostLaunches)
		}
		s.nothingToGain = true
		assert.Zero(t, s.run(t).rules)
	}
}

// On this cluster the rule's pair loses just below 12 KiB, where it gets a third channel.
func TestNoSizeIsSlowerJustBelowAStepInChannels(t *testing.T) {
	f := newFixture(runnertest.New(5009, 1), runner.Hosts{Count: 1, GPUs: 4})
	f.plan.Benchmark, f.SampleNoise = nil, 0
	var sc score
	sc.add(f, f.tune(t).Groups.Rules())
	assert.Less(t, sc.slowest, 0.01)
	assert.Greater(t, sc.gain/sc.bestGain, 0.97)
}

func (s simulation) report(b *testing.B) score {
	b.Helper()
	clusters := float64(s.clusters)
	sc := s.run(b)
	b.ReportMetric(100*sc.gain/sc.bestGain, "%-of-best-gain")
	b.ReportMetric(100*sc.gainBetween/sc.bestGainBetween, "%-of-best-gain-between-sizes")
	b.ReportMetric(100*sc.bestGain/clusters/21/float64(len(s.collectives)), "%-best-gain")
	b.ReportMetric(float64(sc.launches)/clusters, "launches")
	b.ReportMetric(float64(sc.mostLaunches), "launches-at-most")
	b.ReportMetric(float64(sc.steps)/clusters, "steps")
	b.ReportMetric(sum(sc.seconds)/clusters, "simulated-seconds")
	b.ReportMetric(100*sc.callSeconds/sc.gridSeconds, "%-of-grid-time")
	b.ReportMetric(float64(sc.rules)/clusters, "rules")
	b.ReportMetric(100*sc.slowest, "%-worst-slowdown")
	b.ReportMetric(clusters-float64(sc.slowed), "clusters-never-2%-slower")
	s.nothingToGain = true
	b.ReportMetric(100*(1-float64(s.run(b).withRules)/clusters), "%-with-no-rule-if-nothing-to-gain")
	return sc
}

func sum(all []float64) (total float64) {
	for _, v := range all {
		total += v
	}
	return total
}

func BenchmarkSimulatedClusters(b *testing.B) {
	s := simulation{firstSeed: 1, clusters: 60, collectives: threeCollectives}
	var before score
	b.Run("nccl-tests", func(b *testing.B) { before = s.report(b) })
	s.builtIn = true
	b.Run("built-in", func(b *testing.B) {
		sc := s.report(b)
		worst := 0.0
		for i, seconds := range before.seconds {
			worst = max(worst, sc.seconds[i]/seconds)
		}
		if worst > 0 {
			b.ReportMetric(100*sum(sc.seconds)/sum(before.seconds), "%-of-the-time-with-nccl-tests")
			b.ReportMetric(100*worst, "%-of-that-time-at-most")
		}
	})
	// The search was not developed on these, so they show whether it is fitted to the first.
	s.firstSeed = 1001
	b.Run("built-in-on-other-seeds", func(b *testing.B) { s.report(b) })
}
