package files

import (
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGzipRoundTripAndFailedRewrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "data")
	require.NoError(t, Write(path, func(w io.Writer) error {
		z := gzip.NewWriter(w)
		_, _ = z.Write([]byte("kept"))
		return z.Close()
	}))
	err := Write(path, func(w io.Writer) error {
		_, _ = w.Write([]byte("half"))
		return errors.New("broke")
	})
	require.ErrorContains(t, err, "data: broke")

	r, err := Open(path)
	require.NoError(t, err)
	defer r.Close()
	got, err := io.ReadAll(r)
	require.NoError(t, err)
	assert.Equal(t, "kept", string(got))
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestMissingFile(t *testing.T) {
	_, err := Open("absent.csv")
	assert.EqualError(t, err, "absent.csv: no such file or directory; check the path")
}
