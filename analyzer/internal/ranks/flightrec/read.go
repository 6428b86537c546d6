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

// An ordinary dump is read beside others. These hold about 25,000 entries.
const (
	ordinaryBytes  = 16 << 20
	ordinaryValues = 3_000_000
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

	largeMu sync.Mutex
	large   *extractor

	maxBytes, maxValues int // replace the limits in tests
}

func (r *Reader) mostBytes() int  { return cmp.Or(r.maxBytes, MaxBytes) }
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

// read takes an ordinary dump in x. A large one waits for the Reader's one large
// extractor, so that the memory that they take does not grow with the processors.
func (x *extractor) read(in io.Reader, pickle bool) (*Dump, error) {
	x.data.Reset()
	isWhole, err := x.readUpTo(in, min(ordinaryBytes, x.mostBytes()))
	if err != nil {
		return nil, err
	}
	if isWhole {
		d, err := x.decode(pickle, min(ordinaryValues, x.mostValues()))
		if !errors.Is(err, errTooManyValues) {
			return d, err
		}
	}
	return x.readLarge(io.MultiReader(&x.data, in), pickle)
}

func (r *Reader) readLarge(in io.Reader, pickle bool) (*Dump, error) {
	r.largeMu.Lock()
	defer r.largeMu.Unlock()
	if r.large == nil {
		// Growing these step by step would take several times the address space.
		r.large = &extractor{Reader: r}
		r.large.data.Grow(r.mostBytes() + 1 + bytes.MinRead)
		r.large.nodes = make([]node, 0, r.mostValues()+longestTemplate)
		r.large.unpickler.stack = make([]value, 0, r.mostValues()+1)
	}
	r.large.data.Reset()
	isWhole, err := r.large.readUpTo(in, r.mostBytes())
	if err != nil {
		return nil, err
	}
	if !isWhole {
		return nil, errTooLarge
	}
	return r.large.decode(pickle, r.mostValues())
}

func (x *extractor) readUpTo(in io.Reader, most int) (isWhole bool, err error) {
	_, err = x.data.ReadFrom(io.LimitReader(in, int64(most)+1))
	return x.data.Len() <= most, err
}

func (x *extractor) decode(pickle bool, mostValues int) (*Dump, error) {
	parse := parseJSON
	if pickle {
		parse = x.unpickler.parse
	}
	root, err := parse(&x.tree, x.data.Bytes(), mostValues)
	if errors.Is(err, jsonscan.ErrTooDeep) {
		err = errTooDeep
	}
	if err != nil {
		return nil, err
	}
	if x.get(root, "entries") == 0 && x.get(root, "pg_config") == 0 && x.get(root, "pg_status") == 0 {
		return nil, ErrNotDump
	}
	return x.extract(root, pickle, mostValues)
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
