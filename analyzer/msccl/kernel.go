package msccl

import (
	"fmt"
	"iter"
	"math"
	"sort"
)

// A kernel is a program as the runtimes' parser hands it to the GPUs. That is
// not quite what the file says: nops are gone, runs of reductions are folded
// into one operation, and an operation's number is counted rather than read.
// Everything is in flat tables, ordered by rank and block id, and refers to
// the rest by index.
type kernel struct {
	program *Program
	gpus    []kernelGPU
	blocks  []kernelBlock
	ops     []op
	waits   []wait
	folds   []fold
}

type kernelGPU struct {
	*GPU
	firstBlock, endBlock int32
	firstOp, endOp       int32
	sizes                [3]int // of the buffers, in chunks
}

type kernelBlock struct {
	*Block
	rank           int
	firstOp, endOp int32
	to, from       int32 // the blocks at the other ends of its connections, or None
}

func (b *kernelBlock) at(step int32) Position { return b.position(b.rank, int(step)) }

// An op is what a block does in one go.
type op struct {
	block, step          int32
	number               int32 // what it sets the block's flag to, if it signals
	src, dst, count      int32
	firstWait, endWait   int32
	firstFold, folded    int32 // the later steps of a run of reductions
	sender               int32 // the op whose data it receives, or None
	action               action
	srcBuffer, dstBuffer uint8
	signals              bool
}

type fold struct{ step, src int32 }

type wait struct {
	step    int32 // that states it
	release int32 // the op that ends it, or None
}

func (k *kernel) at(i int32) Position { return k.blocks[k.ops[i].block].at(k.ops[i].step) }

func (k *kernel) waitsOf(o *op) []wait { return k.waits[o.firstWait:o.endWait] }

func (k *kernel) foldsOf(o *op) []fold { return k.folds[o.firstFold : o.firstFold+o.folded] }

func (k *kernel) lastStep(o *op) int32 {
	if o.folded == 0 {
		return o.step
	}
	return k.foldsOf(o)[o.folded-1].step
}

// A use is one of the ranges that an op reads or writes.
type use struct {
	step, offset int32
	buffer       uint8
	write        bool
}

func (u use) verb() string {
	if u.write {
		return "writes"
	}
	return "reads"
}

// uses yields the sources, then the destination.
func (k *kernel) uses(o *op) iter.Seq[use] {
	return func(yield func(use) bool) {
		if o.action.has(readsSrc) && !yield(use{o.step, o.src, o.srcBuffer, false}) {
			return
		}
		for _, f := range k.foldsOf(o) {
			if !yield(use{f.step, f.src, o.srcBuffer, false}) {
				return
			}
		}
		if o.action.has(writes) {
			yield(use{o.step, o.dst, o.dstBuffer, true})
		}
	}
}

// compile needs a sound header. It leaves out whatever else is senseless, so
// that the rest can still be drawn.
func compile(p *Program, found *findings) *kernel {
	steps := 0
	for i := range p.GPUs {
		for j := range p.GPUs[i].Blocks {
			steps += len(p.GPUs[i].Blocks[j].Steps)
		}
	}
	k := &kernel{program: p, ops: make([]op, 0, steps)}
	for rank, g := range p.byRank(found) {
		gpu := kernelGPU{GPU: g, firstBlock: int32(len(k.blocks)), firstOp: int32(len(k.ops))}
		for _, b := range p.byID(g, found) {
			k.compileBlock(kernelBlock{Block: b, rank: rank, to: None, from: None}, found)
		}
		gpu.endBlock, gpu.endOp = int32(len(k.blocks)), int32(len(k.ops))
		k.gpus = append(k.gpus, gpu)
		k.resolveWaits(&gpu, found)
	}
	return k
}

const danglingNop = "follows a nop that waits, but has no dependency of its own, which every runtime refuses; move the last nop's dependency to it"

func narrow(n int) int32 { return int32(min(max(n, math.MinInt32), math.MaxInt32)) }

func (k *kernel) compileBlock(b kernelBlock, found *findings) {
	b.firstOp = int32(len(k.ops))
	number, reductions, runOpen := int32(-1), 0, false
	firstWait := int32(len(k.waits))
	for i := range b.Steps {
		s, step := &b.Steps[i], int32(i)
		if fault := s.fault(b.Block); fault != "" {
			found.at(Structure, b.at(step), fault)
			continue
		}
		if s.DepBlock >= 0 {
			k.waits = append(k.waits, wait{step, None})
		}
		if s.Type == Nop {
			continue
		}
		if runOpen && continuesRun(&b.Steps[k.ops[len(k.ops)-1].step], s) {
			number++
			k.foldStep(&b, step, found)
		} else {
			endWait := int32(len(k.waits))
			if endWait > firstWait && s.DepBlock < 0 {
				found.at(Structure, b.at(step), danglingNop)
			}
			number += max(1, endWait-firstWait)
			k.ops = append(k.ops, op{
				block: int32(len(k.blocks)), step: step, action: s.Type.action(), sender: None,
				srcBuffer: uint8(s.SrcBuffer.index()), src: narrow(s.SrcOffset), dstBuffer: uint8(s.DstBuffer.index()), dst: narrow(s.DstOffset),
				firstWait: firstWait, endWait: endWait, firstFold: int32(len(k.folds)),
			})
			firstWait = endWait
		}
		o := &k.ops[len(k.ops)-1]
		o.number, o.count, o.signals = number, narrow(s.Count), s.HasDep
		if s.HasDep && int(number) != s.ID && !found.has(Structure) {
			found.warn(s.line, fmt.Sprintf("%s has s=%d, but signals the number %d, which is what deps must name: the kernel counts steps and skips nops that do not wait", b.at(step), s.ID, number))
		}
		reductions += bit(s.Type == Reduce)
		runOpen = s.Type == Reduce && !s.HasDep && reductions != maxFoldedSteps
	}
	k.waits = k.waits[:firstWait] // nops at the end vanish
	b.endOp = int32(len(k.ops))
	for _, o := range k.ops[b.firstOp:] { // of a folded run, only the last cnt counts
		if o.count == 0 {
			found.at(Structure, b.at(k.lastStep(&o)), "has a cnt of 0; move at least one chunk")
		}
	}
	k.blocks = append(k.blocks, b)
}

// continuesRun reports whether the parser folds s into an open run of reductions.
func continuesRun(first, s *Step) bool {
	return s.Type == Reduce && s.DepBlock == None &&
		s.DstBuffer == first.DstBuffer && s.DstOffset == first.DstOffset && s.SrcBuffer == first.SrcBuffer
}

func (k *kernel) foldStep(b *kernelBlock, step int32, found *findings) {
	o, s := &k.ops[len(k.ops)-1], &b.Steps[step]
	k.folds = append(k.folds, fold{step, narrow(s.SrcOffset)})
	if o.folded++; o.folded == maxFoldedSteps {
		found.at(Structure, b.at(step), fmt.Sprintf("makes a run of more than %d reductions, which overflows an array in the kernel; set hasdep on the step before it", maxFoldedSteps))
	}
	if narrow(s.Count) != o.count {
		found.warn(s.line, fmt.Sprintf("%s is folded into the reduction before it, whose cnt it replaces; set hasdep on that one to keep them apart", b.at(step)))
	}
}

// resolveWaits finds for each wait the first op that raises the flag far enough.
func (k *kernel) resolveWaits(g *kernelGPU, found *findings) {
	var signalling [][]int32 // by block id
	for i := g.firstOp; i < g.endOp; i++ {
		o := &k.ops[i]
		for w := o.firstWait; w < o.endWait; w++ {
			if signalling == nil {
				signalling = k.signalling(g)
			}
			b := &k.blocks[o.block]
			s := &b.Steps[k.waits[w].step]
			if s.DepBlock >= len(signalling) {
				continue
			}
			ops := signalling[s.DepBlock]
			first := sort.Search(len(ops), func(j int) bool { return int(k.ops[ops[j]].number) >= s.DepStep })
			if first == len(ops) {
				continue
			}
			k.waits[w].release = ops[first]
			if release := &k.ops[ops[first]]; int(release.number) != s.DepStep {
				found.warn(s.line, fmt.Sprintf("%s waits for tb %d step %d, but no step signals that number, so it waits until step %d", b.at(k.waits[w].step), s.DepBlock, s.DepStep, k.lastStep(release)))
			}
		}
	}
}

func (k *kernel) signalling(g *kernelGPU) [][]int32 {
	ops := make([][]int32, g.endBlock-g.firstBlock)
	for i := g.firstOp; i < g.endOp; i++ {
		if id := k.ops[i].block - g.firstBlock; k.ops[i].signals {
			ops[id] = append(ops[id], i)
		}
	}
	return ops
}
