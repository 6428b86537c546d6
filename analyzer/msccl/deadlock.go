package msccl

import (
	"fmt"
	"math"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// checkProgress looks for what hangs however much the queues hold.
func (k *kernel) checkProgress(found *findings) (order []int32, finished bool) {
	r := k.run(unbounded)
	if r.finished() {
		return r.order, true
	}
	for i := range k.ops {
		o := &k.ops[i]
		for _, w := range k.waitsOf(o) {
			if b := &k.blocks[o.block]; w.release == None {
				found.at(Deadlock, b.at(w.step), k.neverSignalled(b, &b.Steps[w.step]))
			}
		}
	}
	for _, cycle := range r.cycles() {
		if found.admit(Deadlock) {
			fault := r.describe(cycle)
			fault.Class, fault.Message = Deadlock, fault.Message+"; reorder the steps, or drop a dependency"
			found.add(fault)
		}
	}
	return r.order, false
}

func (k *kernel) neverSignalled(b *kernelBlock, s *Step) string {
	g := &k.gpus[b.rank]
	why := "which that block never signals; set hasdep=\"1\" on that step"
	switch {
	case s.DepBlock >= int(g.endBlock-g.firstBlock):
		why = "but this GPU has no such block; correct depid"
	case s.DepStep >= len(k.blocks[int(g.firstBlock)+s.DepBlock].Steps):
		why = "but that block has no such step; correct deps"
	case s.DepStep >= 0 && k.blocks[int(g.firstBlock)+s.DepBlock].Steps[s.DepStep].Type == Nop:
		why = "which is a nop, and a nop never signals; wait for a real step"
	case s.DepStep >= 0 && k.blocks[int(g.firstBlock)+s.DepBlock].Steps[s.DepStep].HasDep:
		why = "which signals a lower number; remove the nops before it that do not wait"
	}
	return fmt.Sprintf("waits forever for tb %d step %d, %s", s.DepBlock, s.DepStep, why)
}

// A stall is why a block cannot go on.
type stall uint8

const (
	onFlag stall = iota
	onData
	onRoom
)

// blocker is the block that an unfinished one waits for, or None.
func (r *run) blocker(b int32) (int32, stall) {
	s, block := &r.state[b], &r.blocks[b]
	switch o := &r.ops[s.op]; {
	case s.wait < o.endWait && r.waits[s.wait].release == None:
		return None, onFlag
	case s.wait < o.endWait:
		return r.ops[r.waits[s.wait].release].block, onFlag
	case o.action.has(receives) && (block.from == None || r.state[block.from].queued == 0):
		return block.from, onData
	}
	return block.to, onRoom
}

// cycles lists the rings of blocks that wait for each other. Every other
// stalled block hangs on one of them, or on a flag that is never set.
func (r *run) cycles() (cycles [][]int32) {
	seen := make([]bool, len(r.blocks))
	var path []int32
	for start := range r.blocks {
		b := int32(start)
		for path = path[:0]; b != None && !seen[b] && r.state[b].op < r.blocks[b].endOp; b, _ = r.blocker(b) {
			seen[b], path = true, append(path, b)
		}
		if i := slices.Index(path, b); i >= 0 {
			cycles = append(cycles, slices.Clone(path[i:]))
		}
	}
	return cycles
}

func (r *run) describe(cycle []int32) (f Fault) {
	for _, b := range cycle {
		s := &r.state[b]
		at := r.at(s.op)
		var what string
		switch other, why := r.blocker(b); why {
		case onFlag:
			what = "waits for " + r.at(r.waits[s.wait].release).String() + " to finish"
		case onData:
			what = "waits for data from " + r.at(r.ops[s.op].sender).String()
		case onRoom:
			what = fmt.Sprintf("waits for room in its queue to %s, which holds %s", r.blocks[other].at(None), diag.Count(int(r.depth), "piece"))
		}
		f.At, f.Waits = append(f.At, at), append(f.Waits, at.String()+" "+what)
	}
	f.Message = fmt.Sprintf("%s never finishes: it is in a cycle of %s", f.At[0], diag.Count(len(cycle), "wait"))
	return f
}

// checkQueues looks for what hangs only because queues fill.
func (k *kernel) checkQueues(runtime Runtime, found *findings) {
	l := limitsOf(Azure)
	if runtime != "" {
		l = limitsOf(runtime)
	}
	least, most := k.program.sizeRange(runtime)
	tried := map[string]bool{}
	if r, from := k.firstStall(l, least, most, tried); r != nil {
		for _, cycle := range r.cycles() {
			if found.admit(FIFODeadlock) {
				fault := r.describe(cycle)
				fault.Class, fault.FromBytes = FIFODeadlock, from
				fault.Message = fmt.Sprintf("%s, %s; %s", sizesFrom(from, least), fault.Message, queueCure(from, least))
				found.add(fault)
			}
		}
	} else if runtime == "" {
		if r, from := k.firstStall(limitsOf(RCCL), least, most, tried); r != nil {
			found.warn(0, fmt.Sprintf("RCCL's queues are smaller, and there the program hangs %s", sizesFrom(from, least)))
		}
	}
}

func sizesFrom(from, least int64) string {
	if from == least {
		return "at every size in the file's range"
	}
	return fmt.Sprintf("in calls above %s (%d bytes)", nccl.FormatSize(uint64(from-1)), from-1)
}

func queueCure(from, least int64) string {
	const cure = "send and receive in separate blocks, or send less before receiving"
	if from == least {
		return cure
	}
	return fmt.Sprintf("%s, or set maxBytes to %d", cure, from-1)
}

// sizeRange gives the smallest and the largest call that the file is chosen for.
// A range that is empty on one runtime is read as the others read it.
func (p *Program) sizeRange(runtime Runtime) (least, most int64) {
	least, most = max(p.MinBytes, 1), p.MaxBytes
	if most > 0 && (runtime == MSCCL || !p.has("maxBytes")) {
		most--
	}
	if most < least {
		most = math.MaxInt64
	}
	return least, most
}

// firstStall returns the run that hangs at the smallest size in a range, if any
// does. Size matters only through the number of pieces that each step takes, so
// it tries each way to cut the steps that is not yet in tried.
func (k *kernel) firstStall(l *limits, least, most int64, tried map[string]bool) (_ *run, from int64) {
	var counts []int32
	for i := range k.ops {
		if o := &k.ops[i]; o.action.has(sends) {
			if at, known := slices.BinarySearch(counts, o.count); !known {
				counts = slices.Insert(counts, at, o.count)
			}
		}
	}
	p := k.program
	depth, pieceBytes := l.queue(p.Protocol)
	for from = least; ; {
		chunkBytes := (from-1)/int64(p.Chunks) + 1
		q := queues{depth, int32(min(max(pieceBytes/chunkBytes, 1), maxCount))}
		pieces := make([]int32, len(counts))
		for i, count := range counts {
			pieces[i] = q.pieces(count)
		}
		if key := fmt.Sprint(pieces); !tried[key] {
			tried[key] = true
			if r := k.run(q); !r.finished() {
				return r, from
			}
		}
		if from = pieceBytes/int64(q.perPiece)*int64(p.Chunks) + 1; q.perPiece == 1 || from > most {
			return nil, 0
		}
	}
}
