package analyzer

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
)

func TestACommandsFilesAppearTogetherOrNotAtAll(t *testing.T) {
	const full = "/dev/full"
	if _, err := os.Stat(full); err != nil {
		corpus.Missing(t, "no "+full)
	}
	const log = "../examples/sweep/tree-1.log"
	traces := smallJob.Simulate().Dir(t)
	out := t.TempDir()
	page := filepath.Join(out, "page.html")
	for _, args := range [][]string{
		{"report", traces, "--output_csvs_dir", out, "--perfetto", filepath.Join(out, "p.json"), "--output_xlsx_path", full},
		{"report", traces, "--output_xlsx_path", filepath.Join(out, "r.xlsx"), "--perfetto", full},
		{"workload", traces, "--xlsx", full},
		{"compare", log, log, "--xlsx", full},
	} {
		require.NoError(t, os.WriteFile(page, []byte("old"), 0o600))
		o := nccltune(append(args, "--html", page)...)
		assert.Equal(t, 2, o.status, args)
		assert.Contains(t, o.stderr, full+": no space left", args)
		assert.NotContains(t, o.stderr, "wrote", args)
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		assert.Equal(t, "old", string(text), args)
		left, err := os.ReadDir(out)
		require.NoError(t, err)
		assert.Len(t, left, 1, args)
	}
}
