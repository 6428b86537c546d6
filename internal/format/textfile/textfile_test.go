package textfile

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func asUTF16(order binary.AppendByteOrder, s string) (b []byte) {
	for _, u := range utf16.Encode([]rune(s)) {
		b = order.AppendUint16(b, u)
	}
	return b
}

func TestLinesHoweverSaved(t *testing.T) {
	for name, data := range map[string][]byte{
		"plain":      []byte("ab\n\n😀\n"),
		"mark, CRLF": []byte("\ufeffab\r\n\r\n😀"),
		"CR":         []byte("ab\r\r😀\r"),
		"CR CR LF":   []byte("ab\r\r\n\r\r\n😀\r\r\n"),
		"UTF-16 LE":  asUTF16(binary.LittleEndian, "\ufeffab\r\n\r\n😀"),
		"UTF-16 BE":  asUTF16(binary.BigEndian, "\ufeffab\n\n😀"),
	} {
		lines := NewLines("f", iotest.OneByteReader(bytes.NewReader(data)), 100)
		var got []string
		for lines.Scan() {
			got = append(got, lines.Text())
		}
		require.NoError(t, lines.Err(), name)
		assert.Equal(t, []string{"ab", "", "😀"}, got, name)
	}
}

func TestLongLineIsRefused(t *testing.T) {
	lines := NewLines("f", strings.NewReader("a\n"+strings.Repeat("x", 2048)), 1024)
	require.True(t, lines.Scan())
	require.False(t, lines.Scan())
	assert.ErrorContains(t, lines.Err(), "f:2: the line is longer than the limit of 1 KiB")
}

func FuzzDecode(f *testing.F) {
	f.Add("a,b\n😀")
	f.Fuzz(func(t *testing.T, s string) {
		_, _ = io.ReadAll(Decode(strings.NewReader("\xff\xfe" + s)))
		if utf8.ValidString(s) {
			got, err := io.ReadAll(Decode(bytes.NewReader(asUTF16(binary.LittleEndian, "\ufeff"+s))))
			require.NoError(t, err)
			assert.Equal(t, s, string(got))
		}
	})
}

func TestContainsFold(t *testing.T) {
	for text, want := range map[string]bool{"busbw": true, "n,peak_BusBW": true, "bbusBw,n": true, "busb": false, "bus bw": false, "": false} {
		assert.Equal(t, want, ContainsFold([]byte(text), "busbw"), text)
	}
}
