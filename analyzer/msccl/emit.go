package msccl

import (
	"cmp"
	"slices"
)

// emit turns a draft into a program in which every step's number is its s.
func (d *draft) emit() *Program {
	p := &Program{Header: d.Header, Ranks: len(d.gpus), Channels: d.channels()}
	for gpu, blocks := range d.gpus {
		sizes := d.sizes(gpu)
		cells := d.cells(gpu, sizes)
		pruneWaits(blocks)
		numberBlocks(blocks)
		// All numbers are settled before any is handed to a dependant.
		for _, block := range blocks {
			next := 0
			for _, s := range block.steps {
				next += max(1, len(s.after))
				s.index = next - 1
			}
			closeUnsafeRuns(block, cells)
		}
		g := GPU{ID: gpu, InputChunks: sizes[inputIndex], OutputChunks: sizes[outputIndex], ScratchChunks: sizes[scratchIndex]}
		for _, block := range blocks {
			g.Blocks = append(g.Blocks, block.emit())
		}
		p.GPUs = append(p.GPUs, g)
	}
	return p
}

func (d *draft) channels() int {
	n := 1
	for _, blocks := range d.gpus {
		for _, block := range blocks {
			n = max(n, block.channel+1)
		}
	}
	return n
}

// pruneWaits drops the dependencies that a block's order already gives, and
// flags the steps that are still waited for.
func pruneWaits(blocks []*draftBlock) {
	for id, block := range blocks {
		block.id = id
		for i, s := range block.steps {
			s.index = i
		}
	}
	passed := make([]int, len(blocks)) // by block, how many of its steps are known to be over
	for _, block := range blocks {
		clear(passed)
		for i, s := range block.steps {
			passed[block.id] = i
			var kept []*draftStep
			for _, on := range slices.SortedStableFunc(slices.Values(s.after), func(a, b *draftStep) int { return b.index - a.index }) {
				if on.index >= passed[on.block.id] {
					passed[on.block.id], on.signals = on.index+1, true
					kept = append(kept, on)
				}
			}
			if len(kept) != len(s.after) {
				slices.Reverse(kept)
				s.after = kept
			}
		}
	}
}

// numberBlocks keeps the order in which blocks were made, unless one that is
// waited for would get an id too large for depid.
func numberBlocks(blocks []*draftBlock) {
	signals := func(b *draftBlock) bool {
		return slices.ContainsFunc(b.steps, func(s *draftStep) bool { return s.signals })
	}
	if len(blocks) > maxDepBlock && slices.ContainsFunc(blocks[maxDepBlock+1:], signals) {
		slices.SortStableFunc(blocks, func(a, b *draftBlock) int { return cmp.Compare(bit(signals(b)), bit(signals(a))) })
		for id, block := range blocks {
			block.id = id
		}
	}
}

// closeUnsafeRuns keeps the parser from folding reductions where that would
// change them: it ignores their counts, reads all sources before it writes, and
// overflows past 16. A step that signals ends a run.
func closeUnsafeRuns(block *draftBlock, cells cellMap) {
	length := 0
	for i, s := range block.steps {
		if length++; i == 0 || s.kind != Reduce || len(s.after) > 0 {
			length = 1
			continue
		}
		last := block.steps[i-1]
		switch {
		case last.kind != Reduce || last.signals || last.dst.Buffer != s.dst.Buffer || last.dst.Offset != s.dst.Offset || last.src.Buffer != s.src.Buffer:
			length = 1
		case length > maxFoldedSteps || last.count() != s.count() || cells.overlap(s.src, s.dst):
			length, last.signals = 1, true
		}
	}
}

func (b *draftBlock) emit() Block {
	block := Block{ID: b.id, Send: b.send, Recv: b.recv, Channel: b.channel}
	if n := len(b.steps); n > 0 {
		block.Steps = make([]Step, 0, b.steps[n-1].index+1)
	}
	for _, s := range b.steps {
		step := Step{Type: Nop, SrcBuffer: Input, SrcOffset: None, DstBuffer: Output, DstOffset: None, DepBlock: None, DepStep: None}
		for i, on := range s.after {
			step.ID, step.DepBlock, step.DepStep = len(block.Steps), on.block.id, on.index
			if i < len(s.after)-1 {
				block.Steps = append(block.Steps, step)
			}
		}
		step.ID, step.Type, step.Count, step.HasDep = s.index, s.kind, s.count(), s.signals
		if s.src.Count > 0 {
			step.SrcBuffer, step.SrcOffset = s.src.Buffer, s.src.Offset
		}
		if s.dst.Count > 0 {
			step.DstBuffer, step.DstOffset = s.dst.Buffer, s.dst.Offset
		}
		block.Steps = append(block.Steps, step)
	}
	return block
}
