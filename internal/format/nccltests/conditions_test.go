package nccltests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	plainHeading = "# nThread 1 nGpus 1 minBytes 8 maxBytes 8 step: 2(factor) warmup iters: 5 iters: 20 agg iters: 1 graph: 0\n"
	smallTable   = "#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n" +
		"  8 2 float sum -1 10.0 0.00 0.00 0 11.0 0.00 0.00 0\n# Avg bus bandwidth : 0\n"
	infoLine = "a:1:1 [0] NCCL INFO "
)

func TestVariablesThatNCCLLogs(t *testing.T) {
	for lines, want := range map[string]string{
		"NCCL version 2.27.5+cuda12.9": "",
		"NCCL_BUFFSIZE set by environment to 8.|NCCL_THREAD_THRESHOLDS set by environment to 1 2": `NCCL_BUFFSIZE=8 NCCL_THREAD_THRESHOLDS="1 2"`,
		"NCCL_IB_HCA set by environment to b|NCCL_IB_HCA set by environment to a":                 `NCCL_IB_HCA="a|b"`,
		"NCCL_COMM_ID set by environment to a:1|NCCL_IB_TIMEOUT set by environment to 22.":        "",
		"NCCL_IB_HCA set by environment to ml" + infoLine + "Using network IB":                    "",
	} {
		test := one(t, plainHeading+infoLine+strings.ReplaceAll(lines, "|", "\n"+infoLine)+"\n"+smallTable)
		assert.Equal(t, want, test.Environment.String(), lines)
		assert.True(t, test.ShowsEnvironment, lines)
	}
	assert.False(t, one(t, plainHeading+smallTable).ShowsEnvironment)
	onlyTuning := infoLine + "AllReduce: 8 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..0}\n"
	assert.False(t, one(t, plainHeading+onlyTuning+smallTable).ShowsEnvironment)
}

func TestVariablesThatAScriptPrints(t *testing.T) {
	const run = plainHeading + smallTable
	tests, _, err := Read("log", strings.NewReader("NCCL_IB_TC=41\nAWS_SECRET=x\n+ export FI_A='b c' FI_AUTH_KEY=x\n"+run+
		"+ NCCL_P2P_DISABLE=1 ./all_reduce_perf\n"+run+"+ unset FI_A\n"+run))
	require.NoError(t, err)
	var got []string
	for _, test := range tests {
		got = append(got, test.Environment.String())
	}
	assert.Equal(t, []string{`FI_A="b c" NCCL_IB_TC=41`, `FI_A="b c" NCCL_IB_TC=41 NCCL_P2P_DISABLE=1`, "NCCL_IB_TC=41"}, got)
}

func TestOptions(t *testing.T) {
	assert.Equal(t, "gpus=1 threads=1", one(t, plainHeading+smallTable).Options.String())
	const heading = "# nThread 2 nGpus 4 iters: 9 agg iters: 3 validation: 0 graph: 20 unalign: 1\n" +
		"# Blocking Enabled: wait after each inner iteration (-m), no barrier\n"
	assert.Equal(t, "agg_iters=3 blocking=2 gpus=4 graph=20 op=avg threads=2 unalign=1",
		one(t, heading+strings.Replace(smallTable, "sum", "avg", 1)).Options.String())

	test := one(t, `{"args": ["all_reduce_perf", "-b", "8", "-R2", "--cta_policy=1", "-a", "3", "-z", "0", "-n", "7"],
		"env": ["NCCL_CROSS_NIC=1", "NCCL_DEBUG=WARN", "HF_TOKEN=x"], "config": {"graph": 5}, "results": []}`)
	assert.Equal(t, "average=3 cta_policy=1 gpus=1 graph=5 local_register=2 threads=1", test.Options.String())
	assert.Equal(t, "NCCL_CROSS_NIC=1", test.Environment.String())
}
