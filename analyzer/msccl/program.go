package msccl

import "fmt"

// A Program is an MSCCL XML file. Its fields are the file's attributes, and
// may hold anything that a file may: it is [Program.Verify] that judges them.
type Program struct {
	Header
	Channels int // nchannels
	Ranks    int // ngpus
	GPUs     []GPU

	file *file // nil unless the program was read
}

// A Header says what a program computes, and which calls it serves.
type Header struct {
	Name       string
	Collective Collective
	Protocol   Protocol
	Chunks     int // nchunksperloop: how many chunks a call's data is cut into
	InPlace    bool
	OutOfPlace bool
	// The msccl runtime excludes MaxBytes from the range. The others include it,
	// and take 0 for no limit.
	MinBytes, MaxBytes int64
	Threads            int // nthreads, which only the msccl runtime reads; 0 for none
}

// A GPU is the part of a program that one rank runs.
type GPU struct {
	ID                                       int
	InputChunks, OutputChunks, ScratchChunks int
	Blocks                                   []Block

	origin
}

// A Block is a thread block. All blocks run at once, each its steps in order.
type Block struct {
	ID         int
	Send, Recv int // peer ranks, or None
	Channel    int
	Steps      []Step

	origin
}

// None stands for no peer, no dependency or no offset.
const None = -1

// A Step moves Count consecutive chunks. Its type says which of the source and
// the destination it uses; both are on the GPU that runs it.
type Step struct {
	ID                   int // s
	Type                 StepType
	SrcBuffer, DstBuffer Buffer
	SrcOffset, DstOffset int
	Count                int
	DepBlock, DepStep    int  // the step of this GPU to wait for, or None
	HasDep               bool // the step signals that it has finished

	origin
}

// A StepType is what a step does. IN is the next data from the block's peer.
type StepType string

// The step types.
const (
	Nop                StepType = "nop"  // carries a dependency for the next step
	Send               StepType = "s"    // sends SRC
	Recv               StepType = "r"    // DST = IN
	RecvCopySend       StepType = "rcs"  // DST = IN, and sends it
	RecvReduceSend     StepType = "rrs"  // sends IN + SRC
	RecvReduceCopy     StepType = "rrc"  // DST = IN + SRC
	RecvReduceCopySend StepType = "rrcs" // DST = IN + SRC, and sends it
	Copy               StepType = "cpy"  // DST = SRC
	Reduce             StepType = "re"   // DST = DST + SRC

	// recvAdd passes the msccl runtime's parser, but no kernel implements it.
	recvAdd StepType = "ra"
)

// An action is a step type taken apart.
type action uint8

const (
	receives action = 1 << iota
	readsSrc
	readsDst
	writes
	sends
)

func (a action) has(b action) bool { return a&b != 0 }

// action is zero for a nop and for what is no step type.
func (t StepType) action() action {
	switch t {
	case Send:
		return readsSrc | sends
	case Recv:
		return receives | writes
	case RecvCopySend:
		return receives | writes | sends
	case RecvReduceSend:
		return receives | readsSrc | sends
	case RecvReduceCopy:
		return receives | readsSrc | writes
	case RecvReduceCopySend:
		return receives | readsSrc | writes | sends
	case Copy:
		return readsSrc | writes
	case Reduce:
		return readsSrc | readsDst | writes
	}
	return 0
}

var stepTypes = []StepType{Send, Recv, RecvCopySend, RecvReduceSend, RecvReduceCopy, RecvReduceCopySend, Copy, Reduce, Nop}

// A Buffer is one of a GPU's three.
type Buffer string

// The buffers.
const (
	Input   Buffer = "i"
	Output  Buffer = "o"
	Scratch Buffer = "s"
)

var buffers = []Buffer{Input, Output, Scratch}

const (
	inputIndex = iota
	outputIndex
	scratchIndex
)

// index is the buffer's place in buffers, or -1.
func (b Buffer) index() int {
	switch b {
	case Input:
		return inputIndex
	case Output:
		return outputIndex
	case Scratch:
		return scratchIndex
	}
	return -1
}

// A Protocol is how data crosses a connection.
type Protocol string

// The protocols.
const (
	Simple Protocol = "Simple"
	LL     Protocol = "LL"
	LL128  Protocol = "LL128"
)

var protocols = []Protocol{Simple, LL, LL128}

// A Chunk names Count consecutive chunks of one GPU's buffer.
type Chunk struct {
	GPU    int    `json:"gpu"`
	Buffer Buffer `json:"buffer"`
	Offset int    `json:"offset"`
	Count  int    `json:"count"`
}

// String reads "o[3]" or "s[0..7]".
func (c Chunk) String() string {
	if c.Count <= 1 {
		return fmt.Sprintf("%s[%d]", c.Buffer, c.Offset)
	}
	return fmt.Sprintf("%s[%d..%d]", c.Buffer, c.Offset, c.Offset+c.Count-1)
}

// A Position is a place in a program: the ids of a GPU and a block, and the
// index of a step in that block. Step, or Block and Step, may be None.
type Position struct {
	GPU   int `json:"gpu"`
	Block int `json:"block"`
	Step  int `json:"step"`
	Line  int `json:"line,omitempty"` // in the file that was read
}

// String reads "gpu 0 tb 1 step 2".
func (p Position) String() string {
	switch {
	case p.Step != None:
		return fmt.Sprintf("gpu %d tb %d step %d", p.GPU, p.Block, p.Step)
	case p.Block != None:
		return fmt.Sprintf("gpu %d tb %d", p.GPU, p.Block)
	}
	return fmt.Sprintf("gpu %d", p.GPU)
}

func (g *GPU) position() Position { return Position{g.ID, None, None, g.line} }

func (g *GPU) declared() [3]int { return [3]int{g.InputChunks, g.OutputChunks, g.ScratchChunks} }

// position is that of a step of b, or of b itself for None.
func (b *Block) position(gpu, step int) Position {
	if step == None {
		return Position{gpu, b.ID, None, b.line}
	}
	return Position{gpu, b.ID, step, b.Steps[step].line}
}

// What the runtimes' data structures hold, the same in all three.
const (
	maxRanks       = 1024
	maxCount       = 71
	maxOffset      = 1<<15 - 1
	maxDepBlock    = 1<<7 - 1
	maxFoldedSteps = 16
	maxAttributes  = 16
	maxValueLength = 255
)
