// Package textfile reads text however it was saved: with a byte-order mark, as
// UTF-16, and with any system's line ends.
package textfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Decode returns r as UTF-8 with no byte-order mark. UTF-16 is recognised by
// its mark, or by the zero bytes of its first two characters.
func Decode(r io.Reader) *bufio.Reader {
	in := bufio.NewReaderSize(r, 64<<10)
	head, _ := in.Peek(4)
	var order binary.ByteOrder
	mark := 0
	switch {
	case bytes.HasPrefix(head, []byte("\xef\xbb\xbf")):
		mark = 3
	case bytes.HasPrefix(head, []byte("\xff\xfe")):
		order, mark = binary.LittleEndian, 2
	case bytes.HasPrefix(head, []byte("\xfe\xff")):
		order, mark = binary.BigEndian, 2
	case len(head) == 4 && head[0] != 0 && head[1] == 0 && head[2] != 0 && head[3] == 0:
		order = binary.LittleEndian
	case len(head) == 4 && head[0] == 0 && head[1] != 0 && head[2] == 0 && head[3] != 0:
		order = binary.BigEndian
	}
	_, _ = in.Discard(mark) // just peeked, so it cannot fail
	if order == nil {
		return in
	}
	return bufio.NewReaderSize(&utf16Reader{in: in, order: order}, 64<<10)
}

type utf16Reader struct {
	in      *bufio.Reader
	order   binary.ByteOrder
	decoded bytes.Buffer
}

func (u *utf16Reader) Read(p []byte) (int, error) {
	for u.decoded.Len() < len(p) {
		next, err := u.in.Peek(4)
		if len(next) < 2 {
			if u.decoded.Len() > 0 {
				break
			}
			if len(next) == 1 && errors.Is(err, io.EOF) {
				return 0, errors.New("UTF-16 text ends in the middle of a character")
			}
			return 0, err
		}
		r, width := rune(u.order.Uint16(next)), 2
		if utf16.IsSurrogate(r) && len(next) == 4 {
			if r = utf16.DecodeRune(r, rune(u.order.Uint16(next[2:]))); r != utf8.RuneError {
				width = 4
			}
		}
		u.decoded.WriteRune(r)
		_, _ = u.in.Discard(width) // just peeked, so it cannot fail
	}
	return u.decoded.Read(p)
}

// Unicode takes a line that is not UTF-8 for Latin-1. Excel's plain CSV has its
// µ and its no-break space there.
func Unicode(line string) string {
	if utf8.ValidString(line) {
		return line
	}
	runes := make([]rune, len(line))
	for i := range runes {
		runes[i] = rune(line[i])
	}
	return string(runes)
}

// Narrow maps the full-width forms of ASCII characters to ASCII.
func Narrow(r rune) rune {
	if r >= 0xff01 && r <= 0xff5e {
		return r - 0xff01 + '!'
	}
	return r
}

// Fold reduces a name to its letters and digits in lower case, so that
// "Size (bytes)" and "size_bytes" compare equal.
func Fold(s string) string {
	return strings.Map(func(r rune) rune {
		if r == 'µ' || r == 'μ' {
			return 'u'
		}
		if r = Narrow(r); unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, s)
}
