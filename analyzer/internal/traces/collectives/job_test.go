package collectives

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// kernel makes one of 1000 floats in a group of ranks 0 to 3. Times are microseconds.
func kernel(name string, start, duration int64, changes ...func(*kineto.Kernel)) kineto.Kernel {
	k := kineto.Kernel{Start: 1000 * start, Duration: 1000 * duration, Seq: Unknown, Step: Unknown, Call: &kineto.Call{
		KernelName: "ncclDevKernel_SendRecv", Origin: kineto.FromKernel, Collective: name, DType: "Float", In: 1000, Out: 1000,
		Group: "0", GroupRanks: "[0, 1, 2, 3]", GroupSize: 4, RankStart: Unknown, RankStride: Unknown, Peer: Unknown, PeerIndex: Unknown,
	}}
	for _, change := range changes {
		change(&k)
	}
	return k
}

func seq(n int64) func(*kineto.Kernel)      { return func(k *kineto.Kernel) { k.Seq = n } }
func peer(rank int32) func(*kineto.Kernel)  { return func(k *kineto.Kernel) { k.Peer = rank } }
func elements(n int64) func(*kineto.Kernel) { return func(k *kineto.Kernel) { k.In, k.Out = n, n } }

type kernels = []kineto.Kernel

func tracesOf(ranks ...kernels) (traces []*kineto.Trace) {
	for rank, k := range ranks {
		traces = append(traces, &kineto.Trace{Header: kineto.Header{Rank: rank, WorldSize: 4}, Kernels: k})
	}
	return traces
}

func describe(j *Job) (lines []string) {
	for _, op := range j.Operations {
		lines = append(lines, fmt.Sprintf("%s %v %dus %s", op.ID(), []int(op.Ranks()), op.Transfer/1000, op.Flag))
	}
	return lines
}

func TestContradictionsAreFlaggedAndLeftOut(t *testing.T) {
	j := Analyze(tracesOf(
		kernels{
			kernel("allreduce", 0, 100, seq(1)), kernel("allreduce", 1000, 100, seq(2)), kernel("allreduce", 2000, 100, seq(3)), kernel("allreduce", 3000, 100, seq(4)),
			kernel("allreduce", 4000, 100, seq(5)), kernel("allreduce", 5000, 100, seq(6)), kernel("allreduce", 6000, 100, seq(7)),
		},
		kernels{
			kernel("allreduce", 40, 60, seq(1)), kernel("allreduce", 1040, 60, seq(2)), kernel("allreduce", 2040, 60, seq(3)),
			kernel("allreduce", 3000, 100, seq(4), elements(7)), kernel("allreduce", 4500, 100, seq(5)), kernel("allreduce", 6000, 400, seq(7)),
		}), Options{})
	assert.Equal(t, []string{
		"0_0 [0 1] 60us ", "0_1 [0 1] 60us ", "0_2 [0 1] 60us ", "0_3 [0 1] 100us doubtful", "0_4 [0 1] 100us doubtful", "0_5 [0] 100us unmatched", "0_6 [0 1] 100us ends disagree",
	}, describe(j))
	s := j.Summarize()
	assert.InDelta(t, 120e3, s.Waiting, 0)
	assert.InDelta(t, 500e3, s.Unsplit, 0)
	assert.Equal(t, 4, s.Sizes[0].Operations)
	assert.Equal(t, "rank 1", j.Absent(j.Operations[5]).String())
}

func TestSendsPairInOrderDespiteALostOne(t *testing.T) {
	j := Analyze(tracesOf(
		kernels{kernel("send", 0, 300, peer(1)), kernel("send", 1000, 100, peer(1)), kernel("send", 2100, 200, peer(1)), kernel("send", 3000, 100, peer(3))},
		kernels{kernel("recv", 900, 200, peer(0)), kernel("recv", 2200, 100, peer(0)), kernel("recv", 4000, 100, peer(2))},
		kernels{kernel("allreduce", 9000, 100)}), Options{})
	assert.Equal(t, []string{
		"0_0to1_0 [0] 300us unmatched", "0_0to1_1 [0 1] 100us ", "0_0to1_2 [0 1] 100us ",
		"0_0to3_0 [0] 100us ", // rank 3 has no trace
		"0_2to1_0 [1] 100us unmatched", "0_0 [2] 100us incomplete",
	}, describe(j))
}

func TestOneWayOperationsNeedNotMeet(t *testing.T) {
	byIndex := func(k *kineto.Kernel) { k.PeerIndex = 1 }
	j := Analyze(tracesOf(
		kernels{kernel("allreduce", 0, 100), kernel("broadcast", 200, 5), kernel("broadcast", 400, 5), kernel("send", 500, 5, byIndex), kernel("allreduce", 600, 1400)},
		kernels{kernel("allreduce", 0, 100), kernel("broadcast", 398, 8), kernel("broadcast", 800, 9), kernel("recv", 900, 7, peer(0)), kernel("allreduce", 1900, 100)},
	), Options{})
	assert.Equal(t, []string{"0_0 [0 1] 100us ", "0_1 [0 1] 8us ", "0_2 [0 1] 9us ", "0_0to1_0 [0 1] 7us ", "0_3 [0 1] 100us "}, describe(j))
	assert.InDelta(t, 1300e3, j.Summarize().Waiting, 0, "a root that is done before the others begin has not waited")
	assert.InEpsilon(t, 4000/8e-6, j.Operations[1].BusBandwidth(), 1e-9)
}

func TestBatchesDoNotShiftTheCollectives(t *testing.T) {
	j := Analyze(tracesOf(
		kernels{kernel("coalesced", 0, 50, seq(1)), kernel("allreduce", 100, 100, seq(1))},
		kernels{kernel("allreduce", 150, 50, seq(1))}), Options{})
	assert.Equal(t, []string{"0_batch0_0 [0] 50us ", "0_0 [0 1] 50us "}, describe(j))
}

func TestGroupsThatShareAName(t *testing.T) {
	of := func(ranks string) kernels {
		return kernels{kernel("allreduce", 0, 10, seq(1), func(k *kineto.Kernel) { k.GroupRanks, k.GroupSize = ranks, 2 })}
	}
	j := Analyze(tracesOf(of("[0, 1]"), of("[0,1]"), of("[2, 3]"), of("[2, 3]")), Options{})
	assert.Equal(t, []string{"0_0 [0 1] 10us ", "0#2_0 [2 3] 10us "}, describe(j))
}

func TestRanksAloneMakeAGroup(t *testing.T) {
	of := func(ranks string) kernels {
		return kernels{kernel("allreduce", 0, 10, func(k *kineto.Kernel) { k.Group, k.GroupRanks, k.GroupSize = "", ranks, 2 })}
	}
	j := Analyze(tracesOf(of("[0, 2]"), of("[1, 3]"), of("[0, 2]"), of("[1, 3]")), Options{})
	assert.Equal(t, []string{"Unknown_Group_0 [0 2] 10us ", "Unknown_Group#2_0 [1 3] 10us "}, describe(j))
}

func TestOneOperationMovesAClockOnlyIfItMust(t *testing.T) {
	offset := func(start int64) int64 {
		return Analyze(tracesOf(kernels{kernel("allreduce", 0, 100)}, kernels{kernel("allreduce", start, 100)}), Options{}).Ranks[1].Clock.Offset
	}
	assert.Zero(t, offset(40))
	assert.EqualValues(t, 5_000_000, offset(5000))
}

func TestTwoOperationsMoveAClockIfTheyAgree(t *testing.T) {
	offset := func(secondLate int64) int64 {
		return Analyze(tracesOf(
			kernels{kernel("allreduce", 0, 800), kernel("allreduce", 5000, 800)},
			kernels{kernel("allreduce", 300, 200), kernel("allreduce", 5600+secondLate, 200)}), Options{}).Ranks[1].Clock.Offset
	}
	assert.EqualValues(t, -300_000, offset(-300))
	assert.Zero(t, offset(0))
}

func TestOneBriefOperationConfirmsAnOffset(t *testing.T) {
	offset := func(briefLate int64) int64 {
		var ranks [2]kernels
		for i := range int64(30) {
			ranks[0] = append(ranks[0], kernel("allreduce", 3000*i, 2500))
			ranks[1] = append(ranks[1], kernel("allreduce", 3000*i+300, 2500))
		}
		ranks[0] = append(ranks[0], kernel("allreduce", 99_000, 12, elements(1)))
		ranks[1] = append(ranks[1], kernel("allreduce", 99_000+briefLate, 12, elements(1)))
		return Analyze(tracesOf(ranks[:]...), Options{}).Ranks[1].Clock.Offset
	}
	assert.EqualValues(t, 300_000, offset(300))
	assert.Zero(t, offset(0))
}

func TestShortOperationsTellAnOffsetFromALongOnesTail(t *testing.T) {
	offset := func(short string, shortLate int64) int64 {
		var ranks [2]kernels
		for i := range int64(6) {
			ranks[0] = append(ranks[0], kernel("allreduce", 10_000*i, 8000, seq(2*i)))
			ranks[1] = append(ranks[1], kernel("allreduce", 10_000*i+700, 8000, seq(2*i)))
			if short != "" && i < 2 {
				ranks[0] = append(ranks[0], kernel(short, 10_000*i+9000, 10, seq(2*i+1)))
				ranks[1] = append(ranks[1], kernel(short, 10_000*i+9000+shortLate, 10, seq(2*i+1)))
			}
		}
		return Analyze(tracesOf(ranks[:]...), Options{}).Ranks[1].Clock.Offset / 1000
	}
	assert.Equal(t, []int64{0, 700, 700, 0, 0}, []int64{offset("", 0), offset("allreduce", 700), offset("broadcast", 700), offset("allreduce", 0), offset("broadcast", 0)})
}

func TestMembersOfAGroup(t *testing.T) {
	for want, key := range map[string]groupKey{
		"[4 2]":       {listed: "[4, 2]", size: 2},
		"[1 5 6]":     {listed: "[1, ..., 6]", configured: "[1, 5, 6]", size: 3},
		"[3 5 7]":     {listed: "[]", size: 3, start: 3, stride: 2},
		"[1 3 5 7 9]": {listed: "[1, 3, ..., 9]", size: 5, start: Unknown},
		"[2 4 6 8]":   {listed: "[2, 4, ...]", size: 4, start: Unknown},
		"[0 1 2]":     {listed: "[]", configured: "[]", size: 3, start: Unknown},
		"[]":          {listed: "[1, 3, ..., 10]", size: 5, start: Unknown},
	} {
		assert.Equal(t, want, fmt.Sprint(key.members(3)))
	}
}

func TestNodes(t *testing.T) {
	place := func(devices, gpusPerNode int, hosts ...string) string {
		traces := tracesOf(make([]kernels, len(hosts))...)
		for i, trace := range traces {
			trace.Host, trace.Devices = hosts[i], devices
		}
		j := Analyze(traces, Options{GPUsPerNode: gpusPerNode})
		two, twoSpan := j.Place([]int{0, 1})
		four, fourSpan := j.Place([]int{0, 1, 2, 3})
		return fmt.Sprintf("%d %s, %d %s", two, twoSpan, four, fourSpan)
	}
	assert.Equal(t, "1 intra_node, 2 inter_node", place(1, 0, "a", "a", "b", "b"))
	assert.Equal(t, "2 inter_node, 2 inter_node", place(8, 0, "a", "b", "a", "b"))
	assert.Equal(t, "1 intra_node, 1 intra_node", place(1, 4, "a", "a", "b", "b"))
	assert.Equal(t, "1 intra_node, 2 inter_node", place(2, 0, "", ""))
	assert.Equal(t, "1 intra_node, -1 unknown", place(1, 0, "a", "a"))
	assert.Equal(t, "-1 unknown, -1 unknown", place(0, 0, "", ""))
}

func TestATruncatedTraceBorrowsTheBase(t *testing.T) {
	traces := tracesOf(kernels{kernel("allreduce", 0, 100)}, kernels{kernel("allreduce", 70, 30)})
	traces[0].Base = 1767189312e9
	j := Analyze(traces, Options{})
	assert.Zero(t, j.Ranks[1].Clock)
	assert.EqualValues(t, 70_000, j.Operations[0].LastStart-j.Operations[0].FirstStart)
}

func TestUnknownTypeHasNoBandwidth(t *testing.T) {
	j := Analyze(tracesOf(kernels{kernel("allreduce", 0, 100, func(k *kineto.Kernel) { k.DType = "Float6" })}), Options{})
	require.True(t, math.IsNaN(j.Operations[0].BusBandwidth()))
	assert.Contains(t, fmt.Sprint(j.Caveats), `dtype "Float6" is not known`)
}

func TestTheRecordedWorldSizeComesFirst(t *testing.T) {
	bare := func(k *kineto.Kernel) { k.Group, k.GroupRanks, k.GroupSize = "", "", Unknown }
	traces := tracesOf(kernels{kernel("allreduce", 0, 100, bare)})
	j := Analyze(traces, Options{WorldSize: 16})
	assert.Equal(t, 4, j.Operations[0].Size)
	assert.Contains(t, fmt.Sprint(j.Caveats), "--world_size is 16, but the traces are of a job of 4 ranks")

	traces[0].WorldSize = Unknown
	j = Analyze(traces, Options{WorldSize: 16})
	assert.Equal(t, 16, j.Operations[0].Size)
	assert.NotContains(t, fmt.Sprint(j.Caveats), "--world_size")
}

func TestAKernelListedTwiceDoesNotSplitItsOperation(t *testing.T) {
	of := func(durations ...int64) kernels {
		k := kernels{kernel("allreduce", 0, 100)}
		for _, d := range durations {
			k = append(k, kernel("allreduce", 1000, d))
		}
		for i := range k {
			k[i].Group, k[i].GroupRanks = "", ""
		}
		return k
	}
	j := Analyze(tracesOf(of(100), of(104, 104), of(100), of(104)), Options{})
	assert.ElementsMatch(t, []string{"0 [0 1 2 3] 100us ", "1 [0 1 2 3] 100us ", "2 [1] 104us unmatched"}, describe(j))
}
