// Package textfile reads text however it was saved: with a byte-order mark, as
// UTF-16, and with any system's line ends.
package textfile

import (
	"bufio"
	"io"
	"strings"
	"unicode"

	encodings "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns r as UTF-8, as its byte-order mark says and without the mark.
// The bytes of a file that has no mark are left as they are.
func Decode(r io.Reader) *bufio.Reader {
	const buffer = 64 << 10
	decoded := transform.NewReader(bufio.NewReaderSize(r, buffer), encodings.BOMOverride(transform.Nop))
	return bufio.NewReaderSize(decoded, buffer)
}

// Narrow maps the full-width forms of ASCII characters to ASCII.
func Narrow(r rune) rune {
	if r >= 0xff01 && r <= 0xff5e {
		return r - 0xff01 + '!'
	}
	return r
}

// Fold reduces a name to its letters and digits in lower case, so that
// "Size (bytes)" and "size_bytes" compare equal. So do "µs" and "us".
func Fold(s string) string {
	const excelMicro = 0xb5 // the one byte that Excel's plain CSV has for it
	var folded strings.Builder
	for i, r := range s {
		r = Narrow(r)
		switch {
		case r == 'µ' || r == 'μ' || r == '\u039c' || s[i] == excelMicro: // U+039C is its upper case
			folded.WriteByte('u')
		case unicode.IsLetter(r) || unicode.IsDigit(r):
			folded.WriteRune(unicode.ToLower(r))
		}
	}
	return folded.String()
}
