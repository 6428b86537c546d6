//go:build realnccl

package realnccl

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mpirunToBareNode(t *testing.T) []string {
	t.Helper()
	return []string{"mpirun", "--mca", "plm_rsh_agent", agentForBareNode(t)}
}

func TestEveryBenchmarkRankGetsTheUsersSettingsAndIsNotBound(t *testing.T) {
	r := newest(t)
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(t, err)
	allCores := regexp.MustCompile(`Cpus_allowed_list:.*`).FindString(string(status))
	for _, command := range []string{"bench", "diagnose", "tune --budget 2"} {
		seen := file(t, "seen", "")
		report := `echo "$OMPI_COMM_WORLD_RANK $NCCL_IB_HCA $FI_PROVIDER $(grep Cpus_allowed_list /proc/$$/status)" >>` + seen
		launcher := strings.Join(mpirunToBareNode(t), " ") + " -H localhost,127.0.0.2 -np {ranks} " +
			"env NOGPU_RANKS_PER_NODE=1 sh -c '" + report + `; exec "$0" "$@"'`
		args := append(strings.Fields(command+" --shapes 2x1 --sizes 1MiB"), "--dir", t.TempDir(), "--launcher", launcher)
		o := r.run(t, slightNoise.with(usersSetting, "FI_PROVIDER=efa"), nccltune(t, args...))
		assert.Contains(t, o.stderr, "every rank gets your FI_PROVIDER, NCCL_IB_DISABLE, NCCL_IB_HCA")

		text, err := os.ReadFile(seen)
		require.NoError(t, err)
		want := " ^mlx5_0,mlx5_1 efa " + allCores + "\n"
		assert.Equal(t, []string{"0" + want, "1" + want}, slices.Compact(slices.Sorted(strings.Lines(string(text)))), command)
	}
}

func TestRunReachesANodeThatInheritsNothing(t *testing.T) {
	r := newest(t)
	hosts := []string{"-H", "localhost,127.0.0.2"}
	show := file(t, "show", showSettings[2])
	app := file(t, "app", "-np 1 -H localhost sh "+show+"\n-np 1 -H 127.0.0.2 sh "+show+"\n")
	home := t.TempDir()
	require.NoError(t, os.Mkdir(home+"/.openmpi", 0o700))
	require.NoError(t, os.WriteFile(home+"/.openmpi/mca-params.conf", []byte("mca_base_env_list = PATH\n"), 0o600))
	namedFile := []string{"--mca", "mca_base_param_files", home + "/.openmpi/mca-params.conf"}
	tuneFile := []string{"--tune", file(t, "tune", "-mca mca_base_env_list PATH\n")}
	mpirun := mpirunToBareNode(t)
	for name, command := range map[string][]string{
		"plain":                  runWithRules(t, []string{"env", usersSetting}, mpirun, hosts, showSettings),
		"a list after env":       runWithRules(t, []string{"env", usersSetting, "OMPI_MCA_mca_base_env_list=PATH"}, mpirun, hosts, showSettings),
		"a list in a named file": runWithRules(t, []string{"env", usersSetting}, mpirun, namedFile, hosts, showSettings),
		"a list in --tune":       runWithRules(t, []string{"env", usersSetting}, mpirun, tuneFile, hosts, showSettings),
		"an application file":    runWithRules(t, []string{"env", usersSetting}, mpirun, []string{"--app", app}),
		"a list in a file":       append([]string{"env", usersSetting, "HOME=" + home}, runWithRules(t, mpirun, hosts, showSettings)...),
	} {
		assert.Equal(t, strings.Repeat(shownSettings, 2), r.run(t, slightNoise, command).stdout, name)
	}
}

func TestDoctorTellsOfANodeWithItsOwnSettings(t *testing.T) {
	r := newest(t)
	const ownValue = `[ $OMPI_COMM_WORLD_RANK = 0 ] || export NCCL_BUFFSIZE=8388608; exec "$0" "$@"`
	options := []string{"--output-filename", t.TempDir() + ":nocopy", "-H", "localhost,127.0.0.2", "sh", "-c", ownValue}
	o := r.try(t, slightNoise.with(usersSetting), slices.Concat(nccltune(t, "doctor", "--"), mpirunToBareNode(t), options))
	assert.Equal(t, 1, o.status, o.stderr)
	assert.Regexp(t, `differ in NCCL_BUFFSIZE: 8388608 on \S+ \(rank 1\); unset on \S+ \(rank 0\)`, o.stdout)
	assert.Equal(t, 1, strings.Count(o.stdout, "differ"), o.stdout)
}
