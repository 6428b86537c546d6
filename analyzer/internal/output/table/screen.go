package table

import (
	"strings"
	"unicode/utf8"
)

// A Screen collects a command's text for a terminal, which cannot fail, so that only writing it can.
// Every method but Write makes its text Printable. The zero value is empty.
type Screen struct{ text strings.Builder }

// Write adds bytes as they are.
func (s *Screen) Write(p []byte) (int, error) { return s.text.Write(p) }

// String is all that was added.
func (s *Screen) String() string { return s.text.String() }

// Lines adds a line for each text.
func (s *Screen) Lines(texts ...string) {
	for _, text := range texts {
		s.text.WriteString(Printable(text) + "\n")
	}
}

// Paragraphs adds a line for each text, and an empty one after it.
func (s *Screen) Paragraphs(texts ...string) {
	for _, text := range texts {
		s.Lines(text, "")
	}
}

// Heading adds an empty line, and then a title.
func (s *Screen) Heading(title string) { s.Lines("", title) }

// Table adds aligned columns.
func (s *Screen) Table(t Table) {
	_ = WriteTerminal(s, t) // a Builder cannot fail
}

// Wrapped adds text after a label, and breaks it at spaces. Further lines are indented as far as the label is wide.
func (s *Screen) Wrapped(label, text string) {
	const width = 110
	indent := strings.Repeat(" ", len(label))
	s.text.WriteString(Printable(label))
	column := len(label)
	for i, word := range strings.Fields(Printable(text)) {
		length := utf8.RuneCountInString(word)
		switch {
		case i == 0:
		case column+1+length > width:
			s.text.WriteString("\n" + indent)
			column = len(label)
		default:
			s.text.WriteByte(' ')
			column++
		}
		s.text.WriteString(word)
		column += length
	}
	s.text.WriteByte('\n')
}
