package survey_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/health/survey"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A cluster is simulated in memory. Its nodes are n0, n1 and so on, and a link reads "n0 n1".
type cluster struct {
	nodes, gpus int
	// speed has the share of the full bandwidth that a node or a link reaches. With 0 it hangs.
	speed map[string]float64
	// networkSpeed and ownSpeed are a node's in pairs only, and alone only.
	networkSpeed, ownSpeed map[string]float64
	// noise draws the logarithm of the factor on one run. More calls do not average it out.
	noise func(*rand.Rand) float64
	// flaky is the probability that any run fails.
	flaky float64
	// domain is how many nodes NVLink joins, or 0.
	domain int
	absent []string
	// lifetime is the rounds after which a launcher dies, or 0.
	lifetime int
	// pairRounds is 0 for the default.
	pairRounds int

	random        *rand.Rand
	rounds, hangs int
	runs          int
}

func name(node int) string { return fmt.Sprint("n", node) }

func normal(sigma float64) func(*rand.Rand) float64 {
	return func(r *rand.Rand) float64 { return sigma * r.NormFloat64() }
}

func (c *cluster) survey(tb testing.TB, seed uint64) *survey.Result {
	tb.Helper()
	c.random = rand.New(rand.NewPCG(seed, 15))
	c.gpus = max(c.gpus, 1)
	request := survey.Request{
		Shape: runner.Hosts{Count: c.nodes, GPUs: c.gpus}, PairRounds: survey.DefaultPairRounds,
		FinalSteps: []runner.Step{{Collective: nccl.AllReduce, Bytes: 1 << 30}},
	}
	if c.pairRounds > 0 {
		request.PairRounds = c.pairRounds
	}
	result, err := survey.Run(tb.Context(), c, request)
	require.NoError(tb, err)
	return result
}

func (c *cluster) Run(ctx context.Context, trial runner.Trial) (outcome runner.Outcome, err error) {
	c.rounds = 0
	err = trial.Conduct(ctx, c)
	if errors.Is(err, runner.ErrLaunchEnded) {
		return runner.Outcome{Failure: runner.Crashed}, nil
	}
	return outcome, err
}

func (c *cluster) Nodes() (all []runner.Node) {
	for i := range c.nodes {
		node := runner.Node{Name: name(i), Ranks: c.gpus}
		if slices.Contains(c.absent, node.Name) {
			node.Ranks = 0
		}
		all = append(all, node)
	}
	return all
}

func (c *cluster) Measure(_ context.Context, groups []runner.Group) (outcomes []runner.Outcome, err error) {
	c.rounds++
	if c.lifetime > 0 && c.rounds > c.lifetime {
		return nil, runner.ErrLaunchEnded
	}
	busy := map[string]bool{}
	for _, g := range groups {
		for _, host := range g.Hosts {
			if busy[host] || slices.Contains(c.absent, host) {
				return nil, errors.New(host + " is absent, or in two groups")
			}
			busy[host] = true
		}
		outcomes = append(outcomes, c.measure(g))
	}
	if slices.ContainsFunc(outcomes, func(o runner.Outcome) bool { return o.Failed() }) {
		c.hangs++
	}
	return outcomes, nil
}

func (c *cluster) measure(g runner.Group) runner.Outcome {
	c.runs++
	outcome := runner.Outcome{Folder: runner.Folder(fmt.Sprint(c.runs))}
	speed := 1.0
	limit := func(speeds map[string]float64, key string) {
		if s, found := speeds[key]; found {
			speed = min(speed, s)
		}
	}
	domains := map[int]bool{}
	for _, host := range g.Hosts {
		limit(c.speed, host)
		if len(g.Hosts) == 1 {
			limit(c.ownSpeed, host)
		} else {
			limit(c.networkSpeed, host)
		}
		var number int
		_, _ = fmt.Sscanf(host, "n%d", &number)
		domains[number/max(c.domain, 1)] = true
	}
	limit(c.speed, strings.Join(slices.Sorted(slices.Values(g.Hosts)), " "))
	if speed == 0 || c.random.Float64() < c.flaky {
		outcome.Fail(runner.Hung, "hung")
		return outcome
	}
	outcome.Shape.Nodes = len(domains)
	if len(domains) == 1 {
		speed *= 3
	}
	if c.noise != nil {
		speed *= math.Exp(c.noise(c.random))
	}
	outcome.Measured = []runner.Measured{{Micros: 1000 / speed}}
	return outcome
}
