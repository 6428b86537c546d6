package generate

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/msccl"
)

// A flow turns a sequence of data movements into a program that has the same
// effect. Every block takes its steps in the order of that sequence and waits
// only for earlier ones, so the program cannot hang.
type flow struct {
	*job
	*allocator
	builder *msccl.Builder
	fused   bool      // the runtime has rcs, rrs, rrc and rrcs
	memory  []*memory // one for each placement
	used    []int     // by GPU, chunks of scratch
	turns   []int     // by GPU, local operations so far
	full    string    // the limit that was passed, after which nothing is added

	// While estimating: the steps of each block, and the XML elements of each GPU.
	load     map[*msccl.BlockRef]int
	elements []int

	fenced        bool
	behind, since [][]*msccl.StepRef // by GPU, the steps before and after the last fence
}

func newFlow(j *job, lanes map[wiringKey]int) *flow {
	f := &flow{
		job: j, builder: msccl.NewBuilder(j.gpus, j.header()), fused: j.Runtime != msccl.RCCL,
		used: make([]int, j.gpus), turns: make([]int, j.gpus),
	}
	f.allocator = newAllocator(f.builder, j.gpus, j.Channels, lanes)
	if j.InPlace {
		f.memory = append(f.memory, newMemory(j, true))
	}
	if j.OutOfPlace {
		f.memory = append(f.memory, newMemory(j, false))
	}
	return f
}

func (f *flow) scratch(gpu, count int) msccl.Chunk {
	f.used[gpu] += count
	if f.used[gpu]*f.Instances > maxChunks {
		f.full = fmt.Sprintf("gpu %d needs more scratch than the limit of %d chunks", gpu, maxChunks)
	}
	return msccl.Chunk{GPU: gpu, Buffer: msccl.Scratch, Offset: f.used[gpu] - count, Count: count}
}

// fence makes later steps wait for those of their GPU since the last fence.
func (f *flow) fence() {
	f.fenced = true
	f.behind = f.since
	f.since = make([][]*msccl.StepRef, f.gpus)
}

// maxElements is what a rank's part of a file may hold.
const maxElements = 4095

// estimate goes through the algorithm without building it, for the least that
// each block will hold. That refuses a hopeless program quickly, and spares a
// large one the first try.
func (f *flow) estimate() {
	f.load = map[*msccl.BlockRef]int{}
	f.elements = make([]int, f.gpus)
	f.algorithm.write(f)
	longest := map[wiringKey]int{}
	for block, steps := range f.load {
		longest[f.keys[block]] = max(longest[f.keys[block]], steps)
	}
	f.widen(longest, f.Runtime.StepsPerBlock())
}

func (f *flow) count(gpu int, block *msccl.BlockRef) {
	f.load[block]++
	if f.load[block] == 1 {
		f.elements[gpu]++
	}
	f.elements[gpu]++
	if 1+f.gpus+f.elements[gpu]*f.Instances > maxElements {
		f.full = fmt.Sprintf("gpu %d needs more XML elements than the limit of %d elements per rank", gpu, maxElements)
	}
}

// step adds a step after all that it conflicts with, and after the writers of also.
func (f *flow) step(block *msccl.BlockRef, kind msccl.StepType, src, dst msccl.Chunk, also ...msccl.Chunk) {
	gpu := max(src.GPU, dst.GPU)
	active := f.memory // the unused chunk is zero
	if kind == msccl.Copy {
		active = f.changedByCopy(src, dst)
	}
	if len(active) == 0 || f.full != "" {
		return
	}
	if f.load != nil {
		f.count(gpu, block)
		return
	}
	var after []*msccl.StepRef
	if f.behind != nil {
		after = slices.Clone(f.behind[gpu])
	}
	for _, m := range active {
		after = m.conflicts(after, block, dst, true)
		after = m.conflicts(after, block, src, false)
		for _, c := range also {
			after = m.conflicts(after, block, c, false)
		}
	}
	ref := f.builder.AddStep(block, kind, src, dst, after...)
	for _, m := range active {
		m.record(access{ref, block}, src, dst)
	}
	if f.fenced {
		f.since[gpu] = append(f.since[gpu], ref)
	}
}

// changedByCopy leaves out a placement in which the two chunks are one.
func (f *flow) changedByCopy(src, dst msccl.Chunk) []*memory {
	return slices.DeleteFunc(slices.Clone(f.memory), func(m *memory) bool { return m.same(src, dst) })
}

func (f *flow) localBlock(gpu int) *msccl.BlockRef {
	f.turns[gpu]++
	return f.local(gpu, f.turns[gpu]-1)
}

func (f *flow) copy(src, dst msccl.Chunk) {
	if len(f.changedByCopy(src, dst)) == 0 {
		return
	}
	for _, m := range cut([]move{{src: src, dst: dst}}, f.lanesOf(localWiring)) {
		f.step(f.localBlock(src.GPU), msccl.Copy, m.src, m.dst)
	}
}

// foldedReductions is how many reductions the runtimes do in one pass over memory.
const foldedReductions = 16

// sum stores first plus the parts in dst. The first reduction of a batch waits
// for all its parts, since one with a wait of its own would not be folded.
func (f *flow) sum(first msccl.Chunk, parts []msccl.Chunk, dst msccl.Chunk) {
	for batch := range slices.Chunk(parts, foldedReductions) {
		block := f.localBlock(dst.GPU)
		f.step(block, msccl.Copy, first, dst)
		f.step(block, msccl.Reduce, batch[0], dst, batch[1:]...)
		for _, part := range batch[1:] {
			f.step(block, msccl.Reduce, part, dst)
		}
		first = dst
	}
}
