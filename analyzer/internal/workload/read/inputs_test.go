package read

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/analyzer/internal/workload/analysis"
	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/nccl"
)

// folder writes files, given as names and contents in turn.
func folder(t testing.TB, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		require.NoError(t, os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600))
	}
	return dir
}

func read(t *testing.T, o analysis.Options, paths ...string) *workload.Workload {
	t.Helper()
	w, err := Workload(paths, Options{}, analysis.New(o))
	require.NoError(t, err)
	return w
}

// spell has a line for each size.
func spell(w *workload.Workload) (lines []string) {
	for _, g := range w.Groups {
		for _, s := range g.Sizes {
			line := fmt.Sprintf("%s: %d x %d, %s", g.Key, s.Calls, s.Bytes, s.Basis)
			if s.Basis != workload.Rough {
				line += fmt.Sprintf(" %.6g", s.Micros)
			}
			for _, u := range s.Settings {
				line += "; " + u.String()
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func warnings(w *workload.Workload) string { return fmt.Sprint(w.Warnings) }

func TestRealLogs(t *testing.T) {
	w := read(t, analysis.Options{}, corpus.Path(t, "tuning", "nccl-debug", "coll_tuning_2.27.7_a100.log"))
	require.Len(t, spell(w), 11)
	assert.Equal(t, "allreduce, 1 node, 2 ranks: 45 x 8589934592, predicted roughly; ring/simple, 2 channels", spell(w)[10])
	assert.EqualValues(t, 495, w.Total.Calls, "990 lines of 2 ranks")
	assert.Empty(t, w.Warnings)

	w = read(t, analysis.Options{}, corpus.Path(t, "tuning", "nccl-debug", "coll_tuning_2.12.12_rtx3090.log"))
	require.Len(t, spell(w), 25)
	assert.Equal(t, "allreduce, 4 nodes, 32 ranks: 6 x 64, predicted 298.053; tree/ll", spell(w)[0])
	assert.EqualValues(t, 94, w.Total.Calls, "3008 lines of 32 ranks")
	assert.Empty(t, w.Warnings)

	_, err := Workload([]string{corpus.Path(t, "tuning", "nccl-debug", "aws_tuner_loaded_h100x16.log")}, Options{}, analysis.New(analysis.Options{}))
	assert.ErrorContains(t, err, "NCCL_DEBUG_SUBSYS=INIT,COLL,TUNING")
}

func coll(prefix, function string, count, datatype int, comm string, ranks int) string {
	return fmt.Sprintf("%s NCCL INFO %s: opCount 1f sendbuff 0x1 recvbuff 0x2 count %d datatype %d op 0 root 0 comm %s [nranks=%d] stream 0x3\n",
		prefix, function, count, datatype, comm, ranks)
}

// Each GPU of the node is rank 0 of another communicator across four nodes.
func TestLogOfOneNode(t *testing.T) {
	var log string
	for gpu := range 8 {
		prefix := fmt.Sprintf("node0:%d:1 [%d]", 100+gpu, gpu)
		log += prefix + " NCCL INFO comm 0xa rank 0 nRanks 4 nNodes 4 localRanks 1 localRank 0 MNNVL 0\n" + coll(prefix, "AllReduce", 16, 7, "0xa", 4)
	}
	assert.Equal(t, []string{"allreduce, 4 nodes, 4 ranks: 8 x 64, predicted roughly"}, spell(read(t, analysis.Options{}, folder(t, "job.log", log))))
}

func TestLogsOfEveryRelease(t *testing.T) {
	const a, b = "node-a:7:7 [0]", "node-b:7:7 [0]" // containers share process ids
	both := func(function string, count, datatype int) string {
		return coll(a, function, count, datatype, "0xa", 2) + "12.5 sum" + coll(b, function, count, datatype, "0xb", 2) + coll(b, function, 0, 0, "0xb", 2)
	}
	tuning := func(text string) string { return a + " NCCL INFO " + text + "\n" }
	for name, c := range map[string]struct {
		log   string
		ranks int
		want  []string
	}{
		"2.20": {both("AllGather", 100, 9) + tuning("400 Bytes -> Algo 1 proto 0 time 9.5"), 0,
			[]string{"allgather, 2 nodes, 2 ranks: 1 x 400, predicted 9.5; ring/ll"}},
		"2.23": {both("ReduceScatter", 100, 7) + tuning("ReduceScatter: 800 Bytes -> Algo 1 proto 2 time 7"), 0,
			[]string{"reducescatter, 2 nodes, 2 ranks: 1 x 800, predicted 7; ring/simple"}},
		"2.24": {both("AllGather", 100, 9) + tuning("AllGather: 200 Bytes -> Algo PAT proto SIMPLE channel{Lo..Hi}={0..3}"), 0,
			[]string{"allgather, 2 nodes, 2 ranks: 1 x 400, predicted roughly; pat/simple, 4 channels"}},
		"TUNING and INIT": {tuning("comm 0xa rank 0 nRanks 16 nNodes 2 localRanks 8") + tuning("comm 0xa rank 0 nranks 16 cudaDev 0 - Init COMPLETE") +
			tuning("AllGather: 8 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..0}"), 0,
			[]string{"allgather, 2 nodes, 16 ranks: 1 x 128, predicted roughly; ring/ll, 1 channel"}},
		"TUNING alone": {tuning("AllGather: 8 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..0}"), 4,
			[]string{"allgather, 4 ranks: 1 x 32, predicted roughly; ring/ll, 1 channel"}},
		"symmetric": {strings.Repeat(both("AllGather", 64, 0), 3) + tuning("AllGather [Symmetric]: 64 Bytes -> Kernel K nchannels 1 nthreads 512"), 0,
			[]string{"allgather, 2 nodes, 2 ranks: 2 x 128, predicted roughly", "allgather (symmetric), 2 nodes, 2 ranks: 1 x 128, predicted roughly"}},
		"one rank's log": {coll(a, "Send", 10, 4, "0xa", 8) + coll(a, "AllReduce", 1, 7, "0xc", 1), 0,
			[]string{"send, 8 ranks: 1 x 80, predicted roughly", "allreduce, 1 node, 1 rank: 1 x 4, predicted roughly"}},
	} {
		w := read(t, analysis.Options{Shape: nccl.Shape{Ranks: c.ranks}}, folder(t, "job.out", c.log))
		assert.Equal(t, c.want, spell(w), name)
		assert.Empty(t, w.Warnings, name)
	}

	w := read(t, analysis.Options{}, folder(t, "job.out", both("AllReduce", 1, 7)+both("Send", 4, 7)+both("Recv", 4, 7)+both("Reduce", 1, 7)[:100]))
	assert.Equal(t, []uint64{2, 1}, []uint64{w.Total.Calls, w.Untunable.Calls})
	assert.Contains(t, warnings(w), "job.out:10: skipped a COLL line")
	_, err := Workload([]string{folder(t, "job.out", tuning("AllGather: 8 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..0}"))}, Options{}, analysis.New(analysis.Options{}))
	assert.ErrorContains(t, err, "--ranks")
}

func TestInspectorOutput(t *testing.T) {
	w := read(t, analysis.Options{}, corpus.Path(t, "tuning", "inspector", "readme_record_2.json"), corpus.Path(t, "tuning", "inspector", "readme_record_1.json"))
	assert.Equal(t, []string{"allreduce, 1 node, 8 ranks: 1 x 17179869184, measured 61974", "reducescatter, 1 node, 8 ranks: 1 x 17179869184, measured 41057"}, spell(w))
	assert.InDelta(t, 485.119099, w.Groups[0].Sizes[0].BusGBps, 1e-5, "as the Inspector itself has it")
	assert.InDelta(t, 366.134533, w.Groups[1].Sizes[0].BusGBps, 1e-5)

	w = read(t, analysis.Options{}, corpus.Path(t, "tuning", "inspector", "handmade_inspector_v5_sample.jsonl"))
	assert.Contains(t, spell(w), "allreduce, 2 nodes, 16 ranks: 1 x 2097152, measured 390")
	assert.Equal(t, workload.Arrival{Rank: 0, Host: "gpu-node-01", Collectives: w.Arrivals[0].Collectives, Last: 1, DelayMicros: 11.5, GPUMicros: w.Arrivals[0].GPUMicros}, w.Arrivals[0])
}

func TestCommunicationCSVsAreCompared(t *testing.T) {
	const header = calllog.CommunicationHeader + "\n"
	dir := folder(t,
		"comm_128_512_NCCLLL.csv", header+strings.Repeat("NCCL_LL,128,512,4096\n", 4)+strings.Repeat("NCCL_LL,128,512,64\n", 2),
		"comm_32_512_NCCL_LL.csv", header+"NCCL_LL,32,512,1024\nNCCL_LL,32,512,1024\n",
		"saved.csv", "Results\r\ncommunication;ALGORITHM;sequence length;batch size\r\n4.096;ONESHOT;512;32\r\n4096;ONESHOT;512;32\r\n",
		"notes.txt", "nothing")
	w := read(t, analysis.Options{Shape: nccl.Shape{Nodes: 1, Ranks: 2}}, dir)
	assert.Equal(t, []workload.Run{
		{Label: calllog.Label{Algorithm: "NCCL_LL", BatchSize: "32", SequenceLength: "512"}, Rows: 2, TotalBytes: 2048, MinBytes: 1024, UsualBytes: 1024, MaxBytes: 1024},
		{Label: calllog.Label{Algorithm: "ONESHOT", BatchSize: "32", SequenceLength: "512"}, Rows: 2, TotalBytes: 8192, MinBytes: 4096, UsualBytes: 4096, MaxBytes: 4096},
		{Label: calllog.Label{Algorithm: "NCCL_LL", BatchSize: "128", SequenceLength: "512"}, Rows: 6, TotalBytes: 16512, MinBytes: 64, UsualBytes: 4096, MaxBytes: 4096},
	}, w.Runs)
	assert.Equal(t, "allreduce, 1 node, 2 ranks: 3 x 4096, predicted roughly", spell(w)[2])
	assert.Contains(t, warnings(w), "notes.txt: skipped")
	assert.EqualValues(t, 10, read(t, analysis.Options{}, dir, dir).Total.Calls, "a file counts once")

	_, err := Workload([]string{filepath.Join(dir, "notes.txt")}, Options{}, analysis.New(analysis.Options{}))
	assert.ErrorContains(t, err, "notes.txt: this is not a recording")
}
