package analyzer

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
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
	// The README's `make demo` runs demo.sh and simulated.toml, and the tests of tune run tune-rerun.sh.
	// TestKubernetesExamples has the manifests, the tests of msccl the matrix, and TestManual the rest.
	assert.Equal(t, []string{
		"alltoallv.csv", "demo.sh", "hang.err", "kubernetes", "rules.conf", "rules.toml", "simulated.toml",
		"stand-in", "sweep", "traces", "tune-rerun.sh", "variables.toml",
	}, names, "a new example needs a test")
}

func TestLinksInTheManualResolve(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(corpus.Checkout(t), "docs", "*.md"))
	require.NoError(t, err)
	readme := filepath.Join(corpus.Checkout(t), "README.md")
	for _, page := range append(pages, readme) {
		for _, link := range regexp.MustCompile(`\]\(([^):]+)\)`).FindAllStringSubmatch(textOf(t, page), -1) {
			name, anchor, hasAnchor := strings.Cut(link[1], "#")
			target := page
			if name != "" {
				target = filepath.Join(filepath.Dir(page), name)
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, page) && hasAnchor {
				assert.Contains(t, anchorsOf(textOf(t, target)), anchor, "%s links to %s", page, link[1])
			}
		}
		if page != readme {
			assert.Contains(t, textOf(t, readme), "(docs/"+filepath.Base(page)+")")
		}
	}
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(text string) (anchors []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}
