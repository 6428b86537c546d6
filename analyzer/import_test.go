package analyzer

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/format/calllog"
)

func TestImportReadsEveryVintage(t *testing.T) {
	type want struct {
		asks  bool // for --collective
		rows  int
		first string // collective, size, nodes, ranks, latency
	}
	for name, w := range map[string]want{
		"nccl-tests/allgather_zero_rows_a100x32.log":       {false, 44, "allgather 512 8 32"},
		"nccl-tests/exponent_time_2nodes.log":              {false, 20, "sendrecv 33554432 2 8"},
		"nccl-tests/five_collectives_h100_10nodes.log":     {false, 100, "allreduce 33554432 10 10 1405.25"},
		"nccl-tests/fork_one_placement_allgather_h800.txt": {true, 27, "allgather 64 1 8 36.71"},
		"nccl-tests/h100x4_reduce_scatter_run1.txt":        {false, 56, "reducescatter 64 1 4"},
		"nccl-tests/headerless_algo_fragments.txt":         {false, 18, "allreduce 268435456 -1 4 1187.29"},
		"nccl-tests/mpirun_tags_midrow_h100x16.log":        {false, 64, "allreduce 8 2 16 85.7"},
		"nccl-tests/old_allgather_a100x8.log":              {true, 58, "allgather 32 1 8"},
		"nccl-tests/old_allreduce_a100x8.log":              {false, 64, "allreduce 4 1 8 34.73"},
		"nccl-tests/old_allreduce_v100_2nodes.log":         {true, 34, "allreduce 8192 2 2 163.3"},
		"nccl-tests/old_alltoall_a100x8.log":               {true, 58, "alltoall 32 1 8"},
		"nccl-tests/old_broadcast_error_column_a100.log":   {false, 48, "broadcast 4 2 16 7.79"},
		"nccl-tests/rccl_mi300x8.txt":                      {false, 62, "allreduce 8 1 8 19.28"},
		"nccl-tests/rccl_mi355x16_no_footer.txt":           {false, 62, "allreduce 8 2 16"},
		"nccl-tests/sendrecv_a100x4.log":                   {false, 62, "sendrecv 8 1 4 16.68"},
		"nccl-tests/srun_prefix_gh200.out":                 {false, 60, "allreduce 8 2 8"},
		"nccl-tests/wrong_na_k80.txt":                      {true, 22, "allreduce 1048576 2 2 2410"},
		"nccl-debug/aws_tuner_loaded_h100x16.log":          {false, 64, "allreduce 8 2 16 65.43"},
		"nccl-debug/coll_tuning_2.12.12_rtx3090.log":       {false, 31, "allreduce 64 4 32"},
		"nccl-debug/coll_tuning_2.27.7_a100.log":           {false, 22, "allreduce 8388608 1 2"},
		"nccl-debug/instrumented_rank0_rtx5000.out":        {false, 2, "allreduce 1048576 4 16 1015.3"},
	} {
		args := []string{"import", corpus.Path(t, "tuning", name)}
		if w.asks {
			o := nccltune(args...)
			assert.Equal(t, 2, o.status, name)
			assert.Contains(t, o.stderr, "name it with --collective")
			args = append(args, "--collective", strings.Fields(w.first)[0])
		}
		rows, err := csv.NewReader(strings.NewReader(succeed(t, args...).stdout)).ReadAll()
		require.NoError(t, err)
		assert.Len(t, rows, 1+w.rows, name)
		r := rows[1]
		assert.Contains(t, strings.Join([]string{r[0], r[1], r[5], r[6], r[11]}, " "), w.first, name)
	}
}

func TestImportReportsFailedRuns(t *testing.T) {
	for path, want := range map[string]string{
		corpus.Path(t, "tuning", "nccl-tests", "failed_forced_tree_allgather.txt"): ":12: the run failed before its first result: Test NCCL failure all_gather.cu:106 'invalid usage",
		corpus.Path(t, "tuning", "nccl-tests", "failed_network_no_rows.log"):       "remote process exited",
		tempFile(t, "empty.log", ""): "the run is empty",
	} {
		o := nccltune("import", path)
		assert.Equal(t, 2, o.status)
		assert.Empty(t, o.stdout)
		assert.Contains(t, o.stderr, want)
	}
}

func TestManifest(t *testing.T) {
	manifest := tempFile(t, "manifest.csv", "File;Algorithm;Protocol;Channels\r\nlogs\\a.log;Tree;LL;4\r\nlogs/a.log;ring;ll;\r\n")
	dir := filepath.Dir(manifest)
	assert.Contains(t, nccltune("import", dir).stderr, `manifest.csv:2: there is no file "logs\\a.log"`)

	require.NoError(t, os.Mkdir(filepath.Join(dir, "logs"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "logs", "a.log"), []byte("4000000 1000000 float sum -1 100.0 40.00 70.00 0\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "stray.log"), nil, 0o600))
	o := succeed(t, "import", dir, "--nodes=1")
	assert.Contains(t, o.stdout, "\nallreduce,4000000,tree,ll,4,1,8,-1,-1,,70,100,")
	assert.Contains(t, o.stderr, "a.log: skipped a file that was already read")
	assert.Contains(t, o.stderr, "stray.log: skipped a file that the manifest does not list")
}

func TestJSONListsOneDeviceForEachProcess(t *testing.T) {
	path := tempFile(t, "run.json", `{"args": ["all_reduce_perf"], "config": {"nthreads": 2, "ngpus": 4,
		"devices": [{"hostname": "a"}, {"hostname": "b"}]}, "results": [{"size": 64, "out_of_place": {"time": 9}}]}`)
	assert.Contains(t, succeed(t, "import", path).stdout, "\nallreduce,64,default,default,-1,2,16,")

	recorded := corpus.Path(t, "recordings", "nccl-tests", "all_reduce_g8.json")
	assert.Contains(t, succeed(t, "import", recorded).stdout, "\nallreduce,8,default,default,-1,1,8,")
}

func TestNodesAreNVLinkDomains(t *testing.T) {
	var ranks string
	for rank := range 16 {
		ranks += fmt.Sprintf("#  Rank %d Group 0 Pid 1 on tray%d device %d [0x01] NVIDIA GB200\n", rank, rank/4, rank%4)
	}
	const (
		info = "tray0:1:1 [0] NCCL INFO comm 0xa rank 0 nRanks 16 nNodes 1 localRanks 16 localRank 0 MNNVL 1\n"
		row  = "4000000 1000000 float sum -1 100.0 40.00 75.00 0\n"
	)
	for _, c := range []struct{ log, flag, shape, warning string }{
		{ranks + info + row, "--ranks=16", "1,16", "^$"},
		{ranks + info + row, "--nodes=4", "4,16", "its rules would not fire"},
		{ranks + row, "--ranks=16", "4,16", "NVLink domain.*--nodes"},
		{ranks + row, "--nodes=1", "1,16", "^$"},
		{strings.ReplaceAll(ranks, "GB200", "B200") + row, "--ranks=16", "4,16", "^$"},
	} {
		o := succeed(t, "import", tempFile(t, "run.log", c.log), c.flag)
		assert.Contains(t, o.stdout, "\nallreduce,4000000,default,default,-1,"+c.shape+",", c.flag)
		assert.Regexp(t, c.warning, o.stderr)
	}
}

func TestAGroupIsImportedAsTheTunerSawIt(t *testing.T) {
	calls := calllog.CallsHeader + "\n"
	timings := calllog.LaunchTimingsHeader + "\n"
	for launch := range 3 {
		calls += fmt.Sprintf("%d,1,h,0,aa,0x1,0,1,2,allreduce,8388608,1,0,ring/ll,ring,ll,0,default,default,0,9.00,0\n", launch)
		for i := range 8 {
			timings += fmt.Sprintf("%d,1,h,0,0x1,0,1,2,allreduce,1048576,int8,ring,ll,3,%d,%d,0,%[1]d,,0\n", launch, 8*launch+i, 126-i)
		}
	}
	dir := t.TempDir()
	putFile(t, dir, "calls_0.csv", calls)
	putFile(t, dir, "timings_0.csv", timings)
	rows := strings.Split(strings.TrimSpace(succeed(t, "import", dir).stdout), "\n")
	require.Len(t, rows, 2)
	assert.Contains(t, rows[1], "allreduce,8388608,default,default,-1,1,2,-1,-1,,66.5763,126,")
}
