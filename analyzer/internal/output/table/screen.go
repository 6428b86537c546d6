package table

import (
	"strings"
	"unicode/utf8"
)

// A Screen collects a command's text for a terminal, which cannot fail, so that only writing it can.
// The methods of its own make all text Printable. Its zero value is empty.
type Screen struct{ strings.Builder }

// Lines adds a line for each text.
func (s *Screen) Lines(texts ...string) {
	for _, text := range texts {
		s.WriteString(Printable(text) + "\n")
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
	s.WriteString(Printable(label))
	column := len(label)
	for i, word := range strings.Fields(Printable(text)) {
		length := utf8.RuneCountInString(word)
		switch {
		case i == 0:
		case column+1+length > width:
			s.WriteString("\n" + indent)
			column = len(label)
		default:
			s.WriteByte(' ')
			column++
		}
		s.WriteString(word)
		column += length
	}
	s.WriteByte('\n')
}
