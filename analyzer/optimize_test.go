package analyzer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/output/page/pagetest"
	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/rules"
)

const mebibyte = 1 << 20

// settingsAt lists the rule for a size and its fallbacks.
func settingsAt(t *testing.T, config string, bytes uint64) string {
	t.Helper()
	parsed, err := rules.Read("rules", strings.NewReader(config))
	require.NoError(t, err)
	require.Empty(t, parsed.Faults)
	var all []string
	for _, r := range parsed.Rules {
		if r.Bytes.Contains(bytes) {
			all = append(all, r.Setting.String())
		}
	}
	return strings.Join(all, " then ")
}

func TestOptimizeRealSweeps(t *testing.T) {
	type span struct {
		from, to uint64
		want     string
	}
	for name, spans := range map[string][]span{
		"t4x2-pcie":                   {{1, 2 * mebibyte, ""}, {8 * mebibyte, 512 * mebibyte, "tree/default"}, {1 << 30, 1 << 40, ""}},
		"h100x2-nvswitch":             {{1, 1 << 40, ""}},
		"rtx5090-shared-broadcast":    {{1, 1 << 40, ""}},
		"h100x4-nvswitch":             {{1, 128 * mebibyte, ""}, {256 * mebibyte, 1 << 30, "nvls/simple"}},
		"b300x8-nvlink-tables":        {{8 * mebibyte, 64 * mebibyte, "ring/default, 32 channels"}, {256 * mebibyte, 1 << 40, ""}},
		"l4x4-pcie":                   {{1, 32 << 10, ""}, {128 * mebibyte, 128 * mebibyte, "tree/ll128 then ring/ll"}},
		"rtx5000-multinode-nodefault": {{64 << 10, 128 << 10, "tree/simple then tree/simple"}, {mebibyte, 256 * mebibyte, "ring/simple then ring/simple"}},
	} {
		sweep := corpus.Path(t, "tuning", "sweeps", name)
		o := succeed(t, "optimize", "--dry-run", sweep)
		for _, s := range spans {
			for bytes := s.from; bytes <= s.to; bytes *= 2 {
				assert.Equal(t, s.want, settingsAt(t, o.stdout, bytes), "%s at %d", name, bytes)
			}
		}
		assert.Equal(t, strings.Contains(name, "nodefault"), strings.Contains(o.stderr, "no gain can be stated"), name)
		imported := tempFile(t, "p.csv", succeed(t, "import", sweep).stdout)
		assert.Equal(t, o.stdout, succeed(t, "optimize", "--dry_run", imported).stdout, "%s and its CSV", name)
		succeed(t, "check", tempFile(t, "rules", o.stdout))
	}
}

const threeMetrics = `collective,size_bytes,algorithm,protocol,channels,nodes,ranks,pipeOps,regBuff,cost_metric,bandwidth_gbps,latency_us
allreduce,2048,tree,ll,2,-1,-1,-1,-1,1,10,30
allreduce,2048,ring,ll,4,-1,-1,-1,-1,2,30,20
allreduce,2048,ring,simple,8,-1,-1,-1,-1,3,20,10
allreduce,2048,tree,simple,-1,2,16,-1,-1,3,20,10
`

func TestOptimizeFlags(t *testing.T) {
	input := tempFile(t, "p.csv", threeMetrics)
	for flags, want := range map[string]string{
		"":                             "1366,3072,tree,ll,2",
		"-m cost_metric":               "1366,3072,tree,ll,2",
		"-m bandwidth_gbps":            "1366,3072,ring,ll,4",
		"--metric latency_us":          "1366,3072,ring,simple,8",
		"--no-auto-ranges":             "1025,65536,tree,ll,2",
		"--size-ranges 0-4K,4097-8192": "0,4096,tree,ll,2",
		"--extend inf":                 "0,-1,tree,ll,2",
	} {
		lines := strings.Fields(succeed(t, append([]string{"optimize", input, "--dry-run", "--no-header"}, strings.Fields(flags)...)...).stdout)
		require.Len(t, lines, 2)
		assert.Contains(t, lines[0], "tree,simple,-1,2,16", "specific before wildcard")
		assert.Equal(t, "allreduce,"+want+",-1,-1,-1,-1", lines[1], flags)
	}
}

func TestOutputsSpareTheMeasurements(t *testing.T) {
	input := tempFile(t, "p.csv", threeMetrics)
	for _, args := range [][]string{{"optimize", "--dry-run", "--html"}, {"optimize", "-o"}, {"import", "-o"}} {
		assert.Equal(t, 2, nccltune(append(args, input, input)...).status, args)
	}
	assert.Equal(t, threeMetrics, textOf(t, input))
}

func TestOptimizeSparesWhatAFolderHeld(t *testing.T) {
	sweep := filepath.Join(t.TempDir(), "sweep")
	require.NoError(t, os.CopyFS(sweep, os.DirFS(filepath.Join(corpus.Checkout(t), "examples", "sweep"))))
	log, config := filepath.Join(sweep, "tree-1.log"), filepath.Join(t.TempDir(), "rules.conf")
	before := textOf(t, log)
	for _, flags := range [][]string{{"-o", config, "--html", log}, {"--dry-run", "--html", log}, {"-o", log}, {"-o", config, "--html", config}} {
		o := nccltune(append([]string{"optimize", sweep}, flags...)...)
		assert.Equal(t, 2, o.status, flags)
		assert.Contains(t, o.stderr, "name another output", flags)
	}
	assert.Equal(t, before, textOf(t, log))
	assert.NoFileExists(t, config)
}

func TestOptimizeRewritesWhatWasMeasuredAgain(t *testing.T) {
	gains, nothing := corpus.Path(t, "tuning", "sweeps", "t4x2-pcie"), corpus.Path(t, "tuning", "sweeps", "h100x2-nvswitch")
	for _, name := range []string{"rules.conf", "rules.toml"} {
		path := filepath.Join(t.TempDir(), name)
		content := func() string {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			return string(text)
		}
		succeed(t, "optimize", gains, "-o", path)
		first := content()
		assert.Contains(t, first, `nccl_version = "2.25.1"`)
		assert.Equal(t, name == "rules.conf", strings.Contains(first, rules.DefaultsNote))
		succeed(t, "optimize", gains, "-o", path)
		assert.Equal(t, first, content())

		require.NoError(t, os.WriteFile(path, []byte(first+"# my note\n"), 0o600))
		o := succeed(t, "optimize", nothing, "-o", path)
		assert.Contains(t, o.stdout, "Nothing to gain")
		assert.Contains(t, content(), "# my note\n")
		assert.Equal(t, "tree/default", settingsAt(t, content(), 128*mebibyte))
		assert.Empty(t, settingsAt(t, content(), 256*mebibyte))
	}
}

func TestOptimizePage(t *testing.T) {
	imported := succeed(t, "import", corpus.Path(t, "tuning", "sweeps", "l4x4-pcie")).stdout
	path := filepath.Join(t.TempDir(), "rules.html")
	succeed(t, "optimize", tempFile(t, "p.csv", strings.ReplaceAll(imported, "NVIDIA L4", "<b>L4</b>")), "--dry-run", "--html", path)
	view := pagetest.Open(t, path)
	assert.Equal(t, 2, view.Drawings)
	for _, want := range []string{"<b>L4</b>", "rule: tree/ll128", "fallback", "it is no faster than the default at any size"} {
		assert.Contains(t, view.Text, want)
	}
}
