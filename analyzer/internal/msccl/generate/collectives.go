package generate

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/msccl"
)

func chunkAt(gpu int, buffer msccl.Buffer, offset int) msccl.Chunk {
	return msccl.Chunk{GPU: gpu, Buffer: buffer, Offset: offset, Count: 1}
}

func allGather(p plan) func(*flow) {
	return func(f *flow) {
		for gpu := range f.gpus {
			f.copy(chunkAt(gpu, msccl.Input, 0), chunkAt(gpu, msccl.Output, gpu))
		}
		f.spread(p, func(gpu, chunk int) bool { return gpu == chunk })
	}
}

func broadcast(p plan) func(*flow) {
	return func(f *flow) {
		f.copy(chunkAt(f.Root, msccl.Input, 0), chunkAt(f.Root, msccl.Output, 0))
		f.spread(p, func(gpu, _ int) bool { return gpu == f.Root })
	}
}

func allReduce(p plan) func(*flow) {
	return func(f *flow) {
		f.collect(p, func(gpu, chunk int) msccl.Chunk { return chunkAt(gpu, msccl.Output, chunk) })
		f.spread(p, func(_, _ int) bool { return false })
	}
}

func reduceScatter(p plan) func(*flow) {
	return func(f *flow) {
		f.collect(p, func(gpu, chunk int) msccl.Chunk {
			if gpu == chunk {
				return chunkAt(gpu, msccl.Output, 0)
			}
			return f.scratch(gpu, 1)
		})
	}
}

// spread runs a plan forwards, from output to output. A chunk that is also its
// GPU's whole input is sent from there when it travels alone, so as not to wait
// for its copy.
func (f *flow) spread(p plan, isInput func(gpu, chunk int) bool) {
	for _, phase := range p(f.job, 1) {
		for _, s := range phase.stages {
			f.run(s, func(from, to, chunk int) move {
				m := move{src: chunkAt(from, msccl.Output, chunk), dst: chunkAt(to, msccl.Output, chunk)}
				if len(s.chunks[from]) == 1 && isInput(from, chunk) {
					m.src = chunkAt(from, msccl.Input, 0)
				}
				return m
			})
		}
	}
}

func (f *flow) run(s stage, route func(from, to, chunk int) move) {
	moves := make([][]move, f.gpus)
	for from, chunks := range s.chunks {
		for _, chunk := range chunks {
			moves[from] = appendMove(moves[from], route(from, s.next[from], chunk))
		}
	}
	f.exchange(s.next, moves, s.journeys)
}

// sums tracks where each GPU has its partial sum of each chunk.
type sums struct {
	at    [][]msccl.Chunk // by GPU and chunk; at first, the input
	store func(gpu, chunk int) msccl.Chunk
}

// advance gives where a sum is, and where it will be once more is added.
func (s *sums) advance(gpu, chunk int) (old, next msccl.Chunk) {
	old = s.at[gpu][chunk]
	if old.Buffer == msccl.Input {
		s.at[gpu][chunk] = s.store(gpu, chunk)
	}
	return old, s.at[gpu][chunk]
}

// maxMeshBlocks is how many blocks may feed a sum side by side. Past it they
// add in turn, which needs no further blocks: only 128 can be waited for.
const maxMeshBlocks = 64

// collect runs a plan backwards. Its rings are made to turn the other way, so
// that they run on the blocks that spread uses.
func (f *flow) collect(p plan, store func(gpu, chunk int) msccl.Chunk) {
	s := &sums{at: make([][]msccl.Chunk, f.gpus), store: store}
	for gpu := range s.at {
		for chunk := range f.chunks {
			s.at[gpu] = append(s.at[gpu], chunkAt(gpu, msccl.Input, chunk))
		}
	}
	for _, phase := range slices.Backward(p(f.job, -1)) {
		if phase.mesh && len(phase.stages) > 1 && len(phase.stages)*f.Instances <= maxMeshBlocks {
			f.collectAtOnce(phase, s)
			continue
		}
		for _, stage := range slices.Backward(phase.stages) {
			f.run(stage.reversed(), func(from, to, chunk int) move {
				old, next := s.advance(to, chunk)
				return move{src: s.at[from][chunk], addend: old, dst: next}
			})
		}
	}
}

// collectAtOnce receives everything into scratch, and adds afterwards.
func (f *flow) collectAtOnce(p phase, s *sums) {
	arrived := make([][][]msccl.Chunk, f.gpus) // by GPU and chunk
	for gpu := range arrived {
		arrived[gpu] = make([][]msccl.Chunk, f.chunks)
	}
	for _, stage := range slices.Backward(p.stages) {
		f.run(stage.reversed(), func(from, to, chunk int) move {
			m := move{src: s.at[from][chunk], dst: f.scratch(to, 1)}
			arrived[to][chunk] = append(arrived[to][chunk], m.dst)
			return m
		})
	}
	for gpu := range arrived {
		var additions [][]msccl.Chunk // each the new sum, the old one, and the parts
		for chunk, parts := range arrived[gpu] {
			if parts == nil {
				continue
			}
			old, next := s.advance(gpu, chunk)
			addition := append([]msccl.Chunk{next, old}, parts...)
			if n := len(additions); n == 0 || !slices.EqualFunc(additions[n-1], addition, follows) {
				additions = append(additions, addition)
				continue
			}
			for i := range addition {
				additions[len(additions)-1][i].Count++
			}
		}
		for _, a := range additions {
			f.sum(a[1], a[2:], a[0])
		}
	}
}
