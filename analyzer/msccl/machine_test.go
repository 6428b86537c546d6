package msccl_test

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/msccl"
)

// A machine runs a program on numbers, a chunk or a step at a time, picking
// blocks at random. It shares no code with the verifier, which is held to it.
type machine struct {
	p       *msccl.Program
	inPlace bool
	depth   int // chunks in a queue; 0 for no limit
	inputs  [][]uint64
	memory  []map[msccl.Buffer][]uint64
	threads []*thread
	queues  map[[3]int][]packet
	trace   []msccl.Position // of instructions, as they finish
}

// A packet carries its step's count, since the runtimes pack chunks by it.
type packet struct {
	number uint64
	count  int
}

type thread struct {
	gpu            int
	block          *msccl.Block
	siblings       map[int]*thread
	code           []instruction
	pc, part, flag int
}

// An instruction is a step, with the reductions that the runtimes fold into it.
type instruction struct {
	msccl.Step
	indexes []int
	waits   [][2]int
	sources []int
}

type outcome string

const (
	right    outcome = "right"
	wrong    outcome = "wrong"
	hung     outcome = "hung"
	crashed  outcome = "crashed"
	leftOver outcome = "left data queued"
	refused  outcome = "refused"
)

func assemble(b *msccl.Block) (code []instruction, ok bool) {
	var waits [][2]int
	open, reductions := false, 0
	for i, s := range b.Steps {
		if s.DepBlock >= 0 {
			waits = append(waits, [2]int{s.DepBlock, s.DepStep})
		}
		if s.Type == "nop" {
			continue
		}
		if n := len(code) - 1; open && s.Type == "re" && s.DepBlock == -1 && s.SrcBuffer == code[n].SrcBuffer && s.DstBuffer == code[n].DstBuffer && s.DstOffset == code[n].DstOffset {
			code[n].Step, code[n].indexes, code[n].sources = s, append(code[n].indexes, i), append(code[n].sources, s.SrcOffset)
		} else if len(waits) > 0 && s.DepBlock < 0 {
			return nil, false
		} else {
			code, waits = append(code, instruction{s, []int{i}, waits, []int{s.SrcOffset}}), nil
		}
		if s.Type == "re" {
			reductions++
		}
		open = s.Type == "re" && !s.HasDep && reductions != 16
	}
	return code, true
}

func (m *machine) collective() string { return strings.ReplaceAll(string(m.p.Collective), "_", "") }

func (m *machine) load(rng *rand.Rand) bool {
	noise := func(n int) []uint64 {
		numbers := make([]uint64, n)
		for i := range numbers {
			numbers[i] = rng.Uint64()
		}
		return numbers
	}
	m.queues = map[[3]int][]packet{}
	all, share := m.p.Chunks, m.p.Chunks/m.p.Ranks
	for rank, g := range m.p.GPUs {
		in, out := noise(all), noise(all)
		if m.inPlace {
			out = in
		}
		switch m.collective() {
		case "allgather":
			in = in[rank*share:][:share:share]
		case "reducescatter":
			out = out[rank*share:][:share:share]
		}
		m.inputs = append(m.inputs, slices.Clone(in))
		m.memory = append(m.memory, map[msccl.Buffer][]uint64{"i": in, "o": out, "s": noise(g.ScratchChunks)})
		siblings := map[int]*thread{}
		for i := range g.Blocks {
			code, ok := assemble(&g.Blocks[i])
			if !ok {
				return false
			}
			t := &thread{gpu: rank, block: &g.Blocks[i], siblings: siblings, code: code, flag: -1}
			siblings[t.block.ID], m.threads = t, append(m.threads, t)
		}
	}
	return true
}

func sendsData(t msccl.StepType) bool { return strings.HasSuffix(string(t), "s") }
func takesData(t msccl.StepType) bool { return t[0] == 'r' && t != "re" }

func (t *thread) in() [3]int  { return [3]int{t.block.Recv, t.gpu, t.block.Channel} }
func (t *thread) out() [3]int { return [3]int{t.gpu, t.block.Send, t.block.Channel} }

func (m *machine) canRun(t *thread) bool {
	if t.pc == len(t.code) {
		return false
	}
	c := &t.code[t.pc]
	for _, w := range c.waits {
		if other := t.siblings[w[0]]; other == nil || other.flag < max(w[1], 0) {
			return false
		}
	}
	return !(takesData(c.Type) && len(m.queues[t.in()]) == 0) && !(sendsData(c.Type) && m.depth > 0 && len(m.queues[t.out()]) == m.depth) //nolint:staticcheck // reads as the two ways to block
}

// moveChunk reports false for what would crash or scramble data on a GPU.
func (m *machine) moveChunk(t *thread, c *instruction) bool {
	ok := true
	cell := func(buffer msccl.Buffer, offset int) *uint64 {
		if memory := m.memory[t.gpu][buffer]; offset >= 0 && offset+t.part < len(memory) {
			return &memory[offset+t.part]
		}
		ok = false
		return new(uint64)
	}
	var number uint64
	if takesData(c.Type) {
		next := m.queues[t.in()][0]
		number, ok, m.queues[t.in()] = next.number, next.count == c.Count, m.queues[t.in()][1:]
	}
	if c.Type != "r" && c.Type != "rcs" {
		for _, offset := range c.sources {
			number += *cell(c.SrcBuffer, offset)
		}
	}
	if c.Type == "re" {
		number += *cell(c.DstBuffer, c.DstOffset)
	}
	if c.Type != "s" && c.Type != "rrs" {
		*cell(c.DstBuffer, c.DstOffset) = number
	}
	if sendsData(c.Type) {
		m.queues[t.out()] = append(m.queues[t.out()], packet{number, c.Count})
	}
	return ok
}

// turn runs a whole instruction, or with bounded queues one chunk of it.
func (m *machine) turn(t *thread) bool {
	c := &t.code[t.pc]
	for more := true; more; more = m.depth == 0 && t.part < c.Count {
		if c.Count < 1 || takesData(c.Type) && len(m.queues[t.in()]) == 0 || !m.moveChunk(t, c) {
			return false
		}
		t.part++
	}
	if t.part < c.Count {
		return true
	}
	if c.HasDep {
		t.flag = -1
		for _, past := range t.code[:t.pc+1] {
			t.flag += max(1, len(past.waits)) + len(past.sources) - 1
		}
	}
	for _, index := range c.indexes {
		m.trace = append(m.trace, msccl.Position{GPU: t.gpu, Block: t.block.ID, Step: index})
	}
	t.pc, t.part = t.pc+1, 0
	return true
}

// run puts off the step at late, if any, for as long as anything else can run.
func (m *machine) run(rng *rand.Rand, late *msccl.Position) outcome {
	if !m.load(rng) {
		return refused
	}
	for {
		rng.Shuffle(len(m.threads), func(i, j int) { m.threads[i], m.threads[j] = m.threads[j], m.threads[i] })
		progress, held, ok := m.round(rng, late)
		if ok && !progress && held != nil {
			ok = m.turn(held)
		}
		if !ok {
			return crashed
		}
		if !progress && held == nil {
			return m.judge()
		}
	}
}

// round gives each thread a burst of turns of random length.
func (m *machine) round(rng *rand.Rand, late *msccl.Position) (progress bool, held *thread, ok bool) {
	for _, t := range m.threads {
		for turns := 1 << rng.IntN(4); turns > 0 && m.canRun(t); turns-- {
			if c := &t.code[t.pc]; late != nil && t.gpu == late.GPU && t.block.ID == late.Block && slices.Contains(c.indexes, late.Step) {
				held = t
				break
			}
			if progress = true; !m.turn(t) {
				return false, nil, false
			}
		}
	}
	return progress, held, true
}

func (m *machine) judge() outcome {
	if slices.ContainsFunc(m.threads, func(t *thread) bool { return t.pc < len(t.code) }) {
		return hung
	}
	for _, queue := range m.queues {
		if len(queue) > 0 {
			return leftOver
		}
	}
	for root := range m.p.Ranks {
		if m.resultsAre(root) {
			return right
		}
	}
	return wrong
}

func (m *machine) resultsAre(root int) bool {
	share, total := m.p.Chunks/m.p.Ranks, make([]uint64, m.p.Chunks)
	for _, in := range m.inputs {
		for k, number := range in {
			total[k] += number
		}
	}
	for rank, memory := range m.memory {
		var want []uint64
		switch m.collective() {
		case "allreduce":
			want = total
		case "reducescatter":
			want = total[rank*share:][:share]
		case "allgather":
			want = slices.Concat(m.inputs...)
		case "broadcast":
			want = m.inputs[root]
		case "alltoall":
			for _, in := range m.inputs {
				want = append(want, in[rank*share:][:share]...)
			}
		}
		if !slices.Equal(want, memory["o"]) || !m.inPlace && !slices.Equal(m.inputs[rank], memory["i"]) {
			return false
		}
	}
	return true
}
