package msccl

import "math"

// queues is how connections buffer: each holds depth pieces, however small, and
// a piece holds up to perPiece chunks.
type queues struct{ depth, perPiece int32 }

var unbounded = queues{math.MaxInt32, math.MaxInt32}

func (q queues) pieces(count int32) int32 { return (count-1)/q.perPiece + 1 }

// A run takes every block as far as it can go. No step can keep another from
// running, so how far that is does not depend on the schedule, and one run
// decides whether the program ends.
type run struct {
	*kernel
	queues
	state []blockState
	ready []int32
	order []int32 // the ops that finished, each after all that it needs
}

type blockState struct {
	op, wait int32 // the next of each
	moved    int32 // pieces of that op
	queued   int32 // pieces sent and not yet received
	// The blocks that wait for this one's flag, as a linked list.
	firstWaiter, nextWaiter int32
	waiting, ready          bool
}

func (k *kernel) run(q queues) *run {
	r := &run{kernel: k, queues: q, state: make([]blockState, len(k.blocks)), order: make([]int32, 0, len(k.ops))}
	for b := len(k.blocks) - 1; b >= 0; b-- {
		r.state[b] = blockState{op: k.blocks[b].firstOp, firstWaiter: None}
		r.wake(int32(b))
	}
	var batch []int32
	for len(r.ready) > 0 {
		batch, r.ready = r.ready, batch[:0]
		for i := len(batch) - 1; i >= 0; i-- {
			r.state[batch[i]].ready = false
			r.advance(batch[i])
		}
	}
	return r
}

func (r *run) finished() bool { return len(r.order) == len(r.ops) }

func (r *run) done(op int32) bool { return r.state[r.ops[op].block].op > op }

func (r *run) wake(b int32) {
	if b != None && !r.state[b].ready && !r.state[b].waiting {
		r.state[b].ready = true
		r.ready = append(r.ready, b)
	}
}

func (r *run) advance(b int32) {
	s := &r.state[b]
	for ; s.op < r.blocks[b].endOp; s.op++ {
		o := &r.ops[s.op]
		if !r.released(b, o) || !r.move(b, o) {
			return
		}
		s.moved = 0
		r.order = append(r.order, s.op)
		for o.signals && s.firstWaiter != None {
			w := s.firstWaiter
			s.firstWaiter, r.state[w].waiting = r.state[w].nextWaiter, false
			r.wake(w)
		}
	}
}

// released reports whether o's waits are over, and otherwise has b woken when
// they may be.
func (r *run) released(b int32, o *op) bool {
	s := &r.state[b]
	for s.wait = max(s.wait, o.firstWait); s.wait < o.endWait; s.wait++ {
		release := r.waits[s.wait].release
		if release != None && r.done(release) {
			continue
		}
		if release != None && !s.waiting {
			other := &r.state[r.ops[release].block]
			s.nextWaiter, other.firstWaiter = other.firstWaiter, b
		}
		s.waiting = true
		return false
	}
	return true
}

// move passes as many of o's pieces as the queues allow, and reports whether
// that was all. Forwarding needs a piece and a free slot at the same moment.
func (r *run) move(b int32, o *op) bool {
	s, block := &r.state[b], &r.blocks[b]
	total := r.pieces(o.count)
	n := total - s.moved
	if o.action.has(sends) {
		n = min(n, r.depth-s.queued)
	}
	if o.action.has(receives) {
		if block.from == None {
			return false
		}
		n = min(n, r.state[block.from].queued)
		r.state[block.from].queued -= n
		if n > 0 && r.queues != unbounded {
			r.wake(block.from)
		}
	}
	if o.action.has(sends) && n > 0 {
		s.queued += n
		r.wake(block.to)
	}
	s.moved += n
	return s.moved == total
}
