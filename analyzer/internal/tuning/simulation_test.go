package tuning

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/costmodel"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
	"github.com/nccltune/nccltune/internal/sim"
)

// simulated is a session with default settings on nccl-sim, whose noise repeats.
func simulated(tb testing.TB, shape Placement, flags ...string) *Session {
	tb.Helper()
	s := &Session{Plan: NewPlan(), Library: hosttest.Path(tb, host.Library), Env: os.Environ(), Dir: tb.TempDir(), Progress: func(Progress) {}, Warn: func(diag.Problem) {}}
	s.Plan.Shapes = []Placement{shape}
	s.Plan.Benchmark = append([]string{hosttest.Path(tb, host.Simulator), "--collective", "{collective}", "--gpus-per-node", "{gpus_per_node}", "--ledger", s.ledger()}, flags...)
	return s
}

func (s *Session) ledger() string { return filepath.Join(s.Dir, "ledger") }

// trueMicros is the time of a call under some rules, with no noise.
func trueMicros(cluster sim.Cluster, all []rules.Rule, c nccl.Collective, bytes uint64) float64 {
	costs := cluster.Costs(c, bytes)
	d := rules.Decide(all, rules.Call{Collective: c, Bytes: bytes, Nodes: cluster.Nodes, Ranks: cluster.Ranks(), PipeOps: 1}, costs)
	d.Pair, _ = costs.Cheapest(d.Pair)
	return cluster.Micros(c, bytes, d.Setting)
}

// A score adds up tunings of simulated clusters. A gain is the mean, over the
// 21 sizes, of the share of the default's true time that is saved.
type score struct {
	clusters, withRules, rules int
	gain, bestGain             float64
	slowest, slowestBetween    float64
	seconds, gridSeconds       float64
	launches, gridLaunches     int
	mostTimeShare              float64
}

var simulatedShapes = []Placement{{1, 8}, {2, 8}, {4, 8}, {1, 4}, {8, 1}}

func (sc *score) add(tb testing.TB, shape Placement, seed uint64, ledger string) {
	tb.Helper()
	s := simulated(tb, shape, "--cluster", fmt.Sprint(seed))
	require.NoError(tb, os.WriteFile(s.ledger(), []byte(ledger), 0o600))
	result, err := s.Tune(context.Background())
	require.NoError(tb, err)
	cluster, found := sim.Cluster{Machine: costmodel.Machine{Nodes: shape.Nodes, PerNode: shape.PerNode}, Seed: seed}, result.Rules()

	var gain, bestGain, gridSeconds, seconds float64
	pairs := map[nccl.Pair]bool{}
	for bytes := uint64(1 << 10); bytes <= 1<<30; bytes *= 2 {
		usual := trueMicros(cluster, nil, nccl.AllReduce, bytes)
		best := usual
		for _, p := range nccl.AllReduce.Pairs() {
			if _, offered := cluster.Curve(nccl.AllReduce, p, bytes); !offered {
				continue
			}
			pairs[p] = true
			for channels := range nccl.MaxChannels {
				best = min(best, cluster.Micros(nccl.AllReduce, bytes, nccl.Setting{Pair: p, Channels: channels}))
			}
			for _, channels := range []int{1, 2, 4, 8, 16, 32} { // 5 runs of 26 iterations in 2 placements
				gridSeconds += 5 * 26 * 2 * cluster.Micros(nccl.AllReduce, bytes, nccl.Setting{Pair: p, Channels: channels}) / 1e6
			}
		}
		tuned := trueMicros(cluster, found, nccl.AllReduce, bytes)
		gain, bestGain, sc.slowest = gain+1-tuned/usual, bestGain+1-best/usual, max(sc.slowest, tuned/usual-1)
		for step := 1.0; step < 32 && bytes < 1<<30; step++ {
			between := uint64(float64(bytes) * math.Exp2(step/32))
			sc.slowestBetween = max(sc.slowestBetween, trueMicros(cluster, found, nccl.AllReduce, between)/trueMicros(cluster, nil, nccl.AllReduce, between)-1)
		}
	}
	entries, err := os.ReadFile(s.ledger())
	require.NoError(tb, err)
	for entry := range strings.FieldsSeq(string(entries[len(ledger):])) {
		launch, err := strconv.ParseFloat(entry, 64)
		require.NoError(tb, err)
		seconds += launch
	}
	if sc.clusters++; len(found) > 0 {
		sc.withRules++
	}
	sc.rules, sc.launches, sc.gridLaunches = sc.rules+len(found), sc.launches+result.Launches, sc.gridLaunches+len(pairs)*6*5
	sc.gain, sc.bestGain, sc.seconds, sc.gridSeconds = sc.gain+gain/21, sc.bestGain+bestGain/21, sc.seconds+seconds, sc.gridSeconds+gridSeconds
	sc.mostTimeShare = max(sc.mostTimeShare, seconds/gridSeconds)
}

// simulate tunes random clusters or, with nothingToGain, ones that match NCCL's model.
func simulate(tb testing.TB, clusters int, nothingToGain bool) (sc score) {
	tb.Helper()
	for i := range clusters {
		seed := uint64(i + 1)
		if nothingToGain {
			seed = 0
		}
		sc.add(tb, simulatedShapes[i%len(simulatedShapes)], seed, fmt.Sprintln(i))
	}
	return sc
}

func TestSimulatedClusters(t *testing.T) {
	sc := simulate(t, 2, false)
	assert.Greater(t, sc.gain/sc.bestGain, 0.9)
	assert.Less(t, sc.slowest, 0.02)
	assert.Less(t, sc.mostTimeShare, 1.0/3)
	assert.Zero(t, simulate(t, 1, true).rules)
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
