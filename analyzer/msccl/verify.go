package msccl

import (
	"cmp"
	"fmt"
)

// A Class is a kind of fault.
type Class string

// The classes, in the order in which they are reported. A fault of one class
// can hide those of later ones.
const (
	Structure    Class = "structure"     // ids, peers, channels or fields that make no sense
	Bounds       Class = "bounds"        // an access outside a buffer
	Unmatched    Class = "unmatched"     // the sends and receives of a connection do not pair up
	Deadlock     Class = "deadlock"      // a hang at every size
	Race         Class = "race"          // unordered accesses to a chunk, one of them a write
	Result       Class = "result"        // the buffers do not end as the collective demands
	FIFODeadlock Class = "fifo-deadlock" // a hang once messages fill the queues
)

var classes = []Class{Structure, Bounds, Unmatched, Deadlock, Race, Result, FIFODeadlock}

// A Placement is whether a call's input and output share memory.
type Placement string

// The placements.
const (
	InPlace    Placement = "inplace"
	OutOfPlace Placement = "outofplace"
)

// A Fault is one way in which a program is wrong.
type Fault struct {
	Class     Class     `json:"class"`
	Placement Placement `json:"placement,omitempty"` // empty if it concerns all that were checked
	Message   string    `json:"message"`
	// At is the places concerned, the chief one first. For a deadlock it is the
	// cycle of waits, and Waits says for each what it waits for.
	At        []Position `json:"at,omitempty"`
	Waits     []string   `json:"waits,omitempty"`
	Chunk     *Chunk     `json:"chunk,omitempty"`
	FromBytes int64      `json:"from_bytes,omitempty"` // the smallest call that a FIFODeadlock hangs
}

func (f Fault) Error() string {
	if f.Placement != "" {
		return fmt.Sprintf("%s (%s): %s", f.Class, f.Placement, f.Message)
	}
	return fmt.Sprintf("%s: %s", f.Class, f.Message)
}

// A Warning is something that is not wrong by the model, but may not be meant.
type Warning struct {
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

// A Report is the verdict on a program, which is correct if it has no faults.
type Report struct {
	Faults     []Fault     `json:"faults"`      // at most ten of each class and placement
	MoreFaults bool        `json:"more_faults"` // there were others
	Warnings   []Warning   `json:"warnings"`
	Placements []Placement `json:"placements"` // those that were checked
	// ResultChecked is false if the collective defines no result, or if a fault
	// kept the program from being run.
	ResultChecked bool `json:"result_checked"`
	Root          int  `json:"root"` // of a rooted collective, else None
}

// Err is the first fault, or nil.
func (r *Report) Err() error {
	if len(r.Faults) == 0 {
		return nil
	}
	return r.Faults[0]
}

// VerifyOptions supply what a file cannot say. The zero value suits most.
type VerifyOptions struct {
	// Collective is what to judge the program as, if not what it says it is.
	Collective Collective
	// Root is the root of a rooted collective. If nil, any one rank may be.
	Root *int
	// Counts makes the program an alltoallv, in which rank q sends Counts[q][r]
	// to rank r. Buffers are packed in rank order. The unit is free: the largest
	// buffer is taken to be Header.Chunks chunks.
	Counts [][]int
	// Runtime decides how much the queues hold. If empty, it is what MSCCL and
	// Azure hold, and a hang that only RCCL would see is a warning.
	Runtime Runtime
}

// maxWork bounds the chunks in all buffers plus the chunks that all steps move,
// which is what a proof takes in time and memory.
const maxWork = 1 << 26

// Verify runs the program on symbols, once for each placement that it declares.
// With no faults, it ends under every schedule and at every size in its range,
// and leaves the collective's result. An error means that there is no verdict:
// the options do not fit, or the buffers and steps hold more than 2^26 chunks.
func (p *Program) Verify(options VerifyOptions) (*Report, error) {
	if options.Runtime != "" && limitsOf(options.Runtime) == nil {
		return nil, unknownRuntime(options.Runtime)
	}
	found := newFindings(p)
	judged := p.Header
	judged.Collective = cmp.Or(options.Collective, p.Collective)
	if fault := judged.fault(p.Ranks); fault != "" {
		found.add(Fault{Class: Structure, Message: fault})
		return found.report(), nil
	}
	c, err := options.contract(newContract(judged.Collective, p.Ranks, p.Chunks))
	if err != nil {
		return nil, err
	}
	k := compile(p, found)
	if k.checkBounds(c, found); found.has(Structure) {
		return found.report(), nil
	}
	if k.connect(found); found.has(Unmatched) {
		return found.report(), nil
	}
	order, finished := k.checkProgress(found)
	if !finished || found.has() {
		return found.report(), nil
	}
	if err := k.checkData(c, order, options.Root, found); err != nil {
		return nil, err
	}
	k.checkQueues(options.Runtime, found)
	return found.report(), nil
}

// contract completes the one that a file states.
func (options VerifyOptions) contract(c contract) (contract, error) {
	switch root := options.Root; {
	case root != nil && !c.rooted():
		return c, fmt.Errorf("%s has no root; leave the root out", c.collective)
	case root != nil && (*root < 0 || *root >= c.ranks):
		return c, fmt.Errorf("the root is %d; give a rank from 0 to %d", *root, c.ranks-1)
	case options.Counts != nil:
		return c.withCounts(options.Counts)
	}
	return c, nil
}

// placements follows the msccl runtime where a file declares none.
func (h Header) placements() []Placement {
	switch {
	case h.InPlace && h.OutOfPlace:
		return []Placement{InPlace, OutOfPlace}
	case h.InPlace:
		return []Placement{InPlace}
	}
	return []Placement{OutOfPlace}
}

func (k *kernel) checkData(c contract, order []int32, root *int, found *findings) error {
	work := 0
	for _, g := range k.gpus {
		work += g.sizes[inputIndex] + g.sizes[outputIndex] + g.sizes[scratchIndex]
	}
	for i := range k.ops {
		work += int(k.ops[i].count) * (1 + int(k.ops[i].folded))
	}
	if work > maxWork {
		return fmt.Errorf("the program's buffers and steps hold %d chunks, and the limit for a proof is %d; use fewer chunks or instances", work, maxWork)
	}
	if root != nil {
		found.Root = *root
	}
	graph := newGraph(k, order)
	for _, placement := range found.Placements {
		found.placement = placement
		m := newMemory(k, c, placement == InPlace)
		graph.checkRaces(m, found)
		if !c.open() {
			execute(m, order).checkResult(found)
		}
	}
	found.placement, found.ResultChecked = "", !c.open()
	return nil
}
