package kineto

import (
	"cmp"
	"slices"
)

// A piece is a copy or a kernel that does not communicate by its name, but may be
// part of a collective: on copy engines, one runs as copies between two barriers.
type piece struct {
	workEvent
	metadata // with no call, unless the piece names its collective itself
	stream   int64
}

// joinPieces makes one kernel of the pieces of each collective that has none of
// its own. The other pieces are work like any other.
func (r *Reader) joinPieces(e *events, callers callerIndex) {
	if len(e.pieces) == 0 {
		return
	}
	hasKernel := map[int64]bool{}
	for _, k := range e.kernels {
		hasKernel[k.external] = k.external > 0
	}
	var pieces []piece
	taken := map[int32]bool{} // by position
	for _, p := range e.pieces {
		// An operator inside the call, such as a copy into a flat buffer, has another id.
		if c := callers.byExternal[p.external]; p.call == nil && c != nil && p.external != p.correlation {
			p.metadata = c.metadata
		}
		if p.call != nil && p.call.GroupSize != 1 && !hasKernel[p.external] {
			pieces = append(pieces, p)
			taken[p.position] = true
		}
	}
	if len(pieces) == 0 {
		return
	}
	e.work = slices.DeleteFunc(e.work, func(w workEvent) bool { return taken[w.position] })
	slices.SortStableFunc(pieces, func(a, b piece) int { return cmp.Compare(a.Start, b.Start) })
	for _, call := range piecesByCall(pieces) {
		k := r.kernelOf(call)
		e.kernels = append(e.kernels, k)
		e.work = append(e.work, workEvent{gpuEvent: k.gpuEvent})
	}
}

// piecesByCall goes by the id of the CPU's call. Where no two pieces share one,
// it goes by how their names repeat.
func piecesByCall(pieces []piece) (calls [][]piece) {
	index := map[int64]int{}
	for _, p := range pieces {
		if i, ok := index[p.external]; ok && p.external > 0 {
			calls[i] = append(calls[i], p)
		} else {
			index[p.external] = len(calls)
			calls = append(calls, []piece{p})
		}
	}
	if len(calls) < len(pieces) {
		return calls
	}
	calls = nil
	for len(pieces) > 0 {
		first := pieces[0]
		alike := slices.IndexFunc(pieces, func(p piece) bool { return p.call != first.call || p.seq != first.seq })
		if alike < 0 {
			alike = len(pieces)
		}
		length := alike
		if first.seq == Unknown {
			length = period(pieces[:alike])
		}
		calls = slices.AppendSeq(calls, slices.Chunk(pieces[:alike], length))
		pieces = pieces[alike:]
	}
	return calls
}

// period is the number of pieces after which their names repeat.
func period(pieces []piece) int {
	const longest = 256
	sameName := func(a, b piece) bool { return a.name.text == b.name.text }
	for n := 1; 2*n <= len(pieces) && n <= longest; n++ {
		if slices.EqualFunc(pieces[n:], pieces[:len(pieces)-n], sameName) {
			return n
		}
	}
	return min(len(pieces), longest)
}

// kernelOf ends with the last piece, and lasts as long as the pieces ran.
func (r *Reader) kernelOf(pieces []piece) kernelEvent {
	first := pieces[0]
	k := kernelEvent{first.gpuEvent, first.metadata}
	var ran Union
	for _, p := range pieces {
		ran = ran.add(p.Span)
		k.End = max(k.End, p.End)
	}
	k.Start = k.End - ran.Inside(k.Span)
	call := *first.call
	call.KernelName = first.name.text
	call.Stream = first.stream
	call.Pieces = int32(len(pieces))
	k.call = r.share(&call)
	return k
}
