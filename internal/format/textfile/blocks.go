package textfile

import (
	"bytes"
	"io"
)

// Blocks holds what is written to it. Unlike a bytes.Buffer it never copies to grow,
// so it needs no more memory than the text.
type Blocks [][]byte

func (b *Blocks) Write(p []byte) (int, error) {
	*b = append(*b, bytes.Clone(p))
	return len(p), nil
}

// Drain returns the text and then rest. Each block is let go once it has been read.
func (b *Blocks) Drain(rest ...io.Reader) io.Reader {
	var parts []io.Reader
	for _, block := range *b {
		parts = append(parts, bytes.NewReader(block))
	}
	*b = nil
	return io.MultiReader(append(parts, rest...)...)
}
