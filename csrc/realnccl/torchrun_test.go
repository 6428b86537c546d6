//go:build realnccl

package realnccl

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var torchrunOnLoopback = slightNoise.with("PET_LOCAL_ADDR=127.0.0.1")

func twoWorkers(t *testing.T, more ...string) []string {
	t.Helper()
	return append([]string{fetched(t, "NCCLTUNE_TORCHRUN"), "--standalone", "--nproc-per-node", "2"}, more...)
}

func TestRunsSettingsReachTorchrunsWorkers(t *testing.T) {
	r := newest(t)
	worker := file(t, "worker.py", `import os, sys
os.write(2, "{NCCL_TUNER_PLUGIN} {NCCL_IB_HCA}\n".format(**os.environ).encode())
os.execv(sys.argv[1], sys.argv[1:])
`)
	o := r.run(t, torchrunOnLoopback.with(usersSetting), runWithRules(t, twoWorkers(t, worker), oneAllReduceOfTwo(t, "RANK")))
	assert.Equal(t, 2, strings.Count(o.stderr, shownSettings), o.stderr)
	assert.Equal(t, []string{"0 tree simple 2", "1 tree simple 2"}, o.choices("comm_rank"))
}

func TestDoctorNeedsNoOptionsForTorchrun(t *testing.T) {
	r := newest(t)
	hidingOutput := twoWorkers(t, "-r3", "--tee", "3", "--local-ranks-filter", "0")
	o := r.run(t, torchrunOnLoopback, append(nccltune(t, "doctor", "--"), hidingOutput...))
	assert.Contains(t, o.stdout, "on all 2 processes")
}

func TestBenchUnderABareTorchrun(t *testing.T) {
	r := newest(t)
	bench := nccltune(t, "bench", "--shapes", "1x2", "--sizes", "1MiB", "--launcher", fetched(t, "NCCLTUNE_TORCHRUN"))
	o := r.run(t, torchrunOnLoopback, bench)
	ranks := cells(where(o.truth, "bytes", "1048576"), "comm_rank")
	assert.Equal(t, []string{"0", "1"}, slices.Compact(slices.Sorted(slices.Values(ranks))))
}

// stubbornWorker notes its id and each SIGTERM, as one that saves a checkpoint might, and goes on.
const stubbornWorker = `import os, signal, sys, time
def note(word):
    with open(sys.argv[1], "a") as notes:
        notes.write(f"{word}\n")
signal.signal(signal.SIGTERM, lambda *_: note("SIGTERM"))
note(os.getpid())
time.sleep(600)
`

func TestATimeoutEndsTorchrunsWorkersThatHandleSIGTERM(t *testing.T) {
	r := newest(t)
	var notes []string
	// On a busy machine, the workers may not have started in the first time that they are given.
	for timeout := 6 * time.Second; len(notes) < 4 && timeout < time.Minute; timeout *= 3 {
		path := file(t, "notes", "")
		tune := nccltune(t, "tune", "--dir", t.TempDir(), "--job-sweep", "--timeout", timeout.String(), "--")
		// The stand-in lasts while the workers are looked for.
		const script = `"$@"; for id in $(grep -v SIGTERM "$0"); do grep -qs ') [^Z]' /proc/$id/stat && echo alive; done; true`
		command := slices.Concat([]string{"sh", "-c", script, path}, tune, twoWorkers(t, file(t, "worker.py", stubbornWorker), path))
		o := r.run(t, torchrunOnLoopback, command)
		require.Contains(t, o.stderr, "was still running after "+timeout.String())
		require.NotContains(t, o.stdout, "alive")
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		notes = strings.Fields(string(text))
		t.Log("with a timeout of", timeout, "the workers noted", notes)
	}
	require.GreaterOrEqual(t, len(notes), 4, "two workers start, and each is asked to stop before it is killed")
	assert.Equal(t, []string{"SIGTERM", "SIGTERM"}, notes[2:4])
}
