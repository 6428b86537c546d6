package analyzer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto/kinetotest"
	"github.com/nccltune/nccltune/internal/corpus"
)

// reportJSON is the part of `report --json` that these tests look at.
type reportJSON struct {
	WorldSize  int      `json:"world_size"`
	Kernels    int      `json:"kernels"`
	Operations int      `json:"operations"`
	Total      float64  `json:"total_us"`
	Waiting    float64  `json:"waiting_us"`
	Straggler  *int     `json:"straggler"`
	Answers    []string `json:"answers"`
	Caveats    []string `json:"caveats"`
	Ranks      []struct {
		Rank int `json:"rank"`
	} `json:"ranks"`
	MeanStep map[string]*float64 `json:"mean_step"`
	Steps    []struct {
		Step *int `json:"step"`
	} `json:"steps"`
	Lateness *struct {
		Delay  float64 `json:"delay_us"`
		Causes []struct {
			Cause string  `json:"cause"`
			Delay float64 `json:"delay_us"`
		} `json:"causes"`
	} `json:"lateness"`
}

func reportOf(t *testing.T, args ...string) (r reportJSON, o outcome) {
	t.Helper()
	o = succeed(t, append([]string{"report", "--json", "--output_csvs_dir", t.TempDir()}, args...)...)
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &r))
	return r, o
}

func (r reportJSON) totals() string {
	straggler := "none"
	if r.Straggler != nil {
		straggler = fmt.Sprint(*r.Straggler)
	}
	return fmt.Sprintf("%d kernels, %d operations, %g us, %g waiting, straggler %s", r.Kernels, r.Operations, r.Total, r.Waiting, straggler)
}

func (r reportJSON) rankNumbers() (ranks []int) {
	for _, rank := range r.Ranks {
		ranks = append(ranks, rank.Rank)
	}
	return ranks
}

func TestReportOnKnownFaults(t *testing.T) {
	const lateRank1 = "12 kernels, 6 operations, 4200 us, 3000 waiting, straggler 1"
	for dir, want := range map[string]struct {
		totals, answer string
		tunable        bool
	}{
		"01-unrecognised-comm-kernels/fused":        {"14 kernels, 7 operations, 4280 us, 3000 waiting, straggler 1", "98.1% runs in kernels that bypass NCCL", true},
		"01-unrecognised-comm-kernels/deepep":       {lateRank1, "deep_ep_combine", false},
		"01-unrecognised-comm-kernels/copy-engine":  {"9 kernels, 3 operations, 9000 us, 0 waiting, straggler none", "runs on copy engines", false},
		"04-several-profiling-windows":              {lateRank1, "the mean of 2", true},
		"06-report-calls-symmetric-kernels-tunable": {lateRank1, "There is nothing to tune.", false},
		"10-several-gpus-in-one-trace":              {lateRank1, "A rank spends 2.10 ms", true},
		"15-vllm-own-allreduce":                     {"100 kernels, 50 operations, 1050 us, 150 waiting, straggler 1", "bypass NCCL, such as vllm::cross_device_reduce_1stage: no rule can help", false},
	} {
		r, o := reportOf(t, corpus.Path(t, "faults", dir))
		assert.Equal(t, want.totals, r.totals(), dir)
		assert.Contains(t, strings.Join(r.Answers, "\n"), want.answer, dir)
		assert.Equal(t, want.tunable, strings.Contains(o.stdout, `"tunable": true`), dir)
		assert.NotContains(t, o.stdout, "record_shapes", dir)
	}
}

// The figures were worked out from the raw events by a separate script: rank 7 begins
// its step 3,833 us after the mean of the others, and then idles 1,266 us more than they.
func TestWhyTheRealStragglerIsLate(t *testing.T) {
	r, _ := reportOf(t, corpus.Path(t, "traces", "v100-dlrm-8rank"))
	assert.InDelta(t, 196.75, *r.MeanStep["exposed_transfer_us"], 1e-6)
	assert.InDelta(t, 5664.5, *r.MeanStep["exposed_waiting_us"], 1e-6)
	assert.InDelta(t, 5078.857, r.Lateness.Delay, 1e-3)
	for i, want := range []struct {
		cause string
		delay float64
	}{{"before the trace", 3833}, {"late launch", 1266}} {
		assert.Equal(t, want.cause, r.Lateness.Causes[i].Cause)
		assert.InDelta(t, want.delay, r.Lateness.Causes[i].Delay, r.Lateness.Delay/20)
	}
}

// threeSteps begins at start, with the clock of each rank that much further ahead than the
// one before. The last rank computes 500 us longer.
func threeSteps(ranks, firstStep int, start, ahead float64) []*kinetotest.Script {
	scripts := kinetotest.Scripts(ranks)
	for rank, s := range scripts {
		for step := range 3 {
			at := start + ahead*float64(rank) + 2000*float64(step) + 100*float64(step*step)
			compute := 300 + 500*float64(rank/(ranks-1))
			s.Step(firstStep+step, at, 1500)
			s.Run(kinetotest.Item{Name: "gemm", Launched: at, Start: at + 10, Duration: compute})
			s.AllReduce(at+20, at+10+compute, at+910)
		}
	}
	return scripts
}

func scriptFiles(files map[string]string, folder string, scripts []*kinetotest.Script) map[string]string {
	for _, s := range scripts {
		files[fmt.Sprintf("%s/rank%d.json", folder, s.Rank)] = s.String()
	}
	return files
}

func TestProfilingWindowsAreReadTogether(t *testing.T) {
	// The clocks are set between the windows, whose names are not in order of time.
	files := scriptFiles(map[string]string{}, "iteration_90", threeSteps(2, 90, 1e6, 300))
	scriptFiles(files, "iteration_100", threeSteps(2, 100, 4e9, -2500))
	scriptFiles(files, "iteration_110", threeSteps(2, 100, 8e9, 0))
	dir, extracts := folderOf(t, files), t.TempDir()
	r, o := reportOf(t, dir)
	assert.Equal(t, "18 kernels, 9 operations, 6300 us, 4500 waiting, straggler 1", r.totals())
	assert.Contains(t, o.stderr, "one of 3 profiling windows")
	require.Len(t, r.Steps, 9)
	assert.Equal(t, []int{90, 100, 100}, []int{*r.Steps[0].Step, *r.Steps[3].Step, *r.Steps[6].Step})
	assert.InDelta(t, 4500, r.Lateness.Causes[0].Delay, 1e-6)
	succeed(t, "report", "extract", dir, "-o", extracts, "--tasks", "1")
	assertSameReport(t, dir, extracts)

	delete(files, "iteration_90/rank0.json")
	r, _ = reportOf(t, folderOf(t, files))
	assert.Equal(t, "15 kernels, 9 operations, 4500 us, 3000 waiting, straggler 1", r.totals())

	files["iteration_110/rank0.json"] = strings.ReplaceAll(files["iteration_110/rank0.json"], `"pid": 900`, `"pid": 77`)
	o = nccltune("report", folderOf(t, files))
	assert.Equal(t, 2, o.status)
	assert.Contains(t, o.stderr, "are not windows of one run, as their processes differ")
}

func mergedTrace(rank, worldSize int, scripts ...*kinetotest.Script) string {
	all := kinetotest.Script{Rank: rank, WorldSize: worldSize}
	for _, s := range scripts {
		all.Events = append(all.Events, s.Events...)
	}
	return all.String()
}

func TestSeveralGPUsInOneFile(t *testing.T) {
	s := threeSteps(4, 0, 1000, 0)
	want, _ := reportOf(t, folderOf(t, scriptFiles(map[string]string{}, ".", s)))
	for name, files := range map[string]map[string]string{
		"under the header of the last":    {"all.json": mergedTrace(3, 4, s[2], s[0], s[3], s[1])},
		"a file for each node":            {"a.json": mergedTrace(0, 4, s[0], s[1]), "b.json": mergedTrace(2, 4, s[2], s[3])},
		"two processes of two GPUs":       {"a.json": mergedTrace(0, 2, s[0], s[1]), "b.json": mergedTrace(1, 2, s[2], s[3])},
		"beside the files that it merges": scriptFiles(map[string]string{"all.json": mergedTrace(0, 4, s...)}, "ranks", s),
	} {
		dir, extracts := folderOf(t, files), t.TempDir()
		got, o := reportOf(t, dir)
		assert.Equal(t, want, got, name)
		assert.Contains(t, o.stderr, "GPUs, which are taken for ranks", name)
		succeed(t, "report", "extract", dir, "-o", extracts, "--tasks", "1")
		got, _ = reportOf(t, extracts)
		assert.Equal(t, want, got, name)
	}

	for i, rank := range []int{6, 2} {
		s[i].Event("cpu_op", "record_param_comms", 0, 1,
			fmt.Sprintf(`"Collective name": "allreduce", "Rank": %d, "Global rank start": 0, "Global rank stride": 2`, rank/2))
	}
	got, _ := reportOf(t, tempFile(t, "merged.json", mergedTrace(0, 8, s[0], s[1])))
	assert.Equal(t, []int{2, 6}, got.rankNumbers())
}

func TestRanksMergedInOrderOfTimeKeepTheirOwnCPU(t *testing.T) {
	scripts := kinetotest.Scripts(2)
	for rank, s := range scripts {
		loaded := 100 + 400*float64(rank)
		s.Step(0, 0, 9000+500*float64(rank))
		for i := range 8 {
			at := float64(i)
			s.Run(kinetotest.Item{Name: "gemm", Launched: loaded + 10*at, Start: loaded + 8 + 1000*at, Duration: 1000})
		}
		s.AllReduce(loaded+90, loaded+8010, 8600)
	}
	want, _ := reportOf(t, folderOf(t, scriptFiles(map[string]string{}, ".", scripts)))

	merged := kinetotest.Script{WorldSize: 2, Events: slices.Concat(scripts[0].Events, scripts[1].Events)}
	start := func(event string) float64 {
		var e perfettoEvent
		require.NoError(t, json.Unmarshal([]byte(event), &e))
		return e.Start
	}
	slices.SortStableFunc(merged.Events, func(a, b string) int { return cmp.Compare(start(a), start(b)) })
	got, _ := reportOf(t, tempFile(t, "merged.json", merged.String()))
	assert.Equal(t, want, got)
}

func TestMergedRanksWithOneGPUNumberAreNotTakenOnTrust(t *testing.T) {
	merged := mergedTrace(0, 4, threeSteps(4, 0, 1000, 0)...)
	for want, sameGPUs := range map[string]*strings.Replacer{
		"2 GPUs": strings.NewReplacer(`"pid": 2,`, `"pid": 0,`, `"device": 2`, `"device": 0`,
			`"pid": 3,`, `"pid": 1,`, `"device": 3`, `"device": 1`),
		"1 GPU": strings.NewReplacer(`"pid": 1,`, `"pid": 0,`, `"pid": 2,`, `"pid": 0,`, `"pid": 3,`, `"pid": 0,`,
			`"device"`, `"unknown"`),
	} {
		_, o := reportOf(t, tempFile(t, "merged.json", sameGPUs.Replace(merged)))
		assert.Contains(t, o.stderr, "4 processes launch work on what looks like "+want)
	}
}

func TestAnOldExtractSaysWhatItCannotTell(t *testing.T) {
	r, _ := reportOf(t, filepath.Join("internal", "traces", "kineto", "testdata", "version1.extract.json"))
	assert.Equal(t, 6, r.Kernels)
	assert.Contains(t, r.Answers[0], "A step takes 450.0 us")
	assert.Nil(t, r.MeanStep["compute_us"])
	assert.Contains(t, strings.Join(r.Caveats, "\n"), "cannot tell compute from idle time")
}

func TestKernelsThatMayCommunicateAreNamed(t *testing.T) {
	s := threeSteps(2, 0, 1000, 0)
	s[0].Run(kinetotest.Item{Name: "void flux::gemm_reduce_scatter<8>(int)", Start: 9000, Duration: 50})
	r, _ := reportOf(t, folderOf(t, scriptFiles(map[string]string{}, ".", s)))
	assert.Contains(t, strings.Join(r.Caveats, "\n"), `they also communicate: "flux::gemm_reduce_scatter"`)
}

func TestReportRefusesTooManyKernels(t *testing.T) {
	dir, extracts := smallJob.Simulate().Dir(t), t.TempDir()
	succeed(t, "report", "extract", dir, "-o", extracts, "--tasks", "1", "--max_kernels", "15")
	for _, input := range []string{dir, extracts} {
		// 60 communicate, and the 60 others count as one more.
		reportOf(t, input, "--max_kernels", "61")
		o := nccltune("report", input, "--max_kernels", "60")
		assert.Equal(t, 2, o.status)
		assert.Contains(t, o.stderr, "more than 60 communication kernels")
	}
}

type perfettoEvent struct {
	Phase    string   `json:"ph"`
	Name     string   `json:"name"`
	Process  int      `json:"pid"`
	Thread   int      `json:"tid"`
	Start    float64  `json:"ts"`
	Duration *float64 `json:"dur"`
	Args     struct {
		Name      string `json:"name"`
		Operation string `json:"collective_id"`
	} `json:"args"`
}

func TestPerfettoFileIsOnOneClockAndNests(t *testing.T) {
	scripts := threeSteps(3, 7, 1.7e9, 5000)
	// Kernels of one stream can overlap, and slices of one thread must not.
	scripts[0].Run(kinetotest.Item{Name: "ncclDevKernel_SendRecv", Start: 1.7e9 + 800, Duration: 300, Stream: 20, Args: scripts[0].Metadata("send")})
	path := filepath.Join(t.TempDir(), "job.json")
	reportOf(t, folderOf(t, scriptFiles(map[string]string{}, ".", scripts)), "--perfetto", path)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var file struct {
		Events []perfettoEvent `json:"traceEvents"`
	}
	require.NoError(t, json.Unmarshal(text, &file))

	names := map[string]int{}
	ends := map[string][]float64{}
	open := map[int][]float64{} // the ends of each thread's enclosing slices
	for _, e := range file.Events {
		names[e.Name+e.Args.Name]++
		if e.Phase == "M" {
			continue
		}
		require.Equal(t, "X", e.Phase)
		end := e.Start + *e.Duration
		open[e.Thread] = slices.DeleteFunc(open[e.Thread], func(earlier float64) bool { return earlier <= e.Start })
		open[e.Thread] = append(open[e.Thread], end)
		assert.IsNonIncreasing(t, open[e.Thread])
		if e.Name == "allreduce" {
			ends[e.Args.Operation] = append(ends[e.Args.Operation], end)
		}
	}
	assert.Equal(t, map[string][]float64{"0_0": {910, 910, 910}, "0_1": {3010, 3010, 3010}, "0_2": {5310, 5310, 5310}}, ends)
	for name, want := range map[string]int{"waiting for rank 2": 6, "step 8": 3, "process_name[rank 1 (simulated)]": 1, "thread_namestream 20": 4} {
		assert.Equal(t, want, names[name], name)
	}
}
