package launch

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/rules"
)

func confFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "nccl.conf")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return "NCCL_CONF_FILE=" + path
}

func TestWhoseValueWins(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	const (
		set     = "value = 8\nreplaces = 2"
		remove  = "unset = true\nreplaces = 2"
		anyGoes = "unset = true"
	)
	for _, c := range []struct{ tuned, env, argv, want, winsFrom string }{
		{set, "", "mpirun a", "NCCL_A=8 mpirun -x NCCL_A a", ""},
		{set, "NCCL_A=8", "mpirun a", "mpirun -x NCCL_A a", ""},
		{set, "NCCL_A=2", "a", "NCCL_A=8 a", ""},
		{set, "NCCL_A=3", "mpirun a", "mpirun -x NCCL_A a", "the environment"},
		{set, confFile(t, "NCCL_A=2\r\n"), "a", "NCCL_A=8 a", ""},
		{set, confFile(t, "NCCL_A=3\n"), "a", "NCCL_A=3 a", "nccl.conf"},
		{set, "NCCL_A=3", "mpirun -x NCCL_A=2 a", "NCCL_A=8 mpirun -x NCCL_A a", ""},
		{set, "", "mpirun -x NCCL_A=3 a : b", "NCCL_A=3 mpirun -x NCCL_A a : -x NCCL_A b", "the command's options"},
		{set, "", "mpirun -mca mca_base_env_list B;NCCL_A=2 a", "NCCL_A=8 mpirun -mca mca_base_env_list 'B;NCCL_A' a", ""},
		{set, "", "mpiexec.hydra -env NCCL_A 2 a", "NCCL_A=8 mpiexec.hydra -genv NCCL_A 8 a", ""},
		{set, "", "mpiexec.hydra -genv NCCL_A=2 a", "NCCL_A=8 mpiexec.hydra -genv NCCL_A 8 a", ""},
		{set, "", "mpiexec.hydra -genv=NCCL_A=2 --env NCCL_A 2 a", "NCCL_A=8 mpiexec.hydra -genv NCCL_A 8 a", ""},
		{set, "", "srun -K --export=NCCL_A=2 a", "NCCL_A=8 srun -K --export=NCCL_A a", ""},
		{set, "", "env B=1 NCCL_A=2 torchrun", "NCCL_A=8 env B=1 torchrun", ""},
		{set, "", "sh -c NCCL_A=2;a", "NCCL_A=8 sh -c 'NCCL_A=2;a'", "inside the command"},
		{set, "", "echo NCCL_A=$NCCL_A", "NCCL_A=8 echo 'NCCL_A=$NCCL_A'", ""},
		{set, "NCCL_A=2 SLURM_EXPORT_ENV=ALL,NCCL_A=2", "srun -K a", "SLURM_EXPORT_ENV=ALL NCCL_A=8 srun -K a", ""},
		{set, "OMPI_MCA_mca_base_env_list=B;NCCL_A=3", "mpirun a", "NCCL_A=3 OMPI_MCA_mca_base_env_list='B;NCCL_A' mpirun a", "the launcher's list of variables"},
		{remove, "", "mpirun a", "mpirun a", ""},
		{remove, "NCCL_A=2", "mpirun -x NCCL_A a", "env -u NCCL_A mpirun a", ""},
		{remove, "NCCL_A=3", "mpirun a", "mpirun -x NCCL_A a", "the environment"},
		{remove, "", "srun -K --export ALL,NCCL_A=2,B=1 a", "srun -K --export ALL,B=1 a", ""},
		{remove, confFile(t, "NCCL_A=2\n"), "mpirun a", "NCCL_A='' mpirun -x NCCL_A a", ""},
		{anyGoes, "NCCL_A=3", "a", "env -u NCCL_A a", ""},
		{anyGoes, confFile(t, "NCCL_A=text\n"), "a", "NCCL_A=text a", "nccl.conf"},
	} {
		config, err := rules.Read("r", strings.NewReader("[[variable]]\nname = 'NCCL_A'\n"+c.tuned))
		require.NoError(t, err)
		job := Command{strings.Fields(c.argv), strings.Fields(c.env)}
		var s Setup
		s.UseRules(config, job)
		assert.Equal(t, c.want, Identify(job.Argv).Wrap(job.Overriding(s.Tuned), s.Tuned).Line(job.Env), c)
		assert.Equal(t, c.winsFrom == "", len(job.InEffect(config.Variables)) == 1, c)
		if c.winsFrom == "" {
			assert.Empty(t, s.Warnings, c)
			assert.Len(t, s.Notes, 1, c)
		} else if assert.Len(t, s.Warnings, 1, c) {
			assert.Contains(t, s.Warnings[0].Cause, "from "+c.winsFrom+", wins over the tuned NCCL_A=", c)
			assert.Empty(t, s.Notes, c)
		}
	}
}

func TestScriptLinesSurviveAShell(t *testing.T) {
	const value = "it's $(id) `id` *;"
	lines := ScriptLines([]Variable{{Name: "A", Value: value}, {Name: "B", Unset: true}})
	out, err := exec.Command("sh", "-c", "B=1\n"+lines+`printenv A; echo "${B-gone}"`).Output()
	require.NoError(t, err)
	assert.Equal(t, value+"\ngone\n", string(out))
}

func TestOpenMPIsListWouldCutASemicolon(t *testing.T) {
	job := Command{Argv: strings.Fields("mpirun -mca mca_base_env_list C;D=1 a")}
	got := Launcher{Kind: OpenMPI}.Wrap(job, []Variable{{Name: "NCCL_ALGO", Value: "ring;allreduce:tree"}})
	assert.Equal(t, strings.Fields("mpirun -x C -x D=1 -x NCCL_ALGO a"), got.Argv)
}
