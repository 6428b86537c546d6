package nccltests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// forced spells what each test of a log forced. RUN stands for a test, and * marks a shared heading.
func forced(t *testing.T, log string) string {
	t.Helper()
	tests, _, err := Read("f", strings.NewReader(strings.ReplaceAll(log, "RUN", plainHeading+smallTable)))
	require.NoError(t, err)
	var all []string
	for _, test := range tests {
		setting := test.Variables["ALGO"] + "/" + test.Variables["PROTO"]
		if test.SharesHeading {
			setting += "*"
		}
		all = append(all, setting)
	}
	return strings.Join(all, " ")
}

func TestASettingHoweverAScriptPrintsIt(t *testing.T) {
	for _, line := range []string{
		"srun --export=ALL,NCCL_ALGO=Tree,NCCL_PROTO=LL all_reduce_perf",
		"mpiexec -genv NCCL_ALGO Tree -genv NCCL_PROTO LL all_reduce_perf",
		"['mpirun', '-x', 'NCCL_ALGO=Tree', '-x', 'NCCL_PROTO=LL']",
		"env: {'NCCL_ALGO': 'Tree', 'NCCL_PROTO': 'LL'}",
		`MPI_ARGS="-x NCCL_ALGO=Tree -x NCCL_PROTO=LL"`,
		"export NCCL_ALGO=Tree;NCCL_PROTO=LL;./all_reduce_perf",
		"Running (NCCL_ALGO=Tree, NCCL_PROTO=LL)...",
		"NCCL_ALGO: Tree\nNCCL_PROTO = LL",
		"Algorithm: Tree, Protocol: LL",
		"algo=Tree proto=LL",
	} {
		assert.Equal(t, "Tree/LL", forced(t, line+"\nRUN"), line)
	}
	assert.Equal(t, "default/default", forced(t, "NCCL_ALGO=<unset> NCCL_PROTO=None\nRUN"))
	assert.Equal(t, "ring;allreduce:tree/", forced(t, "NCCL_ALGO=ring;allreduce:tree\nRUN"))
	for _, line := range []string{"run.sh: NCCL_ALGO: unbound variable", "protocol: tcp", "algo: ring,tree"} {
		assert.Equal(t, "/", forced(t, line+"\nRUN"), line)
	}
}

func TestHowLongAnAnnouncementLasts(t *testing.T) {
	for log, want := range map[string]string{
		"=== NCCL_ALGO=Tree ===\nRUNrun 2\nRUN=== NCCL_PROTO=LL ===\nRUNRUN":          "Tree/ Tree/* /LL /LL*",
		"NCCL_ALGO=Tree\nNCCL_PROTO=LL\nRUNRUN--- baseline ---\nRUNRUN":               "Tree/LL Tree/LL* / /",
		"NCCL_ALGO=Tree ./all_reduce_perf\nRUNRUN":                                    "Tree/ /",
		"+ NCCL_ALGO=Tree\nRUNRUN":                                                    "Tree/ /",
		"NCCL_ALGO=Tree\nRUN./all_reduce_perf\nRUN":                                   "Tree/ /",
		"NCCL_ALGO=Tree\nRUNRUN" + infoLine + "NCCL_IB_TC set by environment to 4.\n": "Tree/ /",
		"+ export NCCL_ALGO=Tree NCCL_PROTO=LL\nRUNRUN+ unset NCCL_ALGO\nRUN" +
			"+ export NCCL_ALGO=Ring\n+ unset NCCL_ALGO NCCL_PROTO\nRUN": "Tree/LL Tree/LL /LL /",
	} {
		assert.Equal(t, want, forced(t, log), log)
	}
}
