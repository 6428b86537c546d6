package analyzer

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/output/page/pagetest"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace/tracetest"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

func putFile(t *testing.T, dir, name, content string) {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}

// putLog writes the log of a rank that compiled one collective.
func putLog(t *testing.T, dir string, rank int, stamp, collective string) {
	t.Helper()
	l := tracetest.New(rank)
	l.Stamp = stamp
	l.Event(`{"name": "dynamo", "pid": 0}`).Start("step").Code("inference", collective).Schedule(collective).Estimate(1e6, 8).Finish("")
	putFile(t, dir, l.Name(), l.String())
}

// jobWithOddRank has logs in which one rank broadcasts.
func jobWithOddRank(t *testing.T, ranks, odd int) string {
	t.Helper()
	dir := t.TempDir()
	for rank := range ranks {
		putLog(t, dir, rank, "0822 14:00:00", map[bool]string{false: "all_reduce", true: "broadcast"}[rank == odd])
	}
	return dir
}

// dumpText is the JSON dump of a rank of a job of so many that finished one
// all_reduce and, unless it is idle, waits in a second.
func dumpText(world int, idle bool, when time.Time) string {
	if idle {
		return dumpFrom(world, 1, when)
	}
	return dumpFrom(world, 1, when, when)
}

// dumpFrom has an all_reduce for each time, of which only the first finished.
func dumpFrom(world, first int, times ...time.Time) string {
	var entries []string
	for i, when := range times {
		entries = append(entries, fmt.Sprintf(`{"record_id": %d, "process_group": ["0", "default_pg"], "collective_seq_id": %d, "profiling_name": "nccl:all_reduce", "state": %q, "time_created_ns": %d}`,
			first+i-1, first+i, []string{"completed", "scheduled"}[min(i, 1)], when.UnixNano()))
	}
	ranks, _ := rankset.Through(world - 1).MarshalJSON()
	return fmt.Sprintf(`{"pg_config": {"0": {"desc": "default_pg", "ranks": "%s"}}, "entries": [%s]}`, ranks, strings.Join(entries, ", "))
}

var someTime = time.Unix(1_790_000_000, 0)

func TestRanksExitStatus(t *testing.T) {
	dir := jobWithOddRank(t, 3, 1)
	assert.Contains(t, succeed(t, "ranks", dir).stdout, "Collective schedule divergence: rank 1\n")
	assert.Equal(t, 1, nccltune("ranks", dir, "--fail_on_findings").status)
	assert.Contains(t, succeed(t, "ranks", dir, "--fail-on-findings", "--set", "1", "--json").stdout, `"findings": []`)

	empty := t.TempDir()
	putFile(t, empty, "dedicated_log_torch_trace_rank_0.log", "")
	deep := t.TempDir()
	putFile(t, deep, "dump_0", `{"entries": `+strings.Repeat("[", 5000))
	for want, args := range map[string][]string{
		"check the path":         {filepath.Join(dir, "absent")},
		"give the folder that h": {tempFile(t, "a.log", "")},
		"no compile log and no":  {t.TempDir()},
		"no log has any records": {empty, "-o", filepath.Join(empty, "out")},
		"past the limit":         {deep},
		"rank 1 is in two sets":  {dir, "--set", "0-1", "--set", "1-2"},
	} {
		o := nccltune(append([]string{"ranks"}, args...)...)
		assert.Equal(t, 2, o.status, want)
		assert.Contains(t, o.stderr, want)
		assert.Empty(t, o.stdout)
	}
	assert.NoDirExists(t, filepath.Join(empty, "out"))
}

func TestRanksOverwritesOnlyItsOwn(t *testing.T) {
	dir, out := jobWithOddRank(t, 3, 1), filepath.Join(t.TempDir(), "new", "report")
	succeed(t, "ranks", dir, "-o", out)
	assert.Contains(t, nccltune("ranks", dir, "-o", out).stderr, "add --overwrite")

	succeed(t, "ranks", jobWithOddRank(t, 2, 0), "-o", out, "--overwrite")
	assert.NoDirExists(t, filepath.Join(out, "rank_2"))

	broken := t.TempDir()
	putFile(t, broken, "dedicated_log_torch_trace_rank_0.log", tracetest.New(0).Event(strings.Repeat("[", 5000)).String())
	assert.Equal(t, 2, nccltune("ranks", broken, "-o", out, "--overwrite").status)
	assert.FileExists(t, filepath.Join(out, "rank_1", "index.html"), "a failure keeps the earlier report")

	putFile(t, out, "rank_0/notes.txt", "mine")
	assert.Contains(t, nccltune("ranks", dir, "-o", out, "--overwrite").stderr, "notes.txt: this is no part of the report")
	assert.FileExists(t, filepath.Join(out, "rank_0", "notes.txt"))

	theirs := t.TempDir()
	putFile(t, theirs, "index.html", "tlparse's")
	for _, foreign := range []string{theirs, dir, tempFile(t, "file", "x")} {
		assert.Equal(t, 2, nccltune("ranks", dir, "-o", foreign, "--overwrite").status)
	}
	assert.Equal(t, "tlparse's", gunzip(t, filepath.Join(theirs, "index.html")))
}

func TestRanksAccountsForAMessyFolder(t *testing.T) {
	dir := jobWithOddRank(t, 3, 1)
	early := tracetest.New(-1).Event(`{}`) // opened before the process group existed
	early.Rank = 5
	putFile(t, dir, "dedicated_log_torch_trace_abc.log", early.Compile("step", "all_reduce").String())
	putFile(t, dir, "dedicated_log_torch_trace_launcher.log", tracetest.New(-1).Event(`{}`).String())
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(tracetest.New(6).Compile("step", "all_reduce").String()))
	require.NoError(t, w.Close())
	putFile(t, dir, "dedicated_log_torch_trace_rank_6.log.gz", packed.String()[:packed.Len()-30])
	putFile(t, dir, "notes.txt", "x")
	putFile(t, dir, "._dedicated_log_torch_trace_rank_0.log", "x")

	r := ranksReport(t, dir)
	assert.Equal(t, rankset.Set{0, 1, 2, 5, 6}, r.Ranks)
	assert.Equal(t, []string{"collective_schedule [1]"}, verdicts(r))
	for _, want := range []string{"ranks 3, 4 have no compile log", "launcher.log", "notes.txt", "cut short"} {
		assert.Contains(t, fmt.Sprint(r.Warnings), want)
	}
}

func TestRanksUsesTheNewestRun(t *testing.T) {
	dir := t.TempDir()
	for rank := range 2 { // written first, so the files' own times mislead
		putLog(t, dir, rank, "0822 15:00:00", "all_reduce")
	}
	for rank := range 4 {
		putLog(t, dir, rank, "0822 14:00:00", "broadcast")
	}
	r := ranksReport(t, dir)
	assert.Equal(t, rankset.Set{0, 1}, r.Ranks)
	assert.Contains(t, r.Warnings[0].Cause, "using the newest, of ranks 0, 1, and not 4 older logs")

	dir = jobWithOddRank(t, 3, 1)
	putLog(t, dir, 1, "0822 15:00:00", "all_reduce")
	r = ranksReport(t, dir)
	assert.Equal(t, rankset.Set{0, 1, 2}, r.Ranks, "one rank's second log is no new run")
	assert.Contains(t, r.Warnings[1].Cause, "ranks 0, 2 began to log long before rank 1")
	assert.Empty(t, r.Findings)

	// Rank 2 died in the newest run, and left its dump of the one before.
	dir = t.TempDir()
	for rank := range 6 {
		putFile(t, dir, fmt.Sprint("dump_", rank), dumpText(6, rank == 0, someTime))
		if rank < 4 && rank != 2 {
			putFile(t, dir, fmt.Sprint("again_", rank), dumpText(4, false, someTime.Add(20*time.Minute)))
		}
	}
	r = ranksReport(t, dir)
	assert.Equal(t, []string{"missing_dump [2]"}, verdicts(r))
	assert.Contains(t, r.Warnings[0].Cause, "6 older dumps")
}

func TestRanksTellsALeftoverDumpFromASilentRank(t *testing.T) {
	at := func(first int, minutes ...time.Duration) string {
		var times []time.Time
		for _, m := range minutes {
			times = append(times, someTime.Add(m*time.Minute))
		}
		return dumpFrom(4, first, times...)
	}
	for name, tc := range map[string]struct{ two, others, verdict, warning string }{
		"the earlier run got further":  {at(900, 0, 0), at(500, 15, 15), "missing_dump [2]", "1 older dump"},
		"the earlier run stopped soon": {at(100, 0, 0), at(500, 15, 15), "missing_dump [2]", "1 older dump"},
		"only one rank dumped anew":    {at(500, 15, 15), at(900, 0, 0), "missing_dump []", "3 older dumps"},
		"silent for two hours":         {at(500, 0), at(500, 0, 120), "missing_rank [2]", ""},
		"a clock is behind":            {at(500, 0), at(500, 15, 15), "missing_rank [2]", ""},
		"a clock is far ahead":         {at(500, 480), at(500, 0, 0), "missing_rank [2]", "rank 2 ended long after most"},
	} {
		dir := t.TempDir()
		for rank, text := range []string{tc.others, tc.others, tc.two, tc.others} {
			putFile(t, dir, fmt.Sprint("rank_", rank), text)
		}
		r := ranksReport(t, dir)
		assert.Equal(t, []string{tc.verdict}, verdicts(r), name)
		assert.Contains(t, fmt.Sprint(r.Warnings), tc.warning, name)
		assert.Equal(t, tc.warning == "", len(r.Warnings) == 0, name)
	}
}

func TestRanksFindsTheRankInAnyDumpName(t *testing.T) {
	for _, form := range []string{
		"nccl_trace_rank_%[1]d", "%[1]d", "run1%[1]d", "job2026%[1]d.pkl", "node%[2]d_trace_%[1]d.json", "trace_%[1]d_node%[2]d",
		"trace_%03[1]d-1790000000.pickle", "node%[2]d/trace_%[1]d", "%[1]d/dump.json", "rank0_host/rank0_%[1]d",
	} {
		dir := t.TempDir()
		for rank := range 12 {
			name := strings.NewReplacer("%[1]d", fmt.Sprint(rank), "%03[1]d", fmt.Sprintf("%03d", rank), "%[2]d", fmt.Sprint(rank/4)).Replace(form)
			putFile(t, dir, name, dumpText(12, rank == 10, someTime))
		}
		r := ranksReport(t, dir)
		assert.Equal(t, []string{"missing_rank [10]"}, verdicts(r), form)
		assert.Empty(t, r.Warnings, form)
	}
}

func TestRanksWithAnUnusableDump(t *testing.T) {
	for content, want := range map[string]string{"": "the dump is empty", `{"entries": [`: "ends too early", "\x80\x02cbuiltins\nprint\n.": "nothing in it was run"} {
		dir := t.TempDir()
		for rank := range 3 {
			putFile(t, dir, fmt.Sprint("dump_", rank), dumpText(4, false, someTime))
		}
		putFile(t, dir, "dump_3", content)
		r := ranksReport(t, dir)
		assert.Equal(t, []string{"missing_dump [3]"}, verdicts(r))
		assert.Contains(t, r.Warnings[0].Cause, want)
	}
}

func TestRanksKeepsManyEventsInOrder(t *testing.T) {
	dir, out := t.TempDir(), t.TempDir()
	var want []string
	for rank, events := range []int{6, 1, 0, 5} { // the larger do not fit in memory
		l := tracetest.New(rank).Compile("step")
		for i := range events {
			l.Event(fmt.Sprintf(`{"name": "%d", "pid": 0, "cat": "%s"}`, i, strings.Repeat("x", 900_000)))
			want = append(want, fmt.Sprint(rank, "/", i))
		}
		putFile(t, dir, l.Name(), l.String())
	}
	succeed(t, "ranks", dir, "-o", out)
	var got []string
	for _, e := range decodeFile[[]struct {
		Name string
		PID  int
	}](t, filepath.Join(out, "chromium_events.json")) {
		got = append(got, fmt.Sprint(e.PID, "/", e.Name))
	}
	assert.Equal(t, want, got)
	assert.NoFileExists(t, filepath.Join(out, "collective_schedules.json"))
	succeed(t, "ranks", dir, "-o", out, "--overwrite") // which a scratch file left behind would prevent
}

func TestRanksPages(t *testing.T) {
	const evil = `<b>x</b><script>1</script>`
	dir, out := filepath.Join(t.TempDir(), "<b>in"), filepath.Join(t.TempDir(), "out #1")
	for rank := range 200 {
		l := tracetest.New(rank).Event("{}").Start("step").Code("inference", "all_reduce").Schedule("all_reduce").Estimate(1e6, 8).Finish("")
		if rank == 77 {
			l.Start(evil).Artifact("recompile_reasons", evil+"\x1b[2J").Artifact("inductor_collective_schedule", fmt.Sprintf("[%q]", evil))
			l.Artifact("fx_graph_cache_bypass", fmt.Sprintf(`{"cache_bypass_reason": %q}`, evil))
			l.Finish(fmt.Sprintf(`"fail_type": %q, "restart_reasons": [%q]`, evil, strings.Repeat("long", 500)))
		}
		putFile(t, dir, l.Name(), l.String())
		putFile(t, dir, fmt.Sprint("dump_", rank), strings.ReplaceAll(dumpText(200, rank == 77, someTime), "all_reduce", evil))
	}
	assert.NotContains(t, succeed(t, "ranks", dir, "-o", out).stdout, "\x1b")

	index := pagetest.Open(t, filepath.Join(out, "index.html"))
	for _, want := range []string{"Missing rank: rank 77", "Collective schedule divergence: rank 77", "ranks 0-76, 78-199 (majority)", evil} {
		assert.Contains(t, index.Text, want)
	}
	assert.Less(t, len(regexp.MustCompile(`Rank \d+\s`).ReplaceAllString(index.Text, "")), 10_000)
	rank := pagetest.Open(t, filepath.Join(out, "rank_77", "index.html"))
	for _, want := range []string{"Compiles", "Failures", "Recompile reasons", "Cache results", "Collective schedules", "Collectives parity", "Flight Recorder", evil} {
		assert.Contains(t, rank.Text, want)
	}
	linked := map[string]bool{}
	for _, link := range append(index.Links, rank.Links...) {
		address, err := url.Parse(link)
		require.NoError(t, err)
		assert.FileExists(t, address.Path)
		linked[address.Path] = true
	}
	assert.Len(t, linked, 200+5+2, "the ranks, the downloads, and the index and parity file from a rank")
}
