package analyzer

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
)

func TestExamples(t *testing.T) {
	example := func(name string) string { return filepath.Join(corpus.Checkout(t), "examples", name) }
	// These digests, which job scripts store, also hold the two formats still.
	assert.Equal(t, "4 rules, 0 errors, 0 warnings\ndigest 4c2a7e2389ab22a8\n", succeed(t, "check", example("rules.conf")).stdout)
	assert.Equal(t, "2 rules, 0 errors, 0 warnings\ndigest 554ec7d6c0298a23\n", succeed(t, "check", example("rules.toml")).stdout)
	assert.Equal(t, "nvls/simple then tree/ll", settingsAt(t, succeed(t, "optimize", "--dry-run", example("sweep")).stdout, 4096))

	entries, err := os.ReadDir(example(""))
	require.NoError(t, err)
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
	}
	// The README's `make demo` runs demo.sh and simulated.toml; the tests of tune and msccl run the next two,
	// and the script rules_variables the last. TestKubernetesExamples has the manifests.
	assert.Equal(t, []string{"alltoallv.csv", "demo.sh", "kubernetes", "rules.conf", "rules.toml", "simulated.toml", "sweep", "tune-rerun.sh", "variables.toml"}, names, "a new example needs a test")
}

func TestLinksInTheManualResolve(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(corpus.Checkout(t), "docs", "*.md"))
	require.NoError(t, err)
	readme := filepath.Join(corpus.Checkout(t), "README.md")
	for _, page := range append(pages, readme) {
		for _, link := range regexp.MustCompile(`\]\(([^)#:]+)[)#]`).FindAllStringSubmatch(textOf(t, page), -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(page), link[1]))
			assert.NoError(t, err, page)
		}
		if page != readme {
			assert.Contains(t, textOf(t, readme), "(docs/"+filepath.Base(page)+")")
		}
	}
}
