//go:build realnccl

package realnccl

// Every console block of the README and the manual is run here, and must print what it shows. The blocks
// of a page run in order in one folder, set up as by `make stand-in`. In a block, a line of "..." stands
// for any lines, and "..." inside a line for any text.

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

// publishedInputs has, for each page, the corpus's file or folder behind each name in its commands.
var publishedInputs = map[string]map[string]string{
	"diagnose.md":     {"job.log": "health/init/nvlink_wrong_topo_file_a100x2.log"},
	"measurements.md": {"sweep": "tuning/sweeps/t4x2-pcie"},
	"migrating.md":    {"nccl_tuner.conf": "tuning/configs/nvidia_example.conf"},
	"report.md":       {"traces": "traces/v100-dlrm-8rank"},
	"compare.md":      {"nsys-before": "published/nsys-2gpu-before", "nsys-after": "published/nsys-2gpu-after"},
	"ranks.md":        {"dumps": "ranks/fr_gloo_op/pickle", "trace": "ranks/cpu_recompile"},
}

// pagesWithNoTask are about the code, and not about using it.
var pagesWithNoTask = []string{"architecture.md", "benchmarks.md"}

var consoleBlock = regexp.MustCompile("(?ms)^```console\n(.*?)^```$")

func TestManual(t *testing.T) {
	r := newest(t)
	pages, err := filepath.Glob(filepath.Join(corpus.Checkout(t), "docs", "*.md"))
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, path := range append(pages, filepath.Join(corpus.Checkout(t), "README.md")) {
		page := filepath.Base(path)
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			opening, _, _ := strings.Cut(string(text), "\n## ")
			if page != "README.md" && !slices.Contains(pagesWithNoTask, page) {
				assert.True(t, consoleBlock.MatchString(opening), "a page begins with a command and its output")
			}

			folder, machine := setUpPage(t, page)
			for _, block := range consoleBlock.FindAllStringSubmatch(string(text), -1) {
				shown := block[1]
				printed := r.run(t, machine, []string{"bash", "-c", scriptOf(folder, shown)}).stdout
				assert.True(t, matchesExcerpt(printed, shown), "the page shows\n%s\nbut this is printed\n%s", shown, printed)
			}
		})
	}
}

// setUpPage makes the folder and the machine that a page's text describes.
func setUpPage(t *testing.T, page string) (folder string, s setup) {
	t.Helper()
	folder = t.TempDir()
	examples := filepath.Join(corpus.Checkout(t), "examples")
	copyInput(t, examples, filepath.Join(folder, "examples"))
	for name, source := range publishedInputs[page] {
		copyInput(t, corpus.Path(t, source), filepath.Join(folder, name))
	}

	machine := "two-gpus.toml"
	switch page {
	case "diagnose.md":
		machine = "slow-node.toml"
	case "measurements.md":
		require.NoError(t, os.Remove(filepath.Join(folder, "sweep", "manifest.csv")))
	case "recipes.md":
		s = vendorInNetworkPlugin(t)
	}
	text, err := os.ReadFile(filepath.Join(examples, "stand-in", machine))
	require.NoError(t, err)
	s.machine = string(text)
	return folder, s.with("PATH=" + hosttest.Path(t, "") + ":" + os.Getenv("PATH"))
}

func copyInput(t *testing.T, from, to string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "sh", "-c", `cp -RL "$0" "$1" && chmod -R u+w "$1"`, from, to).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// scriptOf prints and runs each command of a block. A finding's status, 1, is no failure.
func scriptOf(folder, block string) string {
	script := []string{"exec 2>&1", shellquote.Join("cd", folder)}
	for line := range strings.SplitSeq(block, "\n") {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			script = append(script, shellquote.Join("printf", `%s\n`, line), command, "(($? < 2)) || exit 2")
		}
	}
	return strings.Join(script, "\n")
}

func matchesExcerpt(printed, shown string) bool {
	var pattern strings.Builder
	for line := range strings.Lines(shown) {
		if line == "...\n" {
			pattern.WriteString(`(.*\n)*`)
		} else {
			pattern.WriteString(strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*"))
		}
	}
	return regexp.MustCompile(`\A` + pattern.String() + `\z`).MatchString(printed)
}

func TestManualsExcerptsAreHeldToEveryLineThatTheyShow(t *testing.T) {
	const printed = "$ x\none 1.5\ntwo\nthree\n"
	for shown, matches := range map[string]bool{
		printed:                       true,
		"$ x\n...\nthree\n":           true,
		"$ x\none ...\n...\n":         true,
		"$ x\none 1.6\n...\n":         false,
		"$ x\none 1.5\nthree\n":       false,
		"$ x\none ...\nthree\n":       false,
		"$ x\n...\nthree\ntwo\n...\n": false,
	} {
		assert.Equal(t, matches, matchesExcerpt(printed, shown), shown)
	}
}
