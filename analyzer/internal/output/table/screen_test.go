package table

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAScreenKeepsInputFromDrivingTheTerminal(t *testing.T) {
	var s Screen
	s.Heading("a\x1b[2J")
	s.Paragraphs("b\nc")
	s.Wrapped("Try: ", strings.Repeat("x", 104)+" d\a")
	assert.Equal(t, "\na\ufffd[2J\nb c\n\nTry: "+strings.Repeat("x", 104)+"\n     d\ufffd\n", s.String())
}
