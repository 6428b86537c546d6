package read

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fromStdin(text string) (*Inputs, error) {
	return Paths([]string{"-"}, Options{Stdin: strings.NewReader(text)})
}

func TestHostLists(t *testing.T) {
	for list, want := range map[string][]string{
		"a":                   {"a"},
		"a, b":                {"a", "b"},
		"n[08-10,3]-ib m":     {"n08-ib", "n09-ib", "n10-ib", "n3-ib", "m"},
		"":                    nil,
		"16":                  nil,
		"016":                 {"016"},
		"n[1":                 nil,
		"n[2-1]":              nil,
		"n[1-999999999]":      nil,
		"n[1-4000],m[1-4000]": nil,
	} {
		hosts, err := expandHosts(list)
		assert.Equal(t, want, hosts, list)
		assert.Equal(t, want == nil, err != nil, list)
	}
}

const summary = "test,nodes,gpus_per_node,busbw,note\nalltoall,n[1-2],8,20.5,1\nalltoall,\"n[1,3]\",8,,\nalltoall,n2 n3,8,fast,\n"

func TestASummaryKeepsItsGoodRows(t *testing.T) {
	in, err := fromStdin(summary)
	require.NoError(t, err)
	assert.Equal(t, []Result{
		{File: "-", Line: 2, Test: "alltoall", GPUsPerNode: 8, Hosts: []string{"n1", "n2"}, BusGBps: 20.5},
		{File: "-", Line: 3, Test: "alltoall", GPUsPerNode: 8, Hosts: []string{"n1", "n3"}},
	}, in.Results)
	require.Len(t, in.Warnings, 1)
	assert.Equal(t, 4, in.Warnings[0].Line)
}

func TestALogMayBeginLikeAnotherKindOfFile(t *testing.T) {
	for _, start := range []string{`{"event": "start"}`, "Running on 2 nodes, to measure busbw", "nodes=2, metric=busbw"} {
		in, err := fromStdin(start + "\nn:1:1 [0] NCCL INFO Using network IB\n")
		require.NoError(t, err, start)
		assert.Equal(t, "IB", in.Logs[0].Setup().Network)
	}
}

func TestASummaryHasLimitsOnHosts(t *testing.T) {
	text := "nodes,busbw\n" + strings.Repeat("a ", maxHosts+1) + ",5\n"
	_, err := expandHosts(strings.Repeat("a ", maxHosts+1))
	assert.ErrorContains(t, err, "is not a list of up to 4096 hosts")

	for row := range maxTableHosts/4000 + 1 {
		text += strings.Repeat("n", row+1) + "[1-4000],5\n"
	}
	assert.ErrorContains(t, new(Inputs).readSummary("f", strings.NewReader(text)), "f:28: the table names more than the limit of 100000 hosts")
}

func TestASummaryIsKnownHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{
		"\ufeffNodes;BusBW\r\nn1;20\r\n", "busbw\thosts\n20\tn1\n", "\"busbw\", \"nodes\"\r\n20, n1\r\n",
	} {
		in, err := fromStdin(text)
		require.NoError(t, err, text)
		assert.Len(t, in.Results, 1, text)
	}
}

func TestRowsWithNoHeadingAreRead(t *testing.T) {
	in, err := fromStdin("  1048576  262144  float  sum  -1  45.0  23.30  40.78  0  45.0  23.30  40.78  0\n")
	require.NoError(t, err)
	assert.Len(t, in.Benchmarks[0].Rows, 2)
}

func TestDigitsOfAHostsNameAreNoWrongResults(t *testing.T) {
	const said = "38dcf168f605:1:1 [0] NCCL INFO Connected all rings\n"
	const placement = "  45.0  23.30  40.78  0"
	in, err := fromStdin(said + "  1048576  262144  float  sum  -1" + placement + said + placement + "\n")
	require.NoError(t, err)
	require.Len(t, in.Benchmarks[0].Rows, 2)
	assert.Zero(t, in.Benchmarks[0].Rows[0].Wrong)
}
