package msccl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

const (
	maxFileBytes = 512 << 20
	maxTagBytes  = 1 << 20
)

// A scanner cuts XML into tags. It is not encoding/xml because it has to see
// what that hides: the runtimes share a reader of their own, which dies on a
// tab or a single quote. The scanner reads past such things and lists them.
type scanner struct {
	in        *bufio.Scanner
	size      int
	line      int // of the next byte
	quirks    []remark
	endsInTag bool // nothing has followed the last tag

	// The current tag, valid until the next.
	kind       tagKind
	start      int // its line
	text, name []byte
	attributes []attribute
}

type tagKind uint8

const (
	openTag tagKind = iota
	emptyTag
	closeTag
	commentTag
)

type attribute struct {
	name, value []byte
	slot        int // in the runtimes' table, where every surplus space takes one
}

// A remark is something said about a line of a file.
type remark struct {
	line int
	text string
}

func newScanner(r io.Reader) *scanner {
	s := &scanner{line: 1}
	raw := bufio.NewReaderSize(r, 64<<10)
	if head, _ := raw.Peek(2); len(head) == 2 && (head[0] >= 0xef || head[0] == 0 || head[1] == 0) {
		s.quirk("a byte-order mark or UTF-16; save the file as plain UTF-8")
	}
	s.in = bufio.NewScanner(textfile.Decode(raw))
	s.in.Buffer(make([]byte, 64<<10), maxTagBytes)
	s.in.Split(splitTags)
	return s
}

// splitTags yields tags and the text between them.
func splitTags(data []byte, atEOF bool) (advance int, token []byte, err error) {
	end := 0
	switch {
	case len(data) == 0:
		return 0, nil, nil
	case data[0] != '<':
		if end = bytes.IndexByte(data, '<'); end < 0 {
			end = len(data)
		}
	case bytes.HasPrefix(data, []byte("<!--")):
		if i := bytes.Index(data[4:], []byte("-->")); i >= 0 {
			end = i + len("<!---->")
		}
	default:
		end = tagEnd(data)
	}
	if end > 0 {
		return end, data[:end], nil
	}
	if atEOF {
		return 0, nil, io.ErrUnexpectedEOF
	}
	return 0, nil, nil
}

// tagEnd is the length of the tag that data starts with, or 0 if it is not all there.
func tagEnd(data []byte) int {
	end := bytes.IndexByte(data, '>')
	if end < 0 {
		return 0
	}
	if bytes.IndexByte(data[:end], '\'') < 0 && bytes.Count(data[:end], []byte{'"'})%2 == 0 {
		return end + 1
	}
	var quote byte
	for i, c := range data {
		switch {
		case quote != 0 && c == '\n' && i > end:
			return end + 1 // a quote is missing, and the parser will say where
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
		case c == '>':
			return i + 1
		}
	}
	return 0
}

// quirk notes the first use of something that the runtimes cannot read.
func (s *scanner) quirk(text string) {
	if !slices.ContainsFunc(s.quirks, func(r remark) bool { return r.text == text }) {
		s.quirks = append(s.quirks, remark{max(s.start, 1), text})
	}
}

func (s *scanner) fail(cause, cure string) error { return &SyntaxError{s.start, cause, cure} }

// next advances to the next tag, and returns io.EOF after the last.
func (s *scanner) next() error {
	for s.in.Scan() {
		s.text, s.start = s.in.Bytes(), s.line
		if s.size += len(s.text); s.size > maxFileBytes {
			return s.fail(fmt.Sprintf("the file is larger than the limit of %d MiB", maxFileBytes>>20), "no runtime loads a program of this size")
		}
		if s.endsInTag = s.text[0] == '<'; !s.endsInTag {
			if err := s.space(); err != nil {
				return err
			}
			continue
		}
		s.line += bytes.Count(s.text, []byte{'\n'})
		if !bytes.HasPrefix(s.text, []byte("<?")) {
			return s.tag()
		}
		s.quirk("an <?xml ...?> declaration; remove it")
	}
	s.start = s.line
	switch err := s.in.Err(); {
	case err == nil:
		return io.EOF
	case errors.Is(err, io.ErrUnexpectedEOF):
		return s.fail("the file ends in the middle of a tag or comment", "it was cut short: copy or generate it again")
	case errors.Is(err, bufio.ErrTooLong):
		return s.fail(fmt.Sprintf("a tag or comment is longer than the limit of %d MiB", maxTagBytes>>20), "look for a missing quote, > or -->")
	default:
		return err
	}
}

func (s *scanner) space() error {
	for i, c := range s.text {
		switch c {
		case ' ', '\r':
		case '\n':
			s.line++
		case '\t':
			s.start = s.line
			s.quirk("a tab; use spaces")
		default:
			s.start = s.line
			text, _, _ := bytes.Cut(s.text[i:], []byte{'\n'})
			return s.fail("text outside a tag: "+diag.Quote(string(bytes.TrimSpace(text))), "an MSCCL file holds only the tags algo, gpu, tb and step, and comments")
		}
	}
	return nil
}

var nameByte = func() (is [256]bool) {
	for c := range is {
		is[c] = c > ' ' && !bytes.ContainsAny([]byte{byte(c)}, `<>/="'!?&`)
	}
	return is
}()

func cutName(text []byte) (name, rest []byte) {
	i := 0
	for i < len(text) && nameByte[text[i]] {
		i++
	}
	return text[:i], text[i:]
}

func (s *scanner) tag() error {
	body := s.text[1 : len(s.text)-1]
	s.kind, s.attributes = openTag, s.attributes[:0]
	switch {
	case bytes.HasPrefix(body, []byte("!--")):
		s.kind = commentTag
		if !readableComment(s.text) {
			s.quirk("a comment whose first word holds = or is very long; put a space after <!--")
		}
		return nil
	case len(body) > 0 && body[0] == '/':
		s.kind, body = closeTag, body[1:]
	case len(body) > 0 && body[len(body)-1] == '/':
		s.kind, body = emptyTag, body[:len(body)-1]
	}
	s.name, body = cutName(body)
	if len(s.name) == 0 || len(s.name) >= maxValueLength || s.kind == closeTag && len(bytes.TrimSpace(body)) > 0 {
		return s.fail(diag.Quote(string(s.text))+" is not a tag of an MSCCL file", "correct or remove it")
	}
	if s.kind == closeTag && len(body) > 0 {
		s.quirk("a space inside a closing tag; remove it")
	}
	return s.readAttributes(body)
}

// readableComment reports whether the runtimes get through a comment, whose
// first word they take for an element's name.
func readableComment(text []byte) bool {
	end := bytes.IndexAny(text, " >/\n\r=")
	return text[end] != '=' && end < maxValueLength
}

func (s *scanner) readAttributes(body []byte) error {
	for slot := -1; len(body) > 0; {
		rest := body[1:]
		if body[0] != ' ' || len(rest) == 0 || !nameByte[rest[0]] {
			if rest = s.gap(body); len(rest) == 0 {
				return nil
			}
		}
		slot += len(body) - len(rest)
		name, after := cutName(rest)
		if len(name) == 0 || len(name) >= maxValueLength || len(rest) == len(body) {
			return s.fail("cannot read the tag from "+diag.Quote(string(rest)), `write attributes as name="value", with a space before each`)
		}
		value, after, ok := s.value(after)
		if !ok {
			return s.fail(fmt.Sprintf("the value of %s is missing or not in quotes", diag.Quote(string(name))), `write attributes as name="value"`)
		}
		s.attributes, body = append(s.attributes, attribute{name, value, slot}), after
	}
	return nil
}

const whitespace = " \t\r\n"

// gap passes over what stands between attributes, when that is not one space.
func (s *scanner) gap(body []byte) []byte {
	rest := bytes.TrimLeft(body, whitespace)
	if bytes.ContainsAny(body[:len(body)-len(rest)], "\t\r\n") {
		s.quirk("a line break or tab inside a tag; keep each tag on one line")
	}
	return rest
}

func (s *scanner) value(text []byte) (value, rest []byte, ok bool) {
	if len(text) > 1 && text[0] == '=' && text[1] == '"' {
		text = text[1:]
	} else {
		after, found := bytes.CutPrefix(bytes.TrimLeft(text, whitespace), []byte{'='})
		if after = bytes.TrimLeft(after, whitespace); !found || len(after) == 0 || after[0] != '"' && after[0] != '\'' {
			return nil, nil, false
		}
		if len(after) != len(text)-1 {
			s.quirk("a space beside the = of an attribute; remove it")
		}
		if text = after; text[0] == '\'' {
			s.quirk("a value in single quotes; use double quotes")
		}
	}
	for i := 1; i < len(text); i++ {
		if text[i] == text[0] {
			if i-1 > maxValueLength {
				s.quirk("a value of more than 255 bytes, which overruns their buffer; shorten it")
			}
			return text[1:i], text[i+1:], true
		}
	}
	return nil, nil, false
}
