package analyzer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

// Unlike a golden file, these expectations are never rewritten: a release has promised them.
func TestReleasedFilesOpenAndKeepTheirJSON(t *testing.T) {
	const released = "testdata/released"
	commands, err := txtar.ParseFile(released + "/fields.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, commands.Files)
	t.Setenv("PATH", hosttest.Path(t, "")+string(os.PathListSeparator)+os.Getenv("PATH"))

	for _, command := range commands.Files {
		t.Run(command.Name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, os.DirFS(released)))
			t.Chdir(dir)
			args := strings.Fields(command.Name)
			if i := slices.Index(args, "--dir"); i >= 0 {
				unpackJournal(t, args[i+1])
			}

			var result any
			require.NoError(t, json.Unmarshal([]byte(succeed(t, append(args, "--json")...).stdout), &result))
			fields := jsonFields("", result)
			for _, want := range strings.Split(strings.TrimSpace(string(command.Data)), "\n") {
				assert.True(t, slices.Contains(fields, want), "the JSON no longer has %q", want)
			}
		})
	}
}

// unpackJournal makes the folder of a tuning from FOLDER.jsonl.gz.
func unpackJournal(t *testing.T, folder string) {
	t.Helper()
	file, err := input.Open(folder + ".jsonl.gz")
	require.NoError(t, err)
	text, err := io.ReadAll(file)
	require.NoError(t, errors.Join(err, file.Close()))
	require.NoError(t, os.Mkdir(folder, 0o700))
	require.NoError(t, os.WriteFile(runner.JournalPath(folder), text, 0o600))
}

// jsonFields has "PATH TYPE" and "PATH = VALUE" for each value.
func jsonFields(path string, value any) (fields []string) {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			fields = append(fields, jsonFields(path+"."+name, member)...)
		}
	case []any:
		for _, element := range value {
			fields = append(fields, jsonFields(path+"[]", element)...)
		}
	default:
		fields = []string{fmt.Sprintf("%s %T", path, value), fmt.Sprintf("%s = %v", path, value)}
	}
	return fields
}
