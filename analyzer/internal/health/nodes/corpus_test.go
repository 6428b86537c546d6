package nodes_test

import (
	"encoding/csv"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
	"github.com/nccltune/nccltune/internal/corpus"
)

// readSummary names a host by its number, and a test as in "sendrecv_perf 4".
func readSummary(t *testing.T, name string) (runs []nodes.Run) {
	file, err := os.Open(corpus.Path(t, "health", "pairs", name))
	require.NoError(t, err)
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	require.NoError(t, err)
	number := regexp.MustCompile(`\d{3}`)
	for _, row := range rows[1:] {
		peak, err := strconv.ParseFloat(row[8], 64)
		hosts := number.FindAllString(row[0], -1)
		runs = append(runs, nodes.Run{Hosts: hosts, Test: row[1] + " " + row[3], Bandwidth: peak, Failed: err != nil})
	}
	return runs
}

func hostsOf(v nodes.Verdict, kind nodes.Kind, test string) (all []string) {
	for _, f := range v.Faults {
		inTest := func(e nodes.Evidence) bool { return strings.Contains(e.Test, test) }
		if f.Kind == kind && slices.ContainsFunc(f.Evidence, inTest) {
			all = append(all, strings.Join(f.Hosts, "-"))
		}
	}
	return all
}

func TestSeventeenRealNodesInPairs(t *testing.T) {
	v := nodes.Judge(readSummary(t, "h100_17nodes_summary.csv"))
	assert.Equal(t, []string{"003", "008", "016"}, hostsOf(v, nodes.FailingNode, ""))
	require.Equal(t, []string{"003"}, hostsOf(v, nodes.SlowNode, ""))
	worst := v.Faults[3].Evidence[0]
	assert.Equal(t, "sendrecv_perf 4", worst.Test)
	assert.InDelta(t, 0.69, worst.Ratio(), 0.01)
	assert.Len(t, worst.Bad, 11)
	assert.Equal(t, 15, worst.Runs)

	links := []string{"001-004", "002-003", "002-006", "004-006", "004-009", "011-012", "013-016", "013-017"}
	assert.Equal(t, links, hostsOf(v, nodes.SlowLink, "alltoall_perf 1"))
	assert.Equal(t, links, hostsOf(v, nodes.SlowLink, "sendrecv_perf 1"))
	assert.Empty(t, hostsOf(v, nodes.SlowLink, "sendrecv_perf 8"))
	// These pairs spread widely, from 64% to 119% of the median, so only those below 80% are named.
	assert.Equal(t, []string{"002-010", "002-013", "003-010", "003-014", "003-015"},
		hostsOf(v, nodes.SlowLink, "alltoall_perf 8"))
	assert.Empty(t, hostsOf(v, nodes.SlowPair, ""))
}

func TestTenRealNodesAlone(t *testing.T) {
	runs := readSummary(t, "h100_10nodes_single_summary.csv")
	assert.Empty(t, nodes.Judge(runs).Faults)

	slowed := runs[0].Hosts
	for i, r := range runs {
		if slices.Equal(r.Hosts, slowed) {
			runs[i].Bandwidth *= 0.93
		}
	}
	v := nodes.Judge(runs)
	assert.Equal(t, slowed, v.Exclude())
}
