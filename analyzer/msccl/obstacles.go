package msccl

import (
	"fmt"
	"slices"
)

// An Effect is what an obstacle makes a runtime do.
type Effect string

// The effects. With any but Restricted, the program never runs.
const (
	Refused    Effect = "refused"    // the file does not load
	Ignored    Effect = "ignored"    // it loads, and every call silently uses the stock algorithm
	Fails      Effect = "fails"      // it loads, and the calls that choose it fail
	Restricted Effect = "restricted" // it serves fewer calls than it seems to
)

// An Obstacle stands between a file and a runtime, be the file correct or not.
type Obstacle struct {
	// Code is one of syntax, attrs, coll, name, maxBytes0, size-range, placement,
	// root, declared-size, fused-ops, structure, steps, blocks, channels, peers,
	// count and elements. There may be more in later releases.
	Code    string `json:"code"`
	Effect  Effect `json:"effect"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

// CheckRuntime says why a runtime would refuse the program, or not use it: the
// first instance of each obstacle. Its error is for an unknown runtime.
func (p *Program) CheckRuntime(runtime Runtime) ([]Obstacle, error) {
	c := &loader{Program: p, runtime: runtime, limits: limitsOf(runtime), obstacles: []Obstacle{}}
	if c.limits == nil {
		return nil, unknownRuntime(runtime)
	}
	if p.file != nil {
		c.line = p.file.line
		for _, q := range p.file.quirks {
			c.obstacles = append(c.obstacles, Obstacle{"syntax", Refused, q.line, "the runtimes cannot read " + q.text})
		}
	}
	c.checkAttributes()
	c.checkSelection()
	for i := range p.GPUs {
		c.checkGPU(&p.GPUs[i])
	}
	return c.obstacles, nil
}

// A loader goes through a program as a runtime would.
type loader struct {
	*Program
	*limits
	runtime   Runtime
	line      int // of the algo element
	obstacles []Obstacle
}

func (c *loader) add(code string, effect Effect, line int, message string) {
	if !slices.ContainsFunc(c.obstacles, func(o Obstacle) bool { return o.Code == code && o.Effect == effect }) {
		c.obstacles = append(c.obstacles, Obstacle{code, effect, line, message})
	}
}

func (c *loader) refuse(code string, at Position, text string) {
	c.add(code, Refused, at.Line, at.String()+" "+text)
}

func (c *loader) checkAttributes() {
	required := []string{"outofplace", "minBytes", "maxBytes"}
	if c.runtime == MSCCL {
		required = []string{"name"}
	}
	if missing := slices.DeleteFunc(required, c.has); len(missing) > 0 {
		c.add("attrs", Refused, c.line, "<algo> lacks "+list(missing)+"; add what is missing")
	}
	if slices.Contains(c.unknown, c.Collective) {
		cure := "no file can replace that collective there"
		if spelling, ok := map[Collective]Collective{ReduceScatter: LegacyReduceScatter, LegacyReduceScatter: ReduceScatter, AllToAllV: Custom}[c.Collective]; ok {
			cure = fmt.Sprintf("write %q", spelling)
		}
		c.add("coll", Refused, c.line, fmt.Sprintf("coll=%q is unknown to it; %s", c.Collective, cure))
	}
	if c.Channels > c.channels {
		c.add("channels", Refused, c.line, fmt.Sprintf("nchannels is %d, and the limit is %d channels", c.Channels, c.channels))
	}
	if c.runtime == MSCCL && c.Threads%32 != 0 {
		c.add("attrs", Refused, c.line, fmt.Sprintf("nthreads is %d; use a multiple of 32", c.Threads))
	}
	if c.Chunks < 1 {
		c.add("structure", Fails, c.line, fmt.Sprintf("nchunksperloop is %d, and the runtime divides by it; make it positive", c.Chunks))
	}
}

// checkSelection asks whether any call would choose the file.
func (c *loader) checkSelection() {
	legacy := c.runtime == MSCCL
	switch bounds := fmt.Sprintf("minBytes is %d and maxBytes %d", c.MinBytes, c.MaxBytes); {
	case legacy && c.MaxBytes == 0 && c.Collective != Custom:
		c.add("maxBytes0", effectIf(c.MinBytes != 0, Refused, Ignored), c.line, "maxBytes is 0, which here is not unlimited but an empty range; set it above the largest call")
	case legacy && (c.MinBytes < 0 || c.MinBytes > c.MaxBytes):
		c.add("size-range", Refused, c.line, bounds+"; make them a range from 0 up")
	case legacy && c.MinBytes == c.MaxBytes && c.Collective != Custom:
		c.add("size-range", Ignored, c.line, bounds+", and here maxBytes is excluded; raise it")
	case c.MinBytes < 0 || c.MaxBytes > 0 && c.MinBytes > c.MaxBytes:
		c.add("size-range", Ignored, c.line, bounds+", so no call is in range; correct them")
	}
	switch {
	case legacy && c.InPlace && c.Collective == AllToAll:
		c.add("placement", Ignored, c.line, `inplace="1" means in place only, and an alltoall is never run in place; write inplace="0"`)
	case legacy && c.InPlace && c.OutOfPlace:
		c.add("placement", Restricted, c.line, `only in-place calls use it, as outofplace is not read; load a copy with inplace="0" for the others`)
	case !legacy && !c.InPlace && !c.OutOfPlace:
		c.add("placement", Ignored, c.line, "inplace and outofplace are both 0, so no call matches; set one")
	}
	switch {
	case legacy && c.Collective == AllToAll && c.Name == "2D":
		c.add("name", Ignored, c.line, `an alltoall named "2D" runs a built-in algorithm instead; rename it`)
	case legacy && c.Collective == Custom:
		c.add("coll", Restricted, c.line, "no standard call chooses a custom collective; run it with ncclCustomCollective")
	case !legacy && c.Collective == AllToAllV:
		c.add("coll", Restricted, c.line, "the built-in scheduler does not choose an alltoallv file; run it with mscclLoadAlgo and mscclRunAlgo")
	case newContract(c.Collective, c.Ranks, c.Chunks).rooted():
		c.add("root", Restricted, c.line, "the file is chosen whatever the caller's root, and is right for one only; load it only in jobs that always use that root")
	}
}

func effectIf(condition bool, then, otherwise Effect) Effect {
	if condition {
		return then
	}
	return otherwise
}

func (c *loader) checkGPU(g *GPU) {
	if len(g.Blocks) > c.blocks {
		c.refuse("blocks", g.position(), fmt.Sprintf("has %d thread blocks, and the limit is %d blocks per GPU", len(g.Blocks), c.blocks))
	} else if len(g.Blocks) > residentBlocks {
		c.add("blocks", Restricted, g.line, fmt.Sprintf("gpu %d has %d thread blocks, which must all be resident at once; on a GPU that holds fewer (an A100 has %d SMs) it may hang", g.ID, len(g.Blocks), residentBlocks))
	}
	if g.ScratchChunks < 0 {
		c.refuse("structure", g.position(), "has a negative s_chunks; write 0 for no scratch")
	}
	if c.runtime == MSCCL && c.Ranks > 0 {
		input, output := newContract(c.Collective, c.Ranks, c.Chunks).sizes(g.ID)
		if g.InputChunks > 0 && g.InputChunks != input || g.OutputChunks > 0 && g.OutputChunks != output {
			c.refuse("declared-size", g.position(), fmt.Sprintf("has i_chunks=%d and o_chunks=%d; with this nchunksperloop they must be %d and %d", g.InputChunks, g.OutputChunks, input, output))
		}
	}
	elements := 1 + len(c.GPUs) + len(g.Blocks)
	senders, receivers := map[int]int{}, map[int]int{}
	for i := range g.Blocks {
		b := &g.Blocks[i]
		elements += len(b.Steps)
		senders[b.Channel] += bit(b.Send >= 0)
		receivers[b.Channel] += bit(b.Recv >= 0)
		if max(senders[b.Channel], receivers[b.Channel]) == maxPeersPerChannel+1 {
			c.refuse("peers", b.position(g.ID, None), fmt.Sprintf("is one too many on channel %d, where the limit is %d sending and %[2]d receiving blocks", b.Channel, maxPeersPerChannel))
		}
		c.checkBlock(g, b)
	}
	if elements > maxRankElements {
		c.refuse("elements", g.position(), fmt.Sprintf("needs %d XML elements, and the limit is %d elements per rank", elements, maxRankElements))
	}
	c.checkStructure(g)
}

// checkStructure repeats those of Verify's findings that the parsers make too.
func (c *loader) checkStructure(g *GPU) {
	seen := make([]bool, len(g.Blocks))
	for i := range g.Blocks {
		b := &g.Blocks[i]
		at := b.position(g.ID, None)
		if b.ID < 0 || b.ID >= len(seen) || seen[b.ID] {
			c.refuse("structure", at, "has an id that is repeated or leaves a gap; number the blocks from 0")
		} else {
			seen[b.ID] = true
		}
		if fault := peerFault(g.ID, c.Ranks, b.Send, b.Recv); fault != "" {
			c.refuse("structure", at, fault)
		}
		if b.Channel < 0 || b.Channel >= c.channels {
			c.refuse("channels", at, fmt.Sprintf("is on channel %d, and the limit is %d channels, from 0", b.Channel, c.channels))
		}
	}
}

func (c *loader) checkBlock(g *GPU, b *Block) {
	if len(b.Steps) > c.steps {
		c.refuse("steps", b.position(g.ID, None), fmt.Sprintf("has %d steps, and the limit is %d steps per block, nops included", len(b.Steps), c.steps))
	}
	declared, saidFused := g.declared(), false
	outside := func(buffer Buffer, offset int) bool {
		return buffer.index() >= 0 && (offset < None || offset >= declared[buffer.index()])
	}
	for i := range b.Steps {
		s, at := &b.Steps[i], b.position(g.ID, i)
		a := s.Type.action()
		// The parsers forget to check the offsets of an rrc.
		src, dst := a.has(readsSrc) && outside(s.SrcBuffer, s.SrcOffset), a.has(writes) && outside(s.DstBuffer, s.DstOffset)
		switch fault := s.fault(b); {
		case fault != "":
			c.add("structure", effectIf(s.DepBlock > maxDepBlock, Fails, Refused), at.Line, at.String()+" "+fault)
		case s.ID >= c.steps:
			c.refuse("steps", at, fmt.Sprintf("has s=%d, and the limit is %d steps per block", s.ID, c.steps))
		case a != 0 && s.Count > maxCount:
			c.refuse("count", at, fmt.Sprintf("has cnt=%d, and the limit is %d chunks per step", s.Count, maxCount))
		case (src || dst) && s.Type != RecvReduceCopy:
			c.refuse("declared-size", at, fmt.Sprintf("has an offset outside the declared i_chunks=%d, o_chunks=%d or s_chunks=%d; correct the offset or the size", declared[0], declared[1], declared[2]))
		case a != 0 && s.DepBlock < 0 && i > 0 && b.Steps[i-1].Type == Nop && b.Steps[i-1].DepBlock >= 0 && s.Type != Reduce:
			c.refuse("structure", at, danglingNop)
		}
		if c.runtime == RCCL && !saidFused && a.has(receives) && s.Type != Recv {
			saidFused = true
			c.add("fused-ops", Fails, at.Line, fmt.Sprintf("%s is an %s, and its kernel has no rcs, rrs, rrc or rrcs; use r, re and s", at, s.Type))
		}
	}
}
