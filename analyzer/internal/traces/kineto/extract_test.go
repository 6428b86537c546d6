package kineto

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/input"
)

func extractText(t *testing.T, trace *Trace) string {
	t.Helper()
	var packed bytes.Buffer
	require.NoError(t, WriteExtract(&packed, trace))
	in, err := input.Decompress(&packed)
	require.NoError(t, err)
	text, err := io.ReadAll(in)
	require.NoError(t, err)
	return string(text)
}

// The fixture was written by the first release, and is never to be made again.
func TestExtractOfVersion1StillOpens(t *testing.T) {
	text, err := os.ReadFile("testdata/version1.extract.json")
	require.NoError(t, err)
	want := read(t, sample)
	want.Activity = nil // which that release did not keep
	assert.Equal(t, want, read(t, string(text)))
}

func TestBadExtracts(t *testing.T) {
	text := extractText(t, read(t, sample))
	for bad, want := range map[string]string{
		`{"nccltune_extract": 2, "kernels": "of another form"}`:      "version 2, and this release reads up to 1; use a newer nccltune",
		`{"base_ns": 0, "nccltune_extract": 1}`:                      "its version must come first",
		text[:len(text)/2]:                                           "damaged",
		strings.Replace(text, `"call":[0,`, `"call":[9,`, 1):         "kernel 0 is out of range",
		strings.Replace(text, `"busy_ns":[`, `"busy_ns":[1,`, 1):     "missing or out of range",
		strings.Replace(text, `"calls":[`, `"calls":[null,`, 1):      "missing or out of range",
		strings.Replace(text, `"work":"`, `"work":"AAIE`, 1):         "missing or out of range",
		strings.Replace(text, `"late launch"`, `"nap"`, 1):           "missing or out of range",
		strings.Replace(text, `"rank":3`, `"rank":4000000000000`, 1): "missing or out of range",
	} {
		_, err := NewReader().Read("x", strings.NewReader(bad))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzExtractReadsBackTheSame(f *testing.F) {
	fixture, err := os.ReadFile("testdata/version1.extract.json")
	require.NoError(f, err)
	f.Add(string(fixture))
	f.Add(sample)
	f.Add(strings.Replace(sample, `"pid": 1, "tid": 9`, `"pid": 2, "tid": 9`, 2))
	f.Add(sample[:len(sample)/2])
	reader := NewReader()
	f.Fuzz(func(t *testing.T, text string) {
		trace, err := reader.Read("t.json", strings.NewReader(text))
		if err != nil {
			return
		}
		first := extractText(t, trace)
		again, err := reader.Read("elsewhere", strings.NewReader(first))
		require.NoError(t, err)
		require.Equal(t, trace.Kernels, again.Kernels)
		require.Len(t, again.Others, len(trace.Others))
		require.Equal(t, first, extractText(t, again))
	})
}
