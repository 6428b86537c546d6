package health_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/health"
	"github.com/nccltune/nccltune/analyzer/internal/health/healthtest"
	"github.com/nccltune/nccltune/analyzer/internal/health/view"
	"github.com/nccltune/nccltune/internal/nccl"
)

const mib, gib = 1 << 20, 1 << 30

func allReduce(gpu string, gpus int, gbps float64, hosts ...string) healthtest.Table {
	return healthtest.Table{Collective: nccl.AllReduce, GPU: gpu, GPUs: gpus, BusGBps: gbps, Hosts: hosts, Last: 4 * gib}
}

const h100 = "NVIDIA H100 80GB HBM3"

func TestRatings(t *testing.T) {
	with := func(table healthtest.Table, change func(*healthtest.Table)) healthtest.Table {
		change(&table)
		return table
	}
	logged := func(table *healthtest.Table) {
		table.Log = healthtest.Job{Hosts: len(table.Hosts), GPUs: table.GPUs, Graph: true}.Log()
	}
	forced := func(table *healthtest.Table) { table.Log = set(all, "NCCL_PROTO", "LL")(oneNode.Log()) }
	slowNICs := func(table *healthtest.Table) {
		logged(table)
		table.Log = strings.NewReplacer("NET[50.0]", "NET[12.5]", "24.000000", "6.000000").Replace(table.Log)
	}
	for _, c := range []struct {
		table   healthtest.Table
		rating  health.Rating
		reason  string
		finding bool
	}{
		{allReduce(h100, 8, 470, "node0"), health.Normal, "481 GB/s published for 8 H100s", false},
		{allReduce(h100, 8, 370, "node0"), health.Borderline, "77%", false},
		{allReduce(h100, 8, 200, "node0"), health.Low, "42%", true},
		{with(allReduce(h100, 8, 200, "node0"), forced), health.Low, "NCCL_PROTO limited", false},
		{with(allReduce(h100, 8, 200, "node0"), func(t *healthtest.Table) { t.Last = 64 * mib }), health.Unknown, "too soon", false},
		{allReduce("NVIDIA H100 PCIe", 8, 20, "node0"), health.Unknown, "No published figure", false},
		{allReduce(h100, 2, 95, "node0", "node1"), health.Normal, "if the hardware is that", false},
		{allReduce(h100, 2, 24, "node0", "node1"), health.Unknown, "does not show whether the network", false},
		{with(allReduce(h100, 2, 24, "node0", "node1"), logged), health.Low, "98 GB/s published", true},
		{with(allReduce(h100, 2, 23, "node0", "node1"), slowNICs), health.Normal, "24 GB/s that NCCL estimates", false},
		{with(allReduce("New GPU", 4, 100, "node0"), logged), health.Low, "360 GB/s that NCCL estimates", true},
		{
			with(allReduce("New GPU", 4, 100, "node0"), func(t *healthtest.Table) { t.Slow = map[uint64]float64{gib: 3, 4 * gib: 9} }),
			health.Low, "It falls from", true,
		},
	} {
		r := diagnose(t, c.table.Text())
		require.Len(t, r.Benchmarks, 1)
		b := r.Benchmarks[0]
		assert.Equal(t, c.rating, b.Rating, b.Reason)
		assert.Contains(t, b.Reason, c.reason)
		assert.Equal(t, c.finding, len(r.Findings) > 0, b.Reason)
	}
}

func TestATableFindsItsLogInOtherFiles(t *testing.T) {
	job := healthtest.Job{Hosts: 1, GPUs: 2, Graph: true}
	r := diagnose(t, allReduce("New GPU", 2, 300, "node0").Text(), job.RankLog(0), job.RankLog(1))
	assert.Equal(t, health.Normal, r.Benchmarks[0].Rating)
}

func TestADipLeadsToTune(t *testing.T) {
	table := allReduce(h100, 8, 470, "node0")
	table.Slow = map[uint64]float64{4 * mib: 3, 64 * mib: 2}
	r := diagnose(t, table.Text())
	b := r.Benchmarks[0]
	require.Len(t, b.Dips, 1, "64 MiB is slow, but not slower than 256 MiB")
	assert.EqualValues(t, 4*mib, b.Dips[0].Bytes)
	assert.Equal(t, "nccltune tune --collectives allreduce --shapes 1x8 --sizes 2MiB-16MiB", strings.Join(b.Tune, " "))
	assert.Empty(t, r.Findings)

	var page strings.Builder
	require.NoError(t, view.View{Report: r}.Page().Write(&page))
	assert.Equal(t, 1, strings.Count(page.String(), `<rect data-series="band0"`))
}

func TestTwoNodesMayShowMoreThanTheirNetworkCarries(t *testing.T) {
	limits := func(table healthtest.Table) string { return strings.Join(diagnose(t, table.Text()).Limits, " ") }
	table := allReduce(h100, 8, 470, "node0", "node1")
	assert.Contains(t, limits(table), "NCCL_ALGO=Ring")
	table.Log = set(all, "NCCL_ALGO", "Ring")(healthtest.Job{Hosts: 2, GPUs: 8}.Log())
	assert.NotContains(t, limits(table), "NCCL_ALGO=Ring")
	assert.NotContains(t, limits(allReduce(h100, 8, 360, "node0", "node1", "node2")), "NCCL_ALGO=Ring")
}

func TestWrongResultsAndFailures(t *testing.T) {
	text := allReduce(h100, 8, 470, "node0").Text()
	assert.Equal(t, []string{"wrong_results node0"}, found(diagnose(t, strings.Replace(text, "      0\n", "     12\n", 1))))
	heading, _, _ := strings.Cut(text, "#  size")
	assert.Equal(t, []string{"failed_run node0"}, found(diagnose(t, heading+"node0: Test NCCL failure common.cu:401 'error'\n")))
}

func TestNodesAloneAreComparedWithEachOtherAndWithTheHardware(t *testing.T) {
	runs := func(usual, odd float64) (files []string) {
		for node, gbps := range []float64{usual, usual + 1, odd, usual - 1, usual} {
			files = append(files, allReduce(h100, 8, gbps, fmt.Sprint("node", node)).Text())
		}
		return files
	}
	assert.Equal(t, []string{"slow_node node2"}, found(diagnose(t, runs(470, 200)...)))
	assert.Equal(t, []string{"low_bandwidth node2"}, found(diagnose(t, runs(200, 200)...)))

	killed := runs(470, 470)
	killed[2], _, _ = strings.Cut(killed[2], "    16777216")
	assert.Equal(t, []string{"failing_node node2"}, found(diagnose(t, killed...)))

	shorter := allReduce(h100, 8, 470, "node9")
	shorter.Last = 4 * mib
	unlike := append(runs(470, 470), shorter.Text(), allReduce("NVIDIA L4", 8, 10, "node8").Text())
	assert.Empty(t, found(diagnose(t, unlike...)))
}

func TestTooFewRowsAreNotCalledSound(t *testing.T) {
	r := diagnose(t, "nodes,busbw\nn1,480\nn2,100\nn[1-4],300\n")
	assert.Contains(t, r.Verdict(), "Cannot tell")
	assert.Contains(t, r.Limits[len(r.Limits)-1], "3 rows")
}
