package msccl

import "slices"

// A draft is a copy of a builder's program that the rewritings work on. It has
// no nops, and its dependencies are pointers, so steps can move, merge and
// split without a number going stale.
type draft struct {
	Header
	gpus [][]*draftBlock
}

type draftBlock struct {
	send, recv, channel int
	steps               []*draftStep
	id                  int // set by emit
}

type draftStep struct {
	kind     StepType
	src, dst Chunk // zero if unused
	after    []*draftStep
	block    *draftBlock
	heir     *draftStep // the step that it was merged into
	index    int        // for the pass at work
	signals  bool       // set by emit
}

func (s *draftStep) count() int { return max(s.src.Count, s.dst.Count) }

// ranges points to the chunks that the step uses.
func (s *draftStep) ranges() []*Chunk {
	switch {
	case s.src.Count == 0:
		return []*Chunk{&s.dst}
	case s.dst.Count == 0:
		return []*Chunk{&s.src}
	}
	return []*Chunk{&s.src, &s.dst}
}

func (b *Builder) draft() *draft {
	d := &draft{Header: b.header, gpus: make([][]*draftBlock, len(b.gpus))}
	for gpu, refs := range b.gpus {
		copies := make([][]draftStep, len(refs))
		for id, ref := range refs {
			copies[id] = make([]draftStep, len(ref.steps))
		}
		for id, ref := range refs {
			block := &draftBlock{send: ref.send, recv: ref.recv, channel: ref.channel, steps: make([]*draftStep, 0, len(ref.steps))}
			var waits []*StepRef // of this step and the nops before it
			for i, step := range ref.steps {
				if waits = append(waits, step.after...); step.kind == Nop {
					continue
				}
				s := &copies[id][i]
				*s = draftStep{kind: step.kind, src: step.src, dst: step.dst, block: block}
				for _, on := range withoutNops(waits) {
					s.after = append(s.after, &copies[on.block.id][on.index])
				}
				block.steps, waits = append(block.steps, s), waits[:0]
			}
			d.gpus[gpu] = append(d.gpus[gpu], block)
		}
	}
	return d
}

// withoutNops replaces each nop, which never signals, by what it comes after.
func withoutNops(steps []*StepRef) []*StepRef {
	isNop := func(s *StepRef) bool { return s.kind == Nop }
	if !slices.ContainsFunc(steps, isNop) {
		return steps
	}
	all := slices.Clone(steps)
	seen := map[*StepRef]bool{}
	for i := 0; i < len(all); i++ {
		if s := all[i]; isNop(s) && !seen[s] {
			seen[s] = true
			all = append(append(all, s.after...), s.block.steps[max(s.index-1, 0):s.index]...)
		}
	}
	return slices.DeleteFunc(all, isNop)
}

// sizes gives a GPU's buffers: the collective's sizes, or what is used if more.
func (d *draft) sizes(gpu int) (sizes [3]int) {
	sizes[inputIndex], sizes[outputIndex] = d.contract().sizes(gpu)
	for _, block := range d.gpus[gpu] {
		for _, s := range block.steps {
			for _, c := range s.ranges() {
				sizes[c.Buffer.index()] = max(sizes[c.Buffer.index()], c.Offset+c.Count)
			}
		}
	}
	return sizes
}

func (d *draft) contract() contract { return newContract(d.Collective, len(d.gpus), d.Chunks) }

// A cellMap gives chunks that are one memory in a declared placement one number.
type cellMap [3]int

func (d *draft) cells(gpu int, sizes [3]int) cellMap {
	return d.contract().layout(gpu, sizes[inputIndex], sizes[outputIndex], d.InPlace)
}

func (m cellMap) first(c Chunk) int { return m[c.Buffer.index()] + c.Offset }

func (m cellMap) overlap(a, b Chunk) bool {
	return a.Count > 0 && b.Count > 0 && m.first(a) < m.first(b)+b.Count && m.first(b) < m.first(a)+a.Count
}

// split cuts steps before each of their chunks for which cut is true. The first
// part takes over the waits, and the last part stays the step that is waited for.
func (d *draft) split(cut func(s *draftStep, at int) bool) {
	for _, block := range slices.Concat(d.gpus...) {
		steps := make([]*draftStep, 0, len(block.steps))
		for _, s := range block.steps {
			whole, start := *s, 0
			for at := 1; at < whole.count(); at++ {
				if cut(&whole, at) {
					part := *s
					part.resize(0, at-start)
					s.resize(at-start, whole.count()-at)
					steps, s.after, start = append(steps, &part), nil, at
				}
			}
			steps = append(steps, s)
		}
		block.steps = steps
	}
}

func (s *draftStep) resize(skip, count int) {
	for _, c := range s.ranges() {
		c.Offset, c.Count = c.Offset+skip, count
	}
}
