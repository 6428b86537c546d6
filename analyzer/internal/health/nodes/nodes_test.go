package nodes_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
)

// parse reads "ab=50 c=x": hosts of one letter, and a bandwidth or a failure.
func parse(text string) (runs []nodes.Run) {
	for word := range strings.FieldsSeq(text) {
		hosts, result, _ := strings.Cut(word, "=")
		run := nodes.Run{Hosts: strings.Split(hosts, "")}
		_, err := fmt.Sscan(result, &run.Bandwidth)
		run.Failed = err != nil
		runs = append(runs, run)
	}
	return runs
}

func describe(v nodes.Verdict) string {
	var faults []string
	for _, f := range v.Faults {
		faults = append(faults, string(f.Kind)+" "+strings.Join(f.Hosts, ""))
	}
	return strings.Join(faults, ", ")
}

func TestJudge(t *testing.T) {
	for runs, want := range map[string]string{
		"":                                    "",
		"a=100":                               "",
		"ab=100":                              "",
		"a=100 b=94":                          "",
		"a=100 b=60":                          "slow_node b",
		"a=100 b=60 ab=50":                    "slow_node b",
		"a=100 b=100 c=100 d=130":             "",
		"ab=100 ac=60 bc=60":                  "slow_node c",
		"ab=60 ac=100 bc=100":                 "slow_link ab",
		"ab=60 cd=100":                        "slow_pair ab",
		"ab=60 cd=100 ac=100":                 "slow_pair ab",
		"ab=60 cd=100 ac=100 bd=100":          "slow_link ab",
		"ab=60 cd=100 a=60 b=100 c=100 d=100": "slow_node a",
		"ab=60 ac=60 ad=60 bc=99 bd=98 cd=99": "slow_node a",
		"ab=77 ac=77 ad=77 bc=67 bd=99 cd=99": "slow_node a, slow_link bc",
		"ab=60 ab=99 ab=99 ac=99 bc=99":       "",
		"a=x b=100":                           "failing_node a",
		"a=x a=100 a=100 b=100":               "failed_run a",
		"a=x b=x":                             "failed_run a, failed_run b",
		"a=x b=100 ab=x":                      "failing_node a",
		"ab=x ac=x bc=100":                    "failing_node a",
		"a=9 a=9 ab=x ac=x bc=100":            "failing_node a",
		"ab=x ac=100 bc=100":                  "failed_run ab",
		"ab=x ab=x ac=100 bc=100":             "failing_link ab",
		"ab=x ab=x cd=100":                    "failed_run ab",
		"ab=x ac=x ad=x bc=x bd=x cd=9":       "failing_node a, failing_node b",
		"a=100 b=100 c=100 d=100 e=100 f=100 g=100 h=100 i=100 j=94": "slow_node j",
		"a=100 b=108 c=95 d=104 e=91 f=110 g=97 h=106 i=100 j=90":    "",
	} {
		assert.Equal(t, want, describe(nodes.Judge(parse(runs))), runs)
	}
}

func TestEvidence(t *testing.T) {
	v := nodes.Judge(parse("ab=60 ac=60 ad=100 bc=100 bd=100 cd=100 e=x f=7 abc=1"))
	require.Equal(t, "failing_node e, slow_node a", describe(v))
	assert.Equal(t, []nodes.Evidence{{Bandwidth: 60, Typical: 100, Bad: parse("ab=60 ac=60"), Runs: 3}}, v.Faults[1].Evidence)
	assert.Equal(t, []string{"a", "e"}, v.Exclude())
	assert.Equal(t, 1, v.Unused)
}

func TestOrderDoesNotMatter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		var runs []nodes.Run
		for range random.IntN(40) {
			hosts := []string{fmt.Sprint(random.IntN(6)), fmt.Sprint(random.IntN(6))}
			runs = append(runs, nodes.Run{Hosts: hosts, Bandwidth: float64(random.IntN(4))})
		}
		want := nodes.Judge(runs)
		slices.Reverse(runs)
		require.Equal(t, want, nodes.Judge(runs))
	}
}
