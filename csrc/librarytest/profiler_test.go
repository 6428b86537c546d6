package librarytest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
	"github.com/nccltune/nccltune/internal/nccl"
)

func readTimings(t *testing.T, dir string) (all []calllog.Timing) {
	t.Helper()
	for _, path := range find(t, dir).Timings {
		r, err := calllog.NewTimings(path, openFile(t, path))
		require.NoError(t, err)
		for r.Next() {
			all = append(all, *r.Timing())
		}
		require.NoError(t, r.Err())
		require.Empty(t, r.Skipped())
		strictCSV(t, path)
	}
	return all
}

func spellTimings(timings []calllog.Timing) (rows []string) {
	for _, t := range timings {
		rows = append(rows, fmt.Sprintf("%s #%d %d %s %s: %g", t.Collective, t.Sequence, t.Bytes, t.Datatype, t.Setting, t.Micros))
	}
	return rows
}

func profile(t *testing.T, h *host.Host, abi int) host.Profiler {
	t.Helper()
	got, err := h.LoadProfiler(hosttest.Path(t, host.Library), abi)
	require.NoError(t, err)
	require.Equal(t, abi, got)
	p, err := h.InitProfiler(0xabc, 2, 16, 9)
	require.NoError(t, err)
	return p
}

func TestProfilerRecordsWhatRan(t *testing.T) {
	for abi := 4; abi <= host.NewestProfilerABI; abi++ {
		dir := t.TempDir()
		p := profile(t, start(t, 6, "", "NCCL_TUNER_LOG_DIR="+dir), abi)
		var want []string
		for collective := range nccl.Collective(nccl.NumTunable) {
			for i, pair := range collective.Pairs() {
				o := host.Operation{Collective: collective, Sequence: uint64(i), Bytes: 8 << 30, Setting: nccl.Setting{Pair: pair, Channels: 1 + 7*i}, Start: time.Hour, Duration: 1234567}
				require.NoError(t, p.Play(o))
				want = append(want, fmt.Sprintf("%s #%d 8589934592 int8 %s: 1234.567", collective, i, o.Setting))
			}
		}
		require.NoError(t, p.Finalize())
		timings := readTimings(t, dir)
		require.Equal(t, want, spellTimings(timings))
		assert.Equal(t, calllog.Origin{Host: timings[0].Host, Rank: calllog.Unknown, Comm: 0xabc, HasComm: true, Nodes: 2, Ranks: 16, CommRank: 9}, *timings[0].Origin)
	}
}

func TestProfilerWithNowhereToWrite(t *testing.T) {
	h := start(t, 6, "")
	p := profile(t, h, 5)
	require.NoError(t, p.Play(host.Operation{Collective: nccl.AllReduce}))
	require.NoError(t, p.Finalize())
	require.Len(t, warnings(h), 1)
	assert.Contains(t, warnings(h)[0], "set NCCL_TUNER_LOG_DIR")
}
