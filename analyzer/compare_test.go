package analyzer

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"

	"github.com/nccltune/nccltune/analyzer/internal/compare/view"
	"github.com/nccltune/nccltune/analyzer/internal/output/page/pagetest"
	"github.com/nccltune/nccltune/internal/format/calllog"
)

func compared(t testing.TB, old, now string) (result view.JSON) {
	t.Helper()
	o := nccltune("compare", old, now, "--json")
	require.Zero(t, o.status, o.stderr)
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &result))
	return result
}

func TestCompareSplitsAStep(t *testing.T) {
	for name, write := range map[string]func(plainJob, string) error{
		"traces": plainJob.writeTraces, "recordings": plainJob.writeRecording,
	} {
		old, now := t.TempDir(), t.TempDir()
		for launch, noise := range []float64{-2, 0, 2} {
			run := fmt.Sprint("run", launch)
			require.NoError(t, write(plainJob{compute: 1000 + noise, late: 100, transfer: 400, launch: launch}, filepath.Join(old, run)))
			require.NoError(t, write(plainJob{compute: 1000 - noise, late: 500, transfer: 200, launch: launch}, filepath.Join(now, run)))
		}
		r := compared(t, old, now)
		assert.Equal(t, 3, r.Old.Runs, name)
		require.NotNil(t, r.Step, name)
		assert.InDelta(t, 1500, r.Step.OldMicros, 0.1, name)
		assert.InDelta(t, 1700, r.Step.NewMicros, 0.1, name)
		assert.InDelta(t, -200, r.Step.Transfer.ChangeMicros, 0.1, name)
		assert.InDelta(t, 200, r.Step.Waiting.ChangeMicros, 0.1, name)
		assert.InDelta(t, 200, r.Step.Rest.ChangeMicros, 0.1, name)
		assert.Equal(t, "slower", r.Step.Verdict, name)
		require.Len(t, r.Rows, 1, name)
		assert.Equal(t, "faster", r.Rows[0].Verdict, name)
		assert.InDelta(t, 200, r.Rows[0].NewMicros, 0.1, "%s: waiting is no part of a row", name)
		assert.Equal(t, 1, nccltune("compare", old, now, "--fail-on-findings").status, name)
	}
}

func TestCompareCountsOnlyLaunchesAsRuns(t *testing.T) {
	job := plainJob{compute: 1000, late: 100, transfer: 400}
	later, again := job, job
	later.firstStep = 20
	again.launch = 1
	moveRank1 := func(pattern string) func(string) error {
		return func(dir string) error {
			files, err := filepath.Glob(filepath.Join(dir, "a", pattern))
			require.NoError(t, err)
			require.NoError(t, os.Mkdir(filepath.Join(dir, "b"), 0o700))
			return os.Rename(files[0], filepath.Join(dir, "b", filepath.Base(files[0])))
		}
	}
	into := func(folder string, write func(string) error) func(string) error {
		return func(dir string) error { return write(filepath.Join(dir, folder)) }
	}
	for name, c := range map[string]struct {
		first, second func(string) error
		runs          int
	}{
		"traces of two runs":          {job.writeTraces, into("b", again.writeTraces), 2},
		"traces and their copy":       {job.writeTraces, into("b", job.writeTraces), 1},
		"traces of two windows":       {job.writeTraces, into("b", later.writeTraces), 1},
		"traces of two nodes":         {job.writeTraces, moveRank1("rank1*"), 1},
		"two recordings in one place": {job.writeRecording, into("a", again.writeRecording), 2},
		"a recording and its copy":    {job.writeRecording, into("b", job.writeRecording), 1},
		"a recording of two nodes":    {job.writeRecording, moveRank1("*node1*"), 1},
	} {
		dir := t.TempDir()
		require.NoError(t, c.first(filepath.Join(dir, "a")))
		require.NoError(t, c.second(dir))
		r := compared(t, dir, dir)
		assert.Equal(t, c.runs, r.Rows[0].OldRuns, name)
		assert.InDelta(t, 400, r.Rows[0].OldMicros, 0.1, name)
		assert.InDelta(t, 50, r.Step.Waiting.OldMicros, 0.1, name)
	}
}

func TestCompareReadsStandardInput(t *testing.T) {
	row := latencyHeader + "\nallreduce,1024,default,default,-1,1,8,"
	var stdout, stderr strings.Builder
	args := []string{"compare", tempFile(t, "old.csv", row+"10\n"), "-", "--fail-on-findings"}
	assert.Equal(t, 1, Main(args, strings.NewReader(row+"20\n"), &stdout, &stderr), stderr.String())
	assert.Contains(t, stdout.String(), "from 10.0 us to 20.0 us (+100.0%)")
}

func TestCompareTakesDamageIntoAccount(t *testing.T) {
	const log = "# Collective test starting: all_reduce_perf\n" +
		"        1024           256     float     sum      -1    10.00    0.10    0.10      0\n"
	old := tempFile(t, "old.log", log+"a job's own output, with a \x00 in it\n")
	crashed := tempFile(t, "new.log", log+"a: Test NCCL failure common.cu:1 'remote process exited or there was a network error'\n")
	o := nccltune("compare", old, crashed, "--fail-on-findings")
	assert.Equal(t, 1, o.status, o.stderr)
	assert.Contains(t, o.stdout, "The benchmark CRASHED on the new side")
	assert.Zero(t, nccltune("compare", crashed, old, "--fail-on-findings").status)

	unreadable := tempFile(t, "timings_a_1_1.csv", calllog.TimingsHeader+"\nnoon,1,a,0,0x1,0,1,2,allreduce,8,int8,ring,ll,1,0,5,0\n")
	o = nccltune("compare", unreadable, unreadable)
	assert.Equal(t, 2, o.status)
	assert.Contains(t, o.stderr, "timings_a_1_1.csv:2: ")
}

func TestComparePageAndWorkbook(t *testing.T) {
	const evil = `=1+1<b>x</b>`
	table := func(hardware string, large int) string {
		const rows = "\nallreduce,1024,default,default,-1,1,8,10,%s\nallreduce,4096,default,default,-1,1,8,%d,%[1]s\n"
		return tempFile(t, "<b>.csv", latencyHeader+",hardware"+fmt.Sprintf(rows, hardware, large))
	}
	old := table("H100", 20)
	html, xlsx := filepath.Join(t.TempDir(), "c.html"), filepath.Join(t.TempDir(), "c.xlsx")
	succeed(t, "compare", old, table(evil, 50), "--html", html, "--xlsx", xlsx)

	page := pagetest.Open(t, html)
	assert.Equal(t, 2, page.Drawings)
	assert.Contains(t, page.Text, "The largest loss is allreduce, 1 node, 8 ranks, at 4 KiB: from 20.0 us to 50.0 us (+150.0%).")
	assert.Contains(t, page.Text, evil)

	book, err := excelize.OpenFile(xlsx)
	require.NoError(t, err)
	rows, err := book.GetRows("rows", excelize.Options{RawCellValue: true})
	require.NoError(t, err)
	assert.Equal(t, []string{"allreduce", "1", "8", "4096", "", "20", "50", "1.5"}, rows[2][:8])
	differences, err := book.GetRows("differences")
	require.NoError(t, err)
	assert.Equal(t, []string{"hardware", "H100", evil}, differences[1])

	o := nccltune("compare", old, old, "--html", old)
	assert.Equal(t, 2, o.status, "an output may not replace an input")
}

func FuzzCompare(f *testing.F) {
	f.Add(latencyHeader + "\nallreduce,1024,default,default,-1,1,8,10\nallreduce,1024,default,default,-1,1,8,1e9\n")
	f.Add(`{"tables": [{"collective": "allreduce", "ranks": [{"host": "a"}], "rows": [{"bytes": 8, "in_place": {"time_us": 2}}]}]}`)
	dir := f.TempDir()
	require.NoError(f, plainJob{compute: 1000, late: 100, transfer: 400}.writeRecording(dir))
	recording, err := os.ReadFile(filepath.Join(dir, "timings_node0_100_1.csv"))
	require.NoError(f, err)
	f.Add(string(recording))
	f.Fuzz(func(t *testing.T, text string) {
		path := tempFile(t, "side", text)
		o := nccltune("compare", path, path, "--json", "--fail-on-findings")
		assert.NotEqual(t, 1, o.status, "a side is no slower than itself")
		assert.NotContains(t, o.stderr, "unsupported value")
	})
}
