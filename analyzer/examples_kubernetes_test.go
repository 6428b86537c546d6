package analyzer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/nccltune/nccltune/internal/corpus"
)

// A manifest has the fields of an MPIJob and of a TrainJob that must agree with nccltune's command.
type manifest struct {
	Spec struct {
		SlotsPerWorker int `yaml:"slotsPerWorker"`
		Roles          map[string]struct {
			Replicas int
			Template struct {
				Spec struct{ Containers []struct{ Command []string } }
			}
		} `yaml:"mpiReplicaSpecs"`
		Trainer struct{ Command []string }
	}
}

// readManifest puts a folder in the place of the shared volume.
func readManifest(t *testing.T, name, shared string) (m manifest) {
	t.Helper()
	text := textOf(t, filepath.Join(corpus.Checkout(t), "examples", "kubernetes", name))
	require.NoError(t, yaml.Unmarshal([]byte(strings.ReplaceAll(text, "/shared/tuning", shared)), &m))
	return m
}

func TestKubernetesExamples(t *testing.T) {
	shared := t.TempDir()
	dryRun := func(command []string) string {
		o := finish(t, built(t, shared, []string{"NCCL_IB_HCA=mlx5"}, append([]string{command[1], "--dry-run"}, command[2:]...)...))
		require.Zero(t, o.status, o.stderr)
		return o.stdout
	}
	tuning := readManifest(t, "tune.yaml", shared).Spec
	launch := dryRun(tuning.Roles["Launcher"].Template.Spec.Containers[0].Command)
	ranks := tuning.Roles["Worker"].Replicas * tuning.SlotsPerWorker
	assert.Contains(t, launch, fmt.Sprintf("-x NCCL_IB_HCA --bind-to none -np %d -N %d ", ranks, tuning.SlotsPerWorker))

	require.NoError(t, os.WriteFile(filepath.Join(shared, "rules.toml"), []byte("[[rule]]\ncollective = 'allreduce'\nchannels = 3\n"), 0o600))
	job := dryRun(readManifest(t, "train.yaml", shared).Spec.Trainer.Command)
	assert.Regexp(t, `CONFIG_FILE=\S+/rules.toml .* torchrun train.py\n`, job)
}
