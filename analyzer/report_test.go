package analyzer

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"

	"github.com/nccltune/nccltune/analyzer/internal/output/page/pagetest"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto/kinetotest"
	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

var trainingStep = []kinetotest.Call{
	{Name: "_allgather_base", Elements: 1 << 18}, {Name: "allreduce", Elements: 1 << 20, Width: 2},
	{Name: "all_to_allv", Elements: 4096}, {Name: "allreduce", Elements: 1 << 23}, {Name: "broadcast", Elements: 16},
}

var smallJob = kinetotest.Job{Ranks: 4, Operations: 15, Step: trainingStep, Late: 2}

func traceText(t *testing.T, job kinetotest.Job, rank int) string {
	t.Helper()
	var text strings.Builder
	require.NoError(t, job.Simulate().Write(&text, rank))
	return text.String()
}

func folderOf(t *testing.T, contents map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range contents {
		putFile(t, dir, name, content)
	}
	return dir
}

func openWorkbook(t *testing.T, path string) *excelize.File {
	t.Helper()
	f, err := excelize.OpenFile(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	return f
}

func TestReportOutputRules(t *testing.T) {
	dir, out := smallJob.Simulate().Dir(t), t.TempDir()
	succeed(t, "report", "--trace_dir", dir, "--world_size", "4", "--output_csvs_dir", out)
	assert.NoFileExists(t, filepath.Join(dir, defaultWorkbook))
	assert.FileExists(t, filepath.Join(out, "nccl_summary_long.csv"))
	assert.NoFileExists(t, filepath.Join(out, "nccl_long.csv"))

	succeed(t, "report", "--trace_dir", dir, "--world_size", "4", "--use_multiprocessing", "--max_workers", "3")
	assert.Equal(t, []string{syncSummarySheet, longSummarySheet, "nccl_summary_all2allv", stragglerSheet}, openWorkbook(t, filepath.Join(dir, defaultWorkbook)).GetSheetList()[:4])

	nested := folderOf(t, map[string]string{"job [1]/rank0/trace.json": traceText(t, smallJob, 0), "job [1]/rank001/trace.json": traceText(t, smallJob, 1), "job [1]/ranks/trace.json": "{}"})
	o := succeed(t, "report", "--trace_pattern", filepath.Join(nested, "job [1]/rank*/trace.json"), "--world_size", "4")
	assert.FileExists(t, filepath.Join(nested, "job [1]", defaultWorkbook))
	assert.Contains(t, o.stdout, "Traces cover 2 of 4 ranks (ranks 0, 1)")
}

func TestWorkbookAndCSVsAgree(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "r.xlsx")
	sheets, _ := allSheets(t, smallJob.Simulate().Dir(t), "--output_xlsx_path", path)
	f := openWorkbook(t, path)
	require.Len(t, f.GetSheetList(), len(sheets))
	assert.Equal(t, []string{syncSummarySheet, longSummarySheet, "nccl_summary_all2allv", "nccl_all2allv_heatmap", longSheet, syncSheet, "nccl_all2allv", stragglerSheet}, f.GetSheetList()[:8])
	for name, want := range sheets {
		rows, err := f.GetRows(name, excelize.Options{RawCellValue: true})
		require.NoError(t, err)
		require.Equal(t, want.columns, rows[0])
		require.Len(t, rows[1:], len(want.rows), name)
		for i, row := range rows[1:] {
			for c, cell := range row {
				require.True(t, sameCell("", want.rows[i][want.columns[c]], cell), "%s row %d: %s", name, i, want.columns[c])
			}
		}
	}
}

func TestReportFindsTracesOfAnyName(t *testing.T) {
	want, _ := allSheets(t, smallJob.Simulate().Dir(t))
	dir := folderOf(t, map[string]string{
		"a/b/z.pt.trace.json": traceText(t, smallJob, 0), "no extension": traceText(t, smallJob, 1), "A.JSON": traceText(t, smallJob, 2),
		"rank0/plain.json.gz": traceText(t, smallJob, 3), "config.json": `{"lr": 1}`, "empty.json": "", "log.txt": "{ hello", "._A.JSON": "\x00", "old.zip": "PK",
	})
	require.NoError(t, os.Symlink(dir, filepath.Join(dir, "a", "loop")))
	got, o := allSheets(t, dir)
	assert.Equal(t, want[longSheet], got[longSheet])
	for _, warning := range []string{"config.json: skipped: not a PyTorch", "empty.json: skipped: the file is empty", "old.zip: skipped", "named for rank 0 but records rank 3"} {
		assert.Contains(t, o.stderr, warning)
	}
}

func anonymousTrace(t *testing.T, rank int) string {
	t.Helper()
	return strings.Replace(traceText(t, smallJob, rank), "distributedInfo", "other", 1)
}

func TestRanksFromNames(t *testing.T) {
	dir := folderOf(t, map[string]string{"n0/worker2.json": anonymousTrace(t, 2), "n0/deep/worker1.json": anonymousTrace(t, 1), "n1/worker3.json": anonymousTrace(t, 3)})
	o := nccltune("report", dir)
	assert.Equal(t, 2, o.status)
	assert.Contains(t, o.stderr, "--rank_regex")

	got, o := allSheets(t, "--trace_glob", filepath.Join(dir, "**", "*.json"), "--rank_regex", `(n\d)?worker(?P<rank>\d+)`, "--world_size", "3")
	assert.Equal(t, []string{"1", "2"}, got["traces"].cells("rank"))
	assert.Contains(t, o.stderr, "worker3.json: skipped")
}

func TestATraceWithoutARankDoesNotCostTheOthers(t *testing.T) {
	texts := map[string]string{"a.json": traceText(t, smallJob, 0), "b.json": anonymousTrace(t, 1), "c.json": traceText(t, smallJob, 2), "d.json.gz": "\x1f\x8b\x08"}
	got, o := allSheets(t, folderOf(t, texts))
	assert.Equal(t, []string{"0", "2"}, got["traces"].cells("rank"))
	assert.Contains(t, o.stderr, "b.json: skipped: neither the trace nor its name gives a rank")
	assert.Contains(t, o.stderr, "d.json.gz: skipped")

	texts["d.json.gz"] = traceText(t, smallJob, 3)
	got, o = allSheets(t, folderOf(t, texts))
	assert.Equal(t, []string{"0", "1", "2", "3"}, got["traces"].cells("rank"))
	assert.Contains(t, o.stderr, "the one that is missing, 1")
}

func TestTwoFilesForOneRank(t *testing.T) {
	later := smallJob
	later.Seed++
	first := traceText(t, smallJob, 0)
	o := nccltune("report", folderOf(t, map[string]string{"step10.json": first, "step20.json": traceText(t, later, 0)}))
	assert.Equal(t, 2, o.status)
	assert.Regexp(t, `two files for rank 0: .*step10.json and .*step20.json`, o.stderr)

	_, o = allSheets(t, folderOf(t, map[string]string{"a.json": first, "b.json": first}))
	assert.Regexp(t, `b.json: skipped: a second file for rank 0, with the same kernels as .*a.json`, o.stderr)

	got, o := allSheets(t, folderOf(t, map[string]string{"rank0.json": first, "rank1.json": first}))
	assert.Equal(t, []string{"0", "1"}, got["traces"].cells("rank"))
	assert.Contains(t, o.stderr, "ranks are taken from the file names")

	_, o = allSheets(t, "--trace_dir", folderOf(t, map[string]string{"rank0_trace.json": first, "old/rank0_trace.json": traceText(t, later, 0)}))
	assert.Contains(t, o.stderr, "old/rank0_trace.json: skipped")
}

func TestReportFlags(t *testing.T) {
	dir := smallJob.Simulate().Dir(t)
	decimal, _ := allSheets(t, "--agg_metrics", "std", "sum", dir, "--gpus-per-node", "2")
	binary, _ := allSheets(t, dir, "--binary_bandwidth", "--agg_metrics", "std,sum")
	assert.Equal(t, []string{"comm_latency_std", "comm_latency_sum", "skew in start time_std"}, decimal[syncSummarySheet].columns[6:9])
	assert.Equal(t, decimal[syncSummarySheet].columns, binary[syncSummarySheet].columns)
	want := 3.0 / 4 * (4 << 20) / float64(smallJob.Transfer(0))
	assert.InEpsilon(t, want, decimal[syncSheet].rows[0].number("bus bw (GB/s)"), 1e-12)
	assert.InEpsilon(t, want/1.073741824, binary[syncSheet].rows[0].number("bus bw (GB/s)"), 1e-12)
	assert.Equal(t, []string{"inter_node", "intra_node"}, decimal[syncSheet].cells("node_span")[:2])
	assert.Equal(t, []string{"intra_node", "intra_node"}, binary[syncSheet].cells("node_span")[:2])
	assert.Equal(t, "0|1|5|50", decimal["overlap_by_step"].rows[1].key("rank", "step", "kernels", "overlapped (us)"))

	more, _ := allSheets(t, dir, "--kernel_pattern", "^gemm$")
	assert.Len(t, more[longSheet].rows, 2*len(decimal[longSheet].rows))

	o := nccltune("report", dir, "--json", "--fail-on-findings")
	assert.Equal(t, 1, o.status)
	var summary struct {
		Straggler, Kernels int
		Simulated          bool
	}
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &summary))
	assert.Equal(t, "{2 60 true}", fmt.Sprint(summary))
}

func TestReportRefusals(t *testing.T) {
	trace := tempFile(t, "t.json", traceText(t, smallJob, 0))
	for want, args := range map[string][]string{
		"give a folder or files":                {},
		"or one of --trace_dir":                 {"--trace_dir", "a", "--trace_glob", "b"},
		"one input too many":                    {"--trace_glob", trace, trace},
		"exactly one *":                         {"--trace_pattern", "rank*/*.json"},
		"found no trace files":                  {t.TempDir()},
		"none of the files is a PyTorch":        {folderOf(t, map[string]string{"a.json": "{}"})},
		"t.csv: not a PyTorch profiler trace":   {tempFile(t, "t.csv", "a,b\n")},
		"absent: no such file":                  {filepath.Join(t.TempDir(), "absent")},
		`unknown aggregation "medain"`:          {trace, "--agg_metrics", "mean", "medain"},
		"not a whole number from 1":             {trace, "--gpus_per_node", "0"},
		"needs a group":                         {trace, "--rank_regex", `\d+`},
		"would replace an input":                {trace, "--html", trace},
		"d.json:2: the value at offset 18 is n": {tempFile(t, "d.json", "{\"traceEvents\": [\n"+strings.Repeat(`{"a":`, 1001))},
		"-o DIR":                                {"extract", trace},
		"below --tasks":                         {"extract", trace, "-o", t.TempDir(), "--task", "2", "--tasks", "2"},
	} {
		o := nccltune(append([]string{"report"}, args...)...)
		assert.Equal(t, 2, o.status, args)
		assert.Contains(t, o.stderr, want)
		assert.Empty(t, o.stdout)
	}
}

func TestATruncatedTraceYieldsWhatItHas(t *testing.T) {
	cut := traceText(t, smallJob, 1)
	cut = cut[:len(cut)/2]
	got, o := allSheets(t, folderOf(t, map[string]string{"0.json": traceText(t, smallJob, 0), "1.json": cut}))
	assert.Contains(t, o.stderr, fmt.Sprintf("1.json:%d: the file is truncated at offset %d", strings.Count(cut, "\n")+1, len(cut)))
	assert.Equal(t, []string{"15", "7"}, got["traces"].cells("kernels"))
	assert.Equal(t, map[string]int{"unmatched|rank 1": 8}, countsOf(got["nccl_flagged"], "flag", "absent from"))
	assert.Contains(t, fmt.Sprint(got["notes"].rows), "truncated at offset")
}

func TestStaleSheetsAreNamed(t *testing.T) {
	dir, out := smallJob.Simulate().Dir(t), t.TempDir()
	succeed(t, "report", dir, "--output_csvs_dir", out, "--all2allv_heatmap")
	assert.Contains(t, succeed(t, "report", dir, "--output_csvs_dir", out).stderr, "left from an earlier report: nccl_all2allv_heatmap")
}

func TestReportPageAndHostileText(t *testing.T) {
	const evil = `=cmd|</svg><b>x</b><img src=x onerror=1>`
	texts := map[string]string{}
	for rank := range smallJob.Ranks {
		texts[fmt.Sprintf("<b>%d.json", rank)] = strings.NewReplacer(`"broadcast"`, `"`+evil+`"`, `"node0"`, `"`+evil+`\u001b"`).Replace(traceText(t, smallJob, rank))
	}
	html, xlsx := filepath.Join(t.TempDir(), "r.html"), filepath.Join(t.TempDir(), "r.xlsx")
	sheets, o := allSheets(t, folderOf(t, texts), "--html", html, "--output_xlsx_path", xlsx)
	assert.NotContains(t, o.stdout, "\x1b")
	assert.Contains(t, sheets[longSheet].cells("Collective name"), "'"+evil)
	cell, err := openWorkbook(t, xlsx).GetCellValue(longSheet, "F6")
	require.NoError(t, err)
	assert.Equal(t, evil, cell)

	view := pagetest.Open(t, html)
	assert.Equal(t, 8, view.Drawings)
	for _, want := range []string{"The straggler is rank 2 on " + evil, "is waiting for other ranks", "first on allreduce of 32 MiB", "simulated", "Bus bandwidth by size", "Wait by rank", "Bytes sent by all_to_allv", "alltoallv, 4 ranks on 1 node", "Timeline of the longest step", "Why it is late"} {
		assert.Contains(t, view.Text, want)
	}
}

func TestExtractUnderOpenMPI(t *testing.T) {
	if _, err := exec.LookPath("mpirun"); err != nil {
		corpus.Missing(t, "no mpirun on PATH: install Open MPI")
	}
	job := kinetotest.Job{Ranks: 8, Operations: 20, Step: trainingStep, Late: 5, Detail: kinetotest.WithoutSeq, Lost: func(rank, op int) bool { return rank == op }}
	dir, extracts := job.Simulate().Dir(t), t.TempDir()
	mpirun := strings.Fields("--oversubscribe --bind-to none --tag-output -n 3 --mca oob_tcp_if_include lo --mca btl self")
	cmd := exec.Command("mpirun", append(mpirun, hosttest.Path(t, "nccltune"), "report", "extract", dir, "-o", extracts)...)
	cmd.Env = append(os.Environ(), "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	for task, share := range []int{3, 3, 2} {
		assert.Equal(t, share, strings.Count(string(out), fmt.Sprintf(",%d]<stdout>:", task)), string(out))
	}
	assertSameReport(t, dir, extracts)
}

func TestExtractsOfRealTraces(t *testing.T) {
	for _, name := range []string{"v100-dlrm-8rank", "synthetic-invalid-json"} {
		dir, extracts := corpus.Path(t, "traces", name), t.TempDir()
		for range 2 { // the second time replaces them
			assert.Regexp(t, `"extracts": \[\s+"`, succeed(t, "report", "extract", dir, "-o", extracts, "--tasks", "1", "--json").stdout)
		}
		assertSameReport(t, dir, extracts)
	}
}

func assertSameReport(t *testing.T, traces, extracts string) {
	t.Helper()
	want, fromTraces := allSheets(t, traces)
	got, fromExtracts := allSheets(t, extracts)
	assert.Equal(t, want, got)
	assert.Equal(t, fromTraces.stdout, fromExtracts.stdout)
}

func TestExtractRefusesAMalformedTaskVariable(t *testing.T) {
	t.Setenv("OMPI_COMM_WORLD_RANK", "4")
	t.Setenv("OMPI_COMM_WORLD_SIZE", "4")
	o := nccltune("report", "extract", t.TempDir(), "-o", t.TempDir())
	assert.Equal(t, 2, o.status)
	assert.Contains(t, o.stderr, `OMPI_COMM_WORLD_SIZE="4" name no task; pass --task and --tasks`)
}
