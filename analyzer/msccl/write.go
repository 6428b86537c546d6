package msccl

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// WriteTo writes the program as XML that the runtimes' reader accepts, in the
// customary layout. A program that was read keeps its comments and its unknown
// attributes and elements; attributes that its algo element lacked stay out
// until one of the others is changed.
func (p *Program) WriteTo(w io.Writer) (int64, error) {
	x := &writer{out: w}
	var f file
	if p.file != nil {
		f = *p.file
	}
	x.open("", "algo", f.origin)
	for _, a := range p.headerAttributes() {
		x.text(a.name, a.value)
	}
	x.buffer = append(x.buffer, ">\n"...)
	for i := range p.GPUs {
		x.gpu(&p.GPUs[i])
	}
	x.lines("  ", f.after)
	x.buffer = append(x.buffer, "</algo>"...)
	if !f.endsInTag {
		x.buffer = append(x.buffer, '\n')
	}
	x.flush()
	return x.written, x.err
}

// fullHeader is every attribute of algo that some runtime demands or reads.
func (p *Program) fullHeader() []pair {
	values := []string{
		p.Name, string(p.Protocol), strconv.Itoa(p.Channels), strconv.Itoa(p.Chunks), strconv.Itoa(p.Ranks), string(p.Collective),
		strconv.Itoa(bit(p.InPlace)), strconv.Itoa(bit(p.OutOfPlace)), strconv.FormatInt(p.MinBytes, 10), strconv.FormatInt(p.MaxBytes, 10),
	}
	if p.Threads != 0 {
		values = append(values, strconv.Itoa(p.Threads))
	}
	header := make([]pair, len(values))
	for i, value := range values {
		header[i] = pair{algoAttributes[i], value}
	}
	return header
}

func (p *Program) headerAttributes() []pair {
	header := p.fullHeader()
	switch f := p.file; {
	case f == nil:
	case slices.Equal(header, f.meant) && len(f.header) <= maxAttributes:
		return f.header
	case f.aside != nil:
		return append(header, f.aside.attributes...)
	}
	return header
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

type writer struct {
	out     io.Writer
	buffer  []byte
	written int64
	err     error
}

func (x *writer) flush() {
	if x.err == nil {
		var n int
		n, x.err = x.out.Write(x.buffer)
		x.written += int64(n)
	}
	x.buffer = x.buffer[:0]
}

func (x *writer) gpu(g *GPU) {
	x.open("  ", "gpu", g.origin)
	x.numbers(gpuAttributes, g.ID, g.InputChunks, g.OutputChunks, g.ScratchChunks)
	if x.end(g.origin, len(g.Blocks)) {
		return
	}
	for i := range g.Blocks {
		x.block(&g.Blocks[i])
	}
	x.buffer = append(x.buffer, "  </gpu>\n"...)
}

func (x *writer) block(b *Block) {
	x.open("    ", "tb", b.origin)
	x.numbers(blockAttributes, b.ID, b.Send, b.Recv, b.Channel)
	if x.end(b.origin, len(b.Steps)) {
		return
	}
	for i := range b.Steps {
		s := &b.Steps[i]
		x.open("      ", "step", s.origin)
		x.numbers(stepAttributes, s.ID)
		x.text("type", string(s.Type))
		x.text("srcbuf", string(s.SrcBuffer))
		x.numbers(stepAttributes[3:], s.SrcOffset)
		x.text("dstbuf", string(s.DstBuffer))
		x.numbers(stepAttributes[5:], s.DstOffset, s.Count, s.DepBlock, s.DepStep, bit(s.HasDep))
		x.end(s.origin, 0)
	}
	x.buffer = append(x.buffer, "    </tb>\n"...)
}

func (x *writer) lines(indent string, lines []string) {
	for _, line := range lines {
		x.buffer = append(append(append(x.buffer, indent...), line...), '\n')
	}
}

func (x *writer) open(indent, name string, o origin) {
	if len(x.buffer) > 60<<10 {
		x.flush()
	}
	if o.aside != nil {
		x.lines(indent, o.aside.before)
	}
	x.buffer = append(append(append(x.buffer, indent...), '<'), name...)
}

// end finishes an opening tag, and reports whether that is the whole element.
func (x *writer) end(o origin, children int) bool {
	if o.aside != nil {
		for _, a := range o.aside.attributes {
			x.text(a.name, a.value)
		}
	}
	if children == 0 {
		x.buffer = append(x.buffer, '/')
	}
	x.buffer = append(x.buffer, ">\n"...)
	return children == 0
}

func (x *writer) numbers(names []string, values ...int) {
	for i, value := range values {
		x.buffer = append(append(append(x.buffer, ' '), names[i]...), `="`...)
		x.buffer = append(strconv.AppendInt(x.buffer, int64(value), 10), '"')
	}
}

// text cannot escape a value, because the runtimes decode no entities.
func (x *writer) text(name, value string) {
	if x.err == nil && (len(value) > maxValueLength || strings.ContainsAny(value, "\"\n")) {
		x.err = fmt.Errorf("%s %s cannot be written for the runtimes; use up to %d bytes, with no double quote or line break", name, diag.Quote(value), maxValueLength)
	}
	x.buffer = append(append(append(x.buffer, ' '), name...), `="`...)
	x.buffer = append(append(x.buffer, value...), '"')
}
