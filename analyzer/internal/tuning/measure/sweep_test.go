package measure

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
)

const (
	tableLine = "1024 256 float sum -1 10.50 0.10 0.15 0\n"
	plainLog  = "#  Rank 0 on a device 0 GPU\n#  Rank 1 on a device 1 GPU\n#  Rank 2 on a device 2 GPU\n" +
		"#  Rank 3 on a device 3 GPU\n" + tableLine
)

func logged(variable, value string) string {
	return fmt.Sprintf("a:1:1 [0] NCCL INFO %s set by environment to %s\n", variable, value) + plainLog
}

// enterSweep makes the folder "sweep" in a new current one. An empty text stands for a log that shows no variables.
func enterSweep(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		path := filepath.Join("sweep", name)
		if text == "" {
			text = plainLog
		}
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
}

func settingsByRun(set *Set) map[string]string {
	all := map[string]string{}
	for _, s := range set.Samples {
		all[strings.TrimPrefix(s.Run, "sweep/")] = s.Setting.String()
	}
	return all
}

func TestAFolderWithNoManifest(t *testing.T) {
	enterSweep(t, map[string]string{
		"baseline_1.log": "", "baseline_2.log": "", "p2p_off.log": "", "baseline_big_buffer.log": "",
		"Tree/LL128/run1.out": "", "Tree/LL128/run1.err": "\n",
		"ring_ll.log":         logged("NCCL_ALGO", "Tree"),
		"simple.log":          "+ export NCCL_ALGO=Ring\n" + plainLog,
		"nvls.log":            logged("NCCL_TUNER_PLUGIN", "mine"),
		"listed/manifest.csv": "file,algorithm,protocol\ntree.log,pat,simple\n", "listed/tree.log": "",
		"summary.csv": "size,best\n1024,tree\n", "run.sh": "NCCL_ALGO=Tree\n" + tableLine,
	})
	set := &Set{}
	require.NoError(t, set.Read("sweep", Labels{}))
	assert.Equal(t, map[string]string{
		"baseline_1.log": "default", "baseline_2.log": "default", "Tree/LL128/run1.out": "tree/ll128",
		"ring_ll.log": "tree/default", "simple.log": "ring/simple", "nvls.log": "nvls/default", "listed/tree.log": "pat/simple",
	}, settingsByRun(set))
	warnings := fmt.Sprint(set.Warnings)
	assert.Contains(t, warnings, "ring_ll.log: the name says ring/ll, but the log shows tree/default")
	assert.Regexp(t, `skipped 2 runs named for no setting.*big_buffer.log, sweep/p2p_off.log`, warnings)
	assert.Regexp(t, `skipped 2 files with no benchmark output.*run1.err, sweep/summary.csv`, warnings)
	assert.Contains(t, set.Inferred(), "  tree/ll128, by the name: sweep/Tree/LL128/run1.out")
	assert.Contains(t, set.Inferred(), "  ring/simple, by the log and the name: sweep/simple.log")
}

func TestNamesThatTellNoSettingAreNotPooled(t *testing.T) {
	enterSweep(t, map[string]string{"old_1.log": "", "old_2.log": "", "new_1.log": "", "tree.log": ""})
	assert.ErrorContains(t, new(Set).Read("sweep", Labels{}), "the names sweep/new_1.log and sweep/old_1.log suggest different settings")

	set := &Set{}
	require.NoError(t, set.ReadAll([]string{"sweep/old_1.log", "sweep/old_2.log", "sweep/tree.log"}, Labels{}))
	assert.Empty(t, set.Warnings)
}

func TestARunSavedTwiceCountsOnce(t *testing.T) {
	enterSweep(t, map[string]string{"ring.log": "", "ring.csv": "collective,gpus,size,type,inplace,time,algbw,busbw\n" +
		"AllReduce,4,1024,float,0,10.501234,0.097512,0.146268\n"})
	set := &Set{}
	require.NoError(t, set.Read("sweep", Labels{}))
	assert.Len(t, set.Samples, 1)
	assert.Contains(t, fmt.Sprint(set.Warnings), "the same run as")
}

func TestRealSweepsReadAlikeWithoutTheirManifests(t *testing.T) {
	for _, name := range []string{"l4x4-pcie", "t4x2-pcie", "rtx5090-shared-broadcast"} {
		folder := corpus.Path(t, "tuning", "sweeps", name)
		var listed, inferred Set
		require.NoError(t, listed.Read(folder, Labels{}))
		require.NoError(t, inferred.ReadAll(slices.DeleteFunc(slices.Clone(listed.Files), func(path string) bool {
			return filepath.Base(path) == ManifestName
		}), Labels{}))
		assert.Equal(t, settingsByRun(&listed), settingsByRun(&inferred), name)
	}
}
