package launch

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVariables(t *testing.T) {
	spell := func(p Plugin, env ...string) string {
		return Command{Env: Environment(env).With(p.Variables(env)...)}.Line(env)
	}
	assert.Equal(t, "NCCL_TUNER_PLUGIN=libnccl-tuner.so LD_LIBRARY_PATH=/opt/t:/cuda NCCL_PROFILER_PLUGIN=libnccl-tuner.so "+
		"NCCL_ALLGATHERV_ENABLE=0 NCCL_TUNER_CONFIG_FILE='/my rules' NCCL_TUNER_CONFIG_DIGEST=ab NCCL_TUNER_LOG_DIR=/out",
		spell(Plugin{Library: "/opt/t/libnccl-tuner.so", Config: "/my rules", Digest: "ab", Record: "/out", Profile: true}, "LD_LIBRARY_PATH=/cuda:/opt/t"))
	assert.Equal(t, "NCCL_TUNER_PLUGIN=/a:b/libnccl-tuner.so NCCL_TUNER_CONFIG_FILE=/dev/null NCCL_TUNER_CONFIG_DIGEST='' NCCL_TUNER_LOG_DIR=''",
		spell(Plugin{Library: "/a:b/libnccl-tuner.so"}, "NCCL_TUNER_CONFIG_DIGEST=old", "NCCL_TUNER_LOG_DIR=old"))
	assert.Contains(t, spell(Plugin{Library: "/t/libx.so", ByPath: true}), "PLUGIN=/t/libx.so NCCL")
	assert.Equal(t, []Variable{{Name: "SU_ALGO", Value: "NCCL"}}, Inherited([]string{"HOME=/", "SU_ALGO=NCCL", "BATCH_SIZE="}))
}

func TestWrap(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for _, c := range []struct{ env, argv, want string }{
		{"", "torchrun --nproc-per-node 8 srun", "torchrun --nproc-per-node 8 srun"},
		{"SLURM_JOB_ID=1", "bash mpirun", "SLURM_KILL_BAD_EXIT=1 bash mpirun"},
		{"", "./mpirun.sh -n 2", "./mpirun.sh -n 2"},
		{"", "timeout 9 mpirun -n 2 a : -n 1 b", "timeout 9 mpirun -x A -x B -n 2 a : -x A -x B -n 1 b"},
		{"", "mpirun --mca mca_base_env_list C=1 a", "mpirun --mca mca_base_env_list 'C=1;A;B' a"},
		{"OMPI_MCA_mca_base_env_list=C OMPI_MCA_mca_base_env_list_delimiter=,", "mpirun a", "OMPI_MCA_mca_base_env_list=C,A,B mpirun a"},
		{"", "mpiexec.hydra -n 2 a", "mpiexec.hydra -genv A 1 -genv B 'x, y' -n 2 a"},
		{"", "srun -N 2 -lu train --export onnx -K", "srun --kill-on-bad-exit -N 2 -lu train --export onnx -K"},
		{"", "srun -K0 --export=ALL,C=1 a", "srun -K0 --export=ALL,C=1 a"},
		{"", "srun --exclusive -n8 --nodes 2 --export NONE a", "srun --kill-on-bad-exit --exclusive -n8 --nodes 2 --export A,B a"},
		{"SLURM_EXPORT_ENV=NONE", "srun --export=C a", "srun --kill-on-bad-exit --export=C,A,B a"},
		{"SLURM_EXPORT_ENV=NONE", "srun a", "SLURM_EXPORT_ENV=A,B srun --kill-on-bad-exit a"},
	} {
		job := Command{strings.Fields(c.argv), strings.Fields(c.env)}
		got := Identify(job.Argv).Wrap(job, []Variable{{Name: "A", Value: "1"}, {Name: "B", Value: "x, y"}})
		assert.Equal(t, c.want, strings.Replace(got.Line(job.Env), "A=1 B='x, y' ", "", 1))
		assert.Equal(t, "x, y", got.Env.Get("B"))
		assert.Equal(t, Command{strings.Fields(c.argv), strings.Fields(c.env)}, job, "the caller's slices are left alone")
	}
}

func TestJobsOwnLibraryPathKeepsTheLibrary(t *testing.T) {
	got := Launcher{Kind: OpenMPI}.Wrap(Command{Argv: strings.Fields("mpirun -x LD_LIBRARY_PATH=/cuda a")}, []Variable{{Name: PathVariable, Value: "/t:/old"}})
	assert.Equal(t, strings.Fields("mpirun -x LD_LIBRARY_PATH -x LD_LIBRARY_PATH=/t:/cuda a"), got.Argv)
}

func TestMPIsAreToldApartByTheirFiles(t *testing.T) {
	for neighbour, want := range map[string]Kind{"ompi_info": OpenMPI, "mpiexec.hydra": Hydra, "palstat": Direct} {
		dir := t.TempDir()
		for _, name := range []string{"mpirun", neighbour} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o700))
		}
		assert.Equal(t, want, Identify([]string{filepath.Join(dir, "mpirun")}).Kind, neighbour)
	}
}

func TestQuoteSurvivesAShell(t *testing.T) {
	for _, text := range []string{"", "a b", "it's", "$(id) `id` *;\n\\", "~"} {
		out, err := exec.Command("sh", "-c", "printf %s "+Quote(text)).Output()
		require.NoError(t, err)
		assert.Equal(t, text, string(out))
	}
}
