//go:build realnccl

package realnccl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUnderSlurm(t *testing.T) {
	r := newest(t)
	s := startSlurm(t)
	for name, test := range map[string]func(*testing.T, release, slurm){
		"run": runUnderSlurm, "run in parts": runInPartsUnderSlurm, "run before sbatch": runBeforeSbatch,
		"doctor": doctorUnderSlurm, "tune": tuneUnderSlurm, "diagnose": diagnoseUnderSlurm, "interrupt": interruptUnderSlurm,
		"labelled log": labelledLogUnderSlurm,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, r, s)
		})
	}
}

func runUnderSlurm(t *testing.T, r release, s slurm) {
	t.Helper()
	const standIn = "NOGPU_RUN,NOGPU_NICS,NOGPU_NIC_MBPS,LD_PRELOAD"
	srun := strings.Fields("srun --nodes=2 --ntasks-per-node=2 --export=NOGPU_RANKS_PER_NODE=2," + standIn)
	o := r.run(t, s.on(), runWithRules(t, srun, oneAllReduce(t)))
	want := []string{"node0 0 tree simple 2", "node0 1 tree simple 2", "node1 2 tree simple 2", "node1 3 tree simple 2"}
	assert.Equal(t, want, o.choices("host", "comm_rank"))
}

func runInPartsUnderSlurm(t *testing.T, r release, s slurm) {
	t.Helper()
	first := strings.Fields("env SRUN_EXPORT_ENV=NONE srun -N1 -n1")
	second := strings.Fields(": -N1 -n1 --unbuf --expo NIL")
	o := r.run(t, s.on(usersSetting), allocated(2, runWithRules(t, first, showSettings, second, showSettings)...))
	assert.Equal(t, strings.Repeat(shownSettings, 2), o.stdout)
	assert.Contains(t, o.stderr, "every rank gets your NCCL_IB_DISABLE, NCCL_IB_HCA")
}

func runBeforeSbatch(t *testing.T, r release, s slurm) {
	t.Helper()
	shown := s.submit(t, r, runWithRules(t), "srun /bin/sh -c '"+showSettings[2]+"'", "-N2 --export=NONE # a clean start")
	assert.Equal(t, strings.Repeat(shownSettings, 2), shown)
}

func doctorUnderSlurm(t *testing.T, r release, s slurm) {
	t.Helper()
	doctor := nccltune(t, "doctor", "--config", file(t, "rules", treeRule), "--", "srun", "-N3", "--output=F", "-lo", "G")
	o := r.run(t, s.on(), doctor)
	assert.Contains(t, o.stdout, "on all 3 processes")
}

// tuneUnderSlurm finds the launcher and the shape by itself. Its lines then go into a script that exports nothing.
func tuneUnderSlurm(t *testing.T, r release, s slurm) {
	t.Helper()
	tune := nccltune(t, "tune", "--dir", t.TempDir(), "--factor", "16", "--budget", "3", "--refine=false")
	o := r.run(t, s.on(), allocated(2, tune...))
	assert.Contains(t, o.stderr, "using this Slurm allocation: 2 nodes of 2 GPUs")
	assert.NotEmpty(t, where(o.truth, "host", "node1"))

	_, lines, hasRules := strings.Cut(o.stdout, "Put this in the job script:")
	require.True(t, hasRules, o.stdout)
	shown := s.submit(t, r, nil, lines+"srun '"+nccltune(t)[0]+"' doctor", "-N2", "--export=NONE")
	assert.Regexp(t, `\(rank 1\): ok +rules +\d+ rules? from \S+/rules.toml`, shown)
	assert.NotContains(t, shown, "is not set")
}

func diagnoseUnderSlurm(t *testing.T, r release, s slurm) {
	t.Helper()
	oneSlow := s.on()
	oneSlow.machine += "[[slow]]\nnode = 'node2'\ntimes = 2.0\n"
	o := r.run(t, oneSlow, allocated(slurmNodes, nccltune(t, "diagnose", "--sizes", "1MiB", "--dir", t.TempDir())...))
	assert.Contains(t, o.stdout, "--exclude=node2")
}

// interruptUnderSlurm has ranks that are no children of tune's, and that outlast SIGTERM.
func interruptUnderSlurm(t *testing.T, r release, s slurm) {
	t.Helper()
	ids := file(t, "ids", "")
	tune := nccltune(t, "tune", "--dir", t.TempDir(), "--job-sweep", "--",
		"srun", "--export=NONE", "/bin/sh", "-c", `trap '' TERM; echo $$ >>"$0"; exec /bin/sleep 600`, ids)
	// The allocation lasts while the ranks are looked for, since its end would kill them too.
	const script = `"$@" &
		until [ "$(wc -l <"$0")" = 4 ]; do sleep 0.1; done
		kill $!
		wait
		for id in $(cat "$0"); do grep -qs '(sleep) [^Z]' /proc/$id/stat && echo alive || echo gone; done`
	o := r.run(t, s.on(), allocated(2, append([]string{"sh", "-c", script, ids}, tune...)...))
	assert.Equal(t, strings.Repeat("gone\n", 4), o.stdout, o.stderr)
}
