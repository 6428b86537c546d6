package jsonscan

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// The functions here accept exactly the JSON of RFC 8259, in UTF-8. Each takes
// the index of a value and returns the index after it, or the complement of
// the index of the first wrong byte. The text ends in at least padding zero
// bytes, which are wrong anywhere, so that no loop has to look for the end.
const padding = 16

// tooDeep is the result for nesting past MaxDepth. No index has this complement.
const tooDeep = -1 << 31

const (
	ones  = 0x0101010101010101
	highs = 0x8080808080808080
)

func word(b []byte, i int) uint64 { return binary.LittleEndian.Uint64(b[i : i+8 : i+8]) }

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

func skipSpace(b []byte, i int) int {
	for isSpace(b[i]) {
		i++
	}
	return i
}

// skipIndent skips the usual white space, at most one newline and then
// blanks, without a branch for each byte. It may leave some.
func skipIndent(b []byte, i int) int {
	if b[i] == '\n' {
		i++
	}
	return i + bits.TrailingZeros64(word(b, i)^(ones*' '))>>3
}

// special marks the bytes of w that end the plain part of a string: a quote, a
// backslash, a control character or one outside ASCII. Only the lowest mark is
// reliable.
func special(w uint64) uint64 {
	// Flipping bit 1 turns a quote into a blank and keeps control characters so.
	return (((w ^ ones*2) - ones*0x21) | ((w ^ ones*'\\') - ones) | w) & highs
}

// skipPlain returns the index of the next special byte.
func skipPlain(b []byte, i int) int {
	for {
		if m := special(binary.LittleEndian.Uint64(b[i:])); m != 0 {
			return i + bits.TrailingZeros64(m)>>3
		}
		i += 8
	}
}

// finishString takes an index inside a string.
func finishString(b []byte, i int) int {
	for {
		i = skipPlain(b, i)
		n := 0
		switch c := b[i]; {
		case c == '"':
			return i + 1
		case c == '\\':
			n = escapeLength(b, i)
		case c >= utf8.RuneSelf:
			n = runeLength(b, i)
		}
		if n == 0 {
			return ^i
		}
		i += n
	}
}

// escapeLength is 0 if the backslash at i starts no escape.
func escapeLength(b []byte, i int) int {
	switch b[i+1] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return 2
	case 'u':
		for _, c := range b[i+2 : i+6] {
			if !isDigit(c) && (c|0x20)-'a' > 5 {
				return 0
			}
		}
		return 6
	}
	return 0
}

// runeLength is 0 if the byte at i, which is outside ASCII, starts no character.
func runeLength(b []byte, i int) int {
	if _, n := utf8.DecodeRune(b[i:]); n > 1 {
		return n
	}
	return 0
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func skipDigits(b []byte, i int) int {
	for {
		w := binary.LittleEndian.Uint64(b[i:]) ^ ones*'0'
		if m := ((w + ones*0x76) | w) & highs; m != 0 {
			return i + bits.TrailingZeros64(m)>>3
		}
		i += 8
	}
}

func skipNumber(b []byte, i int) int {
	if b[i] == '-' {
		i++
	}
	end := skipDigits(b, i)
	if end == i || b[i] == '0' && end > i+1 {
		return ^i
	}
	i = end
	if b[i] == '.' {
		end = skipDigits(b, i+1)
		if end == i+1 {
			return ^end
		}
	}
	i = end
	if b[i]|0x20 == 'e' {
		i++
		if b[i] == '+' || b[i] == '-' {
			i++
		}
		end = skipDigits(b, i)
		if end == i {
			return ^end
		}
	}
	return end
}

// skipValue takes the number of containers around the value.
func skipValue(b []byte, i, depth int) int {
	switch b[i] {
	case '"':
		return finishString(b, i+1)
	case '{':
		return skipObject(b, i, depth, nil)
	case '[':
		return skipArray(b, i, depth)
	case 't', 'f', 'n':
		for _, literal := range [...]string{"true", "false", "null"} {
			if string(b[i:i+len(literal)]) == literal {
				return i + len(literal)
			}
		}
	}
	return skipNumber(b, i)
}

func skipArray(b []byte, i, depth int) int {
	if depth >= MaxDepth {
		return tooDeep
	}
	i = skipSpace(b, i+1)
	if b[i] == ']' {
		return i + 1
	}
	for {
		i = skipValue(b, i, depth+1)
		if i < 0 {
			return i
		}
		i = skipSpace(b, i)
		switch b[i] {
		case ']':
			return i + 1
		case ',':
			i = skipSpace(b, i+1)
		default:
			return ^i
		}
	}
}

// skipObject lists the members in o, if there is one.
func skipObject(b []byte, i, depth int, o *Object) int {
	if depth >= MaxDepth {
		return tooDeep
	}
	i = skipSpace(b, skipIndent(b, i+1))
	if b[i] == '}' {
		return i + 1
	}
	for {
		if b[i] != '"' {
			return ^i
		}
		key := i + 1
		keyEnd := skipPlain(b, key)
		if b[keyEnd] != '"' {
			i = finishString(b, keyEnd)
			if i < 0 {
				return i
			}
			keyEnd = i - 1
			if o != nil {
				o.escapedKeys = true
			}
		}
		i = skipSpace(b, keyEnd+1)
		if b[i] != ':' {
			return ^i
		}
		value := skipSpace(b, i+1)
		i = skipValue(b, value, depth+1)
		if i < 0 {
			return i
		}
		if o != nil {
			o.members = append(o.members, member{int32(key), int32(keyEnd), int32(value), int32(i)})
		}
		i = skipSpace(b, i)
		switch b[i] {
		case '}':
			return i + 1
		case ',':
			i = skipSpace(b, skipIndent(b, i+1))
		default:
			return ^i
		}
	}
}
