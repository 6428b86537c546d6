package librarytest

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

func find(t *testing.T, dir string) calllog.Files {
	t.Helper()
	found, err := calllog.Find(dir)
	require.NoError(t, err)
	return found
}

func openFile(t *testing.T, path string) *os.File {
	t.Helper()
	f, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func readCalls(t *testing.T, path string) (all []calllog.Call, dropped uint64) {
	t.Helper()
	r, err := calllog.NewCalls(path, openFile(t, path))
	require.NoError(t, err)
	for r.Next() {
		all, dropped = append(all, *r.Call()), dropped+r.Call().Dropped
	}
	require.NoError(t, r.Err())
	require.Empty(t, r.Skipped())
	return all, dropped
}

func onlyCalls(t *testing.T, dir string) ([]calllog.Call, uint64) {
	t.Helper()
	require.Len(t, find(t, dir).Calls, 1)
	return readCalls(t, find(t, dir).Calls[0])
}

// strictCSV reads a file as a program that knows nothing of it would.
func strictCSV(t *testing.T, path string) [][]string {
	t.Helper()
	rows, err := csv.NewReader(openFile(t, path)).ReadAll()
	require.NoError(t, err)
	return rows
}

func ask(t require.TestingT, c host.Communicator, collective nccl.Collective, bytes uint64) {
	changes(t, c, host.Query{Collective: collective, Bytes: bytes, PipeOps: 2, RegBuff: 1, Costs: h100()})
}

func TestEveryCallIsRecorded(t *testing.T) {
	const text = "# a comment\nallreduce,1M,1M,tree,simple,4,1,8\n"
	parsed, err := rules.Read("", strings.NewReader(text))
	require.NoError(t, err)
	for abi := 2; abi <= host.NewestABI; abi++ {
		dir := filepath.Join(t.TempDir(), "new", "folder")
		h := start(t, abi, text, "NCCL_TUNER_LOG_DIR="+dir, "SLURM_PROCID=1", "RANK=11", "LOCAL_RANK=3")
		c, err := h.Init(0xfe00000000000001, 1, 8)
		require.NoError(t, err)
		for collective := range nccl.Collective(nccl.NumTunable) {
			ask(t, c, collective, 1<<20)
		}
		assert.Equal(t, "tree/simple, 4 channels", allReduce(t, c, h100()), "recording changes no answer")
		require.NoError(t, c.Finalize())

		calls, dropped := onlyCalls(t, dir)
		require.Len(t, calls, 6)
		assert.Zero(t, dropped)
		assert.Len(t, strictCSV(t, find(t, dir).Calls[0]), 7)
		for i, call := range calls[:nccl.NumTunable] {
			assert.Equal(t, nccl.Collective(i), call.Collective)
			assert.EqualValues(t, 1<<20, call.Bytes)
			assert.WithinDuration(t, time.Now(), time.UnixMicro(call.UnixMicro), 10*time.Minute)
		}
		name, _ := os.Hostname()
		origin := calllog.Origin{Host: name, Rank: 11, Nodes: 1, Ranks: 8, Digest: parsed.Digest(), CommRank: calllog.Unknown}
		if abi >= 5 {
			origin.Comm, origin.HasComm = 0xfe00000000000001, true
		}
		assert.Equal(t, origin, *calls[4].Origin)
		assert.Equal(t, map[int]string{
			2: "&{2 -1 [] default 2 tree/simple, 4 channels} 0",
			3: "&{2 -1 [tree/ll tree/ll128 tree/simple ring/ll ring/ll128 ring/simple nvls/simple] ring/ll 2 tree/simple, 4 channels} 28.01",
			4: "&{2 1 [tree/ll tree/ll128 tree/simple ring/ll ring/ll128 ring/simple nvls/simple] ring/ll 2 tree/simple, 4 channels} 28.01",
		}[min(abi, 4)], fmt.Sprint(calls[4].Choice, calls[4].Predicted))
		assert.Zero(t, calls[0].Rule)
		assert.Equal(t, nccl.DefaultSetting, calls[0].Applied)
		assert.Empty(t, warnings(h))
	}
}

func TestRecordingNeedsNoRules(t *testing.T) {
	hosttest.Path(t, host.Library)
	t.Chdir(t.TempDir())
	h := hosttest.Start(t, 6, "NCCL_TUNER_LOG_DIR=out")
	ask(t, open(t, h, 1, 8), nccl.Reduce, rules.NoLimit)
	require.NoError(t, h.Close())
	assert.Empty(t, warnings(h))
	calls, _ := onlyCalls(t, "out")
	require.Len(t, calls, 1, "written at exit, with no finalize")
	assert.Equal(t, uint64(rules.NoLimit), calls[0].Bytes)
}

func TestCommunicationCSV(t *testing.T) {
	hosttest.Path(t, host.Library)
	for _, c := range []struct{ batch, length, algorithm, protocol, name, row string }{
		{"32", "512", "NCCL", "LL", "comm_32_512_NCCLLL.csv", "NCCL_LL,32,512,4096"},
		{"64", "256", "ONESHOT", "", "comm_64_256_ONESHOT.csv", "ONESHOT,64,256,4096"},
		{"../x", "/..", "=1+1", "LL,Simple", "comm_.._x__.._=1+1LL,Simple.csv", `"'=1+1_LL,Simple",../x,/..,4096`},
		{"@a", " -1", "a\"\nb", "%n", "comm_@a_ -1_a\"_b%n.csv", `"a"" b_%n",'@a,' -1,4096`},
		{"1", "2", strings.Repeat("é", 5000), "", "comm_1_2_" + strings.Repeat("é", 50) + ".csv", strings.Repeat("é", 128) + ",1,2,4096"},
		{"", "512", "NCCL", "LL", "", ""},
		{"32", "", "NCCL", "LL", "", ""},
		{"32", "512", "", "LL", "", ""},
	} {
		t.Chdir(t.TempDir())
		for range 2 {
			h := hosttest.Start(t, 6, "BATCH_SIZE="+c.batch, "SEQUENCE_LENGTH="+c.length, "SU_ALGO="+c.algorithm, "NCCL_PROTO="+c.protocol)
			comm := open(t, h, 1, 8)
			ask(t, comm, nccl.AllReduce, 4096)
			ask(t, comm, nccl.AllGather, 8192)
			require.NoError(t, h.Close())
		}
		if c.name == "" {
			assert.NoDirExists(t, "results")
			continue
		}
		entries, err := os.ReadDir("results/communication")
		require.NoError(t, err)
		require.Len(t, entries, 1)
		text, err := os.ReadFile("results/communication/" + c.name)
		require.NoError(t, err)
		assert.Equal(t, "Algorithm,Batch_size,Sequence_length,Communication\n"+c.row+"\n"+c.row+"\n", string(text))
	}
}

func labelled(dir string) []string {
	return []string{"NCCL_TUNER_LOG_DIR=" + dir, "BATCH_SIZE=1", "SEQUENCE_LENGTH=2", "SU_ALGO=NCCL"}
}

func TestRanksShareOneCommunicationCSV(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "b")
	var ranks sync.WaitGroup
	gate := make(chan struct{})
	for range 8 {
		h := start(t, 6, "", labelled(dir)...)
		ranks.Go(func() {
			<-gate
			c, err := h.Init(1, 1, 8)
			for i := 0; i < 100 && err == nil; i++ {
				_, err = c.Ask(host.Query{Collective: nccl.AllReduce, Bytes: 64})
			}
			assert.NoError(t, err)
			assert.NoError(t, h.Close())
		})
	}
	close(gate)
	ranks.Wait()
	text, err := os.ReadFile(filepath.Join(dir, "comm_1_2_NCCL.csv"))
	require.NoError(t, err)
	assert.Equal(t, calllog.CommunicationHeader+"\n"+strings.Repeat("NCCL,1,2,64\n", 800), string(text))
	assert.Len(t, find(t, dir).Calls, 8)
}

func TestEditedCommunicationCSVIsContinued(t *testing.T) {
	for before, lead := range map[string]string{"": calllog.CommunicationHeader + "\n", calllog.CommunicationHeader: "\n"} {
		path := filepath.Join(t.TempDir(), "comm_1_2_NCCL.csv")
		require.NoError(t, os.WriteFile(path, []byte(before), 0o600))
		c := open(t, start(t, 6, "", labelled(filepath.Dir(path))...), 1, 8)
		ask(t, c, nccl.AllReduce, 64)
		require.NoError(t, c.Finalize())
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, before+lead+"NCCL,1,2,64\n", string(text))
	}
}

func TestSizeCap(t *testing.T) {
	dir := t.TempDir()
	h := start(t, 6, "", "NCCL_TUNER_LOG_DIR="+dir, "NCCL_TUNER_LOG_MAX_BYTES=4KiB")
	for range 2 {
		c := open(t, h, 1, 8)
		for range 100 {
			ask(t, c, nccl.AllReduce, 64)
		}
		require.NoError(t, c.Finalize())
	}
	calls, dropped := onlyCalls(t, dir)
	assert.EqualValues(t, 200, uint64(len(calls))+dropped)
	info, err := os.Stat(find(t, dir).Calls[0])
	require.NoError(t, err)
	assert.InDelta(t, 4096-250, info.Size(), 250)
	require.Len(t, warnings(h), 1)
	assert.Contains(t, warnings(h)[0], "NCCL_TUNER_LOG_MAX_BYTES")

	h = start(t, 6, "", "NCCL_TUNER_LOG_DIR="+dir, "NCCL_TUNER_LOG_MAX_BYTES=lots")
	open(t, h, 1, 8)
	assert.Contains(t, warnings(h)[0], "is not a size")
}

func TestUnwritableFolderLeavesTheJobAlone(t *testing.T) {
	for _, dir := range []string{filepath.Join(config(t, ""), "below-a-file"), "/" + strings.Repeat("long/", 1000)} {
		h := start(t, 6, "allreduce,0,-1,tree,ll,-1,-1,-1", labelled(dir)...)
		c := open(t, h, 1, 8)
		for range 3 {
			assert.Equal(t, "tree/ll", allReduce(t, c, h100()))
		}
		require.NoError(t, c.Finalize())
		require.Len(t, warnings(h), 1)
		assert.Contains(t, warnings(h)[0], "are being dropped")
		assert.Contains(t, h.Log[len(h.Log)-1].Text, "6 rows of the recording were dropped")
	}
}
