package analyzer

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/view"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/corpus"
)

func gunzip(tb testing.TB, path string) string {
	tb.Helper()
	in, err := input.Open(path)
	require.NoError(tb, err)
	defer in.Close()
	data, err := io.ReadAll(in)
	require.NoError(tb, err)
	return string(data)
}

func decodeFile[T any](t *testing.T, path string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(gunzip(t, path)), &value), path)
	return value
}

func ranksReport(t *testing.T, args ...string) (r view.JSON) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(succeed(t, append([]string{"ranks", "--json"}, args...)...).stdout), &r))
	return r
}

// verdicts reads "kind [culprits]" for each finding.
func verdicts(r view.JSON) []string {
	list := []string{}
	for _, f := range r.Findings {
		list = append(list, fmt.Sprint(f.Kind, " ", f.Ranks.Key()))
	}
	return list
}

// someOf links the matching files of a corpus case into a folder of their own.
func someOf(t *testing.T, name, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(corpus.Path(t, "ranks", name, pattern))
	require.NoError(t, err)
	dir := t.TempDir()
	for _, path := range paths {
		require.NoError(t, os.Symlink(path, filepath.Join(dir, filepath.Base(path))))
	}
	return dir
}

func TestRanksOnRealLogs(t *testing.T) {
	for name, want := range map[string][]string{
		"multi_rank_schedule":    {"collective_schedule [1]", "collectives_parity [1]"},
		"multi_rank_runtime":     {"collective_schedule [5 6]", "compile_id [5 6]", "tensor_metadata [5 6]"},
		"collectives_parity":     {"collectives_parity [0]", "collectives_parity [0]"},
		"multi_rank_logs":        {"compile_id []", "compile_id [1]"},
		"multi_rank_messy_input": {},
		"cache_pair":             {"compile_id []"},
		"cpu_healthy":            {},
		"cpu_warm":               {"cache []"},
		"cpu_recompile":          {"compile_id []", "execution_order []"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, out := corpus.Path(t, "ranks", name), t.TempDir()
			r := ranksReport(t, dir, "-o", out)
			assert.Equal(t, want, verdicts(r))
			matchSummary(t, r, out, filepath.Join(dir, "expected", "summary.json"))
			for _, file := range []string{"collective_schedules.json", "runtime_estimations.json", "chromium_trace_with_runtime.json"} {
				matchList(t, filepath.Join(out, file), filepath.Join(dir, "expected", file+".gz"), strings.HasPrefix(name, "cpu_"))
			}
		})
	}
}

func matchSummary(t *testing.T, r view.JSON, out, path string) {
	t.Helper()
	want := decodeFile[struct {
		Ranks     rankset.Set
		Parity    map[string]json.RawMessage
		Events    map[string]int `json:"chromium_event_counts"`
		Checksums map[string]int `json:"md5_failures"`
	}](t, path)
	assert.Equal(t, want.Ranks, r.Ranks)

	var pids []int
	events, damaged := map[string]int{}, 0
	for _, event := range decodeFile[[]struct{ PID int }](t, filepath.Join(out, "chromium_events.json")) {
		events[strconv.Itoa(event.PID)]++
		pids = append(pids, event.PID)
	}
	assert.Equal(t, want.Events, events)
	assert.True(t, slices.IsSorted(pids))
	for rank, graphs := range want.Parity {
		got := decodeFile[struct{ Graphs json.RawMessage }](t, filepath.Join(out, "rank_"+rank, "collectives_parity.json"))
		assert.JSONEq(t, string(graphs), string(got.Graphs))
		damaged += min(1, want.Checksums[rank])
	}
	assert.Equal(t, damaged, strings.Count(fmt.Sprint(r.Warnings), "checksum"))
}

// matchList compares with tlparse's file, which lacks some items if lossy:
// it keeps only one of a forward graph and its backward.
func matchList(t *testing.T, ours, theirs string, lossy bool) {
	t.Helper()
	if _, err := os.Stat(theirs); err != nil {
		assert.NoFileExists(t, ours)
		return
	}
	canonical := func(path string) (items []string) {
		for _, item := range decodeFile[[]map[string]any](t, path) {
			if delete(item, "tid"); item["name"] == "thread_sort_index" {
				delete(item, "args")
			}
			items = append(items, fmt.Sprint(item))
		}
		return items
	}
	if lossy {
		assert.Subset(t, canonical(ours), canonical(theirs))
	} else {
		assert.ElementsMatch(t, canonical(theirs), canonical(ours))
	}
}

func TestRanksNamesTheFirstDifference(t *testing.T) {
	f := ranksReport(t, corpus.Path(t, "ranks", "multi_rank_schedule")).Findings[0]
	assert.Equal(t, "-_0_0_0", f.Graph)
	assert.Equal(t, 3, *f.Index)
	assert.Equal(t, []string{"reduce_scatter_tensor", "wait_tensor"}, []string{f.Sides[0].Value, f.Sides[1].Value})
	assert.Empty(t, ranksReport(t, someOf(t, "multi_rank_schedule", "*rank_[02]*")).Findings)

	r := ranksReport(t, corpus.Path(t, "ranks", "cpu_recompile"))
	assert.Contains(t, r.Findings[0].Summary, "Only rank 1 recompiled [1/1_1] of sync")
	assert.Contains(t, r.Findings[0].Details[0], "expected 8, actual 5")
	assert.Equal(t, 6, *r.Findings[1].Index)
	assert.True(t, r.Order.Differs && !r.Order.ScheduleMismatch && !r.Order.CacheMismatch)

	r = ranksReport(t, corpus.Path(t, "ranks", "cpu_warm"))
	assert.Contains(t, r.Findings[0].Details[0], "the cache of rank 1 was cold")
	assert.Nil(t, r.Order)
}

func TestRanksKeepsForwardAndBackward(t *testing.T) {
	out := t.TempDir()
	ranksReport(t, someOf(t, "cpu_healthy", "*rank_0*"), "-o", out)
	var got []string
	for _, s := range decodeFile[[]struct {
		Graph string
		Ops   []string
	}](t, filepath.Join(out, "collective_schedules.json")) {
		got = append(got, s.Graph+" "+strings.Split(s.Ops[0], ".")[3])
	}
	assert.Equal(t, []string{"-_0_0_0 all_gather_into_tensor", "-_0_0_0 reduce_scatter_tensor", "-_2_0_0 all_reduce_"}, got)
}

func TestRanksEstimatesAreNoFinding(t *testing.T) {
	r := ranksReport(t, someOf(t, "multi_rank_runtime", "*rank_[0-3].*"), "--fail-on-findings")
	require.Len(t, r.Runtimes, 4)
	for i, want := range [][4]float64{{2.071, 13.806, 15.877, 771783.8}, {2.079, 13.859, 15.938, 774759.2}} {
		row := r.Runtimes[i]
		got := []float64{row.DeltaMS, row.FastestMS, row.SlowestMS}
		assert.Equal(t, want[:3], got)
		assert.InDelta(t, want[3], row.StddevNS, 0.05)
		assert.Equal(t, rankset.Set{0}, row.FastestRanks)
		assert.Equal(t, rankset.Set{3}, row.SlowestRanks)
	}
}

func TestRanksOnRealDumps(t *testing.T) {
	for name, want := range map[string]struct {
		kind     finding.Kind
		ranks    rankset.Set
		group    string
		sequence int64
		evidence string
	}{
		"fr_gloo_missing":       {finding.MissingRank, rankset.Set{2}, "0", 5, "all_reduce"},
		"fr_gloo_size":          {finding.SizeMismatch, rankset.Set{1}, "0", 5, "Float[4, 3]"},
		"fr_gloo_dtype":         {finding.DtypeMismatch, rankset.Set{3}, "0", 5, "Int[3, 4]"},
		"fr_gloo_op":            {finding.OpMismatch, rankset.Set{0}, "0", 5, "broadcast"},
		"fr_nccl_gpu_error_1st": {finding.Stalled, rankset.Set{12, 14}, "74", 20530, "20537"},
		"fr_nccl_gpu_error_2nd": {finding.Stalled, rankset.Set{9, 14}, "72", 44788, "44791"},
		"fr_nccl_lock_gil_1st":  {finding.MissingRank, rankset.Set{9, 14}, "72", 45265, "all_to_all"},
	} {
		forms := []string{"."}
		if strings.Contains(name, "gloo") {
			forms = []string{"json", "pickle"}
		}
		for _, form := range forms {
			r := ranksReport(t, corpus.Path(t, "ranks", name, form))
			require.Len(t, r.Findings, 1, name)
			f := r.Findings[0]
			assert.Equal(t, fmt.Sprint(want.kind, want.ranks, want.group, want.sequence), fmt.Sprint(f.Kind, f.Ranks, f.Group, f.Sequence), name)
			assert.Contains(t, fmt.Sprint(f.Sides), want.evidence, name)
			assert.Equal(t, form == "pickle", strings.Contains(f.Frame, "fr.py:"), name)
			assert.Empty(t, f.Victims.Intersect(f.Ranks), name)
		}
	}
	for _, form := range []string{"json", "pickle"} {
		assert.Empty(t, ranksReport(t, corpus.Path(t, "ranks", "fr_gloo_healthy", form), "--fail-on-findings").Findings)
	}
}

// Any one dump of a real hang may be lost without an innocent rank being blamed.
func TestRanksWithoutOneDump(t *testing.T) {
	for name, faulty := range map[string]rankset.Set{"fr_nccl_gpu_error_1st": {12, 14}, "fr_nccl_gpu_error_2nd": {9, 14}, "fr_nccl_lock_gil_1st": {9, 14}} {
		for lost := range 16 {
			dir := someOf(t, name, "_dump_*")
			require.NoError(t, os.Remove(filepath.Join(dir, fmt.Sprint("_dump_", lost))))
			var blamed rankset.Set
			for _, f := range ranksReport(t, dir).Findings {
				blamed = blamed.Union(f.Ranks)
			}
			assert.Equal(t, faulty.Without(rankset.Set{lost}), blamed, "%s without %d", name, lost)
		}
	}
}

func TestRanksOnRealGlooFaults(t *testing.T) {
	of := func(name string) view.JSON { return ranksReport(t, corpus.Path(t, "faults", name, "dumps")) }
	r := of("12-broadcast-root")
	assert.Equal(t, []string{"stalled [0 2]"}, verdicts(r))
	assert.Contains(t, r.Findings[0].Details[0], "different arguments")
	assert.NotRegexp(t, "CUDA|Xid|device", r.Findings)
	assert.Equal(t, "missing (/workspace/torch/hang.py:19)", of("13-caller-under-a-torch-folder").Findings[0].Frame)
	assert.Empty(t, of("17-only-rank-0-calls").Findings[0].Victims)
}

func TestRanksPlacesAStalledRankAlikeEverywhere(t *testing.T) {
	out := t.TempDir()
	ranksReport(t, corpus.Path(t, "ranks", "fr_nccl_gpu_error_1st"), "-o", out)
	for _, page := range []string{"index.html", "rank_12/index.html", "rank_14/index.html"} {
		places := regexp.MustCompile(`stuck at \w+, sequence \d+ of group \d+`).FindAllString(gunzip(t, filepath.Join(out, page)), -1)
		assert.Equal(t, slices.Repeat([]string{"stuck at all_to_all, sequence 20530 of group 74"}, 2), places, page)
	}
}

func TestRanksOnAWatchdogLog(t *testing.T) {
	r := ranksReport(t, corpus.Path(t, "faults", "11-watchdog-stderr", "logs"))
	assert.Equal(t, []string{"missing_rank [2]"}, verdicts(r))
	assert.Equal(t, rankset.Set{0, 1, 3}, r.Findings[0].Victims)
	assert.Equal(t, int64(41), r.Findings[0].Sequence)
	assert.Contains(t, r.Advice, "run --dumps")
}
