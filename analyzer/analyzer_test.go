package analyzer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/version"
)

type outcome struct {
	status         int
	stdout, stderr string
}

// nccltune runs a whole command, as a user would.
func nccltune(args ...string) outcome {
	var stdout, stderr strings.Builder
	status := Main(args, strings.NewReader(""), &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

func succeed(t *testing.T, args ...string) outcome {
	t.Helper()
	o := nccltune(args...)
	require.Zero(t, o.status, o.stderr)
	return o
}

func tempFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestVersion(t *testing.T) {
	assert.Equal(t, "nccltune "+version.Number+"\n", succeed(t, "version").stdout)
	assert.JSONEq(t, `{"version": "`+version.Number+`"}`, succeed(t, "version", "--json").stdout)
}

func TestBadUsageExitsTwo(t *testing.T) {
	for _, args := range [][]string{{"nonsense"}, {"version", "--nonsense"}, {"version", tempFile(t, "f", "")}} {
		o := nccltune(args...)
		assert.Equal(t, 2, o.status, args)
		assert.Empty(t, o.stdout)
		assert.Contains(t, o.stderr, "nccltune: ")
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(parent *cobra.Command) {
		for _, cmd := range parent.Commands() {
			assert.Contains(t, cmd.Example, cmd.CommandPath())
			visit(cmd)
		}
	}
	visit(newRoot())
}
