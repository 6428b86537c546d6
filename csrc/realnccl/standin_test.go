//go:build realnccl

package realnccl

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/csrc/nogpu"
	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

const everyKindOfCall = `check ar:1024 ar:4194304 ag:1048576 rs:65536 bc:8192:1 rd:65536:1 ring:4096 a2a:1048576
	[ bc:65536:0 bc:65536:1 ar:4096 ring:1024 ] { ar:4096 a2a:4096 } replay replay split:2 ar:1024 world ar:268435456`

func TestEveryKindOfCallGivesRightResults(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		for _, c := range []struct{ machine, shape, transports string }{
			{"", "0 2", "nvlink"},
			{"", "--nonblocking 2 2", "net nvlink"},
			{"base = 'pcie'", "1 4", "pcie shm"},
			{"nics = 0", "2 1", "nvlink socket"}, // a send to oneself is on no transport
		} {
			o := r.run(t, setup{machine: c.machine}, job(t, c.shape+" "+everyKindOfCall))
			transports := slices.Compact(slices.Sorted(slices.Values(cells(o.truth, "transport"))))
			assert.Equal(t, "["+c.transports+"]", fmt.Sprint(transports), c.shape)
			assert.Len(t, where(where(o.truth, "collective", "allreduce"), "bytes", "4096"), 3*len(where(o.truth, "bytes", "268435456")))
		}
	})
}

func TestALateRankMakesTheOthersWait(t *testing.T) {
	o := newest(t).run(t, setup{}, job(t, "1 3 ar:1024 sync @1{ sleep:7 } ar:2048"))
	rows := where(o.truth, "bytes", "2048")
	require.Len(t, rows, 3)
	for _, r := range rows {
		waited := map[string]float64{"0": 7000, "1": 0, "2": 7000}[r["comm_rank"]]
		assert.InDelta(t, waited, r.number("gpu_time_us")-r.number("own_time_us"), 0.001, r)
	}
}

func TestRanksThatDisagreeFailTheRun(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		other := file(t, "other", "allreduce,0,-1,tree,simple,-1,-1,-1")
		o := r.try(t, plugin(t, ""), job(t, "1 2 env:1:NCCL_TUNER_CONFIG_FILE="+other+" ag:1024 ar:1024"))
		assert.Equal(t, nogpu.StatusFailed, o.status)
		assert.Regexp(t, `kernel 1, rank 0 .* allreduce of 1024 bytes .* by ring/ll `, o.stderr)
		assert.Regexp(t, `kernel 1, rank 1 .* allreduce of 1024 bytes .* by tree/simple `, o.stderr)
	})
}

func TestRanksThatWaitForEachOtherFailTheRun(t *testing.T) {
	o := newest(t).try(t, setup{}, job(t, "1 2 ar:1024 ring:1024 @0{ ar:1024 } @1{ ring:1024 }"))
	assert.Equal(t, nogpu.StatusFailed, o.status)
	assert.Regexp(t, `(?s)wait for each other.*rank 0 .* allreduce.*rank 1 .* send of 1024 bytes to rank 0`, o.stderr)
}

func TestFaultsBefallTheirPairAlone(t *testing.T) {
	r := newest(t)
	tree := plugin(t, "allreduce,1M,1M,tree,ll128,-1,-1,-1")
	for effect, want := range map[string]string{"corrupt": "wrong result of ar", "crash": "ended by signal 11"} {
		tree.machine = "[[fault]]\npair = 'tree/ll128'\neffect = '" + effect + "'"
		r.run(t, tree, job(t, "1 2 check ar:1024 ar:2097152"))
		o := r.try(t, tree, job(t, "1 2 check ar:1048576"))
		assert.Equal(t, 1, o.status)
		assert.Contains(t, o.stderr, want)
	}
	tree.machine = "[[fault]]\npair = 'tree/ll128'\neffect = 'hang'"
	o := r.run(t, tree, job(t, "1 2 ar:1024 ar:1048576 sleep:300 abort"))
	assert.Equal(t, []string{"1024", "1024"}, cells(o.truth, "bytes"))
}

func TestDurationsFollowTheMachineAndNCCLsSetUp(t *testing.T) {
	r := newest(t)
	times := func(s setup, steps string) (us []float64) {
		for _, row := range where(where(r.run(t, s, job(t, steps)).truth, "comm_rank", "0"), "host", "node0") {
			us = append(us, row.number("own_time_us"))
		}
		return us
	}
	const steps = "3 1 ar:67108864 split:2 ar:67108864"
	usual := times(setup{}, steps)
	slowNode := times(setup{machine: "[[slow]]\nnode = 'node2'\ntimes = 2.0"}, steps)
	assert.InEpsilonSlice(t, []float64{2 * usual[0], usual[1]}, slowNode, 1e-5)
	slowLink := times(setup{machine: "[[slow]]\nlink = ['node1', 'node0']\ntimes = 3.0"}, steps)
	assert.InEpsilonSlice(t, []float64{3 * usual[0], 3 * usual[1]}, slowLink, 1e-5)
	assert.Greater(t, times(setup{}.with("NCCL_NET_GDR_LEVEL=0"), steps)[0], 1.5*usual[0])
	assert.Greater(t, times(setup{}.with("NCCL_MAX_NCHANNELS=1"), steps)[0], 1.5*usual[0])

	const send = "2 1 ring:67108864"
	more := setup{}.with("NCCL_NCHANNELS_PER_NET_PEER=8", "NCCL_MIN_P2P_NCHANNELS=8")
	assert.Less(t, times(more, send)[0], 0.8*times(setup{}, send)[0])

	noisy := times(setup{machine: "noise = 0.05"}, "1 2 x200{ ar:1024 }")
	assert.InDelta(t, 1.3, slices.Max(noisy)/slices.Min(noisy), 0.15)
}

func TestKilledRanksLeaveNothingBehind(t *testing.T) {
	r := newest(t)
	temporary, err := os.MkdirTemp("", "nogpu") //nolint:usetesting // a socket needs a short path
	require.NoError(t, err)
	defer os.RemoveAll(temporary)
	before, _ := filepath.Glob("/dev/shm/nccl-*")
	crash := setup{machine: "interconnect = 'host'\n[[fault]]\neffect = 'crash'"}
	assert.Equal(t, 1, r.try(t, crash.with("TMPDIR="+temporary), job(t, "1 2 ar:1024")).status)
	after, _ := filepath.Glob("/dev/shm/nccl-*")
	assert.Subset(t, before, after)
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	assert.Empty(t, left)
}

// `make test-gpu` runs the same checks on a GPU. One of them makes ranks disagree.
func TestTheChecksForAGPUDescribeTheStandIn(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		script := filepath.Join(corpus.Checkout(t), "csrc", "gputest", "kernel_test.py")
		o := r.try(t, setup{}, []string{"python3", script, "--build", hosttest.Path(t, "")})
		assert.Contains(t, o.stdout, "11 passed, 0 failed", o.stderr)
		assert.Equal(t, nogpu.StatusFailed, o.status)
	}, release.hasTimings)
}
