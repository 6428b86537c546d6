package traceset

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTaskOf(t *testing.T) {
	for want, env := range map[Task]map[string]string{
		{2, 4}: {"SLURM_PROCID": "2", "SLURM_STEP_NUM_TASKS": "4"},
		{5, 8}: {"OMPI_COMM_WORLD_RANK": "5", "OMPI_COMM_WORLD_SIZE": "8", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "2"},
		{1, 2}: {"PMI_RANK": "1", "PMI_SIZE": "2"},
		{0, 1}: {"SLURM_PROCID": "0", "SLURM_NTASKS": "16"}, // a batch script
	} {
		env["RANK"] = "3"
		env["WORLD_SIZE"] = "16"
		assert.Equal(t, want, TaskOf(func(name string) string { return env[name] }))
	}
}

func TestSharesIgnoreExtractsAlreadyWritten(t *testing.T) {
	s := Set{Files: []File{{Path: "a"}, {Path: "a" + extractSuffix}, {Path: "b"}, {Path: "c"}, {Path: "d"}}}
	s.Share(Task{1, 2})
	assert.Equal(t, []File{{Path: "b"}, {Path: "d"}}, s.Files)
}
