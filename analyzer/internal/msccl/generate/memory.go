package generate

import "github.com/nccltune/nccltune/analyzer/msccl"

// A memory remembers what has touched each chunk, in one placement.
type memory struct {
	collective msccl.Collective
	inPlace    bool
	histories  map[bufferID][]history
}

type bufferID struct {
	gpu    int
	buffer msccl.Buffer
}

type access struct {
	step  *msccl.StepRef
	block *msccl.BlockRef
}

// A history is a chunk's last writer, and its readers since.
type history struct {
	writer  access
	readers []access
}

func newMemory(j *job, inPlace bool) *memory {
	return &memory{j.collective, inPlace, map[bufferID][]history{}}
}

// locate gives one name to chunks that are the same memory.
func (m *memory) locate(c msccl.Chunk) msccl.Chunk {
	switch {
	case !m.inPlace:
	case m.collective == msccl.AllGather && c.Buffer == msccl.Input:
		c.Buffer = msccl.Output
		c.Offset = c.GPU
	case m.collective == msccl.ReduceScatter && c.Buffer == msccl.Output:
		c.Buffer = msccl.Input
		c.Offset = c.GPU
	case m.collective != msccl.ReduceScatter && c.Buffer == msccl.Input:
		c.Buffer = msccl.Output
	}
	return c
}

func (m *memory) same(a, b msccl.Chunk) bool { return m.locate(a) == m.locate(b) }

func (m *memory) of(c msccl.Chunk) []history {
	if c.Count == 0 {
		return nil
	}
	c = m.locate(c)
	id := bufferID{c.GPU, c.Buffer}
	all := m.histories[id]
	if short := c.Offset + c.Count - len(all); short > 0 {
		all = append(all, make([]history, short)...)
		m.histories[id] = all
	}
	return all[c.Offset:][:c.Count]
}

// conflicts appends the steps of other blocks that an access must come after.
func (m *memory) conflicts(after []*msccl.StepRef, block *msccl.BlockRef, c msccl.Chunk, write bool) []*msccl.StepRef {
	note := func(a access) {
		if a.step != nil && a.block != block && (len(after) == 0 || after[len(after)-1] != a.step) {
			after = append(after, a.step)
		}
	}
	for _, h := range m.of(c) {
		// The readers have waited for the writer already.
		if !write || len(h.readers) == 0 {
			note(h.writer)
			continue
		}
		for _, reader := range h.readers {
			note(reader)
		}
	}
	return after
}

func (m *memory) record(a access, src, dst msccl.Chunk) {
	read := m.of(src)
	for i := range read {
		read[i].readers = append(read[i].readers, a)
	}
	written := m.of(dst)
	for i := range written {
		written[i] = history{writer: a}
	}
}
