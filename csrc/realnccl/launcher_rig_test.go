//go:build realnccl

package realnccl

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

const treeRule = "allreduce,0,-1,tree,simple,2,-1,-1\n"

// showSettings is a rank that prints the plugin's name and one variable of the user's.
var showSettings = []string{"/bin/sh", "-c", `echo "$NCCL_TUNER_PLUGIN $NCCL_IB_HCA"`}

const (
	usersSetting  = "NCCL_IB_HCA=^mlx5_0,mlx5_1"
	shownSettings = "libnccl-tuner.so ^mlx5_0,mlx5_1\n"
)

func runWithRules(t *testing.T, command ...[]string) []string {
	t.Helper()
	return append(nccltune(t, "run", "--config", file(t, "rules", treeRule), "--"), slices.Concat(command...)...)
}

// oneAllReduce is a rank that makes all-reduces of 1 MiB.
func oneAllReduce(t *testing.T) []string {
	t.Helper()
	return []string{hosttest.Path(t, "nogpu/perf"), "all_reduce", "-b", "1048576", "-e", "1048576", "-n", "1"}
}

// oneAllReduceOfTwo is for a launcher that has the rank in another variable than those that the program knows.
func oneAllReduceOfTwo(t *testing.T, rankVariable string) []string {
	t.Helper()
	script := "SLURM_PROCID=$" + rankVariable + ` SLURM_STEP_NUM_TASKS=2 SLURM_STEP_ID=0 exec "$0" "$@"`
	return append([]string{"/bin/sh", "-c", script}, oneAllReduce(t)...)
}

// choices lists what each rank of oneAllReduce ran, after some columns.
func (o outcome) choices(columns ...string) []string {
	ran := cells(where(o.truth, "bytes", "1048576"), append(columns, "algorithm", "protocol", "channels")...)
	slices.Sort(ran)
	return slices.Compact(ran)
}

// fetched is the program that `make test-nccl` names in a variable.
func fetched(t *testing.T, variable string) string {
	t.Helper()
	if os.Getenv(variable) == "" {
		corpus.Missing(t, variable+" is not set: run `make test-nccl`")
	}
	return os.Getenv(variable)
}

// bareNode stands in for ssh. Its node inherits only what keeps it on the stand-in and on loopback.
const bareNode = `#!/bin/sh
[ "$1" = -x ] && shift
shift
exec env -i PATH="$PATH" LD_PRELOAD="$LD_PRELOAD" NCCL_SOCKET_IFNAME=lo $(env | grep ^NOGPU_) sh -c "$*"
`

func agentForBareNode(t *testing.T) string {
	t.Helper()
	agent := file(t, "agent", bareNode)
	require.NoError(t, os.Chmod(agent, 0o700))
	return agent
}
