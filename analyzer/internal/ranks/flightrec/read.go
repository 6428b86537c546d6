package flightrec

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/nccltune/nccltune/analyzer/internal/input/jsonscan"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// The limits of a dump. PyTorch's default of 2,000 entries takes about 1 MiB
// and 300,000 values.
const (
	MaxBytes  = 256 << 20
	MaxValues = 16_000_000
	MaxDepth  = jsonscan.MaxDepth
)

var (
	// ErrLimit is wrapped by the error of a dump past a limit.
	ErrLimit = errors.New("past the limit")
	// ErrNotDump is the error of a file that is something else.
	ErrNotDump = errors.New("not a Flight Recorder dump")

	errTooLarge      = fmt.Errorf("the dump is %w of %d MiB", ErrLimit, MaxBytes>>20)
	errTooManyValues = fmt.Errorf("the dump is %w of %d values", ErrLimit, MaxValues)
	errTooDeep       = fmt.Errorf("the dump is nested %w of %d levels", ErrLimit, MaxDepth)
)

// A Reader reads the dumps of one job, any number at once, and keeps what
// they have in common only once.
type Reader struct {
	mu     sync.Mutex
	ranks  map[string][]int // by their text
	stacks map[uint64][]Frame
	calls  map[string]*Call // by callKey
	idle   []*extractor

	maxBytes, maxValues int // replace the limits in tests
}

func (r *Reader) mostValues() int { return cmp.Or(r.maxValues, MaxValues) }

// Read tells the form of a dump by its content. Of a large file that is no
// dump it reads only the start.
func (r *Reader) Read(in io.Reader) (*Dump, error) {
	const headSize = 64 << 10
	buffered := bufio.NewReaderSize(in, headSize)
	head, _ := buffered.Peek(2)
	pickle := len(head) == 2 && head[0] == 0x80 && head[1] <= 5
	if !pickle {
		buffered = textfile.Decode(buffered)
	}
	head, err := buffered.Peek(headSize)
	if errors.Is(err, textfile.ErrUnmarked) {
		return nil, err
	}
	// A small pickle is read whatever it holds, so that a refusal can say why.
	if small := pickle && len(head) < headSize; !small && !resemblesDump(head, pickle) {
		return nil, ErrNotDump
	}
	x := r.takeExtractor()
	defer r.putBack(x)
	return x.read(buffered, pickle)
}

func (r *Reader) takeExtractor() *extractor {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.idle) == 0 {
		return &extractor{Reader: r}
	}
	x := r.idle[len(r.idle)-1]
	r.idle = r.idle[:len(r.idle)-1]
	return x
}

func (r *Reader) putBack(x *extractor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.idle = append(r.idle, x)
}

func (x *extractor) read(in io.Reader, pickle bool) (*Dump, error) {
	most := cmp.Or(x.maxBytes, MaxBytes)
	x.data.Reset()
	if _, err := x.data.ReadFrom(io.LimitReader(in, int64(most)+1)); err != nil {
		return nil, err
	}
	if x.data.Len() > most {
		return nil, errTooLarge
	}
	parse := parseJSON
	if pickle {
		parse = x.unpickler.parse
	}
	root, err := parse(&x.tree, x.data.Bytes(), x.mostValues())
	if errors.Is(err, jsonscan.ErrTooDeep) {
		err = errTooDeep
	}
	if err != nil {
		return nil, err
	}
	if x.get(root, "entries") == 0 && x.get(root, "pg_config") == 0 && x.get(root, "pg_status") == 0 {
		return nil, ErrNotDump
	}
	return x.extract(root, pickle)
}

func resemblesDump(head []byte, pickle bool) bool {
	has := func(word string) bool { return bytes.Contains(head, []byte(word)) }
	// A profiler trace has a pg_config too.
	isTrace := has(`"traceEvents"`) || has(`"schemaVersion"`)
	if !pickle && (isTrace || !bytes.HasPrefix(bytes.TrimSpace(head), []byte("{"))) {
		return false
	}
	return has("entries") || has("pg_config") || has("pg_status")
}
