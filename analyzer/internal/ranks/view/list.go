package view

import (
	"bufio"
	"cmp"
	"os"
)

// A list streams a JSON list into a file, which exists only if it has items.
// Each item is written after a comma.
type list struct {
	path string
	file *os.File
	out  *bufio.Writer
	err  error
}

func (l *list) Write(p []byte) (int, error) {
	n := len(p)
	if l.file == nil && l.err == nil && n > 0 {
		if l.file, l.err = os.Create(l.path); l.err == nil {
			l.out = bufio.NewWriterSize(l.file, 64<<10)
			l.err = l.out.WriteByte('[')
			p = p[1:]
		}
	}
	if l.err == nil && n > 0 {
		_, l.err = l.out.Write(p)
	}
	if l.err != nil {
		return 0, l.err
	}
	return n, nil
}

// close reports whether the file exists.
func (l *list) close() (bool, error) {
	if l.file == nil {
		return false, l.err
	}
	_, _ = l.out.WriteString("\n]\n") // Flush reports the error
	err := cmp.Or(l.err, l.out.Flush(), l.file.Close())
	l.file = nil
	return true, err
}
