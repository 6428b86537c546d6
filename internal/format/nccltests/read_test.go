package nccltests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/nccl"
)

const heading = `# nThread 1 nGpus 1 minBytes 1024 maxBytes 1024 step: 2(factor) agg iters: 1
#  Rank  0 Group  0 Pid 7 on 0e12 device  0 [0x01] Some GPU
#  Rank  1 Group  0 Pid 7 on 42b device  0 [0x01] Some GPU
#  Rank  2 Group  1 Pid 7 on other device  0 [0x01] Some GPU
#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong
`

const row = "  1024 256 float sum -1  10.50 0.10 0.10 0  11.25 0.09 0.09 0\n"

func one(t *testing.T, text string) Test {
	t.Helper()
	tests, skipped, err := Read("f", strings.NewReader(text))
	require.NoError(t, err)
	require.Empty(t, skipped)
	require.Len(t, tests, 1)
	return tests[0]
}

func spell(test Test) string {
	s := fmt.Sprint(test.Nodes, "x", test.Ranks)
	for _, r := range test.Rows {
		s += fmt.Sprintf(" [%d %g %t %d]", r.Bytes, r.Micros, r.InPlace, r.Wrong)
	}
	return s
}

func TestRowsHoweverPrinted(t *testing.T) {
	prefixed := func(prefix string) string {
		return prefix + strings.ReplaceAll(strings.TrimSuffix(heading+row, "\n"), "\n", "\n"+prefix)
	}
	for name, text := range map[string]string{
		"plain":                 heading + row,
		"srun":                  prefixed("  0: "),
		"timestamp":             prefixed("2026-01-02T03:04:05.678Z "),
		"pod and date":          prefixed("worker-0 Jan 2 03:04:05 | "),
		"date and more":         prefixed("2026-01-02T03:04:05.678Z stdout F "),
		"a logger":              prefixed("2026-01-02 03:04:05,678 - INFO - "),
		"Open MPI 5":            heading + "[prterun-a-42@1,0]<stdout>: 1024 256 float sum -1[prterun-a-42@1,0]<stdout>: 10.50 0.10 0.10 0[1,0][a:42]<stdout>: 11.25 0.09 0.09 0\n",
		"dated tags":            heading + "Fri Jan  2 03:04:05 2026<stdout>: 1024 256 float sum -1Fri Jan  2 03:04:05 2026[1,0]<stdout>: 10.50 0.10 0.10 0 11.25 0.09 0.09 0\n",
		"BuildKit":              prefixed("#12 3.456 "),
		"BuildKit in CI":        prefixed("2026-01-02T03:04:05.678Z #7 112.5 "),
		"Cloud Build":           prefixed(`Step #1 - "test": #12 3.456 `),
		"a terminal's BuildKit": prefixed(" => => # "),
		"JSON above":            `{"job": 7}` + "\n" + heading + row,
		"colour":                prefixed("\x1b[32m[job]\x1b[0m "),
		"glued hosts":           heading + "  1024 256 float sum -142b:7:7 [0] NCCL INFO x\n  10.50 0.10 0.10 00e12:7:7 [0] NCCL INFO y\n  11.25 0.09 0.09 0\n",
		"timed log":             heading + "  1024 256 float sum -1  10.50 0.10 0.10 0[2026-01-02 03:04:05] 42b:7:7 [0] a.cc:1 NCCL WARN y\n 1 2 3 4\n  11.25 0.09 0.09 0\n",
		"mpirun's tags":         heading + "[1,0]<stdout>: 1024 256 float sum -1[1,3]<stdout>:hello\n[1,0]<stdout>: 10.50 0.10 0.10 0[1,0]<stdout>: 11.25 0.09 0.09 0\n",
		"per iteration":         strings.ReplaceAll(heading, "#wrong", "#wrong i_min i_max i_p99 i_cv%") + "1024 256 float sum -1 10.50 0.10 0.10 0 10.4 0.1 0.1 3 11.25 0.09 0.09 0 1 2 3 4 2026-01-02 03:04:05\n",
		"milliseconds":          strings.Split(heading, "#  size")[0] + "# bytes N type op time algbw busbw res time algbw busbw res\n 1024 256 float sum 0.0105 0.10 0.10 0e+00 0.01125 0.09 0.09 2e-07\n",
	} {
		test := one(t, text)
		assert.Equal(t, "2x2 [1024 10.5 false 0] [1024 11.25 true 0]", spell(test), name)
		assert.Equal(t, []nccl.Collective{nccl.AllReduce}, test.Possible(), name)
	}
}

func TestWhatALogShows(t *testing.T) {
	test := one(t, "+ export NCCL_PROTO=LL\n"+heading+"42b:7:7 [0] NCCL INFO NCCL_ALGO set by environment to Tree\n"+
		"  1024 256 float sum -1  10.50 0.10 0.10 1.2e+06  11.25 0.09 0.09 N/A  RING  LL  4\n# Out of bounds values : 1 FAILED\n")
	assert.Equal(t, "2x2 [1024 10.5 false 1200000] [1024 11.25 true -1]", spell(test))
	assert.Equal(t, map[string]string{"ALGO": "Tree", "PROTO": "LL"}, test.Variables)
	assert.True(t, test.OutOfBounds)
	ran, _ := test.Ran(nccl.AllReduce, test.Rows[0], 2)
	assert.Equal(t, "ring/ll, 4 channels", ran.String())
}

func TestARowBehindOtherTextIsReported(t *testing.T) {
	_, skipped, err := Read("f", strings.NewReader(heading+row+"step 7 done"+row))
	require.NoError(t, err)
	require.Len(t, skipped, 1)
	assert.Contains(t, skipped[0].Error(), "f:7: skipped a row")
}

const sampleJSON = `{"version": 3, "args": ["/opt/all_gather_perf"], "env": ["TOKEN=secret", "NCCL_ALGO=PAT"], "nccl_version": 22902,
"config": {"aggregated_iterations": 1, "devices": [{"group": 0, "hostname": "a", "device_info": "G"}, {"group": 0, "hostname": "b"}]},
"results": [{"size": 0, "out_of_place": {"time": 1}}, {"size": 1024, "count": 128, "type": "float", "redop": "none", "root": "    -1",
 "out_of_place": {"time": 10.5, "alg_bw": "nan", "nwrong": null}, "in_place": {"time": 11.25, "nwrong": 2.0}}], "errors": [""]}`

func TestJSON(t *testing.T) {
	test := one(t, sampleJSON)
	assert.Equal(t, "2x2 [1024 10.5 false -1] [1024 11.25 true 2]", spell(test))
	assert.Equal(t, map[string]string{"ALGO": "PAT"}, test.Variables)
	assert.Equal(t, "2.29.2", test.NCCLVersion)
	assert.Empty(t, test.Failure)
	named, _ := test.Named()
	assert.Equal(t, nccl.AllGather, named)

	_, _, err := Read("f", strings.NewReader(sampleJSON[:200]))
	assert.ErrorContains(t, err, "f:2: the JSON is broken")
}

func FuzzRead(f *testing.F) {
	f.Add(heading + row)
	f.Add(sampleJSON)
	f.Add("{'NCCL_ALGO': 'Tree'} -genv NCCL_PROTO LL --export=A=1,FI_B=2\nAlgorithm: Ring\n" + heading + row + heading + row)
	f.Add(rcclCSV)
	f.Add(rcclList)
	f.Add(abridged(16, 20, 0, 7, 15))
	f.Fuzz(func(t *testing.T, text string) {
		tests, _, _ := Read("f", strings.NewReader(text))
		for _, test := range tests {
			for _, r := range test.Rows {
				assert.Positive(t, r.Micros)
				assert.Positive(t, r.Bytes)
			}
			if len(test.Rows) > 0 {
				assert.GreaterOrEqual(t, test.ImpliedRanks(test.Possible()[0]), 0)
			}
		}
	})
}
