package output

import (
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func content(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestFailedRewriteLeavesTheOldFile(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, NewWriter().WriteText("new/data", "kept"))
	err := NewWriter().Write("new/data", func(w io.Writer) error {
		_, _ = w.Write([]byte("half"))
		return errors.New("broke")
	})
	require.EqualError(t, err, "new/data: broke")
	assert.Equal(t, "kept", content(t, "new/data"))
	entries, err := os.ReadDir("new")
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestFilesWrittenTogetherAreAllOldOrAllNew(t *testing.T) {
	t.Chdir(t.TempDir())
	file := func(path, text string, failure error) File {
		return File{path, func(w io.Writer) error {
			_, err := io.WriteString(w, text)
			return errors.Join(err, failure)
		}}
	}
	require.NoError(t, NewWriter().WriteTogether([]File{file("a", "old", nil), file("b", "old", nil)}))
	err := NewWriter().WriteTogether([]File{file("a", "new", nil), file("c", "new", nil), file("b", "n", errors.New("full"))})
	require.EqualError(t, err, "b: full")
	assert.Equal(t, "old old", content(t, "a")+" "+content(t, "b"))
	entries, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Len(t, entries, 2)
}

func TestNoOutputReplacesAnInput(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, NewWriter().WriteText("sweep/tree.log", "measured"))
	require.NoError(t, os.Symlink("sweep", "link"))
	require.NoError(t, os.Link("sweep/tree.log", "hard.log"))
	for _, path := range []string{"sweep/tree.log", "./link/tree.log", "hard.log", "absent/../sweep/tree.log"} {
		assert.ErrorContains(t, NewWriter("sweep/tree.log").WriteText(path, "x"), "would replace an input", path)
	}
	assert.Equal(t, "measured", content(t, "sweep/tree.log"))
}

func TestNoOutputReplacesAnother(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Symlink(".", "here"))
	assert.ErrorContains(t, NewWriter().Reserve("new/a", "", "here/new/a"), "two outputs")
	assert.NoError(t, NewWriter().Reserve("/dev/null", "/dev/null"))

	w := NewWriter()
	require.NoError(t, w.Reserve("a"))
	require.NoError(t, w.WriteText("a", "first"))
	assert.ErrorContains(t, w.WriteText("a", "second"), "two outputs")
	assert.Equal(t, "first", content(t, "a"))
}

func TestOpenDescriptorIsAppendedTo(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("log", []byte("before\n"), 0o666))
	log, err := os.OpenFile("log", os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	defer log.Close()
	require.NoError(t, os.Symlink(fmt.Sprint("/dev/fd/", log.Fd()), "stdout"))

	require.NoError(t, NewWriter().WriteText("stdout", "output\n"))
	_, err = log.WriteString("after\n")
	require.NoError(t, err)
	assert.Equal(t, "before\noutput\nafter\n", content(t, "log"))
	assert.ErrorContains(t, NewWriter("log").WriteText("stdout", "x"), "would replace an input")
}
