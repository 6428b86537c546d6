package generate

import "github.com/nccltune/nccltune/analyzer/msccl"

// packing places the parts of an exchange, which lie in rank order in each buffer.
type packing struct{ sent, received [][]msccl.Chunk } // both by sender, then receiver

func pack(counts [][]int) packing {
	p := packing{make([][]msccl.Chunk, len(counts)), make([][]msccl.Chunk, len(counts))}
	filled := make([]int, len(counts))
	for from, row := range counts {
		offset := 0
		for to, count := range row {
			source := msccl.Chunk{GPU: from, Buffer: msccl.Input, Offset: offset, Count: count}
			target := msccl.Chunk{GPU: to, Buffer: msccl.Output, Offset: filled[to], Count: count}
			p.sent[from] = append(p.sent[from], source)
			p.received[from] = append(p.received[from], target)
			offset += count
			filled[to] += count
		}
	}
	return p
}

// shiftAll has every GPU send to the one a distance ahead in its group.
func (f *flow) shiftAll(a axis, distance int, route func(from, to int) []move) {
	next := make([]int, f.gpus)
	moves := make([][]move, f.gpus)
	for gpu := range next {
		next[gpu] = a.shift(gpu, distance)
		moves[gpu] = route(gpu, next[gpu])
	}
	f.exchange(next, moves, nil)
}

func directExchange(f *flow) {
	p := pack(f.Counts)
	for gpu := range f.gpus {
		f.copy(p.sent[gpu][gpu], p.received[gpu][gpu])
	}
	for distance := 1; distance < f.gpus; distance++ {
		f.shiftAll(f.world(), distance, func(from, to int) []move {
			return appendMove(nil, move{src: p.sent[from][to], dst: p.received[from][to]})
		})
	}
}

// twoStepExchange first gathers, inside each node, all that is bound for a
// remote GPU on the local GPU of the same index, which sends it in one message.
// Phased, a GPU turns to the next node only when it is through with the last,
// so that no node is sent to by many at once.
func twoStepExchange(phased bool) func(*flow) {
	return func(f *flow) {
		p := pack(f.Counts)
		inside := f.insideNode()
		across := f.acrossNodes()
		staged := f.stagingPlaces(p)
		// What is bound for the nearest node leaves first, as it is needed first.
		toRelay := func(from, relay int) (moves []move) {
			for distance := 1; distance <= f.Nodes; distance++ {
				to := across.shift(relay, distance)
				moves = appendMove(moves, move{src: p.sent[from][to], dst: staged[from][to]})
			}
			return moves
		}
		for gpu := range f.gpus {
			for _, m := range toRelay(gpu, gpu) {
				f.copy(m.src, m.dst)
			}
		}
		for distance := 1; distance < f.GPUsPerNode; distance++ {
			f.shiftAll(inside, distance, toRelay)
		}
		for distance := 1; distance < f.Nodes; distance++ {
			if phased {
				f.fence()
			}
			f.shiftAll(across, distance, func(relay, to int) (moves []move) {
				for _, from := range inside.group(relay) {
					moves = appendMove(moves, move{src: staged[from][to], dst: p.received[from][to]})
				}
				return moves
			})
		}
	}
}

// stagingPlaces gives, by sender and receiver, where data is after the first step.
func (f *flow) stagingPlaces(p packing) [][]msccl.Chunk {
	staged := make([][]msccl.Chunk, f.gpus)
	inside := f.insideNode()
	for from := range staged {
		staged[from] = make([]msccl.Chunk, f.gpus)
	}
	for to := range f.gpus {
		for from := range f.gpus {
			switch relay := inside.member(from, inside.index(to)); {
			case relay == to:
				staged[from][to] = p.received[from][to]
			case f.GPUsPerNode == 1:
				staged[from][to] = p.sent[from][to]
			default:
				staged[from][to] = f.scratch(relay, f.Counts[from][to])
			}
		}
	}
	return staged
}
