package analyzer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"

	"github.com/nccltune/nccltune/analyzer/internal/output/page/pagetest"
	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/format/calllog"
)

const hostileAlgorithm = `=<img src=x onerror=alert(1)>`

func workloadInputs(t *testing.T) []string {
	return []string{
		"workload",
		tempFile(t, "calls.csv", calllog.CallsHeader+"\n1.0,1,h,0,aa,0x1,0,1,2,allreduce,1048576,1,0,ring/ll,ring,ll,3,ring,ll,2,9.00,17\n"+
			"1.0,1,h,1,bb,0x1,0,1,2,allreduce,1048576,1,0,ring/ll,ring,ll,0,default,default,0,9.00,0\n"),
		tempFile(t, "timings.csv", calllog.TimingsHeader+"\n1.0,1,<b>h,0,0x1,0,1,2,allreduce,1048576,int8,ring,ll,2,0,100.000,0\n"+
			"1.0,1,h,1,0x1,1,1,2,allreduce,1048576,int8,ring,ll,2,0,400.000,0\n2.0,1,h,1,0x1,1,1,2,allreduce,64,int8,ring,ll,1,1,4.000,0\n"+
			"2.0,1,<b>h,0,0x1,0,1,2,allreduce,64,int8,ring,ll,1,1,4.000,0\n"+
			"3.0,1,h,1,0x1,1,1,2,send,4096,int8,,,1,,26.000,0\n"),
		tempFile(t, "comm.csv", calllog.CommunicationHeader+"\n'"+hostileAlgorithm+",32,512,4096\nNCCL,64,512,8192\n"),
	}
}

func TestWorkloadOnATerminal(t *testing.T) {
	out := succeed(t, workloadInputs(t)...).stdout
	for _, want := range []string{
		"3 calls, 1 MiB, 130.0 us (measured), from 3 files\n",
		"Out of a tuner's reach: 33.3% of the calls, 0.4% of the bytes, 20.0% of the time\n",
		"Ranks disagree: ", "lost 17 rows", "Rank 0 arrives last",
		"1 size makes up 95% of the tunable time",
		"allreduce 1 2 1 MiB 1 1 MiB 100.0 us 96.2% measured 10.49 ring/ll, 2 channels\n",
		"64 512 NCCL 1 8 KiB",
	} {
		assert.Contains(t, strings.Join(strings.FieldsFunc(out, func(r rune) bool { return r == ' ' }), " "), want)
	}
	assert.Contains(t, succeed(t, append(workloadInputs(t), "--share", "99")...).stdout, "2 sizes make up 99%")
	assert.Equal(t, 1, nccltune(append(workloadInputs(t), "--fail_on_findings")...).status)
}

func TestWorkloadFiles(t *testing.T) {
	dir := t.TempDir()
	succeed(t, append(workloadInputs(t), "--xlsx", filepath.Join(dir, "w.xlsx"), "--html", filepath.Join(dir, "w.html"))...)
	book, err := excelize.OpenFile(filepath.Join(dir, "w.xlsx"))
	require.NoError(t, err)
	defer book.Close()
	assert.Equal(t, strings.Fields("summary worth_tuning collectives histogram sizes rules arrivals runs disagreements inputs"), book.GetSheetList())
	runs, err := book.GetRows("runs", excelize.Options{RawCellValue: true})
	require.NoError(t, err)
	assert.Equal(t, []string{"32", "512", hostileAlgorithm, "1", "4096"}, runs[1][:5])

	view := pagetest.Open(t, filepath.Join(dir, "w.html"))
	assert.Equal(t, 7, view.Drawings)
	assert.Contains(t, view.Text, hostileAlgorithm)
	assert.Contains(t, view.Text, "Achieved bus bandwidth")
}

func TestWorkloadRefusesBadInput(t *testing.T) {
	good := workloadInputs(t)[3]
	for want, args := range map[string][]string{
		"absent: no such file":        {"absent"},
		"hold no call":                {t.TempDir()},
		"`nccltune diagnose`":         {tempFile(t, "job.log", "n:1:1 [0] NCCL INFO Using network IB\n")},
		"is not a recording":          {tempFile(t, "f", "\x00\x01")},
		"no column named Communicati": {tempFile(t, "comm.csv", "Algorithm,Batch_size,Sequence_length,Size\nA,1,1,1\n")},
		"would replace an input":      {good, "--html", good},
		"not a percentage":            {good, "--share", "0.95"},
	} {
		o := nccltune(append([]string{"workload"}, args...)...)
		assert.Equal(t, 2, o.status, want)
		assert.Contains(t, o.stderr, want)
	}
	text, err := os.ReadFile(good)
	require.NoError(t, err)
	assert.Contains(t, string(text), "NCCL,64")
}

func TestWorkloadCallsNoSimulatedTimeMeasured(t *testing.T) {
	dir := t.TempDir()
	putFile(t, dir, calllog.SimulatedMark, "")
	putFile(t, dir, "timings.csv", calllog.TimingsHeader+"\n1.5,1,h,0,0x1,0,1,4,allreduce,64,int8,ring,ll,2,0,50,0\n")
	out := succeed(t, "workload", dir).stdout
	assert.Regexp(t, `100.0% +simulated`, out)
	assert.NotRegexp(t, `% +measured`, out)
}

func TestWorkloadAndReportAgree(t *testing.T) {
	late := corpus.Path(t, "faults", "14-three-late-ranks")
	assert.NotContains(t, succeed(t, "workload", late, "--fail-on-findings").stdout, "arrives last:")
	succeed(t, "report", late, "--fail-on-findings", "--output_csvs_dir", t.TempDir())

	dlrm := corpus.Path(t, "traces", "v100-dlrm-8rank")
	assert.Contains(t, succeed(t, "workload", dlrm).stdout, "With the waiting before that, a rank spends 6.07 ms")
	assert.Contains(t, succeed(t, "report", dlrm, "--output_csvs_dir", t.TempDir()).stdout, "A rank spends 6.07 ms")
}
