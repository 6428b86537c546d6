package msccl

import (
	"cmp"
	"fmt"
	"slices"
)

// A graph holds the happens-before edges: order in a block, release to waiter,
// and send to receive. Its nodes are places in an order that respects them.
type graph struct {
	*kernel
	order     []int32
	place     []int32   // by op
	byRank    [][]int32 // the places of each GPU's ops
	firstEdge []int32   // by place, into sources; lastly their number
	sources   []int32
	// reach is, by place, the last op of the block under study that is known to
	// happen before it. Blocks are studied in the order of their ops, so what
	// earlier ones left is too low to matter and need not be cleared.
	reach []int32
}

func newGraph(k *kernel, order []int32) *graph {
	g := &graph{kernel: k, order: order, place: make([]int32, len(order)), byRank: make([][]int32, len(k.gpus))}
	places := make([]int32, len(order))
	for rank, gpu := range k.gpus {
		g.byRank[rank] = places[gpu.firstOp:gpu.firstOp:gpu.endOp]
	}
	for place, i := range order {
		rank := k.blocks[k.ops[i].block].rank
		g.place[i], g.byRank[rank] = int32(place), append(g.byRank[rank], int32(place))
	}
	return g
}

// buildEdges waits until a conflict needs them, which in many programs none does.
func (g *graph) buildEdges() {
	g.firstEdge, g.sources = make([]int32, 1, len(g.order)+1), make([]int32, 0, 2*len(g.order)+len(g.waits))
	for _, i := range g.order {
		o := &g.ops[i]
		if i > g.blocks[o.block].firstOp {
			g.sources = append(g.sources, g.place[i-1])
		}
		if o.sender != None {
			g.sources = append(g.sources, g.place[o.sender])
		}
		for _, w := range g.waitsOf(o) {
			g.sources = append(g.sources, g.place[w.release])
		}
		g.firstEdge = append(g.firstEdge, int32(len(g.sources)))
	}
}

// A conflict is two ops of different blocks that touch a cell, one writing it.
// The first comes first in the graph's order, and must happen before the second.
type conflict struct{ first, second, cell int32 }

// A history is what has touched a cell: its last writer, and its readers since.
type history struct{ writer, lastRead int32 }

type read struct{ op, previous int32 }

// A tracker finds the conflicts of one GPU. Each access is set against the last
// write, and a write against the reads since: if those are ordered, all are.
type tracker struct {
	*memory
	start     int32
	histories []history
	reads     []read
	conflicts []conflict
}

func (g *graph) checkRaces(m *memory, found *findings) {
	g.reach = nil
	t := &tracker{memory: m}
	for rank := range g.gpus {
		t.start, t.reads, t.conflicts = m.starts[rank], t.reads[:0], t.conflicts[:0]
		t.histories = t.histories[:0]
		for range m.starts[rank+1] - t.start {
			t.histories = append(t.histories, history{None, None})
		}
		for _, place := range g.byRank[rank] {
			t.visit(g.order[place], &m.bases[rank], found)
		}
		for _, c := range t.conflicts {
			m.checkOvertaking(c, found)
		}
		if !g.settle(m, rank, t.conflicts, found) {
			return
		}
	}
}

func (t *tracker) visit(i int32, bases *[3]int32, found *findings) {
	o := &t.ops[i]
	if t.idle(o) {
		return
	}
	_, dst := t.cells(o)
	for u := range t.uses(o) {
		first := bases[u.buffer] + u.offset
		if o.action.has(writes) && first != dst && max(first-dst, dst-first) < o.count && found.admit(Race) {
			found.add(t.overlapFault(i, u))
		}
		for cell := first; cell < first+o.count; cell++ {
			t.touch(i, cell, u.write)
		}
	}
}

func (t *tracker) touch(i, cell int32, write bool) {
	h := &t.histories[cell-t.start]
	t.order(h.writer, i, cell)
	if !write {
		t.reads = append(t.reads, read{i, h.lastRead})
		h.lastRead = int32(len(t.reads) - 1)
		return
	}
	for r := h.lastRead; r != None; r = t.reads[r].previous {
		t.order(t.reads[r].op, i, cell)
	}
	*h = history{i, None}
}

// order notes that first must happen before second, unless it plainly does.
func (t *tracker) order(first, second, cell int32) {
	o := &t.ops[second]
	if first == None || t.ops[first].block == o.block {
		return
	}
	if n := len(t.conflicts); n > 0 && t.conflicts[n-1].first == first && t.conflicts[n-1].second == second {
		return
	}
	if o.endWait > o.firstWait {
		if release := t.waits[o.endWait-1].release; release >= first && t.ops[release].block == t.ops[first].block {
			return
		}
	}
	t.conflicts = append(t.conflicts, conflict{first, second, cell})
}

// settle reports the conflicts that are races, and whether more are wanted.
// Paths within the GPU settle nearly all; only the rest pay for a pass over the
// whole program, which finds paths through other GPUs.
func (g *graph) settle(m *memory, rank int, conflicts []conflict, found *findings) bool {
	if len(conflicts) > 0 && g.firstEdge == nil {
		g.buildEdges()
	}
	if len(conflicts) > 0 && g.reach == nil {
		g.reach = slices.Repeat([]int32{None}, len(g.order))
	}
	slices.SortFunc(conflicts, func(a, b conflict) int {
		return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(a.second, b.second), cmp.Compare(a.cell, b.cell))
	})
	conflicts = slices.CompactFunc(conflicts, func(a, b conflict) bool { return a.first == b.first && a.second == b.second })
	for len(conflicts) > 0 {
		end, n := g.blocks[g.ops[conflicts[0].first].block].endOp, 0
		for n < len(conflicts) && conflicts[n].first < end {
			n++
		}
		for _, c := range g.unordered(g.unordered(conflicts[:n], g.byRank[rank]), nil) {
			if !found.admit(Race) {
				return false
			}
			found.add(m.raceFault(c))
		}
		conflicts = conflicts[n:]
	}
	return true
}

// unordered keeps those of one block's conflicts for which no path leads through
// the given places, or through any if nil.
func (g *graph) unordered(conflicts []conflict, places []int32) []conflict {
	if len(conflicts) == 0 {
		return nil
	}
	from, to := g.place[conflicts[0].first], int32(0)
	for _, c := range conflicts {
		g.reach[g.place[c.first]], to = c.first, max(to, g.place[c.second])
	}
	if places == nil {
		for place := from; place <= to; place++ {
			g.spread(place)
		}
	} else {
		start, _ := slices.BinarySearch(places, from)
		for i := start; i < len(places) && places[i] <= to; i++ {
			g.spread(places[i])
		}
	}
	return slices.DeleteFunc(conflicts, func(c conflict) bool { return g.reach[g.place[c.second]] >= c.first })
}

func (g *graph) spread(place int32) {
	last := g.reach[place]
	for _, source := range g.sources[g.firstEdge[place]:g.firstEdge[place+1]] {
		last = max(last, g.reach[source])
	}
	g.reach[place] = last
}

func (m *memory) raceFault(c conflict) Fault {
	first, firstVerb, chunk := m.useOf(c.first, c.cell)
	second, secondVerb, alias := m.useOf(c.second, c.cell)
	same := "it"
	if alias != chunk {
		same = alias.String() + ", the same memory"
	}
	return Fault{Class: Race, At: []Position{first, second}, Chunk: &chunk, Message: fmt.Sprintf(
		"%s %s %s and %s %s %s, and nothing orders them; make one depend on the other", first, firstVerb, chunk, second, secondVerb, same)}
}

// checkOvertaking looks at the one place where "a send happens before its
// receive" is too coarse. Large chunks travel one at a time, so data that comes
// back to its GPU at a higher offset can land on chunks that are yet to be sent.
func (m *memory) checkOvertaking(c conflict, found *findings) {
	send, recv := &m.ops[c.first], &m.ops[c.second]
	src, _ := m.cells(send)
	_, dst := m.cells(recv)
	if !send.action.has(readsSrc) || !recv.action.has(writes) || dst <= src || dst >= src+send.count {
		return
	}
	for i := recv.sender; i != None; i = m.ops[i].sender {
		if at := m.at(c.second); i == c.first {
			found.warn(at.Line, fmt.Sprintf("%s gets back the data of %s while that may still be sending, and stores it on chunks that are yet to be sent; make it depend on that step", at, m.at(i)))
		}
	}
}

func (m *memory) overlapFault(i int32, src use) Fault {
	o := &m.ops[i]
	at := m.blocks[o.block].at(src.step)
	from, to := Chunk{at.GPU, buffers[src.buffer], int(src.offset), int(o.count)}, Chunk{at.GPU, buffers[o.dstBuffer], int(o.dst), int(o.count)}
	return Fault{Class: Race, At: []Position{at}, Chunk: &to, Message: fmt.Sprintf(
		"%s reads %s while it writes %s, and the two overlap in part; go through scratch", at, from, to)}
}
