package input

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGzipIsReadByContentAndCountedCompressed(t *testing.T) {
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	_, _ = z.Write([]byte("kept"))
	require.NoError(t, z.Close())
	size, counted := int64(packed.Len()), int64(0)

	r, err := Opener{Stdin: &packed, Progress: func(n int64) { counted += n }}.Open(Stdin)
	require.NoError(t, err)
	got, err := io.ReadAll(r)
	require.NoError(t, err)
	assert.Equal(t, "kept", string(got))
	assert.Equal(t, size, counted)
}

func TestMissingFile(t *testing.T) {
	_, err := Open("absent.csv")
	assert.EqualError(t, err, "absent.csv: no such file or directory; check the path")
}

func TestWalkFollowsLinksOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"job/a", "job/.hidden/b", "elsewhere/c"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		require.NoError(t, os.WriteFile(path, nil, 0o666))
	}
	links := map[string]string{"job/node1": "../elsewhere", "elsewhere/loop": "../job", "job/same": "a", "job/broken": "gone"}
	for link, target := range links {
		require.NoError(t, os.Symlink(target, link))
	}
	var w Walker
	files, err := w.Files("job")
	require.NoError(t, err)
	var paths []string
	for _, f := range files {
		paths = append(paths, f.Path)
	}
	assert.Equal(t, []string{"job/a", "job/node1/c"}, paths)
	require.Len(t, w.Problems, 1)
	assert.Equal(t, "job/broken", w.Problems[0].File)

	again, err := w.Files("elsewhere/c")
	require.NoError(t, err)
	assert.Empty(t, again)
}
