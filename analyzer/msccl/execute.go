package msccl

import "math"

// A value is what a chunk holds: an index into an execution's table of them, or
// untouched. Values are shared, so a sum costs the same however many terms it has.
type value int32

const untouched value = 0

// A node defines a value: an input chunk, a sum, or garbage.
type node struct {
	a, b  int32 // a term's rank and chunk; a sum's operands; the op that read garbage, and the cell
	terms int32 // 1 for an input chunk, more for a sum, 0 for garbage
}

// An execution is the memory of all GPUs after one run on symbols. Without
// races, every schedule leaves the same.
type execution struct {
	*memory
	nodes   []node
	held    []value // by cell
	writers []int32 // by cell, the last op that wrote it, plus one

	marks []int32 // by rank, for isFullSum
	mark  int32
	full  []bool // by value, those known to be the sum of one chunk over all ranks
	stack []value
}

func execute(m *memory, order []int32) *execution {
	cells := m.starts[len(m.gpus)]
	e := &execution{memory: m, held: make([]value, cells), writers: make([]int32, cells)}
	sentAt, sent, made := make([]int32, len(m.ops)), int32(0), 1
	for i := range m.ops {
		o := &m.ops[i]
		if o.action.has(sends) {
			sentAt[i], sent = sent, sent+o.count
		}
		if o.action.has(readsSrc) && o.action.has(receives|readsDst) {
			made += int(o.count * (1 + o.folded))
		}
	}
	for _, g := range m.gpus {
		made += g.sizes[inputIndex]
	}
	e.nodes = make([]node, 1, made)
	for rank, g := range m.gpus {
		for k := range int32(g.sizes[inputIndex]) {
			e.held[m.bases[rank][inputIndex]+k] = e.define(node{int32(rank), k, 1})
		}
	}
	wire := make([]value, sent)
	for _, i := range order {
		var in, out []value
		o := &m.ops[i]
		if o.action.has(receives) {
			in = wire[sentAt[o.sender]:]
		}
		if o.action.has(sends) {
			out = wire[sentAt[i]:]
		}
		if !m.idle(o) {
			e.step(i, in, out)
		}
	}
	return e
}

func (e *execution) define(n node) value {
	e.nodes = append(e.nodes, n)
	return value(len(e.nodes) - 1)
}

func (e *execution) step(i int32, in, out []value) {
	o := &e.ops[i]
	src, dst := e.cells(o)
	for c := range o.count {
		v := untouched
		if o.action.has(receives) {
			v = in[c]
		}
		if o.action.has(readsDst) {
			v = e.load(i, dst+c)
		}
		if o.action.has(readsSrc) {
			v = e.sum(v, e.load(i, src+c))
		}
		for _, f := range e.foldsOf(o) {
			v = e.sum(v, e.load(i, src-o.src+f.src+c))
		}
		if o.action.has(writes) {
			e.held[dst+c], e.writers[dst+c] = v, i+1
		}
		if o.action.has(sends) {
			out[c] = v
		}
	}
}

// load remembers who read garbage, which is where the fault is to be mended.
func (e *execution) load(i, cell int32) value {
	if v := e.held[cell]; v != untouched {
		return v
	}
	return e.define(node{i, cell, 0})
}

func (e *execution) sum(a, b value) value {
	switch {
	case a == untouched || e.nodes[b].terms == 0:
		return b
	case e.nodes[a].terms == 0:
		return a
	}
	return e.define(node{int32(a), int32(b), min(e.nodes[a].terms+e.nodes[b].terms, math.MaxInt32/2)})
}

// matches reports whether v is exactly the term, or the sum it stands for.
func (e *execution) matches(v value, want term) bool {
	if want.rank != everyRank {
		return e.nodes[v] == node{int32(want.rank), int32(want.chunk), 1}
	}
	return int(e.nodes[v].terms) == e.ranks && e.isFullSum(v, int32(want.chunk))
}

// isFullSum reports whether v, which has a term for each rank, is made of
// different ranks' copies of the chunk.
func (e *execution) isFullSum(v value, chunk int32) bool {
	if e.full == nil {
		e.full, e.marks = make([]bool, len(e.nodes)), make([]int32, e.ranks)
	}
	if e.full[v] {
		return e.firstTerm(v).chunk == int(chunk)
	}
	e.mark++
	for e.stack = append(e.stack[:0], v); len(e.stack) > 0; {
		n := e.nodes[e.stack[len(e.stack)-1]]
		e.stack = e.stack[:len(e.stack)-1]
		switch {
		case n.terms > 1:
			e.stack = append(e.stack, value(n.a), value(n.b))
		case n.b != chunk || e.marks[n.a] == e.mark:
			return false
		default:
			e.marks[n.a] = e.mark
		}
	}
	e.full[v] = true
	return true
}

// firstTerm takes the shorter side at each sum, so it is quick even for a ring's.
func (e *execution) firstTerm(v value) term {
	n := e.nodes[v]
	for n.terms > 1 {
		a, b := e.nodes[n.a], e.nodes[n.b]
		if n = a; b.terms < a.terms {
			n = b
		}
	}
	return term{int(n.a), int(n.b)}
}
