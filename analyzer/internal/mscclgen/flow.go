package mscclgen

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
	*switchboard
	builder *msccl.Builder
	fused   bool      // the runtime has rcs, rrs, rrc and rrcs
	memory  []*memory // one for each placement
	used    []int     // by GPU, chunks of scratch
	steps   []int     // by GPU
	turns   []int     // by GPU, local operations so far
	full    string    // the limit that was passed, after which nothing is added

	fenced        bool
	behind, since [][]*msccl.StepRef // by GPU, the steps before and after the last fence
}

func newFlow(j *job, lanes map[wiringKey]int) *flow {
	f := &flow{
		job: j, builder: msccl.NewBuilder(j.gpus, j.header()), fused: j.Runtime != msccl.RCCL,
		used: make([]int, j.gpus), steps: make([]int, j.gpus), turns: make([]int, j.gpus),
	}
	f.switchboard = newSwitchboard(f.builder, j.gpus, j.Channels, lanes)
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
	f.fenced, f.behind, f.since = true, f.since, make([][]*msccl.StepRef, f.gpus)
}

// maxElements is what a rank's part of a file may hold.
const maxElements = 4095

// step adds a step after all that it conflicts with, and after the writers of also.
func (f *flow) step(block *msccl.BlockRef, kind msccl.StepType, src, dst msccl.Chunk, also ...msccl.Chunk) {
	gpu := max(src.GPU, dst.GPU) // the unused one is zero
	// Fusion at most halves the steps, so this stops only what is hopeless.
	if f.steps[gpu]++; f.steps[gpu]*f.Instances > 2*maxElements && f.full == "" {
		f.full = fmt.Sprintf("gpu %d needs more steps than the limit of %d elements per rank", gpu, maxElements)
	}
	if f.full != "" {
		return
	}
	var after []*msccl.StepRef
	if f.behind != nil {
		after = slices.Clone(f.behind[gpu])
	}
	active := slices.DeleteFunc(slices.Clone(f.memory), func(m *memory) bool { return kind == msccl.Copy && m.same(src, dst) })
	if len(active) == 0 {
		return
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

func (f *flow) localBlock(gpu int) *msccl.BlockRef {
	f.turns[gpu]++
	return f.local(gpu, f.turns[gpu]-1)
}

func (f *flow) copy(src, dst msccl.Chunk) {
	if !slices.ContainsFunc(f.memory, func(m *memory) bool { return !m.same(src, dst) }) {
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
