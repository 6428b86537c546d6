package analyzer

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLogsFromDockerBuildReadAsPlainOnes(t *testing.T) {
	benchmark, err := os.ReadFile("../examples/sweep/default-1.log")
	require.NoError(t, err)
	const timeout = "[rank1]:[E102 03:04:05.000000000 ProcessGroupNCCL.cpp:616] [Rank 1] Watchdog caught collective operation timeout: " +
		"WorkNCCL(SeqNum=7, OpType=ALLREDUCE, NumelIn=8, NumelOut=8, Timeout(ms)=1000) ran for 1001 milliseconds before timing out.\n"
	for command, log := range map[string]string{"import": string(benchmark), "diagnose": string(benchmark), "ranks": timeout} {
		run := func(prefix string) string {
			var text, stdout, stderr strings.Builder
			for line := range strings.Lines(log) {
				text.WriteString(prefix + line)
			}
			Main([]string{command, "-"}, strings.NewReader(text.String()), &stdout, &stderr)
			return stdout.String()
		}
		assert.NotEmpty(t, run(""), command)
		assert.Equal(t, run(""), run("#14 27.31 "), command)
	}
}

func TestCompareReadsALogFromDockerBuild(t *testing.T) {
	const plain = "../examples/sweep/default-1.log"
	benchmark, err := os.ReadFile(plain)
	require.NoError(t, err)
	var built strings.Builder
	for line := range strings.Lines(string(benchmark)) {
		built.WriteString("#14 27.31 " + line)
	}
	path := tempFile(t, "build.log", built.String())
	got := strings.ReplaceAll(succeed(t, "compare", plain, path).stdout, path, plain)
	assert.Equal(t, succeed(t, "compare", plain, plain).stdout, got)
}
