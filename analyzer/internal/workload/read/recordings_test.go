package read

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/input/recording"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/analyzer/internal/workload/analysis"
	"github.com/nccltune/nccltune/analyzer/internal/workload/view"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/rules"
)

const (
	untuned = "0,default,default,0"
	noRules = "e3b0c44298fc1c14"
)

// A job is the files of its ranks, on communicators of 1 node and 4 ranks.
type job map[string]*strings.Builder

func (j job) add(name, header, row string) {
	if j[name] == nil {
		j[name] = &strings.Builder{}
		j[name].WriteString(header + "\n")
	}
	j[name].WriteString(row + "\n")
}

// clock is a second that is later for each row.
func (j job) clock() (second int) {
	for _, text := range j {
		second += text.Len()
	}
	return second
}

func (j job) call(rank int, digest, comm, collective string, bytes int, applied string) {
	j.add(fmt.Sprintf("calls_%03d.csv", rank), calllog.CallsHeader,
		fmt.Sprintf("%d,1,h,%d,%s,%s,0,1,4,%s,%d,1,0,tree/ll ring/ll ring/simple,ring,ll,%s,10.00,0", j.clock(), rank, digest, comm, collective, bytes, applied))
}

func (j job) timing(rank int, comm, collective string, bytes int, ran string, sequence, micros any) {
	j.add(fmt.Sprintf("timings_%03d.csv", rank), calllog.LaunchTimingsHeader,
		fmt.Sprintf("1.5,1,h,%d,%s,%d,1,4,%s,%d,int8,%s,%v,%v,,,,0", rank, comm, rank%4, collective, bytes, ran, sequence, micros))
}

func (j job) read(t *testing.T, o analysis.Options, more ...string) *workload.Workload {
	t.Helper()
	for name, text := range j {
		more = append(more, name, text.String())
	}
	return read(t, o, folder(t, more...))
}

func TestCallsCountOncePerCommunicator(t *testing.T) {
	for _, c := range []struct {
		ranks []int
		ids   bool
		calls int
	}{{[]int{0, 1, 2, 3, 4, 5, 6, 7}, true, 6}, {[]int{0, 1, 2, 3, 4, 5, 6, 7}, false, 6}, {[]int{0, 4}, true, 6}, {[]int{2}, false, 3}} {
		j := job{}
		for _, rank := range c.ranks {
			for range 3 {
				j.call(rank, noRules, map[bool]string{true: fmt.Sprint("0x", rank/4)}[c.ids], "allreduce", 64, untuned)
			}
		}
		w := j.read(t, analysis.Options{})
		assert.Equal(t, []string{fmt.Sprintf("allreduce, 1 node, 4 ranks: %d x 64, predicted %d; ring/ll", c.calls, 10*c.calls)}, spell(w), c)
		assert.Equal(t, c.ids && len(c.ranks) < 8, strings.Contains(warnings(w), "left no recording"), c)
	}
}

func TestTimingsAreJoinedAcrossRanks(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	j, transfer, delay := job{}, 0.0, 0.0
	const ranks, steps = 4 * (recording.MaxOpenFiles/4 + 2), 40
	for comm := range ranks / 4 {
		for _, step := range r.Perm(steps) {
			own, late := 100+r.IntN(50), 1+r.IntN(500)
			transfer += float64(own)
			for rank := 4 * comm; rank < 4*comm+4; rank++ {
				micros := own
				if comm == 1 && rank != 6 {
					micros, delay = own+late, delay+float64(late)/3
				}
				j.timing(rank, fmt.Sprint("0x", comm), "allgather", 1000, "ring,ll,2", step, micros)
			}
		}
	}
	w := j.read(t, analysis.Options{})
	assert.Equal(t, []string{fmt.Sprintf("allgather, 1 node, 4 ranks: %d x 1000, measured %.6g; ring/ll, 2 channels", ranks/4*steps, transfer)}, spell(w))
	assert.InDelta(t, 0.75*1000*float64(ranks/4*steps)/transfer/1e3, w.Groups[0].Sizes[0].BusGBps, 1e-9)
	assert.Equal(t, []int{6, steps, 0}, []int{w.Arrivals[0].Rank, int(w.Arrivals[0].Last), int(w.Arrivals[1].Last)})
	assert.InDelta(t, delay, w.Arrivals[0].DelayMicros, 1e-6)
	assert.Empty(t, w.Disagreements)
}

func TestJoiningIsBounded(t *testing.T) {
	j := job{}
	const collectives = recording.MaxWaiting + 100
	for i := range collectives { // three ranks never answer
		j.timing(0, "0x1", "reduce", 8, "ring,ll,1", i, 2)
	}
	w := j.read(t, analysis.Options{})
	assert.Equal(t, workload.Traffic{Calls: collectives, TotalBytes: 8 * collectives, Micros: 2 * collectives, Basis: workload.Measured}, w.Total)
}

func TestViewsOfOneJobAreNotAdded(t *testing.T) {
	j := job{}
	for rank := range 4 {
		j.call(rank, noRules, "0x1", "allreduce", 300, untuned) // a merged group
		j.call(rank, noRules, "0x1", "allreduce", 5000, untuned)
		j.timing(rank, "0x1", "allreduce", 100, "ring,ll,1", 0, 5)
		j.timing(rank, "0x1", "allreduce", 200, "ring,ll,1", 1, "")
		for replay := range 10 {
			j.timing(rank, "0x1", "allreduce", 5000, "tree,ll,1", 2+replay, 90)
		}
		j.timing(rank, "0x1", "sendrecv", 4000, ",,2", "", 60+20*rank)
	}
	w := j.read(t, analysis.Options{}, "comm_1_1_A.csv", calllog.CommunicationHeader+"\nA,1,1,5000\n")
	assert.Equal(t, []string{
		"allreduce, 1 node, 4 ranks: 1 x 100, measured 5; ring/ll, 1 channel",
		"allreduce, 1 node, 4 ranks: 1 x 200, predicted roughly; ring/ll, 1 channel",
		"allreduce, 1 node, 4 ranks: 10 x 5000, measured 900; tree/ll, 1 channel",
		"sendrecv, 1 node, 4 ranks: 1 x 4000, measured 90",
	}, spell(w))
	require.Len(t, w.Groups[0].Merged, 1)
	assert.EqualValues(t, 300, w.Groups[0].Merged[0].Bytes)
	assert.Equal(t, workload.Traffic{Calls: 1, TotalBytes: 4000, Micros: 90, Basis: workload.Measured}, w.Untunable)
	assert.Len(t, w.Dominant(workload.DominantShare), 1)
	assert.Len(t, w.Dominant(1), 3)
	assert.Len(t, w.Runs, 1)
	var bins []string
	for _, b := range w.Groups[0].Histogram() {
		bins = append(bins, fmt.Sprint(b.From, ":", b.Calls))
	}
	assert.Equal(t, "64:1 128:1 256:0 512:0 1024:0 2048:0 4096:10", strings.Join(bins, " "))
}

func TestRulesAreAccountedFor(t *testing.T) {
	const text = "allreduce,0,99,tree,ll128,-1,-1,-1\nallreduce,0,99,tree,ll,2,-1,-1\nallreduce,0,99,ring,simple,-1,-1,-1\nallreduce,1G,2G,tree,ll,2,-1,-1\nallreduce,0,99,tree,ll,2,2,16\n"
	config, err := rules.Read("", strings.NewReader("# edited since\n\n"+text))
	require.NoError(t, err)
	j := job{}
	for rank := range 4 {
		j.call(rank, config.Digest(), "0x1", "allreduce", 64, "2,tree,ll,2")
	}
	uses := func(w *workload.Workload) (all []string) {
		for _, u := range w.Rules {
			all = append(all, fmt.Sprint(u.Line, " ", u.Calls, " ", u.Status, " ", u.Why))
		}
		return all
	}
	assert.Equal(t, []string{
		"1 0 never fired NCCL did not offer tree/ll128",
		"2 1 fired ",
		"3 0 never fired an earlier rule, or a condition besides the size, passed it over",
		"4 0 never fired no call of those sizes",
		"5 0 never fired no such collective on that shape",
	}, uses(j.read(t, analysis.Options{}, workload.RulesCopy("", config.Digest()), text)))
	assert.Equal(t, "4 1 fired ", uses(j.read(t, analysis.Options{Config: config}))[1])
	w := j.read(t, analysis.Options{})
	assert.Equal(t, []string{"2 1 fired "}, uses(w))
	assert.Contains(t, warnings(w), "--config")
}

func TestDisagreements(t *testing.T) {
	j := job{}
	for rank := range 4 {
		digest, applied, ran := "aa", untuned, "ring,ll,1"
		if rank == 2 {
			digest, applied, ran = "bb", "1,tree,ll,0", "tree,ll,1"
		}
		j.call(rank, digest, "0x1", "allreduce", 64, applied)
		j.timing(rank, "0x1", "allreduce", 64, ran, 0, 1)
		// All answer one size in two ways, but for one whose file ends early.
		j.call(rank, digest, "0x1", "reduce", 64, untuned)
		if rank > 0 {
			j.call(rank, digest, "0x1", "reduce", 64, "2,ring,simple,0")
		}
		// Another run, with other rules.
		j.call(4+rank, "cc", "0x2", "allreduce", 64, "1,ring,simple,0")
	}
	rest := []string{"rank 0", "rank 1", "rank 3"}
	assert.Equal(t, []workload.Disagreement{
		{Kind: "execution", Subject: "allreduce number 0 on 1 node, 4 ranks", Sides: []workload.Side{
			{What: "64 bytes, tree/ll, 1 channel", Ranks: []string{"rank 2 of the communicator"}}, {What: "64 bytes, ring/ll, 1 channel", Ranks: []string{"rank 0 of the communicator"}},
		}},
		{Kind: "digest", Subject: "the rules that ranks read", Sides: []workload.Side{{What: "bb", Ranks: []string{"rank 2"}}, {What: "aa", Ranks: rest}}},
		{Kind: "decision", Subject: "allreduce of 64 B on 1 node, 4 ranks", Sides: []workload.Side{{What: "tree/ll", Ranks: []string{"rank 2"}}, {What: "ring/ll", Ranks: rest}}},
	}, j.read(t, analysis.Options{}).Disagreements)
}

func TestSizesThatNeverRepeatAreRounded(t *testing.T) {
	text, sum := []byte(calllog.CommunicationHeader+"\n"), 0.0
	for i := range 2 * analysis.MaxExactSizes {
		text, sum = fmt.Appendf(text, "A,1,1,%d\n", 1000+7919*i), sum+float64(1000+7919*i)
	}
	w := read(t, analysis.Options{}, folder(t, "comm.csv", string(text)))
	assert.EqualValues(t, 2*analysis.MaxExactSizes, w.Total.Calls)
	assert.InEpsilon(t, sum, w.Total.TotalBytes, 0.002)
	assert.Less(t, len(w.Groups[0].Sizes), analysis.MaxExactSizes+100)
	assert.Contains(t, warnings(w), "rounded")
}

func FuzzRead(f *testing.F) {
	j := job{}
	for rank := range 2 {
		j.call(rank, "aa", "0x1", "allreduce", 64, fmt.Sprint(rank, ",tree,ll,0"))
		j.timing(0, "0x1", "allreduce", 64, "ring,ll,1", 0, 1+rank)
	}
	f.Add(j["calls_000.csv"].String() + j["calls_001.csv"].String())
	f.Add(j["timings_000.csv"].String())
	f.Add(calllog.CommunicationHeader + "\nA,1,1,18446744073709551615\nA,1,1,0\n")
	f.Add(coll("h:1:1 [0]", "AllGather", 8, 7, "0xa", 2) + "h:1:1 [0] NCCL INFO AllGather [Symmetric]: 32 Bytes -> Kernel K\nh:1:1 [0] NCCL INFO 64 Bytes -> Algo 1 proto 0 time 9.5\n")
	f.Add("h:1:1 [0] NCCL INFO 64 Bytes -> Algo 1 proto 0 time 9.5 [repeated 9x across cluster]\n")
	f.Add(`{"header":{"id":"0xa","rank":1,"n_ranks":4},"coll_perf":{"coll":"AllGather","coll_msg_size_bytes":100,"coll_exec_time_us":12}}`)
	f.Fuzz(func(t *testing.T, text string) {
		w, err := Workload([]string{"-"}, Options{Stdin: strings.NewReader(text)}, analysis.New(analysis.Options{}))
		if err != nil {
			return
		}
		_, err = json.Marshal(view.View{Workload: w, Share: 1}.JSON()) // which refuses a NaN or an infinity
		require.NoError(t, err)
		for _, g := range w.Groups {
			var calls uint64
			for _, b := range g.Histogram() {
				calls += b.Calls
			}
			assert.Equal(t, g.Calls, calls)
			assert.NotEmpty(t, g.Dominant(workload.DominantShare))
		}
	})
}

func TestTheFullestRankCounts(t *testing.T) {
	j := job{}
	for rank, calls := range []int{10, 100, 100, 100} {
		for range calls {
			j.call(rank, noRules, "0x1", "allreduce", 64, untuned)
		}
	}
	assert.EqualValues(t, 100, j.read(t, analysis.Options{}).Total.Calls)
}

func TestTimingsWithoutEveryRank(t *testing.T) {
	j := job{}
	j.timing(0, "0x1", "allreduce", 64, "ring,ll,2", 0, 50)
	assert.Contains(t, warnings(j.read(t, analysis.Options{})), "some ranks of 1 communicator left no recording here, so measured times may include waiting")
	assert.Empty(t, j.read(t, analysis.Options{}, calllog.SimulatedMark, "").Warnings)
}

func TestASizeAboveAllThatRanIsNoSumOfIt(t *testing.T) {
	j := job{}
	j.timing(0, "0x1", "allreduce", 64, "ring,ll,2", 0, 50)
	j.timing(0, "0x1", "allreduce", 64, "ring,ll,2", 1, 50)
	j.call(0, noRules, "0x1", "allreduce", 128, untuned)
	j.call(0, noRules, "0x1", "allreduce", 1<<30, untuned) // after the timings end
	w := j.read(t, analysis.Options{})
	assert.InDelta(t, 128+1<<30, w.Total.TotalBytes, 0)
	assert.Len(t, w.Groups[0].Merged, 1)
}

func TestACompressedCopyIsNotCountedAgain(t *testing.T) {
	j := job{}
	j.call(0, noRules, "", "allreduce", 64, untuned)
	w := j.read(t, analysis.Options{}, "calls_000.csv.gz", j["calls_000.csv"].String())
	assert.EqualValues(t, 1, w.Total.Calls)
	assert.Contains(t, warnings(w), "also there uncompressed")
}
