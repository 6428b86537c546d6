package analyzer

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/msccl/view"
	"github.com/nccltune/nccltune/analyzer/internal/output/page/pagetest"
	"github.com/nccltune/nccltune/internal/corpus"
)

func generateXML(t *testing.T, args ...string) string {
	t.Helper()
	return succeed(t, append([]string{"msccl", "generate"}, args...)...).stdout
}

func TestMSCCLGenerateThenVerify(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ring.xml")
	o := succeed(t, "msccl", "generate", "--collective", "allreduce", "--algorithm", "ring", "--nodes", "1", "--gpus_per_node", "8", "-o", path)
	assert.Empty(t, o.stdout)
	assert.Contains(t, o.stderr, "verified")
	assert.Equal(t, path+": correct: allreduce on 8 GPUs, Simple, in place and out of place: the result is right, with no race or deadlock\n",
		succeed(t, "msccl", "verify", path).stdout)
	assert.Contains(t, succeed(t, "msccl", "verify", path, "--runtime", "azure").stdout, "azure would use the file")

	var described view.Generated
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "msccl", "generate", "--collective", "allreduce", "-o", path, "--json").stdout), &described))
	assert.Equal(t, []int{1, 8}, []int{described.Channels, described.Chunks})

	o = nccltune("msccl", "verify", path, "--runtime", "RCCL")
	assert.Equal(t, 1, o.status)
	assert.Regexp(t, `(?s): correct: .*rccl would not use the file\n.*ring.xml:5: fails \(fused-ops\)`, o.stdout)
}

func TestMSCCLGenerateOptions(t *testing.T) {
	assert.Contains(t, generateXML(t, "--collective", "Reduce_Scatter", "--gpus-per-node", "3", "--instances", "2", "--protocol", "ll128",
		"--min-bytes", "4K", "--max-bytes", "4MiB", "--runtime", "msccl", "--placement", "out-of-place"),
		`proto="LL128" nchannels="2" nchunksperloop="6" ngpus="3" coll="reduce_scatter" inplace="0" outofplace="1" minBytes="4096" maxBytes="4194305">`)
	assert.Contains(t, generateXML(t, "--collective", "allgather", "--min-bytes", "2G", "--max-bytes", "0"), `minBytes="2147483648" maxBytes="0">`)

	path := tempFile(t, "b.xml", generateXML(t, "--collective", "broadcast", "--algorithm", "tree", "--root", "5"))
	assert.Contains(t, succeed(t, "msccl", "verify", path).stdout, "broadcast with root 5")
	assert.Equal(t, 1, nccltune("msccl", "verify", path, "--root", "0").status)
}

func TestMSCCLExampleMatrix(t *testing.T) {
	matrix := filepath.Join(corpus.Checkout(t), "examples", "alltoallv.csv")
	path := tempFile(t, "v.xml", generateXML(t, "--collective", "alltoallv", "--algorithm", "two-step", "--nodes", "2", "--matrix", matrix, "--instances", "2"))
	assert.Contains(t, succeed(t, "msccl", "verify", path).stdout, "the result is not checked")
	assert.Contains(t, succeed(t, "msccl", "verify", path, "--matrix", matrix).stdout, "the result is right")
	assert.Equal(t, 1, nccltune("msccl", "verify", path, "--matrix", tempFile(t, "even.csv", strings.Repeat("5,5,5,5\n", 4))).status)
}

func TestMSCCLVerifyRealFiles(t *testing.T) {
	o := nccltune("msccl", "verify", corpus.Path(t, "msccl", "tools-allgather-doubling-16.xml"))
	assert.Equal(t, 1, o.status)
	assert.Regexp(t, `fifo-deadlock: in calls above 8 MiB.*\n +gpu \d+ tb \d step \d waits for room`, o.stdout)
	succeed(t, "msccl", "verify", corpus.Path(t, "msccl", "azure-allreduce-ring-8.xml.gz"))
	succeed(t, "msccl", "verify", corpus.Path(t, "msccl", "seed-alltoall-twostep-8.xml"), "--collective", "alltoall")

	o = nccltune("msccl", "verify", corpus.Path(t, "msccl", "seed-example-2.xml"), "--json", "--runtime", "msccl")
	var got view.VerdictJSON
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &got))
	assert.Equal(t, []string{"wrong", "result", "maxBytes0"}, []string{got.Verdict, string(got.Class), got.Runtime.Obstacles[0].Code})
	assert.Equal(t, 8, got.Faults[0].At[0].Line)
}

func TestMSCCLUnusableInput(t *testing.T) {
	good, output := tempFile(t, "good.xml", generateXML(t, "--collective", "allgather")), tempFile(t, "kept.xml", "kept")
	for want, args := range map[string][]string{
		"cut.xml:2: the file ends":  {"verify", tempFile(t, "cut.xml", "<!-- -->\n<algo name=")},
		"check the path":            {"show", "absent.xml"},
		"is a directory":            {"verify", t.TempDir()},
		"use one of msccl, azure":   {"verify", good, "--runtime", "nccl"},
		"allgather has no root":     {"verify", good, "--root", "0"},
		"would replace an input":    {"show", good, "-o", good},
		"give ranks from 0 to 7":    {"show", good, "--gpus", "8"},
		"--json needs -o":           {"generate", "--collective", "allgather", "--json"},
		"--collective is required":  {"generate"},
		"limit is 32 channels":      {"generate", "--collective", "allgather", "--instances", "40", "-o", output},
		"m.csv:2: cell 2":           {"generate", "--collective", "alltoallv", "--matrix", tempFile(t, "m.csv", "5,5\n5,x\n")},
		"not one of verify, genera": {"prove"},
	} {
		o := nccltune(append([]string{"msccl"}, args...)...)
		assert.Equal(t, 2, o.status, want)
		assert.Contains(t, o.stderr, want)
		assert.Empty(t, o.stdout)
	}
	kept, err := os.ReadFile(output)
	require.NoError(t, err)
	assert.Equal(t, "kept", string(kept))
}

func TestMSCCLShow(t *testing.T) {
	text := generateXML(t, "--collective", "allgather", "--algorithm", "recursive-doubling", "--gpus-per-node", "4")
	path := tempFile(t, "<b>hang.xml", strings.Replace(text, `hasdep="1"`, `hasdep="0"`, 1))
	t.Chdir(t.TempDir())
	o := succeed(t, "msccl", "show", path)
	assert.Equal(t, "<b>hang.html\n", o.stdout)
	assert.Contains(t, o.stderr, "is wrong")
	assert.Regexp(t, `(?s)"page": "part.html",.*"verdict": "wrong"`, succeed(t, "msccl", "show", path, "--gpus", "0-1", "-o", "part.html", "--json").stdout)

	page, err := filepath.Abs("<b>hang.html")
	require.NoError(t, err)
	view := pagetest.Open(t, page)
	assert.Equal(t, 2, view.Drawings, "the schedule and the links")
	for _, want := range []string{"<b>hang.xml", "Wrong", "waits forever for tb 0 step 0", "Critical path", "= data from gpu", "Chunks per link", "rccl"} {
		assert.Contains(t, view.Text, want)
	}
	html, err := os.ReadFile(page)
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(html), `stuck fault" data-series`), "the step that waits forever is marked")
}
