package health_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/health"
	"github.com/nccltune/nccltune/analyzer/internal/health/read"
	"github.com/nccltune/nccltune/internal/corpus"
)

func diagnoseCorpus(t *testing.T, path string) *health.Report {
	t.Helper()
	in, err := read.Paths([]string{corpus.Path(t, path)}, read.Options{})
	require.NoError(t, err)
	assert.Empty(t, in.Warnings, path)
	return health.Diagnose(in)
}

func TestRealLogs(t *testing.T) {
	for path, want := range map[string][]string{
		"health/init/ib_healthy_2x8.log":                   nil,
		"health/init/nvlink_normal_a100x2.log":             nil,
		"health/alltoall/normal_pair_001_002.log":          nil,
		"health/alltoall/h100_10x8.log":                    nil,
		"health/pairs/h100_10nodes_single_summary.csv":     nil,
		"tuning/nccl-tests/mpirun_tags_midrow_h100x16.log": nil,
		"tuning/nccl-debug/aws_tuner_loaded_h100x16.log":   nil,
		"tuning/sweeps/h100x4-nvswitch/g4_auto.log":        nil,
		"faults/09-ray-deduplicated-log/driver.log":        nil,
		"health/init/nvlink_wrong_topo_file_a100x2.log":    {"wrong_topology mew0", "low_bandwidth mew0"},
		"health/alltoall/slow_pair_001_004.log": {
			"low_bandwidth cnode2-001 cnode2-004", "low_bandwidth cnode2-001 cnode2-004",
		},
	} {
		assert.Equal(t, want, found(diagnoseCorpus(t, path)), path)
	}
}

func TestRealPairsFromTheirLogsAndFromTheirSummary(t *testing.T) {
	fromLogs := found(diagnoseCorpus(t, "health/pairs/h100_17nodes_logs"))
	assert.Subset(t, fromLogs, []string{
		"failing_node cnode2-003", "failing_node cnode2-008", "failing_node cnode2-016",
		"slow_node cnode2-003", "slow_link cnode2-001 cnode2-004", "slow_link cnode2-013 cnode2-017",
	})
	assert.Equal(t, fromLogs, found(diagnoseCorpus(t, "health/pairs/h100_17nodes_summary.csv")))
}
