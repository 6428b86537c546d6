package survey_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
)

// A scenario is a kind of cluster, with faults at random places.
type scenario struct {
	name string
	cluster
	// slow nodes are 6% slow: in all runs, or where says in which.
	slow  int
	where string
	// hung nodes always hang, and slowLinks are 20% slow.
	hung, slowLinks int
	// variety is the standard deviation of what sound nodes reach for good.
	variety float64
}

type score struct {
	clusters, planted, found, linksPlanted, linksFound int
	// These count the clusters in which a sound node, or a sound link, is blamed.
	nodeBlamed, linkBlamed int
	rounds, mostLaunches   int
}

// plant returns the cluster, with the nodes and the links that should be named.
func (s scenario) plant(random *rand.Rand) (c cluster, bad, links []string) {
	c = s.cluster
	c.gpus = 8
	c.speed = speeds{}
	c.networkSpeed = speeds{}
	c.ownSpeed = speeds{}
	order := random.Perm(c.nodes)
	for i, node := range order {
		const headroom = 0.8
		speed := headroom * math.Exp(s.variety*random.NormFloat64())
		c.speed[name(node)] = speed
		switch {
		case i < s.slow:
			map[string]speeds{"": c.speed, "pairs": c.networkSpeed, "alone": c.ownSpeed}[s.where][name(node)] = 0.94 * speed
		case i < s.slow+s.hung:
			c.speed[name(node)] = 0
		case i < s.slow+s.hung+s.slowLinks:
			ends := []string{name(node), name(order[len(order)-1-len(links)])}
			link := slices.Min(ends) + " " + slices.Max(ends)
			c.speed[link] = 0.8 * speed
			links = append(links, link)
		}
		if i < s.slow+s.hung {
			bad = append(bad, name(node))
		}
	}
	return c, bad, links
}

func (s scenario) play(tb testing.TB, firstSeed uint64, clusters int) score {
	total := score{clusters: clusters}
	for seed := firstSeed; seed < firstSeed+uint64(clusters); seed++ {
		c, bad, links := s.plant(rand.New(rand.NewPCG(seed, 1)))
		result := c.survey(tb, seed)
		excluded := result.Verdict.Exclude()
		found := countAmong(excluded, bad)
		total.planted += len(bad)
		total.found += found
		total.nodeBlamed += min(len(excluded)-found, 1)

		var named []string
		for _, f := range result.Verdict.Faults {
			if len(f.Hosts) == 2 && f.Kind != nodes.FailedRun {
				named = append(named, f.Hosts[0]+" "+f.Hosts[1])
			}
		}
		found = countAmong(named, links)
		total.linksPlanted += len(links)
		total.linksFound += found
		total.linkBlamed += min(len(named)-found, 1)
		total.rounds += result.Rounds
		total.mostLaunches = max(total.mostLaunches, result.Launches)
	}
	return total
}

func countAmong(names, wanted []string) int {
	return len(slices.DeleteFunc(slices.Clone(names), func(n string) bool { return !slices.Contains(wanted, n) }))
}

func TestSixPercentAmongSixtyFourNodes(t *testing.T) {
	s := scenario{cluster: cluster{nodes: 64, noise: normal(0.02)}}
	assert.Zero(t, s.play(t, 1, 2).nodeBlamed)
	s.slow = 4
	got := s.play(t, 1, 2)
	assert.Equal(t, 8, got.found)
	assert.Zero(t, got.nodeBlamed+got.linkBlamed)
	assert.Equal(t, 1, got.mostLaunches)
}

// These shapes of noise have a standard deviation of 2%, but for the stalls, which come on top of that.

func uniform(r *rand.Rand) float64 { return 0.02 * math.Sqrt(12) * (r.Float64() - 0.5) }

func onlySlower(r *rand.Rand) float64 { return -0.02 * r.ExpFloat64() }

func studentT3(r *rand.Rand) float64 {
	return 0.02 * r.NormFloat64() / math.Hypot(r.NormFloat64(), math.Hypot(r.NormFloat64(), r.NormFloat64()))
}

func stalls(r *rand.Rand) float64 {
	if r.IntN(50) == 0 {
		return math.Log(0.7)
	}
	return 0.02 * r.NormFloat64()
}

func scenarios() []scenario {
	of := func(nodes int) cluster { return cluster{nodes: nodes, noise: normal(0.02)} }
	return []scenario{
		{name: "64 nodes", cluster: of(64), slow: 1},
		{name: "slow in pairs only", cluster: of(64), slow: 1, where: "pairs"},
		{name: "slow alone only", cluster: of(64), slow: 1, where: "alone"},
		{name: "8 slow", cluster: of(64), slow: 8},
		{name: "16 slow in pairs only", cluster: of(64), slow: 16, where: "pairs"},
		{name: "4 slow, 2 hung, 4 links", cluster: of(64), slow: 4, hung: 2, slowLinks: 4},
		{name: "the same in 63 rounds", cluster: cluster{nodes: 64, noise: normal(0.02), pairRounds: 63}, slow: 4, hung: 2, slowLinks: 4},
		{name: "uniform noise", cluster: cluster{nodes: 64, noise: uniform}, slow: 1},
		{name: "one-sided noise", cluster: cluster{nodes: 64, noise: onlySlower}, slow: 1},
		{name: "heavy tails", cluster: cluster{nodes: 64, noise: studentT3}, slow: 1},
		{name: "2% of runs stall", cluster: cluster{nodes: 64, noise: stalls}, slow: 1},
		{name: "1% of runs fail", cluster: cluster{nodes: 64, noise: normal(0.02), flaky: 0.01}, slow: 1},
		{name: "4% noise", cluster: cluster{nodes: 64, noise: normal(0.04)}, slow: 1},
		{name: "nodes differ by 1%", cluster: of(64), slow: 1, variety: 0.01},
		{name: "nodes differ by 2%", cluster: of(64), slow: 1, variety: 0.02},
		{name: "2 nodes", cluster: of(2), slow: 1},
		{name: "3 nodes", cluster: of(3), slow: 1},
		{name: "3 nodes, pairs only", cluster: of(3), slow: 1, where: "pairs"},
		{name: "7 nodes, 1 link", cluster: of(7), slow: 1, slowLinks: 1},
		{name: "33 nodes", cluster: of(33), slow: 1},
	}
}

// BenchmarkSimulatedSurveys prints a table: each scenario with its faults, and then without any.
func BenchmarkSimulatedSurveys(b *testing.B) {
	percent := func(part, whole int) float64 { return 100 * float64(part) / float64(max(whole, 1)) }
	fmt.Println("scenario | nodes found | links found | sound node blamed | rounds | healthy: node blamed, link blamed, rounds")
	for i, s := range scenarios() {
		clusters := 100
		if i == 0 {
			clusters = 1000
		} else if s.pairRounds > 0 {
			clusters = 20
		}
		firstSeed := uint64(1_000_000 * (i + 1))
		faulty := s.play(b, firstSeed, clusters)
		healthy := scenario{cluster: s.cluster, variety: s.variety}.play(b, firstSeed+uint64(clusters), clusters)
		fmt.Printf("%-24s | %5.1f%% | %3d of %3d | %4.1f%% | %4.1f | %4.1f%% %4.1f%% %4.1f\n", s.name,
			percent(faulty.found, faulty.planted), faulty.linksFound, faulty.linksPlanted,
			percent(faulty.nodeBlamed, clusters), float64(faulty.rounds)/float64(clusters),
			percent(healthy.nodeBlamed, clusters), percent(healthy.linkBlamed, clusters),
			float64(healthy.rounds)/float64(clusters))
		if i == 0 {
			b.ReportMetric(percent(faulty.found, faulty.planted), "%found")
			b.ReportMetric(percent(healthy.nodeBlamed, clusters), "%blamed")
			b.ReportMetric(float64(max(faulty.mostLaunches, healthy.mostLaunches)), "launches")
		}
	}
}
