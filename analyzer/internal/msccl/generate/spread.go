package generate

import (
	"math/bits"
	"slices"

	"github.com/nccltune/nccltune/analyzer/msccl"
)

// A plan spreads each chunk from the one GPU that has it to all. Run forwards
// it is an allgather or a broadcast. Run backwards, adding where it copied, it
// brings each chunk's sum to that GPU. Rings in it turn the given way, 1 or -1.
type plan func(j *job, turn int) []phase

// A phase is stages of one pattern.
type phase struct {
	stages []stage
	// In a mesh no stage needs another, so backwards all data can arrive at once.
	mesh bool
}

// In a stage, each GPU sends to at most one and receives from at most one.
type stage struct {
	next   []int   // by GPU, whom it sends to, or None
	chunks [][]int // by GPU, what it sends, in rising order
	// In a ring, by GPU, the number of the journey that its chunk is on: stages
	// that keep a journey in one block let it be forwarded. Otherwise nil.
	journeys []int
}

func newStage(gpus int) stage {
	return stage{next: slices.Repeat([]int{msccl.None}, gpus), chunks: make([][]int, gpus)}
}

func (s stage) reversed() stage {
	r := newStage(len(s.next))
	r.journeys = slices.Clone(s.journeys)
	for from, to := range s.next {
		if to == msccl.None {
			continue
		}
		r.next[to] = from
		r.chunks[to] = s.chunks[from]
		if s.journeys != nil {
			r.journeys[to] = s.journeys[from]
		}
	}
	return r
}

// An axis divides the GPUs into groups of one size, whose ranks are stride apart.
type axis struct{ gpus, size, stride int }

func (j *job) world() axis       { return axis{j.gpus, j.gpus, 1} }
func (j *job) insideNode() axis  { return axis{j.gpus, j.GPUsPerNode, 1} }
func (j *job) acrossNodes() axis { return axis{j.gpus, j.Nodes, j.GPUsPerNode} }

// index is a GPU's place in its group.
func (a axis) index(gpu int) int { return gpu / a.stride % a.size }

// member is the GPU at a place in another's group, counting round.
func (a axis) member(gpu, index int) int {
	return gpu + ((index%a.size+a.size)%a.size-a.index(gpu))*a.stride
}

func (a axis) shift(gpu, by int) int { return a.member(gpu, a.index(gpu)+by) }

func (a axis) group(gpu int) []int {
	members := make([]int, a.size)
	for i := range members {
		members[i] = a.member(gpu, i)
	}
	return members
}

// A pattern gives every GPU the chunks that the others of its group start with,
// of which each has equally many.
type pattern func(a axis, owned [][]int, turn int) phase

func ring(a axis, owned [][]int, turn int) (p phase) {
	for part := range owned[0] {
		for hop := range a.size - 1 {
			s := newStage(a.gpus)
			for gpu := range a.gpus {
				owner := a.shift(gpu, -turn*hop)
				s.next[gpu] = a.shift(gpu, turn)
				s.chunks[gpu] = owned[owner][part : part+1]
				s.journeys = append(s.journeys, part*a.size+a.index(owner))
			}
			p.stages = append(p.stages, s)
		}
	}
	return p
}

func mesh(a axis, owned [][]int, _ int) phase {
	p := phase{mesh: true}
	for distance := 1; distance < a.size; distance++ {
		s := newStage(a.gpus)
		for gpu := range a.gpus {
			s.next[gpu] = a.shift(gpu, distance)
			s.chunks[gpu] = owned[gpu]
		}
		p.stages = append(p.stages, s)
	}
	return p
}

// doubling doubles what each GPU has at each stage: between pairs if the size is
// a power of two, and otherwise as Bruck does, from the GPU that far ahead.
func doubling(a axis, owned [][]int, _ int) (p phase) {
	for distance := 1; distance < a.size; distance *= 2 {
		s := newStage(a.gpus)
		for gpu := range a.gpus {
			index := a.index(gpu)
			to := index - distance
			first := index
			if bits.OnesCount(uint(a.size)) == 1 {
				to = index ^ distance
				first = index &^ (distance - 1)
			}
			s.next[gpu] = a.member(gpu, to)
			for i := range min(distance, a.size-distance) {
				s.chunks[gpu] = append(s.chunks[gpu], owned[a.member(gpu, first+i)]...)
			}
			slices.Sort(s.chunks[gpu])
		}
		p.stages = append(p.stages, s)
	}
	return p
}

// groups gives for each GPU its group's ranks, which are also their chunks.
func groups(a axis) [][]int {
	all := make([][]int, a.gpus)
	for gpu := range all {
		all[gpu] = a.group(gpu)
	}
	return all
}

func (j *job) ownChunks() [][]int { return groups(axis{j.gpus, 1, 1}) }

func flat(p pattern) plan {
	return func(j *job, turn int) []phase { return []phase{p(j.world(), j.ownChunks(), turn)} }
}

// interFirst sends each chunk into each node once.
func interFirst(j *job, turn int) []phase {
	return []phase{
		j.interNode(j.acrossNodes(), j.ownChunks(), turn), j.intraNode(j.insideNode(), groups(j.acrossNodes()), turn),
	}
}

// intraFirst has every GPU fetch whole nodes' chunks over the network itself.
func intraFirst(j *job, turn int) []phase {
	return []phase{
		j.intraNode(j.insideNode(), j.ownChunks(), turn), j.interNode(j.acrossNodes(), groups(j.insideNode()), turn),
	}
}

// In an allreduce any GPU may own any chunk, and the next two plans use that.

// interFirstByBlocks deals the chunks so that what crosses a link inside a node
// is one range.
func interFirstByBlocks(j *job, turn int) []phase {
	own := make([][]int, j.gpus)
	fetched := make([][]int, j.gpus)
	for gpu := range j.gpus {
		for node := range j.Nodes {
			fetched[gpu] = append(fetched[gpu], j.insideNode().index(gpu)*j.Nodes+node)
		}
		own[gpu] = fetched[gpu][j.acrossNodes().index(gpu):][:1]
	}
	return []phase{j.interNode(j.acrossNodes(), own, turn), j.intraNode(j.insideNode(), fetched, turn)}
}

// farthestFirst is doubling with the ranks' bits reversed, where their number
// allows it, so that the large exchanges are those between neighbours.
func farthestFirst(j *job, turn int) []phase {
	p := doubling(j.world(), j.ownChunks(), turn)
	if bits.OnesCount(uint(j.gpus)) != 1 {
		return []phase{p}
	}
	reverse := func(gpu int) int { return int(bits.Reverse(uint(gpu)) >> (bits.UintSize - len(p.stages))) }
	for i, s := range p.stages {
		p.stages[i] = newStage(j.gpus)
		for gpu, to := range s.next {
			p.stages[i].next[reverse(gpu)] = reverse(to)
			p.stages[i].chunks[reverse(gpu)] = s.chunks[gpu]
		}
	}
	return []phase{p}
}

func chain(j *job, _ int) []phase {
	var p phase
	for hop := range j.gpus - 1 {
		s := newStage(j.gpus)
		for i := range j.gpus - 1 {
			s.next[(j.Root+i)%j.gpus] = (j.Root + i + 1) % j.gpus
		}
		s.chunks[(j.Root+hop)%j.gpus] = []int{0}
		s.journeys = make([]int, j.gpus)
		p.stages = append(p.stages, s)
	}
	return []phase{p}
}

func star(j *job, _ int) []phase {
	var p phase
	for distance := 1; distance < j.gpus; distance++ {
		s := newStage(j.gpus)
		s.next[j.Root] = (j.Root + distance) % j.gpus
		s.chunks[j.Root] = []int{0}
		p.stages = append(p.stages, s)
	}
	return []phase{p}
}

// tree spreads a chunk down a binary tree whose vertices 1 to gpus are in
// order, so that a subtree stays within few nodes. A vertex's height is its
// trailing zeros: the leaves are the odd ones. Vertex v is rank v+offset.
func tree(gpus, offset, chunk int) (p phase) {
	rank := func(v int) int { return ((v+offset)%gpus + gpus) % gpus }
	up := func(v int) int {
		low := v & -v
		return (v - low) | low<<1
	}
	for low := treeRoot(gpus) / 2; low > 0; low /= 2 {
		left := newStage(gpus)
		right := newStage(gpus)
		for v := low; v <= gpus; v += 2 * low {
			parent := up(v)
			for parent > gpus {
				parent = up(parent)
			}
			s := right
			if v < parent {
				s = left
			}
			s.next[rank(parent)] = rank(v)
			s.chunks[rank(parent)] = []int{chunk}
		}
		p.stages = append(p.stages, left, right)
	}
	return p
}

func treeRoot(gpus int) int { return 1 << (bits.Len(uint(gpus)) - 1) }

func rootedTree(j *job, _ int) []phase { return []phase{tree(j.gpus, j.Root-treeRoot(j.gpus), 0)} }

// doubleTree gives half of the data to each of two trees, the leaves of one
// being the inner vertices of the other.
func doubleTree(j *job, _ int) []phase { return []phase{tree(j.gpus, 0, 0), tree(j.gpus, -1, 1)} }
