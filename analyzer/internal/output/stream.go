package output

import "io"

// A Stream remembers that a write to it failed, and takes no more after that. A command
// thus cannot succeed, or print a result with a hole in it, when its standard output is full.
type Stream struct {
	to  io.Writer
	err error
}

// NewStream writes to w.
func NewStream(w io.Writer) *Stream { return &Stream{to: w} }

func (s *Stream) Write(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.to.Write(p)
	}
	return n, s.err
}

// Err is the first failure, or nil.
func (s *Stream) Err() error { return s.err }
