package read

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/workload/analysis"
	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/format/calllog"
)

// asked adds a call on 1 node and 2 ranks, at a time in microseconds.
func (j job) asked(rank, micro int, collective string, bytes, pipeOps int) {
	j.add(fmt.Sprint("calls_", rank, ".csv"), calllog.CallsHeader, fmt.Sprintf(
		"1.%06d,1,h,%d,%s,0x1,0,1,2,%s,%d,%d,0,ring/ll,ring,ll,%s,10.00,0", micro, rank, noRules, collective, bytes, pipeOps, untuned))
}

// ran adds a timing on the same communicator; rest is "gpu_time_us,gpu_start_us,launch,untimed".
func (j job) ran(rank int, collective string, bytes, sequence int, rest string) {
	j.add(fmt.Sprint("timings_", rank, ".csv"), calllog.LaunchTimingsHeader,
		fmt.Sprintf("1.5,1,h,%d,0x1,%[1]d,1,2,%s,%d,int8,ring,ll,1,%d,%s,0", rank, collective, bytes, sequence, rest))
}

func TestOnlyTheCallThatDecidesCounts(t *testing.T) {
	j := job{}
	for rank := range 2 {
		j.asked(rank, 0, "allgather", 512, 0)
		j.asked(rank, 1, "allgather", 512, 0)
		j.asked(rank, 2, "allgather", 1024, 1)
	}
	assert.Equal(t, []string{"allgather, 1 node, 2 ranks: 1 x 1024, predicted 10; ring/ll"}, spell(j.read(t, analysis.Options{})))
}

func TestTimingsTellARepeatFromAQuickCall(t *testing.T) {
	for ran, want := range map[int]uint64{0: 6, 3: 3, 6: 6} {
		j := job{}
		for rank := range 2 {
			for i := range 6 {
				j.asked(rank, 100*(i/2)+i%2, "allreduce", 64, 1)
			}
			for i := range ran {
				j.ran(rank, "allreduce", 64, i, fmt.Sprintf("5,0,%d,", i))
			}
		}
		w := j.read(t, analysis.Options{})
		assert.Equal(t, want, w.Total.Calls, ran)
		if ran == 0 {
			assert.Contains(t, warnings(w), "double if this was NCCL 2.29")
		} else {
			assert.Empty(t, w.Warnings)
		}
	}
}

func TestALaunchIsSharedOutAmongItsOperations(t *testing.T) {
	j := job{}
	for rank, waited := range []int{0, 400} {
		j.ran(rank, "allreduce", 3000, 0, fmt.Sprintf("%d,-10,1,", 60+waited))
		j.ran(rank, "allreduce", 8, 1, fmt.Sprintf("7,%d,2,", 100+waited)) // another launch's row lies between
		j.ran(rank, "allgather", 1000, 0, fmt.Sprintf("50,%d,1,", 20+waited))
	}
	w := j.read(t, analysis.Options{})
	assert.Equal(t, []string{
		"allreduce, 1 node, 2 ranks: 1 x 8, measured 7; ring/ll, 1 channel",
		"allreduce, 1 node, 2 ranks: 1 x 3000, measured 60; ring/ll, 1 channel",
		"allgather, 1 node, 2 ranks: 1 x 1000, measured 20; ring/ll, 1 channel",
	}, spell(w))
	assert.InDelta(t, 400, w.Arrivals[0].DelayMicros, 1e-9)
}

func TestWaitingIsNotTakenForTransfer(t *testing.T) {
	j := job{}
	for i, late := range []string{"10,0,0,", ",,1,NCCL gave timestamps out of order", ""} {
		j.ran(0, "allreduce", 64, i, fmt.Sprintf("900,0,%d,", i))
		if late != "" {
			j.ran(1, "allreduce", 64, i, late)
		}
	}
	w := j.read(t, analysis.Options{})
	assert.Equal(t, []string{"allreduce, 1 node, 2 ranks: 3 x 64, measured 30; ring/ll, 1 channel"}, spell(w))
	assert.Contains(t, warnings(w), "no time for 1 operation: NCCL gave timestamps out of order")
	assert.Contains(t, warnings(w), "no time for 1 operation: the file of one of the ranks has no row of it")
}

func TestRecordingsOfTheFirstRelease(t *testing.T) {
	for name, want := range map[string]struct {
		calls   uint64
		micros  float64 // from the folder's truth; 0 where the recording is wrong
		warning string
	}{
		"2.29.3-two-tuner-calls":   {4, 2 * (14.310 + 33.859), ""},
		"2.32.3-three-tuner-calls": {4, 2 * (14.310 + 33.859), ""},
		"2.30.7-group-of-eight":    {16, 2 * 125.606, ""},
		"2.32.3-after-broadcast":   {141, 0, "after a broadcast"},
		"2.30.7-after-all-to-all":  {11, 0, "after an all-to-all"},
		"2.30.7-graph-and-eager":   {10, 0, "after a mix of graph replays"},
	} {
		paths, err := filepath.Glob(filepath.Join(corpus.Path(t, "recordings", name), "*.csv"))
		require.NoError(t, err)
		w := read(t, analysis.Options{}, paths...)
		assert.Equal(t, want.calls, w.Total.Calls, name)
		assert.Contains(t, warnings(w), want.warning, name)
		if want.micros > 0 {
			assert.InDelta(t, want.micros, w.Total.Micros, 1e-6, name)
			assert.Empty(t, w.Warnings, name)
		}
	}
}

func TestHostsOfAnNVLinkDomain(t *testing.T) {
	for _, c := range []struct {
		comm         string
		ranks, hosts int
	}{{"0x1", 16, 4}, {"", 16, 4}, {"", 4, 1}} {
		j := job{}
		for rank := range 16 {
			j.add(fmt.Sprint("calls_", rank, ".csv"), calllog.CallsHeader, fmt.Sprintf(
				"1.5,1,tray%d,%d,%s,%s,0,1,%d,allreduce,64,1,0,ring/ll,ring,ll,%s,10.00,0", rank/4, rank, noRules, c.comm, c.ranks, untuned))
		}
		g := j.read(t, analysis.Options{}).Groups[0]
		assert.Equal(t, []int{1, c.hosts}, []int{g.Nodes, g.Hosts}, c)
	}
}

func TestALinkedSubfolderIsRead(t *testing.T) {
	dir := t.TempDir()
	elsewhere := folder(t, "comm.csv", calllog.CommunicationHeader+"\nA,1,1,64\n")
	require.NoError(t, os.Symlink(elsewhere, filepath.Join(dir, "node1")))
	require.NoError(t, os.Symlink(dir, filepath.Join(elsewhere, "loop")))
	assert.EqualValues(t, 1, read(t, analysis.Options{}, dir).Total.Calls)
}

func TestWhoIsBlamed(t *testing.T) {
	// Eight ranks on two hosts, of which the late ones take turns to be last.
	blame := func(late ...int) (rank, hostRanks int) {
		j := job{}
		for step := range 12 {
			for rank := range 8 {
				micros := 300
				if rank == late[step%len(late)] {
					micros = 20
				}
				j.add(fmt.Sprint("timings_", rank, ".csv"), calllog.TimingsHeader, fmt.Sprintf(
					"%d,1,h%d,%d,0x1,%[3]d,2,8,allreduce,64,int8,ring,ll,1,%[1]d,%[4]d,0", step, rank/4, rank, micros))
			}
		}
		w := j.read(t, analysis.Options{})
		assert.Equal(t, w.Straggler != nil || w.LateHost != nil, w.HasFindings())
		if w.Straggler == nil {
			return -1, len(w.LateHost)
		}
		return w.Straggler.Rank, len(w.LateHost)
	}
	pair := func(a, b int) [2]int { return [2]int{a, b} }
	assert.Equal(t, pair(5, 0), pair(blame(5)))
	assert.Equal(t, pair(-1, 0), pair(blame(1, 3, 5, 6)))
	assert.Equal(t, pair(-1, 4), pair(blame(4, 5, 6, 7)))
}
