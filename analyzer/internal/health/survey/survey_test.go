package survey_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/health/survey"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
)

type speeds = map[string]float64

func describe(r *survey.Result) string {
	var faults []string
	for _, f := range r.Verdict.Faults {
		faults = append(faults, string(f.Kind)+" "+strings.Join(f.Hosts, " "))
	}
	return strings.Join(faults, ", ")
}

func TestFaultsAreToldApart(t *testing.T) {
	for _, test := range []struct {
		cluster
		want     string
		together int
	}{
		{cluster{nodes: 1, gpus: 8}, "", 1},
		{cluster{nodes: 2, gpus: 8}, "", 2},
		{cluster{nodes: 2, gpus: 8, speed: speeds{"n1": 0.9}}, "slow_node n1", 1},
		{cluster{nodes: 2, gpus: 8, speed: speeds{"n0": 0}}, "failing_node n0", 1},
		{cluster{nodes: 2, gpus: 8, speed: speeds{"n0 n1": 0}}, "failed_run n0 n1", 1},
		{cluster{nodes: 3, gpus: 1, speed: speeds{"n2": 0.9}}, "slow_node n2", 2},
		{cluster{nodes: 3, gpus: 1, speed: speeds{"n2": 0}}, "failing_node n2", 2},
		{cluster{nodes: 3, gpus: 4, speed: speeds{"n0 n2": 0.8}}, "slow_link n0 n2", 3},
		{cluster{nodes: 3, gpus: 4, networkSpeed: speeds{"n0": 0}}, "failing_node n0", 2},
		{cluster{nodes: 4, gpus: 4, speed: speeds{"n1 n2": 0}}, "failing_link n1 n2", 3},
		{cluster{nodes: 4, gpus: 1, speed: speeds{"n1": 0.8, "n0 n3": 0.7}}, "slow_node n1, slow_link n0 n3", 3},
		{cluster{nodes: 5, gpus: 3, ownSpeed: speeds{"n4": 0.9}}, "slow_node n4", 4},
		{cluster{nodes: 8, gpus: 4, domain: 4}, "", 8},
		{cluster{nodes: 8, gpus: 4, domain: 4, networkSpeed: speeds{"n5": 0.7}}, "slow_node n5", 7},
		{cluster{nodes: 8, gpus: 4, domain: 8, networkSpeed: speeds{"n5": 0}}, "failing_node n5", 7},
		{cluster{nodes: 6, gpus: 8, pairRounds: 1, networkSpeed: speeds{"n3": 0.7}}, "slow_node n3", 5},
		{cluster{nodes: 6, gpus: 8, pairRounds: 1, networkSpeed: speeds{"n3": 0}}, "failing_node n3", 5},
		{cluster{nodes: 6, gpus: 8, pairRounds: 1, speed: speeds{"n2 n3": 0.7}}, "slow_link n2 n3", 6},
		{
			cluster{nodes: 8, gpus: 8, speed: speeds{"n0": 0, "n1": 0.9, "n2 n5": 0.6}, networkSpeed: speeds{"n7": 0.8}},
			"failing_node n0, slow_node n1, slow_node n7, slow_link n2 n5", 5,
		},
	} {
		what := fmt.Sprintf("%+v", test.cluster)
		test.noise = normal(0.01)
		result := test.survey(t, 1)
		assert.Equal(t, test.want, describe(result), what)
		assert.True(t, result.Finished, what)
		assert.Equal(t, 1, result.Launches, what)
		require.NotNil(t, result.Together, what)
		assert.Len(t, result.Together.Hosts, test.together, what)
	}
}

func TestEveryPairMeetsOnceInAFullCycle(t *testing.T) {
	for nodes := 3; nodes <= 12; nodes++ {
		c := cluster{nodes: nodes, pairRounds: nodes - 1 + nodes%2}
		result := c.survey(t, 1)
		tried, all := result.LinksTried()
		assert.Equal(t, nodes*(nodes-1)/2, all)
		assert.Equal(t, all, tried)
		logged := map[string]bool{}
		for _, group := range result.Logged {
			logged[group.Hosts[0]] = true
			logged[group.Hosts[1]] = true
		}
		assert.Len(t, logged, nodes)
	}
}

func TestFailuresCostFewTimeouts(t *testing.T) {
	hung := cluster{nodes: 16, gpus: 8, speed: speeds{"n3": 0}}
	hung.survey(t, 1)
	assert.Equal(t, 2, hung.hangs)

	noNetwork := cluster{nodes: 4, gpus: 8, networkSpeed: speeds{"n0": 0, "n1": 0, "n2": 0, "n3": 0}}
	assert.Empty(t, noNetwork.survey(t, 1).Verdict.Exclude())
	assert.Equal(t, 3, noNetwork.hangs)
}

func TestAbsentNodeIsLeftOut(t *testing.T) {
	c := cluster{nodes: 4, gpus: 2, absent: []string{"n1"}, speed: speeds{"n2": 0.5}}
	result := c.survey(t, 1)
	assert.Equal(t, []runner.Node{{Name: "n1"}}, result.Missing)
	assert.Equal(t, "slow_node n2", describe(result))
}

func TestSurveyGoesOnAfterItsLauncherDies(t *testing.T) {
	c := cluster{nodes: 8, gpus: 2, lifetime: 6, networkSpeed: speeds{"n2": 0.5}}
	result := c.survey(t, 1)
	assert.Equal(t, 2, result.Launches)
	assert.True(t, result.Finished)
	assert.Equal(t, "slow_node n2", describe(result))

	c.lifetime = 2
	result = c.survey(t, 1)
	assert.Len(t, result.BrokenLaunches, survey.MostLaunches)
	assert.False(t, result.Finished)
	assert.Equal(t, "slow_node n2", describe(result))
}
