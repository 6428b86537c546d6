//go:build realnccl

package realnccl

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// asRecorded turns the truth into the rows that a recording should have: the transfers of a kernel are one.
func asRecorded(truth []row) []row {
	var rows []row
	transfers := map[string][]row{}
	for _, r := range truth {
		r["launch"] = fmt.Sprint(r.number("kernel") + 1)
		if key := r.join("comm", "comm_rank", "kernel"); r.isTransfer() {
			transfers[key] = append(transfers[key], r)
		} else {
			rows = append(rows, r)
		}
	}
	for _, parts := range transfers {
		bytes := map[string]float64{}
		start, end := math.Inf(1), 0.0
		for _, r := range parts {
			bytes[r["collective"]] += r.number("bytes")
			start = min(start, r.number("start_us"))
			end = max(end, r.number("start_us")+r.number("gpu_time_us"))
		}
		whole := parts[0]
		whole["collective"] = "sendrecv"
		whole["bytes"] = fmt.Sprintf("%.0f", max(bytes["send"], bytes["recv"]))
		whole["gpu_time_us"] = fmt.Sprintf("%.3f", end-start)
		rows = append(rows, whole)
	}
	return rows
}

func identify(r row) string {
	// NCCL names no channel count for NVLS across nodes, and a row of transfers counts those of all.
	key := r.join("comm", "comm_rank", "nodes", "ranks", "launch", "collective", "bytes", "algorithm", "protocol")
	if r.isTransfer() {
		return key
	}
	return key + " " + r["channels"]
}

// checkTimings holds that a recording has every operation, each with its true time or with a reason for none.
// It returns the rows of rank 0, in the order of launch.
func checkTimings(t *testing.T, dir string, o outcome) []row {
	t.Helper()
	want := map[string][]string{}
	for _, r := range asRecorded(o.truth) {
		want[identify(r)] = append(want[identify(r)], r["gpu_time_us"])
	}
	rows := readRows(t, filepath.Join(dir, "timings_*.csv"))
	for _, r := range rows {
		key := identify(r)
		require.NotEmpty(t, want[key], "recorded, and not launched: %s", key)
		assert.Equal(t, "0", r["dropped"])
		assert.NotEqual(t, r["untimed"] == "", r["gpu_time_us"] == "", r)
		if r["gpu_time_us"] != "" {
			assert.Contains(t, want[key], r["gpu_time_us"], key)
		}
		want[key] = append(want[key], "recorded")
	}
	for key, times := range want {
		recorded := slices.Index(times, "recorded")
		assert.Equal(t, len(times), 2*recorded, "launched, and not recorded once: %s", key)
	}
	rows = where(rows, "comm_rank", "0")
	slices.SortStableFunc(rows, func(a, b row) int { return int(a.number("launch") - b.number("launch")) })
	return rows
}

// timed spells which rows have a time, such as "yyn".
func timed(rows []row) string {
	var marks strings.Builder
	for _, r := range rows {
		marks.WriteString(map[bool]string{true: "y", false: "n"}[r["gpu_time_us"] != ""])
	}
	return marks.String()
}

var noisy = setup{machine: "noise = 0.05\n"}

func TestAJobWithBroadcastsGetsAllItsTimes(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		for _, shape := range []string{"1 2", "0 2", "--nonblocking 2 2"} {
			dir := t.TempDir()
			const steps = " check x3{ bc:1024:0 ar:1048576 ag:4194304 ring:65536 } [ bc:65536:0 bc:65536:1 ] ar:1024 sync"
			o := r.run(t, noisy, recorded(t, dir, shape+steps))
			assert.Equal(t, strings.Repeat("y", 15), timed(checkTimings(t, dir, o)), shape)
			assert.Contains(t, o.stderr, "NCCL_ALLGATHERV_ENABLE=0")
		}
	}, release.hasTimings)
}

func TestRecordingByHandNeverHurts(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		for _, steps := range []string{
			"1 2 [ bc:65536:0 bc:65536:1 ] ar:1024 sync",
			"1 2 a2a:4096 bc:1024:0 ar:1024",
			"1 2 { ar:1024 } replay [ ring:1024 bc:65536:0 bc:65536:1 ] bc:1024:0 replay",
		} {
			dir := t.TempDir()
			o := r.run(t, recordingByHand(t, "", dir).with("NCCL_DEBUG=WARN"), job(t, steps))
			assert.Contains(t, o.stdout, "set NCCL_ALLGATHERV_ENABLE=0 on every rank")
			rows := readRows(t, filepath.Join(dir, "timings_*.csv"))
			require.NotEmpty(t, rows)
			for _, row := range rows {
				assert.Empty(t, row["gpu_time_us"])
				assert.Contains(t, row["untimed"], "NCCL_ALLGATHERV_ENABLE=0")
			}
		}
		dir := t.TempDir()
		o := r.run(t, recordingByHand(t, "", dir).with("NCCL_ALLGATHERV_ENABLE=0"), job(t, "1 2 bc:1024:0 ar:1024"))
		assert.Equal(t, "yy", timed(checkTimings(t, dir, o)))
	}, release.hasAllGatherV)
}

func TestShiftedTimesAreWithheld(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		// The pause lets the first row out, which a later conflict would otherwise take along.
		for _, c := range []struct{ steps, want, reason string }{
			{"ar:1024 a2a:4096 ar:2048 ar:1048576", "ynnn", "all-to-all"},
			{"ar:1024 { ar:2048 } replay replay replay", "yyyy", ""},
			{"ar:1024 sync sleep:600 { ar:2048 } ar:4096 replay ar:8192 replay", "y[yn]nnn", "graph replays"},
			{"{ ar:2048 } replay sync sleep:600 ar:4096 replay replay ar:8192", "y[yn]nnn", "graph replays"},
		} {
			dir := t.TempDir()
			rows := checkTimings(t, dir, r.run(t, noisy, recorded(t, dir, "1 2 "+c.steps)))
			if !r.miscounts() {
				assert.NotContains(t, timed(rows), "n", c.steps)
				continue
			}
			assert.Regexp(t, "^"+c.want+"$", timed(rows), c.steps)
			assert.Contains(t, rows[len(rows)-1]["untimed"], c.reason)
		}
	}, release.hasTimings)
}

func TestACaptureOverQueuedCallsNeitherHangsNorMistimes(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		const steps = "1 2 { ar:1024 } @1{ sleep:1000 } x5{ replay } @0{ sleep:200 } ar:4096 !{ ar:2048 } sync replay"
		dir := t.TempDir()
		checkTimings(t, dir, r.run(t, noisy, recorded(t, dir, steps)))
	}, release.hasAllGatherV)
}

func TestAnAbortedJobKeepsItsRows(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		dir := t.TempDir()
		hang := setup{machine: "[[fault]]\nmin_bytes = '1MiB'\neffect = 'hang'"}
		r.run(t, hang, recorded(t, dir, "1 2 ar:1024 ar:1048576 sleep:300 abort"))
		rows := where(readRows(t, filepath.Join(dir, "timings_*.csv")), "comm_rank", "0")
		assert.Equal(t, []string{"1024 ", "1048576 not seen to finish"}, cells(rows, "bytes", "untimed"))
	}, release.hasTimings)
}

func TestCallsAreThoseThatDecide(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		dir := t.TempDir()
		labels := setup{}.with("BATCH_SIZE=1", "SEQUENCE_LENGTH=2", "SU_ALGO=NCCL", "NCCL_DEBUG=WARN")
		rules := file(t, "rules.conf", "allreduce,1M,1M,tree,simple,-1,-1,-1")
		o := r.run(t, labels, recorded(t, dir, "1 2 x3{ ar:1048576 ag:4194304 rs:1024 }", "--config", rules))

		summary := decode[workloadJSON](t, r.run(t, setup{}, nccltune(t, "workload", "--json", dir)).stdout)
		assert.True(t, summary.Simulated)
		assert.ElementsMatch(t, []string{"allreduce 1048576 3", "allgather 4194304 3", "reducescatter 1024 3"}, summary.sizes())

		calls := where(readRows(t, filepath.Join(dir, "calls_*.csv")), "rank", "0")
		if strings.Contains(o.stdout, "can ask its tuner twice") {
			assert.Equal(t, 29, r.minor)
			return
		}
		assert.Len(t, readRows(t, filepath.Join(dir, "comm_*.csv")), 2*3)
		for i, ran := range where(o.truth, "comm_rank", "0") {
			require.Len(t, calls, 9)
			prefix := map[bool]string{true: "nccl_"}[calls[i]["rule"] == "0"]
			chosen := calls[i].join("collective", "bytes", prefix+"algorithm", prefix+"protocol")
			assert.Equal(t, ran.join("collective", "bytes", "algorithm", "protocol"), chosen)
		}
	})
}

func TestAGroupCountsOnceAndWaitingNotAtAll(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		dir := t.TempDir()
		o := r.run(t, setup{}, recorded(t, dir, "1 2 @1{ sleep:5 } [ x8{ ar:1048576 } ] [ ar:4096 ag:65536 rs:16384 ]"))
		checkTimings(t, dir, o)
		kernels := 0.0
		for _, kernel := range []string{"0", "1"} {
			kernels += where(where(o.truth, "comm_rank", "1"), "kernel", kernel)[0].number("kernel_time_us")
		}
		summary := decode[workloadJSON](t, r.run(t, setup{}, nccltune(t, "workload", "--json", dir)).stdout)
		assert.InDelta(t, kernels, summary.Total.TimeUS, 0.01)
	}, release.hasTimings)
}

func TestImportWarnsOfARankWithNoTimings(t *testing.T) {
	r := newest(t)
	dir := t.TempDir()
	r.run(t, setup{}, recorded(t, dir, "1 2 x3{ ar:1024 }"))
	assert.NotContains(t, r.run(t, setup{}, nccltune(t, "import", dir)).stderr, "waiting")
	timings, err := filepath.Glob(filepath.Join(dir, "timings_*"))
	require.NoError(t, err)
	require.NoError(t, os.Remove(timings[0]))
	assert.Contains(t, r.run(t, setup{}, nccltune(t, "import", dir)).stderr, "1 of its 2 ranks, so its times may include waiting")
}

type workloadJSON struct {
	Simulated bool
	Total     struct {
		TimeUS float64 `json:"time_us"`
	}
	Groups []struct {
		Collective string
		Sizes      []struct{ Bytes, Calls int }
	}
}

func (w workloadJSON) sizes() (sizes []string) {
	for _, group := range w.Groups {
		for _, size := range group.Sizes {
			sizes = append(sizes, fmt.Sprint(group.Collective, " ", size.Bytes, size.Calls))
		}
	}
	return sizes
}
