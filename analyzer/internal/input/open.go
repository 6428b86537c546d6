// Package input finds and opens files the way every command does: links are
// followed, no file is taken twice, and gzip is read transparently.
package input

import (
	"bufio"
	"bytes"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"

	"github.com/nccltune/nccltune/internal/diag"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// An Opener opens files. Its zero value knows no standard input, and counts nothing.
type Opener struct {
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Progress is told of the bytes that are read, before decompression.
	Progress func(bytes int64)
	// Buffer, if there is one, serves every file. Only one may then be open at a time.
	Buffer *bufio.Reader
}

// BufferSize is the least size of an Opener's Buffer.
const BufferSize = 64 << 10

// Open reads a file, decompressed if its content is gzip, whatever its name.
// Errors are diag.Problems.
func Open(path string) (io.ReadCloser, error) { return Opener{}.Open(path) }

// Open is like the function of that name.
func (o Opener) Open(path string) (io.ReadCloser, error) {
	source := io.NopCloser(o.Stdin)
	if path != Stdin || o.Stdin == nil {
		file, err := os.Open(path)
		if err != nil {
			return nil, diag.At(path, 0, err)
		}
		source = file
	}
	var raw io.Reader = countingReader{source, o.Progress}
	if o.Buffer != nil {
		o.Buffer.Reset(raw)
		raw = o.Buffer
	}
	plain, err := Decompress(raw)
	if err != nil {
		_ = source.Close() // it was only read
		return nil, diag.At(path, 0, err)
	}
	return ReadCloser{plain, source}, nil
}

// A ReadCloser reads a file through a filter, and closes the file.
type ReadCloser struct {
	io.Reader
	io.Closer
}

// Decompress returns r, inflated if it is gzip.
func Decompress(r io.Reader) (io.Reader, error) {
	in := bufio.NewReaderSize(r, BufferSize)
	head, err := in.Peek(2)
	if err != nil && err != io.EOF {
		return nil, err
	}
	if !bytes.Equal(head, []byte{0x1f, 0x8b}) {
		return in, nil
	}
	return gzip.NewReader(in)
}

type countingReader struct {
	io.Reader
	count func(int64)
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if c.count != nil {
		c.count(int64(n))
	}
	return n, err
}
