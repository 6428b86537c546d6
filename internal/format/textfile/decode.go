// Package textfile reads text however it was saved: as UTF-8, as UTF-16 with a
// byte-order mark, and with any system's line ends.
package textfile

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	encodings "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nccltune/nccltune/internal/diag"
)

// ErrUnmarked is what reading gives for UTF-16 that has no byte-order mark.
var ErrUnmarked = diag.Problem{
	Cause: "the file looks like UTF-16 without a byte-order mark",
	Cure:  "save it as UTF-8",
}

// Decode returns r as UTF-8, as its byte-order mark says and without the mark.
// The bytes of a file that has no mark are left as they are.
func Decode(r io.Reader) *bufio.Reader { return new(Buffers).Decode(r) }

// Buffers are used again for one file after another, which matters for thousands of small ones.
// The zero value is ready.
type Buffers struct {
	raw, decoded *bufio.Reader
	line         []byte
}

const bufferSize = 64 << 10

// Decode is like the function of that name. The result holds until the next call.
func (b *Buffers) Decode(r io.Reader) *bufio.Reader {
	if b.raw == nil {
		b.raw = bufio.NewReaderSize(nil, bufferSize)
		b.decoded = bufio.NewReaderSize(nil, bufferSize)
	}
	b.raw.Reset(r)
	if head, _ := b.raw.Peek(4); len(head) == 4 && alternatesZeros(head) {
		b.decoded.Reset(Failing{ErrUnmarked})
	} else {
		b.decoded.Reset(transform.NewReader(b.raw, encodings.BOMOverride(transform.Nop)))
	}
	return b.decoded
}

// alternatesZeros is true of two ASCII characters in UTF-16, in either byte order.
func alternatesZeros(b []byte) bool {
	return (b[0] == 0) != (b[1] == 0) && (b[0] == 0) == (b[2] == 0) && (b[1] == 0) == (b[3] == 0)
}

// IsBinary reports whether a file that begins so is no text. Zeros alone do not
// tell: a shared file system leaves them in a log to which ranks append at once.
func IsBinary(head []byte) bool {
	return bytes.Contains(head, []byte{0}) && bytes.ContainsAny(head, "\x01\x02\x03\x04\x05\x06")
}

// ContainsFold reports whether text has a word of small ASCII letters, in any letter case. It makes
// no copy in lower case, which matters where the kinds of thousands of files are told.
func ContainsFold(text []byte, word string) bool {
	const smallLetterBit = 0x20
	for i := range len(text) - len(word) + 1 {
		if text[i]|smallLetterBit == word[0] && bytes.EqualFold(text[i:i+len(word)], []byte(word)) {
			return true
		}
	}
	return false
}

// Failing is a reader that gives only its error.
type Failing struct{ Err error }

func (f Failing) Read([]byte) (int, error) { return 0, f.Err }

// Valid spells each byte that is not UTF-8 as \xe9 is. Excel's plain CSV has such
// a byte for an accented letter, and names that differ only there must stay apart.
func Valid(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	var valid strings.Builder
	for i, r := range s {
		if strings.HasPrefix(s[i:], string(r)) {
			valid.WriteRune(r)
		} else {
			fmt.Fprintf(&valid, `\x%02x`, s[i])
		}
	}
	return valid.String()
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
	if isFolded(s) {
		return s
	}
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

func isFolded(s string) bool {
	for i := range len(s) {
		if (s[i] < 'a' || s[i] > 'z') && (s[i] < '0' || s[i] > '9') {
			return false
		}
	}
	return true
}
