//go:build realnccl

package realnccl

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/nccl"
)

func recorded(t *testing.T, dir string, which func(calllog.Files) []string) *os.File {
	t.Helper()
	found, err := calllog.Find(dir)
	require.NoError(t, err)
	require.Len(t, which(found), 1)
	f, err := os.Open(which(found)[0])
	require.NoError(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

// NCCL's own code makes the events of a launch from a task, and those of its
// channels from a proxy operation, and adapts them to our version.
func TestProfilerGetsNCCLsOwnEvents(t *testing.T) {
	ran := 0
	eachRelease(t, func(t *testing.T, r release) {
		if r.symbols["ncclProfilerStopKernelChEvent"] == 0 {
			return
		}
		ran++
		dir := t.TempDir()
		p := r.start(t, append(plugin(t, ""), "NCCL_PROFILER_PLUGIN="+host.Library, "NCCL_TUNER_LOG_DIR="+dir)...)
		comm := p.create("ncclComm")
		comm.setAll(map[string]int{"commHash": commID, "nNodes": 2, "nRanks": 16, "rank": 9})
		p.must("ncclProfilerPluginInit", comm.address)
		require.NotZero(t, comm.field("profilerContext").get(), p.log())
		mask := int(p.read(p.address("ncclProfilerEventMask"), 1)[0])
		require.Equal(t, 0x46, mask)

		const bfloat16 = 9
		plan, task := p.create("ncclKernelPlan"), p.create("ncclTaskColl")
		plan.field("comm").set(comm.address)
		plan.field("collTaskQueue.head").set(task.address)
		plan.field("persistent").set(1) // a CUDA graph, whose replays must be numbered
		task.setAll(map[string]int{
			"func": int(nccl.ReduceScatter), "count": 1024, "datatype": bfloat16, "nChannels": 2,
			"algorithm": int(nccl.NVLS), "protocol": int(nccl.Simple), "eActivationMask": mask,
		})
		for replay := range uint64(2) {
			for _, step := range []string{"StartGroupEvent", "StartTaskEvents", "StopTaskEvents", "StopGroupEvent"} {
				p.must("ncclProfiler"+step, plan.address)
			}
			for channel := range uint64(2) {
				p.runChannel(comm, task, mask, channel, 1000+500*channel, 3000+1000*replay+500*channel)
			}
		}
		p.must("ncclProfilerPluginFinalize", comm.address)

		rows, err := calllog.NewTimings("", recorded(t, dir, func(f calllog.Files) []string { return f.Timings }))
		require.NoError(t, err)
		var got []string
		for rows.Next() {
			r := rows.Timing()
			got = append(got, fmt.Sprintf("%x %d/%d/%d %s #%d %d %s %s %g", r.Comm, r.CommRank, r.Nodes, r.Ranks, r.Collective, r.Sequence, r.Bytes, r.Datatype, r.Setting, r.Micros))
		}
		assert.Equal(t, []string{
			"abcdef 9/2/16 reducescatter #0 32768 bfloat16 nvls/simple, 2 channels 2.5",
			"abcdef 9/2/16 reducescatter #1 32768 bfloat16 nvls/simple, 2 channels 3.5",
		}, got)
	})
	require.Positive(t, ran)
}

func (p *process) runChannel(comm, task object, mask int, channel, start, end uint64) {
	args := p.create("ncclProxyArgs")
	sub := args.field("subs").index(0)
	sub.setAll(map[string]int{"eActivationMask": mask, "channelId": int(channel)})
	sub.field("taskEventHandle").set(task.field("eventHandle").get())
	sub.field("profilerContext").set(comm.field("profilerContext").get())
	p.must("ncclProfilerStartKernelChEvent", args.address, 0, start)
	p.must("ncclProfilerStopKernelChEvent", args.address, 0, end)
}

func TestRecordedChoicesAreNCCLs(t *testing.T) {
	eachModel(t, func(t *testing.T, r release) {
		dir := t.TempDir()
		var want []string
		t.Run("job", func(t *testing.T) { // which has exited when this returns
			alone := r.start(t).communicator(h100x16)
			tuned := r.start(t, append(plugin(t, "allreduce,1M,64M,ring,simple,-1,-1,-1"), "NCCL_TUNER_LOG_DIR="+dir)...).communicator(h100x16)
			for collective := range nccl.Collective(nccl.NumTunable) {
				for bytes := uint64(kib); bytes <= 4<<30; bytes *= 8 {
					want = append(want, fmt.Sprint(collective, bytes, alone.choose(collective, bytes, int8Type).Pair, tuned.choose(collective, bytes, int8Type).Pair))
				}
			}
		})
		rows, err := calllog.NewCalls("", recorded(t, dir, func(f calllog.Files) []string { return f.Calls }))
		require.NoError(t, err)
		var got []string
		for rows.Next() {
			c := rows.Call()
			got = append(got, fmt.Sprint(c.Collective, c.Bytes, c.Own, c.Outcome().Pair))
		}
		assert.Equal(t, strings.Join(want, "\n"), strings.Join(got, "\n"))
	})
}
