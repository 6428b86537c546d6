package kineto

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input/jsonscan"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// ErrNotTrace is the error for a file of some other kind.
var ErrNotTrace = errors.New("not a PyTorch profiler trace")

var traceStart = regexp.MustCompile(
	`(?s)^\s*(\{.*"(traceEvents|distributedInfo|deviceProperties|nccltune_extract)"|\[\s*\{.*"ph")\s*:`)

// Recognize reports whether some KiB of text are the start of a trace or an extract.
func Recognize(head []byte) bool { return traceStart.Match(head) }

// A Reader reads traces and extracts, one at a time. It keeps its buffers, and
// the traces that it returns share what they have in common.
type Reader struct {
	Limit *Limit // optional

	charged  int64 // to the Limit, for the file that is being read
	patterns []*regexp.Regexp
	scanner  jsonscan.Scanner
	event    fields
	args     jsonscan.Object
	events   events
	compute  Union  // a buffer for measureOverlap
	packed   []byte // and one for buildActivity
	texts    map[string]string
	calls    map[Call]*Call
	lastCall *Call
	names    map[string]*workName
}

// NewReader makes a Reader for which a kernel is also communication if one of
// the patterns matches its name.
func NewReader(patterns ...*regexp.Regexp) *Reader {
	return &Reader{
		patterns: patterns, event: newFields(), texts: map[string]string{}, calls: map[Call]*Call{},
		names: map[string]*workName{},
	}
}

// Read streams one decompressed trace or extract. What it can read around is
// in the Trace's Problems.
func (r *Reader) Read(path string, in io.Reader) (*Trace, error) {
	r.charged = 0
	text := textfile.Decode(in)
	head, err := text.Peek(extractHead)
	if errors.Is(err, textfile.ErrUnmarked) {
		return nil, err
	}
	if isExtract(head) {
		return r.readExtract(text)
	}
	t := &Trace{Header: Header{Source: path, Rank: Unknown, WorldSize: Unknown}}
	for _, p := range r.patterns {
		t.Patterns = append(t.Patterns, p.String())
	}
	r.scanner.Reset(text)
	r.events.reset()
	if err := r.readDocument(t); err != nil {
		return nil, err
	}
	problems := r.scanner.Finish()
	if err := r.scanner.Err(); err != nil {
		return nil, err
	}
	if n := r.events.untimed; n > 0 {
		cause := "left out " + diag.Count(n, "communication kernel") + " whose ts or dur is missing or impossible"
		problems = append(problems, diag.Problem{Cause: cause})
	}
	for _, p := range problems {
		t.Problems = append(t.Problems, diag.At(path, 0, p))
	}
	return r.linkGPUs(t.Header)
}

func (r *Reader) readDocument(t *Trace) error {
	s := &r.scanner
	isTrace := false
	switch first := s.Peek(); {
	case s.Enter('['): // Chrome's other form: the events alone
		if err := r.readEvents(); err != nil {
			return err
		}
		isTrace = r.events.count > 0
	case first == 0:
		return fmt.Errorf("%w: it holds no text", ErrNotTrace)
	case !s.Enter('{'):
		return fmt.Errorf("%w: it starts with %q, not with JSON's {", ErrNotTrace, []byte{first})
	default:
		for s.More() {
			switch key, _ := s.Key(); {
			case key == "nccltune_extract":
				return damagedExtract("its version must come first")
			case key == "traceEvents" && s.Enter('['):
				isTrace = true
				if err := r.readEvents(); err != nil {
					return err
				}
			default:
				if v := s.Value(); v != nil {
					r.readHeader(&t.Header, key, v)
				}
			}
		}
	}
	// A trace may be cut before its events begin.
	if isTrace || !s.Whole() && (t.Rank != Unknown || t.Devices > 0) {
		return nil
	}
	return fmt.Errorf("%w: it has no traceEvents", ErrNotTrace)
}

func (r *Reader) readEvents() error {
	const eventsBetweenCharges = 4096
	for n := 1; r.scanner.More() && r.scanner.Record(r.event.Record); n++ {
		r.readEvent(r.event)
		if n%eventsBetweenCharges != 0 {
			continue
		}
		if err := r.chargeEvents(); err != nil {
			return err
		}
	}
	return r.chargeEvents()
}

func (r *Reader) readHeader(h *Header, key string, v jsonscan.Value) {
	switch key {
	case "baseTimeNanoseconds":
		h.Base = max(count(v, maxTime), 0)
	case "host_name", "hostname":
		h.Host = r.text(v)
	case "synthetic":
		h.Synthetic = v.String() != "false" && v.String() != ""
	case "deviceProperties":
		h.Devices = 0
		for device := range v.Elements() {
			device.Split(&r.args)
			h.GPU = r.text(r.args.Get("name"))
			h.Devices++
		}
	case "distributedInfo":
		var info jsonscan.Object
		v.Split(&info)
		h.Rank = int(count(info.Get("rank"), MaxRanks-1))
		h.WorldSize = int(count(info.Get("world_size"), MaxRanks))
		h.NCCLVersion = r.text(info.Get("nccl_version"))
		h.Groups = nil
		for group := range info.Get("pg_config").Elements() {
			group.Split(&r.args)
			g := Group{r.text(r.args.Get("pg_name")), r.text(r.args.Get("pg_desc")), r.list(r.args.Get("ranks"))}
			h.Groups = append(h.Groups, g)
		}
	}
}

// count reads a number from 0 to most, and gives Unknown for anything else.
func count(v jsonscan.Value, most int64) int64 {
	if n, ok := v.Int(); ok && n >= 0 && n <= most {
		return n
	}
	return Unknown
}

// maxShared bounds each of the Reader's maps, when nothing repeats.
const maxShared = 1 << 15

func remember[K comparable, V string | *workName | *Call](m map[K]V, key K, value V) V {
	if len(m) >= maxShared {
		clear(m)
	}
	m[key] = value
	return value
}

func (r *Reader) text(v jsonscan.Value) string { return r.shareText(v.Bytes()) }

func (r *Reader) shareText(b []byte) string {
	if len(b) == 0 {
		return ""
	}
	if s, ok := r.texts[string(b)]; ok {
		return s
	}
	s := string(b)
	return remember(r.texts, s, s)
}

// list gives an array the form of the strings that Kineto writes for most lists.
func (r *Reader) list(v jsonscan.Value) string {
	if !v.IsArray() {
		return r.text(v)
	}
	var entries []string
	for e := range v.Elements() {
		entries = append(entries, e.String())
	}
	return r.shareText([]byte("[" + strings.Join(entries, ", ") + "]"))
}

// share tries the last call first, since comparing one is far quicker than hashing it.
func (r *Reader) share(c *Call) *Call {
	if r.lastCall != nil && *r.lastCall == *c {
		return r.lastCall
	}
	shared, ok := r.calls[*c]
	if !ok {
		shared = remember(r.calls, *c, new(*c))
	}
	r.lastCall = shared
	return shared
}
