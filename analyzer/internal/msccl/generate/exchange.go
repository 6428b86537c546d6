package generate

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/msccl"
)

// A move takes src to dst on another GPU, adding the addend there if it has one.
type move struct{ src, addend, dst msccl.Chunk }

func follows(a, b msccl.Chunk) bool {
	return a.GPU == b.GPU && a.Buffer == b.Buffer && a.Offset+a.Count == b.Offset
}

// appendMove joins m to the last move where the two are contiguous.
func appendMove(moves []move, m move) []move {
	if m.src.Count == 0 {
		return moves
	}
	if n := len(moves); n > 0 {
		if last := &moves[n-1]; follows(last.src, m.src) && follows(last.addend, m.addend) && follows(last.dst, m.dst) {
			last.src.Count += m.src.Count
			last.addend.Count += m.addend.Count
			last.dst.Count += m.dst.Count
			return moves
		}
	}
	return append(moves, m)
}

// cut divides moves until there is one for each lane, as far as they divide.
func cut(moves []move, lanes int) (pieces []move) {
	total := 0
	for _, m := range moves {
		total += m.src.Count
	}
	most := (total + lanes - 1) / lanes
	for _, m := range moves {
		for done := 0; done < m.src.Count; done += most {
			piece := m
			for _, c := range []*msccl.Chunk{&piece.src, &piece.addend, &piece.dst} {
				if c.Count > 0 {
					c.Offset += done
					c.Count = min(most, c.Count-done)
				}
			}
			pieces = append(pieces, piece)
		}
	}
	return pieces
}

// exchange carries out a stage, whose moves are listed by sender.
//
// A GPU sends and receives in one block only if no queue can fill while it
// does: when each sends a single chunk. Otherwise it uses two.
func (f *flow) exchange(next []int, moves [][]move, journeys []int) {
	if f.full != "" {
		return
	}
	next = slices.Clone(next)
	paired := true
	for gpu, list := range moves {
		paired = paired && (len(list) == 0 || len(list) == 1 && list[0].src.Count == 1)
		if len(list) == 0 && journeys == nil {
			next[gpu] = msccl.None
		}
	}
	w := f.wiring(next, paired)
	rounds := 0
	for gpu := range moves {
		if !paired {
			moves[gpu] = cut(moves[gpu], w.lanes)
		}
		rounds = max(rounds, len(moves[gpu]))
	}
	for round := range rounds {
		f.round(w, moves, round, journeys)
		w.turns++
	}
}

// round sends one move of each GPU, and then receives them.
func (f *flow) round(w *wiring, moves [][]move, round int, journeys []int) {
	receivers := make([]*msccl.BlockRef, f.gpus)
	for gpu, list := range moves {
		if round >= len(list) {
			continue
		}
		turn := w.turns
		if journeys != nil {
			turn = journeys[gpu]
		}
		var sender *msccl.BlockRef
		sender, receivers[gpu] = f.link(w, gpu, turn)
		if f.load == nil || !f.fused || journeys == nil { // an estimate takes a ring's sends to be fused
			f.step(sender, msccl.Send, list[round].src, msccl.Chunk{})
		}
	}
	for gpu, list := range moves {
		if round < len(list) {
			f.receive(receivers[gpu], list[round])
		}
	}
}

func (f *flow) receive(block *msccl.BlockRef, m move) {
	switch {
	case m.addend.Count == 0:
		f.step(block, msccl.Recv, msccl.Chunk{}, m.dst)
	case f.fused:
		f.step(block, msccl.RecvReduceCopy, m.addend, m.dst)
	default:
		arrival := f.scratch(m.dst.GPU, m.dst.Count)
		f.step(block, msccl.Copy, m.addend, m.dst)
		f.step(block, msccl.Recv, msccl.Chunk{}, arrival)
		f.step(block, msccl.Reduce, arrival, m.dst)
	}
}
