package msccl

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// A Builder assembles a program. It adds no dependency of its own and keeps the
// steps of a block in the order given.
//
// As with a bufio.Writer, the first error sticks: later calls do nothing and
// return nil, and [Builder.Err] and [Builder.Build] return it.
type Builder struct {
	// Bidirectional makes the blocks that Send, Recv and Transfer create serve
	// their peer both ways. That halves the blocks, but two that each send more
	// than the queue holds before they receive will hang.
	Bidirectional bool

	header    Header
	gpus      [][]*BlockRef
	senders   map[connection]*BlockRef
	receivers map[connection]*BlockRef
	err       error
}

// A BlockRef is a thread block of a [Builder].
type BlockRef struct {
	builder             *Builder
	gpu, id             int
	send, recv, channel int
	implicit            bool // made for a chunk, so it may still gain a peer
	steps               []*StepRef
	sent, received      []int // the counts of its transfers
}

// A StepRef is a step of a [Builder].
type StepRef struct {
	block    *BlockRef
	index    int
	kind     StepType
	src, dst Chunk
	after    []*StepRef
}

// position counts the steps that were added, not the nops that Build adds.
func (s *StepRef) position() Position { return Position{s.block.gpu, s.block.id, s.index, 0} }

// DefaultMaxBytes is the MaxBytes of a built program whose header gives none,
// since the msccl runtime never chooses a file that says 0.
const DefaultMaxBytes = 1 << 30

// maxNameLength is what the msccl runtime keeps of a name.
const maxNameLength = 63

// NewBuilder starts a program for a number of GPUs. Of the header, Collective
// and Chunks are required. The name defaults to the collective, the protocol to
// Simple, MaxBytes to [DefaultMaxBytes], and the placement to out of place.
func NewBuilder(gpus int, h Header) *Builder {
	if h.Name == "" {
		h.Name = string(h.Collective)
	}
	if h.Protocol == "" {
		h.Protocol = Simple
	}
	if h.MaxBytes == 0 {
		h.MaxBytes = DefaultMaxBytes
	}
	h.OutOfPlace = h.OutOfPlace || !h.InPlace
	b := &Builder{header: h, senders: map[connection]*BlockRef{}, receivers: map[connection]*BlockRef{}}
	switch fault := h.fault(gpus); {
	case fault != "":
		b.err = errors.New(fault)
	case len(h.Name) > maxNameLength || strings.ContainsFunc(h.Name, func(r rune) bool { return r < ' ' || strings.ContainsRune(`"<>&`, r) }):
		b.err = fmt.Errorf(`the name %s does not suit the runtimes; use up to %d bytes, without " < > & or control characters`, diag.Quote(h.Name), maxNameLength)
	case h.MinBytes < 0 || h.MinBytes > h.MaxBytes:
		b.err = fmt.Errorf("the sizes from %d to %d bytes are no range; correct the smallest or the largest", h.MinBytes, h.MaxBytes)
	case h.Threads < 0 || h.Threads%32 != 0:
		b.err = fmt.Errorf("the header asks for %d threads; use a multiple of 32, or 0 for the runtime's choice", h.Threads)
	default:
		b.gpus = make([][]*BlockRef, gpus)
	}
	return b
}

// Err is the first error, or nil.
func (b *Builder) Err() error { return b.err }

// ok records err unless there is an earlier one, and reports whether all is well.
func (b *Builder) ok(err error) bool {
	if b.err == nil {
		b.err = err
	}
	return b.err == nil
}

func (b *Builder) checkGPU(gpu int) error {
	if gpu < 0 || gpu >= len(b.gpus) {
		return fmt.Errorf("there is no gpu %d; use a rank from 0 to %d", gpu, len(b.gpus)-1)
	}
	return nil
}

// AddBlock adds a thread block to a GPU, with at most one peer each way or
// [None]. A connection has one block at each end: see [ChannelConflictError].
func (b *Builder) AddBlock(gpu, send, recv, channel int) *BlockRef {
	if !b.ok(b.checkGPU(gpu)) {
		return nil
	}
	block := &BlockRef{builder: b, gpu: gpu, id: len(b.gpus[gpu]), send: None, recv: None, channel: channel}
	if !b.bind(block, send, recv) {
		return nil
	}
	b.gpus[gpu] = append(b.gpus[gpu], block)
	return block
}

// bind gives a block its peers, if no other has them.
func (b *Builder) bind(block *BlockRef, send, recv int) bool {
	if fault := peerFault(block.gpu, len(b.gpus), send, recv); fault != "" {
		return b.ok(fmt.Errorf("a block of gpu %d %s", block.gpu, fault))
	}
	if most := limitsOf(RCCL).channels; block.channel < 0 || block.channel >= most {
		return b.ok(fmt.Errorf("a block of gpu %d is on channel %d, and the limit is %d channels on any runtime; number them from 0", block.gpu, block.channel, most))
	}
	out, in := connection{block.gpu, send, block.channel}, connection{recv, block.gpu, block.channel}
	if holder := b.senders[out]; holder != nil && holder != block {
		return b.ok(&ChannelConflictError{Position{holder.gpu, holder.id, None, 0}, block.channel, send, true})
	}
	if holder := b.receivers[in]; holder != nil && holder != block {
		return b.ok(&ChannelConflictError{Position{holder.gpu, holder.id, None, 0}, block.channel, recv, false})
	}
	if block.send = send; send != None {
		b.senders[out] = block
	}
	if block.recv = recv; recv != None {
		b.receivers[in] = block
	}
	return true
}

// Any matches every peer or channel in [Builder.FindBlock].
const Any = -2

// FindBlock returns the GPU's first block with these peers and this channel, or
// nil.
func (b *Builder) FindBlock(gpu, send, recv, channel int) *BlockRef {
	if !b.ok(b.checkGPU(gpu)) {
		return nil
	}
	fits := func(want, have int) bool { return want == Any || want == have }
	for _, block := range b.gpus[gpu] {
		if fits(send, block.send) && fits(recv, block.recv) && fits(channel, block.channel) {
			return block
		}
	}
	return nil
}

// AddStep appends a step of any type to a block. It runs once the steps in
// after have finished. Those of src and dst that the type uses must be on the
// block's GPU and of one count; the other is ignored.
func (b *Builder) AddStep(block *BlockRef, kind StepType, src, dst Chunk, after ...*StepRef) *StepRef {
	if b.err != nil || !b.ok(b.checkStep(block, kind, src, dst)) {
		return nil
	}
	a := kind.action()
	step := &StepRef{block: block, index: len(block.steps), kind: kind}
	if a.has(readsSrc) {
		step.src = src
	}
	if a.has(writes) {
		step.dst = dst
	}
	if b.AddDep(step, after...); b.err != nil {
		return nil
	}
	if a.has(sends) {
		block.sent = append(block.sent, max(step.src.Count, step.dst.Count))
	}
	if a.has(receives) {
		block.received = append(block.received, max(step.src.Count, step.dst.Count))
	}
	block.steps = append(block.steps, step)
	return step
}

func (b *Builder) checkStep(block *BlockRef, kind StepType, src, dst Chunk) error {
	if block == nil || block.builder != b {
		return errors.New("a step is added to a block that is nil or another builder's; get one from AddBlock")
	}
	at, a := Position{block.gpu, block.id, len(block.steps), 0}, kind.action()
	probe := Step{Type: kind, SrcBuffer: Input, DstBuffer: Output, Count: 1}
	if fault := probe.fault(&Block{Send: block.send, Recv: block.recv}); fault != "" {
		return fmt.Errorf("%s %s", at, fault)
	}
	var err error
	if a.has(readsSrc) {
		err = b.checkChunk(at, src)
	}
	if err == nil && a.has(writes) {
		err = b.checkChunk(at, dst)
	}
	if err == nil && a.has(readsSrc) && a.has(writes) && src.Count != dst.Count {
		err = fmt.Errorf("%s has the source %s and the destination %s; give both the same count", at, src, dst)
	}
	return err
}

func (b *Builder) checkChunk(at Position, c Chunk) error {
	size := maxOffset + 1
	if contract := newContract(b.header.Collective, len(b.gpus), b.header.Chunks); !contract.open() {
		input, output := contract.sizes(at.GPU)
		if i := c.Buffer.index(); i == inputIndex || i == outputIndex {
			size = min(size, []int{input, output}[i])
		}
	}
	switch {
	case c.Buffer.index() < 0:
		return fmt.Errorf("%s names the buffer %s; use Input, Output or Scratch", at, diag.Quote(string(c.Buffer)))
	case c.GPU != at.GPU:
		return fmt.Errorf("%s names a chunk of gpu %d; a step touches only its own GPU's memory, so transfer the chunk first", at, c.GPU)
	case c.Count < 1:
		return fmt.Errorf("%s has a count of %d; move at least one chunk", at, c.Count)
	case c.Offset < 0 || c.Count > size || c.Offset > size-c.Count:
		return fmt.Errorf("%s uses %s, but that buffer ends at chunk %d; correct the offset or the count", at, c, size-1)
	}
	return nil
}

// AddDep makes a step wait for others of its GPU: see [CrossGPUError]. There may
// be any number. A repeat changes nothing, nor does an earlier step of its own
// block, except that it stays earlier.
func (b *Builder) AddDep(step *StepRef, on ...*StepRef) {
	for _, other := range on {
		switch {
		case b.err != nil:
		case step == nil || other == nil || step.block.builder != b || other.block.builder != b:
			b.err = errors.New("a dependency names a step that is nil or another builder's; leave it out")
		case other.block.gpu != step.block.gpu:
			b.err = &CrossGPUError{step.position(), other.position()}
		case other.block == step.block && other.index >= step.index:
			b.err = fmt.Errorf("%s would wait forever for step %d of its own block; add the steps in the order in which they must run", step.position(), other.index)
		case !slices.Contains(step.after, other):
			step.after = append(step.after, other)
		}
	}
}

// RemoveDep undoes a dependency, if there is one.
func (b *Builder) RemoveDep(step, on *StepRef) {
	if b.err == nil && step != nil {
		step.after = slices.DeleteFunc(step.after, func(s *StepRef) bool { return s == on })
	}
}
