package jsonscan

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDocumentMendsOnlyBareWords(t *testing.T) {
	var d Document
	v, err := d.Parse([]byte(` {"a": NaN, "b": [-Infinity, 2]} `))
	require.NoError(t, err)
	assert.JSONEq(t, `{"a": null, "b": [null, 2]}`, string(v))
	assert.Equal(t, "[null,2]", string(d.Get("b")))

	for _, text := range []string{``, `{"a": 1,}`, `{"a": 1} x`, `{"a": "cut`, `NaN`, "[]\x00"} {
		_, err := d.Parse([]byte(text))
		assert.Error(t, err, text)
		assert.Zero(t, d.Len())
	}
	_, err = d.Parse([]byte(strings.Repeat("[", MaxDepth+1)))
	assert.ErrorIs(t, err, ErrTooDeep)
}

func FuzzDocument(f *testing.F) {
	for _, seed := range []string{`{"a": [1, -0.5e+3, true, null], "é": "\u00e9\\"}`, `[NaN]`, `{"a":}`, `"x`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		v, err := new(Document).Parse(text)
		if err == nil {
			require.True(t, json.Valid(v))
		} else if !errors.Is(err, ErrTooDeep) {
			require.False(t, json.Valid(text) && utf8.Valid(text))
		}
	})
}
