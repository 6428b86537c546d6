package measure

import (
	"fmt"
	"math"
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
	tableLine = "1024 256 float sum -1 105.0 0.10 0.15 0\n"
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

var slowLog = strings.Replace(plainLog, "105.0", "140.0", 1)

// readGlob names each file of the sweep, as a shell does.
func readGlob(t *testing.T) (*Set, error) {
	t.Helper()
	paths, err := filepath.Glob("sweep/*")
	require.NoError(t, err)
	set := &Set{}
	return set, set.ReadAll(paths, Labels{})
}

func TestNamedLogsWhoseTimesDifferAreNotPooled(t *testing.T) {
	for _, names := range []string{"new_1 new_2 old_1 old_2", "exp1_1 exp1_2 exp2_1 exp2_2", "1/run1 1/run2 2/run1 2/run2"} {
		name := strings.Fields(names)
		enterSweep(t, map[string]string{name[0]: "", name[1]: "", name[2]: slowLog, name[3]: slowLog})
		_, err := readGlob(t)
		assert.ErrorContains(t, err, "suggest different settings, and their times differ by 33%", names)
		assert.Error(t, new(Set).Read("sweep", Labels{}), names)

		enterSweep(t, map[string]string{name[0]: "", name[1]: "", name[2]: "", name[3]: ""})
		set, err := readGlob(t)
		assert.NoError(t, err, names)
		assert.Len(t, set.Samples, 4, names)
	}
}

func TestLogsNamedForTheirHostsMayDiffer(t *testing.T) {
	files := map[string]string{}
	for host, log := range map[string]string{"gpu1": plainLog, "gpu2": slowLog} {
		files[host+"_1.log"] = strings.ReplaceAll(log, " on a ", " on "+host+" ")
		files[host+"_2.log"] = files[host+"_1.log"]
	}
	enterSweep(t, files)
	set, err := readGlob(t)
	require.NoError(t, err)
	assert.Empty(t, set.Warnings)
}

func TestRepeatsAreKeptHoweverTheirTimesDiffer(t *testing.T) {
	enterSweep(t, map[string]string{"run1.log": "", "run2.log": slowLog})
	set, err := readGlob(t)
	require.NoError(t, err)
	assert.Len(t, set.Samples, 2)
	assert.Contains(t, fmt.Sprint(set.Warnings), "since nothing tells their settings, but their times differ by 33%")
}

func TestSpikesAndShortTimesMakeNoGap(t *testing.T) {
	single := func(times ...float64) band {
		b := band{runs: 1, spans: map[point]span{}}
		for i, time := range times {
			b.spans[point{bytes: uint64(i)}] = span{math.Log(time), math.Log(time)}
		}
		return b
	}
	flat := single(200, 200, 200, 200)
	assert.Zero(t, single(200, 600, 600, 200).gapTo(flat))
	assert.Zero(t, single(400, 100, 400, 100).gapTo(flat))
	assert.Zero(t, single(17, 17, 17).gapTo(single(12, 12, 12)))
	assert.InDelta(t, 2, single(200, 100, 80, 60).gapTo(flat), 1e-9)
}

func TestAManifestSpeaksForLogsThatAreNamedBeforeIt(t *testing.T) {
	enterSweep(t, map[string]string{
		"a.log": "", "b.log": slowLog, "ring.log": "",
		"manifest.csv": "file,algorithm,protocol\na.log,tree,ll\nb.log,default,default\n",
	})
	set, err := readGlob(t)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"a.log": "tree/ll", "b.log": "default", "ring.log": "ring/default"}, settingsByRun(set))
	assert.Empty(t, set.Warnings)
}

func FuzzManifest(f *testing.F) {
	f.Add("file,collective,algorithm,protocol,channels,nodes,ranks\na.log,allreduce,tree,ll,4,1,4\n")
	folder := f.TempDir()
	require.NoError(f, os.WriteFile(filepath.Join(folder, "a.log"), []byte(plainLog), 0o600))
	f.Fuzz(func(t *testing.T, text string) {
		if strings.ContainsAny(text, `/\`) {
			return // it could name any file
		}
		set := &Set{}
		if set.readManifest(filepath.Join(folder, ManifestName), strings.NewReader(text), Labels{}) == nil {
			assert.LessOrEqual(t, len(set.Samples), 1, "a log is read once, however often it is listed")
		}
	})
}

func TestARunSavedTwiceCountsOnce(t *testing.T) {
	enterSweep(t, map[string]string{"ring.log": "", "ring.csv": "collective,gpus,size,type,inplace,time,algbw,busbw\n" +
		"AllReduce,4,1024,float,0,10.501234,0.097512,0.146268\n"})
	set := &Set{}
	require.NoError(t, set.Read("sweep", Labels{}))
	assert.Len(t, set.Samples, 1)
	assert.Contains(t, fmt.Sprint(set.Warnings), "the same run as")

	set, err := readGlob(t)
	require.NoError(t, err)
	assert.Len(t, set.Samples, 1)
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
