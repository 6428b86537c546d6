package launch

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// withFiles works in a folder that has some scripts, and no launcher on PATH.
func withFiles(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("PATH", t.TempDir())
	for name, text := range map[string]string{
		"none.job":   "#!/bin/bash\n\n# it's a job\n#SBATCH -J 'a b' --export=NONE # --export=ALL\r\nsrun a\n#SBATCH --export=ALL\n",
		"list.job":   "#!/bin/sh\n#SBATCH --export=NONE\n#SBATCH --export C=1\n#SBATCH hetjob\n#SBATCH --export=ALL\n",
		"all.job":    "#!/bin/sh\n##SBATCH --export=NONE\n#SBATCH --wait\n# mpirun a\nsrun --export=ALL a\n",
		"algo.job":   "#!/usr/bin/env bash\nexport NCCL_ALGO=\"ring;allreduce:tree\" NCCL_PROTO=$1\n",
		"mpi.sh":     "time /opt/mpirun -np 2 \\\n a\n",
		"wrapped.sh": "nccltune run -- \\\n mpirun -np 2 a\n",
		"srun.sh":    "srun -N2 --export=NONE a\n",
		"app":        "-np 1 a\n",
		"ring.app":   "-np 1 -x NCCL_ALGO=Ring a\n",
		"ring.tune":  "# options\n-x NCCL_ALGO=Ring\n--bind-to core\n",
		"list.tune":  "-mca mca_base_env_list C\n",
		"ring.mca":   "mca_base_env_list = NCCL_ALGO=Ring\n",
		"hydra.conf": "-n 1 a\n-n 1 -env NCCL_ALGO Ring a\n",
		"multi.conf": "0 a\n1 env NCCL_ALGO=Ring a\n",
		"none.sh":    "export SLURM_EXPORT_ENV=NONE\nsrun a\n",
		"unset.sh":   "unset -v A NCCL_TUNER_PLUGIN\nsrun a\n",
		"app-x":      "-np 1 -x C a\n",
	} {
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

// typed is a command as a user types it, after its variables.
func typed(t *testing.T, line string) (c Command) {
	t.Helper()
	words, err := shellquote.Split(line)
	require.NoError(t, err)
	for strings.Contains(words[0], "=") {
		c.Env = append(c.Env, words[0])
		words = words[1:]
	}
	return NewCommand(words, c.Env)
}

func TestEveryPartGetsTheVariables(t *testing.T) {
	withFiles(t)
	const kill = "SLURM_KILL_BAD_EXIT=1 "
	for line, want := range map[string]string{
		"srun -K --export=NONE a : -n1 --expo NIL b : c":     "srun -K --export=A,B a : -n1 --expo A,B b : c",
		"srun -lK --export=C,all a : --export=NONE,C b":      "srun -lK --export=C,all a : --export=A,B b",
		"srun -K --export=A=own a":                           "srun -K --export=A=own,B a",
		"SLURM_EXPORT_ENV=NONE srun -K a : --export=C b":     "SLURM_EXPORT_ENV=A,B srun -K a : --export=C,A,B b",
		"salloc -N2 srun --export= a":                        "salloc -N2 srun --kill-on-bad-exit --export=A,B a",
		"SLURM_JOB_ID=1 SLURM_EXPORT_ENV=NONE bash inner":    kill + "SLURM_EXPORT_ENV=A,B bash inner",
		"sbatch -W none.job x":                               kill + "sbatch --export=A,B,SLURM_KILL_BAD_EXIT -W none.job x",
		"sbatch -N1 : -N2 list.job":                          kill + "sbatch --export=C=1,A,B,SLURM_KILL_BAD_EXIT -N1 : -N2 list.job",
		"sbatch --export=C all.job":                          kill + "sbatch --export=C,A,B,SLURM_KILL_BAD_EXIT all.job",
		"sbatch --wait all.job --export=NONE":                kill + "sbatch --wait all.job --export=NONE",
		"SBATCH_EXPORT=ALL sbatch none.job":                  kill + "sbatch none.job",
		"SBATCH_EXPORT=NONE sbatch --wrap a":                 kill + "sbatch --export=A,B,SLURM_KILL_BAD_EXIT --wrap a",
		"srun -K --unbuf --lab --export=NONE a":              "srun -K --unbuf --lab --export=A,B a",
		"srun -K --a-new-flag --export=NONE a":               "srun -K --a-new-flag --export=A,B a",
		"srun -K --container C --par P --export=NONE a":      "srun -K --container C --par P --export=A,B a",
		"sbatch --pars none.job":                             kill + "sbatch --export=A,B,SLURM_KILL_BAD_EXIT --pars none.job",
		`srun -K '--export=C="x,ALL,y"' a`:                   `srun -K '--export=C="x,ALL,y",A,B' a`,
		"env C=1 SRUN_EXPORT_ENV=NONE srun -K a":             "SRUN_EXPORT_ENV=A,B env C=1 srun -K a",
		"SLURM_EXPORT_ENV=NONE bash inner":                   "SLURM_EXPORT_ENV=A,B bash inner",
		"env OMPI_MCA_mca_base_env_list=C mpirun a":          "OMPI_MCA_mca_base_env_list='C;A;B' env mpirun a",
		"OMPI_MCA_mca_param_files=ring.mca mpirun a":         "OMPI_MCA_mca_base_env_list='NCCL_ALGO=Ring;A;B' mpirun a",
		"mpirun --tune list.tune a":                          "OMPI_MCA_mca_base_env_list='C;A;B' mpirun --tune list.tune a",
		"ionice -c3 mpirun a":                                "ionice -c3 mpirun -x A -x B a",
		"mpirun --app app":                                   "OMPI_MCA_mca_base_env_list='A;B' mpirun --app app",
		"mpirun python train.py --app none.job":              "mpirun -x A -x B python train.py --app none.job",
		"mpirun --mca mca_base_env_list A=own a":             "mpirun --mca mca_base_env_list 'A=own;B' a",
		"A=old mpiexec.hydra -genv A old -genv B own -n 1 a": "mpiexec.hydra -genv A 1 -genv B 2 -genv B own -n 1 a",
	} {
		c := typed(t, line)
		got := Identify(c.Argv).Wrap(c, []Variable{{Name: "A", Value: "1"}, {Name: "B", Value: "2"}})
		assert.Equal(t, want, strings.Replace(got.Line(c.Env), "A=1 B=2 ", "", 1))
	}
}

func TestWhichVariablesArePassedOn(t *testing.T) {
	c := typed(t, "NCCL_IB_HCA=a NCCL_HOSTID=n NCCL_BUFFSIZE= FI_PROVIDER=efa OFI_NCCL_PROTOCOL=RDMA UCX_TLS=rc HOME=/ "+
		"CUDA_VISIBLE_DEVICES=0 NCCL_TUNER_PLUGIN=old NCCL_DEBUG=INFO NCCL_NET=IB env -u NCCL_NET NCCL_CROSS_NIC=1 mpirun a")
	assert.Equal(t, "[NCCL_DEBUG=WARN FI_PROVIDER=efa NCCL_BUFFSIZE= NCCL_CROSS_NIC=1 NCCL_IB_HCA=a OFI_NCCL_PROTOCOL=RDMA UCX_TLS=rc]",
		fmt.Sprint(c.WithInherited([]Variable{{Name: "NCCL_DEBUG", Value: "WARN"}})))
}

func TestRankEnvironments(t *testing.T) {
	withFiles(t)
	for line, want := range map[string]string{
		"NCCL_ALGO=Tree mpirun -x 'NCCL_ALGO=ring;allreduce:tree' a":                              "ring;allreduce:tree|",
		"NCCL_ALGO=Tree mpirun -x NCCL_ALGO=Ring,NVLS a : b":                                      "Ring,NVLS|Tree|",
		"mpirun --mca mca_base_env_list 'NCCL_ALGO=Ring;C' a : b":                                 "Ring|Ring|",
		"mpiexec.hydra -genv NCCL_ALGO Ring a : b":                                                "Ring|Ring|",
		"mpiexec.hydra a : -env NCCL_ALGO Ring b":                                                 "|Ring|",
		"srun --export=ALL,NCCL_ALGO=Ring a : b : --export=ALL c":                                 "Ring|Ring||",
		"NCCL_ALGO=Tree srun --export=ALL,NCCL_ALGO=Ring a":                                       "Tree|",
		"OMPI_MCA_mca_base_env_list=NCCL_ALGO=Ring mpirun a":                                      "Ring|",
		"OMPI_MCA_mca_base_env_list_delimiter=, mpirun -mca mca_base_env_list NCCL_ALGO=Ring,C a": "Ring|",
		"mpirun --mca mca_base_param_files ring.mca a":                                            "Ring|",
		"mpirun --tune ring.tune a":                                                               "Ring|",
		"mpirun --app ring.app":                                                                   "Ring|",
		"mpiexec.hydra --genv NCCL_ALGO Ring a : b":                                               "Ring|Ring|",
		"mpiexec.hydra -configfile hydra.conf":                                                    "|Ring|",
		"srun -n2 --multi-prog multi.conf":                                                        "|Ring|",
		"SLURM_EXPORT_ENV=NCCL_ALGO=Ring srun a":                                                  "Ring|",
		"SBATCH_EXPORT=NCCL_ALGO=Ring sbatch all.job":                                             "Ring|",
		"env NCCL_ALGO=Ring torchrun a":                                                           "Ring|",
		"srun sh -c 'NCCL_ALGO=Ring a'":                                                           "Ring|",
		"sbatch algo.job":                                                                         "ring;allreduce:tree|",
	} {
		got := ""
		for _, env := range typed(t, line).RankEnvironments() {
			got += env.Get("NCCL_ALGO") + env.Get("NCCL_PROTO") + "|"
		}
		assert.Equal(t, want, got, line)
	}
}

func TestTheUserIsToldOfRanksThatMayDiffer(t *testing.T) {
	withFiles(t)
	for line, want := range map[string]string{
		"mpirun -x NCCL_ALGO=Ring a : b":                       "differ in NCCL_ALGO",
		"mpirun -x NCCL_ALGO=Ring a : -x NCCL_ALGO=Ring b":     "",
		"mpirun --app app-x":                                   "application file",
		"bash mpi.sh":                                          "the /opt/mpirun inside the command",
		"apptainer exec image mpirun a":                        "the mpirun inside the command",
		"sbatch --wrap='mpirun a'":                             "the mpirun inside the command",
		"mpiexec.hydra -configfile hydra.conf":                 "its programs differ in NCCL_ALGO",
		"srun -n1 mpirun a":                                    "the mpirun inside the command",
		"srun -n1 bash mpi.sh":                                 "the /opt/mpirun inside the command",
		"srun -n1 srun --exp NIL a":                            `--export="NIL"`,
		"sh -c 'srun $FLAGS --export=NONE a : --export=ALL b'": `--export="NONE"`,
		"sh -c 'sbatch --export=NONE all.job'":                 "the sbatch inside the command",
		"sh -c 'srun python train.py --export onnx'":           "",
		"sbatch none.sh":                                       `sets SLURM_EXPORT_ENV="NONE"`,
		"sbatch unset.sh":                                      "unsets NCCL_TUNER_PLUGIN",
		"mpirun env -u NCCL_TUNER_CONFIG_FILE a":               "unsets NCCL_TUNER_CONFIG_FILE",
		"env -i mpirun a":                                      "`env -i` in the command",
		"srun env -i {env} a":                                  "",
		"sbatch -N1 : -N1 --wrap a":                            "",
		"bash wrapped.sh":                                      "",
		"sh srun.sh":                                           `--export="NONE"`,
		"sbatch all.job":                                       "",
		"sbatch":                                               "cannot be read here",
		"sbatch --export-file=f all.job":                       "--export-file",
		"FI_A=1 FI_B=1 FI_C=1 mpirun -x FI_A -x FI_B=2 a":      "gets your FI_C,",
		"FI_A=1 FI_B=1 SLURM_EXPORT_ENV=FI_B srun a":           "gets your FI_A,",
		"FI_A=1 sbatch none.job":                               "gets your FI_A,",
		"FI_A=1 srun a":                                        "",
	} {
		var s Setup
		s.ReviewLauncher(typed(t, line))
		if want == "" {
			assert.Zero(t, s, line)
		}
		assert.Contains(t, fmt.Sprint(s.Notes, s.Warnings), want, line)
	}
	for line, want := range map[string]bool{"sbatch none.job": true, "sbatch -QW none.job": false, "sbatch all.job": false, "srun a": false} {
		assert.Equal(t, want, OnlyQueues(typed(t, line).Argv), line)
	}
}

func TestAScriptsOwnVariablesCount(t *testing.T) {
	withFiles(t)
	require.NoError(t, os.WriteFile("own.sh", []byte("export LD_LIBRARY_PATH=/opt NCCL_TUNER_CONFIG_FILE=other\n"), 0o600))
	s, err := Request{Library: "/t/libnccl-tuner.so"}.Resolve(typed(t, "sbatch own.sh"))
	require.NoError(t, err)
	assert.True(t, s.ByPath)
	assert.Contains(t, fmt.Sprint(s.Warnings), "sets NCCL_TUNER_CONFIG_FILE itself")

	const defers = "echo NCCL_TUNER_PLUGIN=$NCCL_TUNER_PLUGIN\n"
	require.NoError(t, os.WriteFile("own.sh", []byte(defers), 0o600))
	s, err = Request{Library: "/t/libnccl-tuner.so"}.Resolve(typed(t, "sbatch own.sh"))
	require.NoError(t, err)
	assert.Empty(t, s.Warnings)
}

func TestStartingAProgramWhoseOutputMustComeBack(t *testing.T) {
	withFiles(t)
	for line, want := range map[string]string{
		"torchrun --nproc-per-node 2 -r 3 --tee=1":           "torchrun --nproc-per-node 2 --no-python p",
		"srun -t 5 python -m torch.distributed.run":          "srun -t 5 python -m torch.distributed.run --no-python p",
		"torchrun -r3 --redir 3 --local_ranks_filter 0 -m":   "torchrun --no-python p",
		"torchrun --standalone numactl -m 0":                 "torchrun --standalone --no-python numactl -m 0 p",
		"torchrun wrapper.py -t":                             "torchrun wrapper.py -t p",
		"python -m torch.distributed.launch":                 "python -m torch.distributed.launch --no-python --use_env p",
		"env SLURM_STDOUTMODE=F srun --lab -o F":             "env -u SLURM_STDOUTMODE env srun --lab p",
		"mpiexec.hydra --outfile-pattern=F":                  "mpiexec.hydra p",
		"mpirun --xml-file F --tune ring.tune":               "mpirun --tune ring.tune p",
		"env OMPI_MCA_hwloc_base_binding_policy=core mpirun": "env OMPI_MCA_hwloc_base_binding_policy=core mpirun p",
		"torchrun --no_python env":                           "torchrun --no_python env p",
		"srun --output=F -N1 -oG : --out H -N2":              "srun -N1 p : -N2 p",
		"SLURM_STDOUTMODE=F srun wrapper -o F":               "env -u SLURM_STDOUTMODE srun wrapper -o F p",
		"mpiexec.hydra -outfile-pattern F -n 2":              "mpiexec.hydra -n 2 p",
		"mpirun -np 2":                                       "mpirun --bind-to none -np 2 p",
		"mpirun --bind-to numa":                              "mpirun --bind-to numa p",
		"mpirun --map-by ppr:8:node:PE=4":                    "mpirun --map-by ppr:8:node:PE=4 p",
		"OMPI_MCA_hwloc_base_binding_policy=core mpirun":     "mpirun p",
	} {
		c := typed(t, line)
		assert.Equal(t, want, c.Unbound().Starting("p").Line(c.Env))
	}
	assert.ErrorContains(t, CheckStartsRanks([]string{"sbatch", "-N2"}), "give srun")
}

func FuzzCommand(f *testing.F) {
	f.Add("sbatch -Wo : --export", "#SBATCH --export='a")
	f.Add("env -u srun -lo : --export= :", "")
	f.Add("mpirun --mca mca_base_env_list -x --app", "#SBATCH -")
	f.Add("mpiexec.hydra -genv NCCL_ALGO : torchrun -r", "")
	f.Fuzz(func(t *testing.T, line, script string) {
		sbatchSyntax.options(directives(script), 0)
		droppedBySlurm(script)
		c := Command{Argv: strings.Split(strings.ReplaceAll(line, "/", ""), " ")}
		NewCommand(c.Argv, nil).RankEnvironments()
		new(Setup).ReviewLauncher(c)
		started := c.Unbound().Starting("program")
		wrapped := Identify(started.Argv).Wrap(started, []Variable{{Name: "A", Value: "1"}})
		assert.Equal(t, "1", wrapped.Env.Get("A"))
		assert.Equal(t, strings.ReplaceAll(line, "/", ""), strings.Join(c.Argv, " "), "the caller's slice is left alone")
	})
}

func TestASecretStaysOffHydrasCommandLine(t *testing.T) {
	withFiles(t)
	c := typed(t, "NCCL_NET_AUTH_TOKEN=x NCCL_NET=IB mpiexec.hydra a")
	got := Identify(c.Argv).Wrap(c, c.WithInherited(nil))
	assert.Equal(t, "mpiexec.hydra -genv NCCL_NET IB a", got.Line(c.Env))
}
