package jsonscan

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

// A Fault is a kind of invalid JSON that the Scanner reads nonetheless.
type Fault string

// The faults. All but the last have been written by some release of Kineto.
const (
	MissingValue   Fault = "a key with no value"
	BareWord       Fault = "a bare word such as N/A or inf"
	StrayComma     Fault = "a stray or missing comma"
	UnescapedQuote Fault = "an unescaped quote"
	BareBackslash  Fault = "an unescaped backslash"
	RawByte        Fault = "a control character or a byte that is not UTF-8"
	Unreadable     Fault = "text that is not JSON"
)

// A mender copies a value, making valid JSON of it. Like the grammar, it needs
// padding and returns the index after the value or the complement of another.
type mender struct {
	b      []byte
	end    int // of the text; a zero byte before it is data
	out    []byte
	faults []faultAt
}

type faultAt struct {
	fault Fault
	index int
}

func (m *mender) note(f Fault, i int) {
	for _, seen := range m.faults {
		if seen.fault == f {
			return
		}
	}
	m.faults = append(m.faults, faultAt{f, i})
}

// value takes the bracket that closes the container around it.
func (m *mender) value(i, depth int, closer byte) int {
	switch c := m.b[i]; {
	case i >= m.end:
		return ^i
	case c == '{' || c == '[':
		return m.container(i, depth)
	case c == '"':
		return m.text(i, closer)
	case c == ',' || c == closer:
		m.note(MissingValue, i)
		m.out = append(m.out, "null"...)
		return i
	}
	if end := skipValue(m.b, i, depth); end > 0 && (isSpace(m.b[end]) || m.b[end] == ',' || m.b[end] == closer) {
		m.out = append(m.out, m.b[i:end]...)
		return end
	}
	const longestWord = 256
	n := bytes.IndexAny(m.b[i:min(i+longestWord, len(m.b))], ",{}[]\"\n\x00")
	if n <= 0 || bytes.IndexByte([]byte{',', '\n', closer}, m.b[i+n]) < 0 {
		return ^(i + max(n, 0))
	}
	m.note(BareWord, i)
	m.out = append(m.out, "null"...)
	return i + n
}

func (m *mender) container(i, depth int) int {
	if depth >= MaxDepth {
		return tooDeep
	}
	closer := m.b[i] + 2 // as ASCII has it, for both kinds
	m.out = append(m.out, m.b[i])
	i++
	for count := 0; ; count++ {
		commas := 0
		for i = skipSpace(m.b, i); m.b[i] == ','; i = skipSpace(m.b, i+1) {
			commas++
		}
		closed := m.b[i] == closer
		if closed && commas > 0 || !closed && commas != min(count, 1) {
			m.note(StrayComma, i)
		}
		if closed {
			m.out = append(m.out, closer)
			return i + 1
		}
		if count > 0 {
			m.out = append(m.out, ',')
		}
		if closer == '}' {
			i = m.member(i, depth+1)
		} else {
			i = m.value(i, depth+1, closer)
		}
		if i < 0 {
			return i
		}
	}
}

func (m *mender) member(i, depth int) int {
	if m.b[i] != '"' {
		return ^i
	}
	end := finishString(m.b, i+1)
	if end < 0 {
		return end
	}
	m.out = append(append(m.out, m.b[i:end]...), ':')
	i = skipSpace(m.b, end)
	if m.b[i] != ':' {
		return ^i
	}
	i = skipSpace(m.b, i+1)
	if m.isKey(i) && bytes.IndexByte(m.b[end:i], '\n') >= 0 {
		m.note(MissingValue, i)
		m.out = append(m.out, "null"...)
		return i
	}
	return m.value(i, depth, '}')
}

// text ends a string at the first quote that is followed as a string would be.
func (m *mender) text(i int, closer byte) int {
	m.out = append(m.out, '"')
	for i++; ; {
		plain := skipPlain(m.b, i)
		m.out = append(m.out, m.b[i:plain]...)
		i = plain
		n := 0 // of the bytes that can be kept
		switch c := m.b[i]; {
		case i >= m.end || word(m.b, i) == 0: // a crash can leave a hole of zeros, which is no text
			return ^i
		case c == '"' && m.followsValue(i+1, closer):
			m.out = append(m.out, '"')
			return i + 1
		case c == '"':
			m.note(UnescapedQuote, i)
		case c == '\\':
			// A Windows folder ends in a backslash, which then escapes the closing quote.
			n = escapeLength(m.b, i)
			if n == 0 || m.b[i+1] == '"' && m.endsFolder(i+2, closer) {
				n = 0
				m.note(BareBackslash, i)
			}
		default:
			n = runeLength(m.b, i)
			if n == 0 {
				m.note(RawByte, i)
			}
		}
		switch {
		case n > 0:
			m.out = append(m.out, m.b[i:i+n]...)
		case m.b[i] >= utf8.RuneSelf:
			m.out = utf8.AppendRune(m.out, utf8.RuneError)
		default:
			m.out = fmt.Appendf(m.out, `\u%04x`, m.b[i])
		}
		i += max(n, 1)
	}
}

func (m *mender) followsValue(i int, closer byte) bool {
	from := i
	i = skipSpace(m.b, i)
	switch {
	case m.b[i] == closer:
		i = skipSpace(m.b, i+1)
		return i >= m.end || m.b[i] == ',' || m.b[i] == '}' || m.b[i] == ']'
	case m.b[i] != ',':
		return i > from && m.isKey(i)
	}
	i = skipSpace(m.b, i+1)
	if closer == '}' {
		return m.isKey(i) || m.b[i] == ',' || m.b[i] == '}'
	}
	return bytes.IndexByte([]byte(`"[]{,-0123456789`), m.b[i]) >= 0
}

func (m *mender) endsFolder(i int, closer byte) bool {
	return closer == '}' && m.followsValue(i, closer) && (m.b[i] == ',' || isSpace(m.b[i]))
}

func (m *mender) isKey(i int) bool {
	if m.b[i] != '"' {
		return false
	}
	i = skipPlain(m.b, i+1)
	return m.b[i] == '"' && m.b[skipSpace(m.b, i+1)] == ':'
}
