package librarytest

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/nccl"
)

func TestLaunchersAreThoseOfTheC(t *testing.T) {
	source, err := os.ReadFile(filepath.Join(corpus.Checkout(t), "csrc", "launcher.h"))
	require.NoError(t, err)
	var inC, inGo []string
	list := regexp.MustCompile(`(?s)launcher_rank\(void\) \{.*?\};`).Find(source)
	for _, name := range regexp.MustCompile(`"(\w+)"`).FindAllSubmatch(list, -1) {
		inC = append(inC, string(name[1]))
	}
	for _, launcher := range nccl.Launchers {
		inGo = append(inGo, launcher.Rank)
	}
	assert.Equal(t, inGo, inC)
}

// Each round spoils the variable that won the one before, in one of the ways that both must pass over.
func TestRecordedRankIsThatOfLaunchedProcess(t *testing.T) {
	variables := map[string]string{"LOCAL_RANK": "0"}
	for i, launcher := range nccl.Launchers {
		variables[launcher.Rank] = fmt.Sprint(10 + i)
	}
	for i, launcher := range nccl.Launchers {
		dir := t.TempDir()
		env := []string{"NCCL_TUNER_LOG_DIR=" + dir}
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			env = append(env, name+"="+variables[name])
		}
		h := start(t, 5, "", env...)
		allReduce(t, open(t, h, 1, 8), h100())
		require.NoError(t, h.Close())
		calls, _ := onlyCalls(t, dir)
		process, found := nccl.LaunchedProcess(func(name string) string { return variables[name] })
		require.True(t, found)
		assert.Equal(t, process.Rank, calls[0].Rank, env)

		if launcher.Needs != "" {
			variables[launcher.Needs] = ""
		} else {
			variables[launcher.Rank] = []string{"", "-1", "1x", "1234567890", "+1"}[i%5]
		}
	}
}
