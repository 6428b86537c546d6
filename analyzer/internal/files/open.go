// Package files opens inputs and writes outputs the way every command does:
// gzip is read transparently, and an output appears whole or not at all.
package files

import (
	"bufio"
	"bytes"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"

	"github.com/nccltune/nccltune/internal/diag"
)

// Open reads a file, decompressed if its content is gzip, whatever its name.
// Errors are diag.Problems.
func Open(path string) (io.ReadCloser, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, diag.At(path, 0, err)
	}
	r, err := Decompress(f)
	if err != nil {
		_ = f.Close()
		return nil, diag.At(path, 0, err)
	}
	return struct {
		io.Reader
		io.Closer
	}{r, f}, nil
}

// Decompress returns r, inflated if it is gzip.
func Decompress(r io.Reader) (io.Reader, error) {
	in := bufio.NewReaderSize(r, 64<<10)
	head, err := in.Peek(2)
	if err != nil && err != io.EOF {
		return nil, err
	}
	if !bytes.Equal(head, []byte{0x1f, 0x8b}) {
		return in, nil
	}
	return gzip.NewReader(in)
}
