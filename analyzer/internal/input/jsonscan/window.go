package jsonscan

import (
	"bytes"
	"io"
)

// A Position is a place in the decompressed text.
type Position struct {
	Offset int64
	Line   int
}

// A window is the part of a stream that is in memory.
type window struct {
	in       io.Reader
	buf      []byte // the text up to end, then padding
	pos, end int
	start    Position // of buf[0]
	readErr  error    // why there is no more; io.EOF, usually

	counted, lines int // newlines in buf[:counted]
}

const (
	// firstWindow fits a core's own cache, beside the inflater's state.
	firstWindow = 256 << 10
	// lookahead is how near the end of the window a verdict is not trusted.
	lookahead = 4 << 10
)

func (w *window) reset(in io.Reader) {
	buf := w.buf
	if len(buf) != firstWindow+padding {
		buf = make([]byte, firstWindow+padding)
	}
	clear(buf[:padding])
	*w = window{in: in, buf: buf, start: Position{Line: 1}}
}

// at places an index of buf. Its cost is the distance from the last call's.
func (w *window) at(i int) Position {
	i = min(i, w.end)
	if i < w.counted {
		w.lines -= bytes.Count(w.buf[i:w.counted], []byte{'\n'})
	} else {
		w.lines += bytes.Count(w.buf[w.counted:i], []byte{'\n'})
	}
	w.counted = i
	return Position{w.start.Offset + int64(i), w.start.Line + w.lines}
}

// slide drops what is before pos and reads on, growing the window if what it
// keeps fills half. It reports false at the end of the input.
func (w *window) slide() bool {
	if w.readErr != nil {
		return false
	}
	w.start = w.at(w.pos)
	kept := w.buf[w.pos:w.end]
	if size := len(w.buf) - padding; len(kept) > size/2 && size <= MaxValue {
		size *= 4
		if size >= MaxValue {
			size = MaxValue + 4*lookahead
		}
		w.buf = make([]byte, size+padding)
	}
	w.pos = 0
	w.end = copy(w.buf, kept)
	w.counted = 0
	w.lines = 0
	for usable := w.buf[:len(w.buf)-padding]; w.end < len(usable) && w.readErr == nil; {
		var n int
		n, w.readErr = w.in.Read(usable[w.end:])
		w.end += n
	}
	clear(w.buf[w.end : w.end+padding])
	return true
}

// nearEnd reports whether more text could change what was decided at i.
func (w *window) nearEnd(i int) bool { return w.readErr == nil && i+lookahead > w.end }
