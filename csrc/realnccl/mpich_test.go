//go:build realnccl

package realnccl

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var hydraOnLoopback = slightNoise.with("HYDRA_IFACE=lo")

// hydraToBareNode starts one rank here and one on a node that inherits nothing.
func hydraToBareNode(t *testing.T, options ...string) []string {
	t.Helper()
	mpiexec := []string{fetched(t, "NCCLTUNE_MPICH"), "-launcher", "ssh", "-launcher-exec", agentForBareNode(t)}
	return slices.Concat(mpiexec, []string{"-hosts", "localhost,127.0.0.2"}, options)
}

func TestRunUnderMPICHPassesSettingsWhateverTheOptions(t *testing.T) {
	r := newest(t)
	for _, options := range []string{"", "-genvnone", "-genvlist PATH", "-envnone"} {
		command := runWithRules(t, hydraToBareNode(t, strings.Fields(options)...), showSettings)
		assert.Equal(t, strings.Repeat(shownSettings, 2), r.run(t, hydraOnLoopback.with(usersSetting), command).stdout, options)
	}
}

func TestRulesHoldUnderMPICH(t *testing.T) {
	r := newest(t)
	o := r.run(t, hydraOnLoopback, runWithRules(t, hydraToBareNode(t, "-genv", "NOGPU_RANKS_PER_NODE", "1"), oneAllReduceOfTwo(t, "PMI_RANK")))
	assert.Equal(t, []string{"node0 0 tree simple 2", "node1 1 tree simple 2"}, o.choices("host", "comm_rank"))
}

func TestRunChecksMPICHsOptionsAgainstTheRules(t *testing.T) {
	r := newest(t)
	for _, options := range []string{"-genv NCCL_ALGO Ring", "--genv NCCL_ALGO=Ring", "-genv=NCCL_ALGO=Ring", "--env NCCL_ALGO Ring"} {
		command := runWithRules(t, hydraToBareNode(t, strings.Fields(options)...), []string{"printenv", "NCCL_ALGO"})
		o := r.run(t, hydraOnLoopback, command)
		assert.Equal(t, "Ring\nRing\n", o.stdout, options)
		assert.Contains(t, o.stderr, "NCCL_ALGO=Ring overrides 1 rule", options)
	}
}

func TestDoctorUnderMPICH(t *testing.T) {
	r := newest(t)
	o := r.run(t, hydraOnLoopback, append(nccltune(t, "doctor", "--"), hydraToBareNode(t, "-l", "--outfile-pattern", "F")...))
	assert.Contains(t, o.stdout, "on all 2 processes")
}

func TestTuneUnderMPICH(t *testing.T) {
	r := newest(t)
	tune := func(launcher string) []string {
		return nccltune(t, "tune", "--dir", t.TempDir(), "--shapes", "2x2", "--sizes", "1MiB", "--budget", "2", "--launcher", launcher)
	}
	mpiexec := fetched(t, "NCCLTUNE_MPICH")
	nodes := hydraOnLoopback.with("NOGPU_RANKS_PER_NODE=2")
	assert.Contains(t, r.run(t, nodes, tune(mpiexec)).stdout, "allreduce, 2 nodes, 4 ranks")

	tooFew := r.try(t, nodes, tune(mpiexec+" -n 2"))
	assert.Equal(t, 2, tooFew.status)
	assert.Contains(t, tooFew.stderr, "the launcher started 2 of the shape's 4 ranks")
}
