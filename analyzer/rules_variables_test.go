package analyzer

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
)

const tunedVariables = `[[variable]]
name = "MY_FLAGS"
value = "a, 'b' $c;d"
[[variable]]
name = "NCCL_NVLS_ENABLE"
unset = true
replaces = "0"
`

func TestRunGivesEveryRankTheVariables(t *testing.T) {
	config := tempFile(t, "rules.toml", tunedVariables)
	o := underMPI(t, t.TempDir(), []string{"run", "--config", config},
		"-x", "NCCL_NVLS_ENABLE=0", "sh", "-c", `echo "$MY_FLAGS ${NCCL_NVLS_ENABLE-gone}"`)
	require.Zero(t, o.status, o.stderr)
	assert.Equal(t, strings.Repeat("a, 'b' $c;d gone\n", 4), o.stdout)
}

func TestDoctorKnowsTheVariables(t *testing.T) {
	config := tempFile(t, "rules.toml", tunedVariables)
	examine := func(env ...string) string {
		return finish(t, built(t, t.TempDir(), env, "doctor", "--config", config, "--nccl", "2.30.7")).stdout
	}
	assert.Regexp(t, `note +variables .*:1: the rules were tuned under MY_FLAGS=.* \(here: unset\); .nccltune run. sees`, examine())
	byHand := examine("NCCL_TUNER_CONFIG_FILE="+config, "NCCL_NVLS_ENABLE=1")
	assert.Regexp(t, `problem +variables .*MY_FLAGS`, byHand)
	assert.Regexp(t, `note +variables .*NCCL_NVLS_ENABLE=unset \(here: "1"\); your own value wins`, byHand)
	conf := "NCCL_CONF_FILE=" + tempFile(t, "nccl.conf", "MY_FLAGS=a, 'b' $c;d\n")
	assert.Regexp(t, `ok +variables +as tuned: MY_FLAGS=.* NCCL_NVLS_ENABLE=unset`, examine(conf))
}

func TestDoctorComparesTheVariablesOfNodes(t *testing.T) {
	doctor := []string{"doctor", "--config", tempFile(t, "rules.toml", tunedVariables), "--nccl", "2.30.7"}
	o := underMPI(t, t.TempDir(), doctor, "sh", "-c", `export NCCL_SOCKET_IFNAME=eth$OMPI_COMM_WORLD_RANK
		case $OMPI_COMM_WORLD_RANK in
		1) export NCCL_IB_DISABLE=1 NCCL_DEBUG=WARN;;
		2) export NCCL_IB_HCA=mlx5;;
		3) unset MY_FLAGS;;
		esac; exec "$@"`, "sh")
	assert.Equal(t, 1, o.status, o.stderr)
	for _, want := range []string{
		`problem +nodes +the ranks differ in NCCL_IB_DISABLE: 1 on \S+ \(rank 1\); unset on`,
		`problem +nodes +the ranks differ in NCCL_IB_HCA`, `problem +nodes +the ranks differ in MY_FLAGS`,
		`problem +variables +on \S+ \(rank 3\): .*tuned under MY_FLAGS`,
		`note +nodes +the ranks differ in NCCL_DEBUG`, `note +nodes +the ranks differ in NCCL_SOCKET_IFNAME`, `\n4 problems`,
	} {
		assert.Regexp(t, want, o.stdout)
	}
}

func TestOptimizeCreditsNoOtherSettingsGain(t *testing.T) {
	for name, difference := range map[string]string{
		"min-channels": "NCCL_MIN_NCHANNELS", "p2p-off": "NCCL_P2P_DISABLE", "graph": "graph",
	} {
		logs, err := filepath.Glob(filepath.Join(corpus.Path(t, "faults", "02-optimize-ignores-other-differences", name), "*.log"))
		require.NoError(t, err)
		o := succeed(t, append([]string{"optimize", "--dry-run"}, logs...)...)
		assert.Empty(t, settingsAt(t, o.stdout, mebibyte), name)
		assert.Contains(t, o.stderr, "--ignore "+difference, name)
		o = succeed(t, append([]string{"optimize", "--dry-run", "--ignore", difference}, logs...)...)
		assert.NotEmpty(t, settingsAt(t, o.stdout, mebibyte), name)
	}
}
