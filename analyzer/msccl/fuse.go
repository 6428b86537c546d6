package msccl

import "slices"

// fuse joins each receive of up to most chunks with a send of them that follows.
func (d *draft) fuse(most int) {
	for gpu, blocks := range d.gpus {
		for _, block := range blocks {
			block.fuse(most)
		}
		for _, block := range blocks {
			for _, s := range block.steps {
				for i, on := range s.after {
					if on.heir != nil {
						s.after[i] = on.heir
					}
				}
			}
		}
		d.dropDeadStores(gpu)
	}
}

func (b *draftBlock) fuse(most int) {
	steps := b.steps[:0]
	for _, s := range b.steps {
		if len(steps) == 0 || s.count() > most || !forwards(steps[len(steps)-1], s) {
			steps = append(steps, s)
			continue
		}
		recv := steps[len(steps)-1]
		if s.heir = recv; recv.kind == Recv {
			recv.kind = RecvCopySend
		} else {
			recv.kind = RecvReduceCopySend
		}
	}
	b.steps = steps
}

// forwards reports whether send passes on what recv stored, waiting for nothing else.
func forwards(recv, send *draftStep) bool {
	return (recv.kind == Recv || recv.kind == RecvReduceCopy) && send.kind == Send && send.src == recv.dst &&
		!slices.ContainsFunc(send.after, func(on *draftStep) bool { return on.block != recv.block && !slices.Contains(recv.after, on) })
}

// dropDeadStores makes an rrs of each rrcs whose sum no other step reads, and
// which is in scratch or is overwritten later in its block.
func (d *draft) dropDeadStores(gpu int) {
	sizes := d.sizes(gpu)
	cells := d.cells(gpu, sizes)
	readers := make([]int, cells[scratchIndex]+sizes[scratchIndex])
	tally := func(s *draftStep, n int) {
		for i := range s.src.Count {
			readers[cells.first(s.src)+i] += n
		}
		for i := range s.dst.Count * bit(s.kind == Reduce) {
			readers[cells.first(s.dst)+i] += n
		}
	}
	for _, block := range d.gpus[gpu] {
		for _, s := range block.steps {
			tally(s, 1)
		}
	}
	overwritten := map[Chunk]bool{}
	for _, block := range d.gpus[gpu] {
		clear(overwritten)
		for _, s := range slices.Backward(block.steps) {
			stored := s.dst
			if s.kind == RecvReduceCopySend && (stored.Buffer == Scratch || overwritten[stored]) {
				tally(s, -1)
				if slices.Max(readers[cells.first(stored):][:stored.Count]) == 0 {
					s.kind, s.dst = RecvReduceSend, Chunk{}
				}
				tally(s, 1)
			}
			overwritten[stored] = true
		}
	}
}
