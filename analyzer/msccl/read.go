package msccl

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// A SyntaxError is why a file cannot be read as MSCCL XML.
type SyntaxError struct {
	Line        int
	Cause, Cure string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %s; %s", e.Line, e.Cause, e.Cure) }

const (
	// maxTags is more than 1024 ranks can hold between them.
	maxTags  = 5 << 20
	maxDepth = 32
	// defaultLegacyMaxBytes is what the msccl runtime assumes of a file that does not say.
	defaultLegacyMaxBytes = 1 << 27
)

// An origin is what a file says of an element beyond its meaning.
type origin struct {
	line  int
	aside *aside // rare
}

type aside struct {
	before     []string // comments and unknown elements, a tag each
	attributes []pair   // unknown ones
}

type pair struct{ name, value string }

// A file is what a file says beyond its program.
type file struct {
	origin
	header    []pair   // the attributes of algo, as written
	meant     []pair   // the same as understood, to tell whether they have been changed
	after     []string // comments behind the last element
	endsInTag bool
	quirks    []remark // what no runtime reads
	warnings  []remark
}

// has reports whether the algo element has an attribute, as it would be written now.
func (p *Program) has(name string) bool {
	return slices.ContainsFunc(p.headerAttributes(), func(a pair) bool { return a.name == name })
}

// Read reads a program of up to 512 MiB and 1024 GPUs. It accepts a wrong
// program, and well-formed XML that the runtimes' own reader does not, such as
// a declaration or tabs; [Program.CheckRuntime] lists those. Numbers are read
// as the runtimes read them, so 010 is 8. A malformed or oversized file gives
// a [*SyntaxError].
func Read(r io.Reader) (*Program, error) {
	rd := &reader{scanner: newScanner(r), program: &Program{file: &file{}}}
	for {
		err := rd.next()
		if errors.Is(err, io.EOF) {
			return rd.finish()
		}
		if err == nil {
			err = rd.take()
		}
		if err != nil {
			return nil, err
		}
	}
}

type reader struct {
	*scanner
	program *Program
	open    []remark // the elements around this point
	known   int      // how many of those are the format's
	tags    int
	pending []string // for the next element's aside
	steps   []Step   // of the open block
	fields  fields
}

var nesting = []string{"algo", "gpu", "tb", "step"}

func (r *reader) take() error {
	if r.tags++; r.tags > maxTags {
		return r.fail(fmt.Sprintf("the file has more tags than the limit of %d", maxTags), "no runtime loads a program of this size")
	}
	switch {
	case r.kind == commentTag:
		r.keepComment()
		return nil
	case r.kind == closeTag:
		return r.close()
	case len(r.open) == maxDepth:
		return r.fail(fmt.Sprintf("elements are nested deeper than the limit of %d", maxDepth), "look for tags that are never closed")
	}
	name, err := r.element()
	if err != nil {
		return err
	}
	r.open = append(r.open, remark{r.start, name})
	if r.kind == emptyTag {
		r.pop()
	}
	return nil
}

func (r *reader) keepComment() {
	text := string(r.text)
	if !readableComment(r.text) {
		text = "<!-- " + text[len("<!--"):]
	}
	r.pending = append(r.pending, text)
}

func (r *reader) close() error {
	if len(r.open) == 0 {
		return r.fail(fmt.Sprintf("</%s> closes nothing", r.name), "remove it")
	}
	if last := r.open[len(r.open)-1]; last.text != string(r.name) {
		return r.fail(fmt.Sprintf("</%s> stands where <%s> of line %d is still open", r.name, last.text, last.line), "close that first")
	}
	if len(r.open) > r.known {
		r.pending = append(r.pending, "</"+string(r.name)+">")
	}
	r.pop()
	return nil
}

func (r *reader) pop() {
	if r.open[len(r.open)-1].text == "tb" && len(r.open) == r.known && len(r.steps) > 0 {
		blocks := r.lastGPU().Blocks
		blocks[len(blocks)-1].Steps, r.steps = slices.Clone(r.steps), r.steps[:0]
	}
	r.open = r.open[:len(r.open)-1]
	r.known = min(r.known, len(r.open))
}

func (r *reader) lastGPU() *GPU { return &r.program.GPUs[len(r.program.GPUs)-1] }

// element reads an opening tag, and returns its name.
func (r *reader) element() (string, error) {
	depth := len(r.open)
	if depth > r.known || depth == len(nesting) || string(r.name) != nesting[depth] {
		return string(r.name), r.unknownElement()
	}
	r.known++
	f := &r.fields
	switch depth {
	case 0:
		if r.program.file.line != 0 {
			return "", r.fail("a second <algo>", "keep one program in each file")
		}
		r.readHeader()
	case 1:
		o := f.load(r, gpuAttributes)
		r.program.GPUs = append(r.program.GPUs, GPU{ID: f.int(0), InputChunks: f.int(1), OutputChunks: f.int(2), ScratchChunks: f.int(3), origin: o})
	case 2:
		o, gpu := f.load(r, blockAttributes), r.lastGPU()
		gpu.Blocks = append(gpu.Blocks, Block{ID: f.int(0), Send: f.int(1), Recv: f.int(2), Channel: f.int(3), origin: o})
	case 3:
		r.readStep()
	}
	return nesting[depth], f.err
}

var (
	algoAttributes  = []string{"name", "proto", "nchannels", "nchunksperloop", "ngpus", "coll", "inplace", "outofplace", "minBytes", "maxBytes", "nthreads"}
	gpuAttributes   = []string{"id", "i_chunks", "o_chunks", "s_chunks"}
	blockAttributes = []string{"id", "send", "recv", "chan"}
	stepAttributes  = []string{"s", "type", "srcbuf", "srcoff", "dstbuf", "dstoff", "cnt", "depid", "deps", "hasdep"}
)

func (r *reader) readHeader() {
	p, f := r.program, &r.fields
	p.file.origin = f.load(r, algoAttributes)
	p.Name, p.Protocol = string(f.values[0]), oneOf(f, 1, protocols)
	p.Channels, p.Chunks, p.Ranks = f.int(2), f.int(3), f.int(4)
	p.Collective, p.InPlace = oneOf(f, 5, collectives), f.int(6) != 0
	p.OutOfPlace, p.MaxBytes = !p.InPlace, defaultLegacyMaxBytes
	if f.has(7) {
		p.OutOfPlace = f.int(7) != 0
	}
	if f.has(8) {
		p.MinBytes = f.number(8, 64)
	}
	if f.has(9) {
		p.MaxBytes = f.number(9, 64)
	}
	if f.has(10) {
		p.Threads = f.int(10)
	}
	if p.Ranks > maxRanks {
		f.reject(fmt.Sprintf("ngpus is %d, and the limit is %d", p.Ranks, maxRanks), "no runtime reads a file with more")
	}
	for _, a := range r.attributes {
		p.file.header = append(p.file.header, pair{string(a.name), string(a.value)})
	}
	p.file.meant = p.fullHeader()
}

func (r *reader) readStep() {
	f := &r.fields
	step := Step{origin: f.load(r, stepAttributes)}
	if step.Type = recvAdd; string(f.values[1]) != string(recvAdd) {
		step.Type = oneOf(f, 1, stepTypes)
	}
	step.ID, step.Count = f.int(0), f.int(6)
	step.SrcBuffer, step.SrcOffset = oneOf(f, 2, buffers), f.int(3)
	step.DstBuffer, step.DstOffset = oneOf(f, 4, buffers), f.int(5)
	step.DepBlock, step.DepStep = f.int(7), f.int(8)
	flag := f.int(9)
	if step.HasDep = flag == 1; flag != 0 && flag != 1 {
		f.reject(fmt.Sprintf("hasdep is %d", flag), "write 0 or 1")
	}
	r.steps = append(r.steps, step)
}

// unknownElement keeps what the runtimes pass over, and warns, since it may be
// a misspelt step.
func (r *reader) unknownElement() error {
	name := string(r.name)
	if len(r.open) == 0 {
		return r.fail(fmt.Sprintf("the outermost element is %s, not \"algo\"", diag.Quote(name)), "give the XML file of one MSCCL algorithm")
	}
	if len(r.open) == r.known {
		if r.known == len(nesting) {
			return r.fail(fmt.Sprintf("<%s> stands inside the <step> of line %d", name, r.open[r.known-1].line), "end that step with />")
		}
		if slices.Contains(nesting, name) {
			return r.fail(fmt.Sprintf("<%s> stands directly inside <%s>", name, nesting[r.known-1]), "nest the elements as algo, gpu, tb, step, and close each")
		}
		r.warn(fmt.Sprintf("the runtimes ignore the element %s and all that is in it", diag.Quote(name)))
	}
	var tag strings.Builder
	tag.WriteString("<" + name)
	for _, a := range r.attributes {
		value := strings.ReplaceAll(string(a.value), `"`, "&quot;")
		fmt.Fprintf(&tag, ` %s="%s"`, a.name, value[:min(len(value), maxValueLength)])
	}
	if r.kind == emptyTag {
		tag.WriteByte('/')
	}
	r.pending = append(r.pending, tag.String()+">")
	return nil
}

func (r *reader) warn(text string) {
	if f := r.program.file; len(f.warnings) <= maxListed {
		if len(f.warnings) == maxListed {
			text = "more oddities follow, which are not listed"
		}
		f.warnings = append(f.warnings, remark{r.start, text})
	}
}

func (r *reader) finish() (*Program, error) {
	f := r.program.file
	switch {
	case len(r.open) > 0:
		last := r.open[len(r.open)-1]
		return nil, r.fail(fmt.Sprintf("the file ends while <%s> of line %d is open", last.text, last.line), "it was cut short: copy or generate it again")
	case f.line == 0:
		return nil, r.fail("the file has no <algo> element", "give the XML file of one MSCCL algorithm")
	}
	f.after, f.quirks, f.endsInTag = r.pending, r.quirks, r.endsInTag
	return r.program, nil
}
