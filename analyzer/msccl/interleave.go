package msccl

import "slices"

// interleave moves the k-th send of each two-way block ahead of its k-th and
// later receives, as far as the block itself shows to be safe.
func (d *draft) interleave() {
	for gpu, blocks := range d.gpus {
		cells := d.cells(gpu, d.sizes(gpu))
		for _, block := range blocks {
			if block.send == None || block.send != block.recv {
				continue
			}
			sent, received := 0, 0
			for i, s := range block.steps {
				at := i
				for ahead := received - sent; ahead > 0 && mayPass(s, block.steps[at-1], cells); ahead-- {
					block.steps[at] = block.steps[at-1]
					at--
				}
				block.steps[at] = s
				sent += bit(s.kind.action().has(sends))
				received += bit(s.kind.action().has(receives))
			}
		}
	}
}

// mayPass reports whether a send neither needs the data of a receive, nor relies
// on a wait that the receive makes for both, nor waits for what may need it.
func mayPass(send, recv *draftStep, cells cellMap) bool {
	return send.kind == Send && (recv.kind == Recv || recv.kind == RecvReduceCopy) && !cells.overlap(send.src, recv.dst) &&
		!slices.ContainsFunc(recv.after, func(on *draftStep) bool { return !slices.Contains(send.after, on) }) &&
		!slices.ContainsFunc(send.after, func(on *draftStep) bool { return on.block.recv != None })
}
