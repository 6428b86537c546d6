package msccl

// memory lays out every GPU's buffers for one placement.
type memory struct {
	*kernel
	contract
	inPlace bool
	bases   [][3]int32 // by rank, the first cell of each buffer
	starts  []int32    // by rank, its first cell; lastly the number of cells
}

func newMemory(k *kernel, c contract, inPlace bool) *memory {
	m := &memory{kernel: k, contract: c, inPlace: inPlace, starts: []int32{0}}
	for rank, g := range k.gpus {
		at, start := c.layout(rank, g.sizes[inputIndex], g.sizes[outputIndex], inPlace), m.starts[rank]
		m.bases = append(m.bases, [3]int32{start + int32(at[0]), start + int32(at[1]), start + int32(at[2])})
		m.starts = append(m.starts, start+int32(at[scratchIndex]+g.sizes[scratchIndex]))
	}
	return m
}

// cells gives the first cells of o's source and destination. One that o does
// not use is meaningless.
func (m *memory) cells(o *op) (src, dst int32) {
	bases := &m.bases[m.blocks[o.block].rank]
	return bases[o.srcBuffer] + o.src, bases[o.dstBuffer] + o.dst
}

// idle reports a copy of memory to itself, as files for both placements have.
func (m *memory) idle(o *op) bool {
	src, dst := m.cells(o)
	return o.action == readsSrc|writes && src == dst
}

// useOf says how an op touches a cell, in the op's own name for it.
func (m *memory) useOf(i, cell int32) (at Position, verb string, chunk Chunk) {
	o := &m.ops[i]
	b := &m.blocks[o.block]
	for u := range m.uses(o) {
		if offset := cell - m.bases[b.rank][u.buffer]; offset >= u.offset && offset < u.offset+o.count {
			at, verb, chunk = b.at(u.step), u.verb(), Chunk{b.rank, buffers[u.buffer], int(offset), 1}
		}
	}
	return at, verb, chunk
}
