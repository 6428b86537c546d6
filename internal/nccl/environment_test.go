package nccl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func environment(text string) func(string) string {
	values := map[string]string{}
	for _, entry := range strings.Fields(text) {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}

func TestSelection(t *testing.T) {
	for variables, want := range map[string]bool{
		"":                                         true,
		"NCCL_ALGO=Ring,Tree":                      true,
		"NCCL_ALGO=ring":                           false,
		"NCCL_ALGO=^ring":                          true,
		"NCCL_ALGO=^ring,tree":                     false,
		"NCCL_ALGO=^tree,ring":                     false,
		"NCCL_ALGO=NVLSTree":                       false,
		"NCCL_ALGO=ring;allreduce:tree":            true,
		"NCCL_ALGO=tree;allreduce:^tree":           false,
		"NCCL_ALGO=broadcast:ring":                 true,
		"NCCL_ALGO=tree NCCL_PROTO=LL128":          false,
		"NCCL_PROTO=^LL;allreduce:LL;reduce:LL128": true,
	} {
		assert.Equal(t, want, UserAllows(environment(variables), AllReduce, Pair{Tree, LL}), variables)
	}
	for value, want := range map[string]string{
		"": "default", "Tree": "Tree", "ring;allreduce:tree": "tree", "reduce:ring": "default", "^ring": "", "nvls,tree": "",
	} {
		assert.Equal(t, want, ParseSelection(value, AllReduce).Forced(), value)
	}
}

func TestLaunchedProcess(t *testing.T) {
	const slurm = " SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2"
	for variables, want := range map[string]Process{
		slurm:                 {1, 2},
		"PMIX_RANK=1" + slurm: {1, 2},
		"RANK=x" + slurm:      {1, 2},
		"RANK=9" + slurm:      {9, 0},
		"RANK=9 LOCAL_RANK=1 WORLD_SIZE=16 OMPI_COMM_WORLD_RANK=1":         {9, 16},
		"RANK=0 OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8" + slurm:     {5, 8},
		"MV2_COMM_WORLD_RANK=3 MV2_COMM_WORLD_SIZE=4 SLURM_NTASKS=1":       {3, 4},
		"SLURM_PROCID=0 SLURM_NTASKS=16 OMPI_COMM_WORLD_SIZE=8 PMI_SIZE=8": {0, 0},
	} {
		got, found := LaunchedProcess(environment(variables))
		assert.True(t, found, variables)
		assert.Equal(t, want, got, variables)
	}
	_, found := LaunchedProcess(environment("RANK=-1 WORLD_SIZE=2"))
	assert.False(t, found)
}

func TestShape(t *testing.T) {
	s := Shape{Ranks: 8}
	assert.Equal(t, Shape{Ranks: 8}, s)
	assert.False(t, s.Known())
	nodes, ranks := s.Stored()
	assert.Equal(t, []int{-1, 8}, []int{nodes, ranks})
	assert.Equal(t, "8 ranks", s.Describe())
	assert.Equal(t, "1 node, 8 ranks", s.Or(Shape{Nodes: 1, Ranks: 4}).Describe())
}

func TestLaunchedTask(t *testing.T) {
	for variables, want := range map[string]Process{
		"SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4":                                               {2, 4},
		"OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2": {5, 8},
		"PMI_RANK=1 PMI_SIZE=2":                             {1, 2},
		"PMIX_RANK=0 SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4": {2, 4},
		"SLURM_PROCID=0 SLURM_NTASKS=16":                    {0, 1}, // a batch script
	} {
		got, err := LaunchedTask(environment(variables + " RANK=3 LOCAL_RANK=3 WORLD_SIZE=16"))
		assert.NoError(t, err, variables)
		assert.Equal(t, want, got, variables)
	}
	for _, variables := range []string{"PMI_RANK=x PMI_SIZE=2", "PMI_RANK=2 PMI_SIZE=2", "PMI_RANK=-1 PMI_SIZE=2", "PMI_RANK=0 PMI_SIZE=two"} {
		_, err := LaunchedTask(environment(variables))
		assert.ErrorContains(t, err, "name no task", variables)
	}
}
