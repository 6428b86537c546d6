package process

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
)

func TestALauncherWithNoOptionsGetsThoseOfTheShape(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for launcher, want := range map[string]string{
		"":                  "",
		"mpiexec.hydra":     " -np {ranks} -ppn {gpus_per_node}",
		"env A=1 mpirun":    " -np {ranks} -N {gpus_per_node}",
		"mpirun -np 2":      "",
		"/env/bin/torchrun": " --standalone --nproc-per-node={gpus_per_node}",
		"srun -N2 torchrun": "",
	} {
		assert.Equal(t, launcher+want, strings.Join(withShapeOptions(strings.Fields(launcher)), " "))
	}
}

func TestTheLaunchersOwnOptionsDoNotHideNCCLsLog(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	p := plan.New()
	p.Launcher = strings.Fields("mpirun -x NCCL_DEBUG=WARN -x NCCL_DEBUG_FILE=log -x NCCL_ALGO=Ring")
	p.Benchmark = []string{"tests"}
	r := Runner{Plan: &p, Library: "/t/libnccl-tuner.so"}
	for want, trial := range map[string]runner.Trial{"INIT,TUNING": {Observe: true}, "INIT,ENV,GRAPH": {LogsSetup: true}} {
		ranks := r.Command(trial).RankEnvironments()[0]
		assert.Subset(t, ranks, []string{"NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=" + want, "NCCL_DEBUG_FILE=", "NCCL_ALGO=Ring"})
	}
}

func TestAJobHasNoCollectiveToFillIn(t *testing.T) {
	p := plan.New()
	p.Job.Command = []string{"train", "--name={collective}"}
	r := Runner{Plan: &p}
	assert.Equal(t, p.Job.Command, r.Command(runner.Trial{Target: p.JobTarget()}).Argv)
}
