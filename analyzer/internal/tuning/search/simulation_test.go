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

// A score adds up tunings of simulated clusters. A gain is the mean, over the
// 21 sizes, of the share of the default's true time that is saved.
type score struct {
	withRules, rules        int
	gain, bestGain          float64
	slowest, slowestBetween float64
	seconds, gridSeconds    float64
	launches, gridLaunches  int
	mostTimeShare           float64
}

var simulatedShapes = []runner.Hosts{oneNode, {Count: 2, GPUs: 8}, {Count: 4, GPUs: 8}, {Count: 1, GPUs: 4}, {Count: 8, GPUs: 1}}

func (sc *score) add(hosts runner.Hosts, cluster *runnertest.Cluster, found []rules.Rule) {
	truth := cluster.Truth(hosts)
	slowdown := func(bytes uint64) float64 {
		return cluster.TrueMicros(hosts, found, nccl.AllReduce, bytes)/cluster.TrueMicros(hosts, nil, nccl.AllReduce, bytes) - 1
	}
	gridSeconds := 0.0
	pairs := map[nccl.Pair]bool{}
	for bytes := uint64(1 << 10); bytes <= 1<<30; bytes *= 2 {
		usual := cluster.TrueMicros(hosts, nil, nccl.AllReduce, bytes)
		best := usual
		for _, p := range nccl.AllReduce.Pairs() {
			if _, offered := truth.Curve(nccl.AllReduce, p, bytes); !offered {
				continue
			}
			pairs[p] = true
			for channels := range nccl.MaxChannels {
				best = min(best, truth.Micros(nccl.AllReduce, bytes, nccl.Setting{Pair: p, Channels: channels}))
			}
			for _, channels := range []int{1, 2, 4, 8, 16, 32} { // 5 runs of 26 iterations in 2 placements
				gridSeconds += 5 * 26 * 2 * truth.Micros(nccl.AllReduce, bytes, nccl.Setting{Pair: p, Channels: channels}) / 1e6
			}
		}
		sc.gain -= slowdown(bytes) / 21
		sc.bestGain += (1 - best/usual) / 21
		sc.slowest = max(sc.slowest, slowdown(bytes))
		for step := 1.0; step < 32 && bytes < 1<<30; step++ {
			sc.slowestBetween = max(sc.slowestBetween, slowdown(uint64(float64(bytes)*math.Exp2(step/32))))
		}
	}
	if len(found) > 0 {
		sc.withRules++
	}
	sc.rules += len(found)
	sc.launches += len(cluster.Trials)
	sc.gridLaunches += len(pairs) * 6 * 5
	sc.seconds += cluster.Seconds
	sc.gridSeconds += gridSeconds
	sc.mostTimeShare = max(sc.mostTimeShare, cluster.Seconds/gridSeconds)
}

// simulate tunes random clusters or, with nothingToGain, ones that match NCCL's model.
func simulate(tb testing.TB, clusters int, nothingToGain bool) (sc score) {
	tb.Helper()
	var tunings errgroup.Group
	tunings.SetLimit(runtime.GOMAXPROCS(0))
	var mu sync.Mutex
	for i := range clusters {
		seed := uint64(i + 1)
		if nothingToGain {
			seed = 0
		}
		hosts := simulatedShapes[i%len(simulatedShapes)]
		f := newFixture(runnertest.New(seed, uint64(i)), hosts)
		tunings.Go(func() error {
			result, err := f.search().Tune(tb.Context(), f.targets(), nil)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				sc.add(hosts, f.Cluster, result.Groups.Rules())
			}
			return err
		})
	}
	require.NoError(tb, tunings.Wait())
	return sc
}

func TestSimulatedClusters(t *testing.T) {
	sc := simulate(t, 5, false)
	assert.Greater(t, sc.gain/sc.bestGain, 0.9)
	assert.Less(t, sc.slowest, 0.02)
	assert.Less(t, sc.mostTimeShare, 1.0/3)
	assert.Zero(t, simulate(t, 5, true).rules)
}

func BenchmarkSimulatedClusters(b *testing.B) {
	const clusters = 60
	b.Run("departing", func(b *testing.B) {
		sc := simulate(b, clusters, false)
		b.ReportMetric(100*sc.gain/sc.bestGain, "%-of-best-gain")
		b.ReportMetric(100*sc.bestGain/float64(clusters), "%-best-gain")
		b.ReportMetric(100*sc.seconds/sc.gridSeconds, "%-of-grid-time")
		b.ReportMetric(100*sc.mostTimeShare, "%-of-grid-time-at-most")
		b.ReportMetric(100*float64(sc.launches)/float64(sc.gridLaunches), "%-of-grid-launches")
		b.ReportMetric(float64(sc.launches)/float64(clusters), "launches")
		b.ReportMetric(float64(sc.rules)/float64(clusters), "rules")
		b.ReportMetric(100*sc.slowest, "%-worst-slowdown")
		b.ReportMetric(100*sc.slowestBetween, "%-worst-slowdown-between-sizes")
	})
	b.Run("nothing-to-gain", func(b *testing.B) {
		sc := simulate(b, clusters, true)
		b.ReportMetric(100*float64(clusters-sc.withRules)/float64(clusters), "%-with-no-rule")
		b.ReportMetric(float64(sc.launches)/float64(clusters), "launches")
	})
}
