package msccl

import (
	"fmt"
	"math"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
)

// fault is the first thing in a header that leaves the rest without a
// meaning, or nothing.
func (h Header) fault(ranks int) string {
	switch {
	case !slices.Contains(collectives, h.Collective):
		return fmt.Sprintf("unknown collective %s; use one of %s", diag.Quote(string(h.Collective)), list(collectives))
	case !slices.Contains(protocols, h.Protocol):
		return fmt.Sprintf("unknown protocol %s; use one of %s", diag.Quote(string(h.Protocol)), list(protocols))
	case ranks < 1 || ranks > maxRanks:
		return fmt.Sprintf("ngpus is %d; it must be from 1 to %d", ranks, maxRanks)
	case h.Chunks < 1 || h.Chunks > math.MaxInt32:
		return fmt.Sprintf("nchunksperloop is %d; it must be from 1 to 2^31-1", h.Chunks)
	case newContract(h.Collective, ranks, h.Chunks).uneven():
		return fmt.Sprintf("nchunksperloop is %d, which %s cannot share among %d GPUs; make it a multiple of ngpus", h.Chunks, h.Collective, ranks)
	}
	return ""
}

// byRank finds each rank's element, or nil.
func (p *Program) byRank(found *findings) []*GPU {
	gpus := make([]*GPU, p.Ranks)
	for i := range p.GPUs {
		switch g := &p.GPUs[i]; {
		case g.ID < 0 || g.ID >= p.Ranks:
			found.at(Structure, g.position(), fmt.Sprintf("is no rank of the %d that ngpus gives; correct one of the two", p.Ranks))
		case gpus[g.ID] != nil:
			found.at(Structure, g.position(), "appears twice; give each rank one gpu element")
		default:
			gpus[g.ID] = g
			if g.ScratchChunks < 0 {
				found.at(Structure, g.position(), "has a negative s_chunks; write 0 for no scratch")
			}
		}
	}
	for rank, g := range gpus {
		if g == nil {
			found.warn(0, fmt.Sprintf("rank %d has no gpu element, so it does nothing", rank))
			gpus[rank] = &GPU{ID: rank}
		}
	}
	return gpus
}

// byID puts a GPU's blocks in order, with empty ones in any gaps.
func (p *Program) byID(g *GPU, found *findings) []*Block {
	blocks := make([]*Block, len(g.Blocks))
	for i := range g.Blocks {
		b := &g.Blocks[i]
		if b.ID < 0 || b.ID >= len(blocks) || blocks[b.ID] != nil {
			found.at(Structure, b.position(g.ID, None), fmt.Sprintf("has an id that is repeated or leaves a gap; number this GPU's blocks from 0 to %d", len(blocks)-1))
			continue
		}
		blocks[b.ID] = b
		if fault := peerFault(g.ID, p.Ranks, b.Send, b.Recv); fault != "" {
			found.at(Structure, b.position(g.ID, None), fault)
		}
		// A block with no peers opens no connection, so nchannels is nothing to it.
		if b.Channel < 0 || b.Channel >= p.Channels && (b.Send != None || b.Recv != None) {
			found.at(Structure, b.position(g.ID, None), fmt.Sprintf("is on channel %d, which is never connected, as nchannels is %d; correct one of the two", b.Channel, p.Channels))
		}
	}
	for id, b := range blocks {
		if b == nil {
			blocks[id] = &Block{ID: id, Send: None, Recv: None}
		}
	}
	return blocks
}

func peerFault(rank, ranks int, peers ...int) string {
	for _, peer := range peers {
		switch {
		case peer == rank:
			return "has its own GPU as a peer; use a copy within a GPU"
		case peer < None || peer >= ranks:
			return fmt.Sprintf("has the peer %d; use a rank from 0 to %d, or -1 for none", peer, ranks-1)
		}
	}
	return ""
}

// fault is what makes a step senseless in its block, or nothing.
func (s *Step) fault(b *Block) string {
	a := s.Type.action()
	switch {
	case s.Type == recvAdd:
		return "has the type ra, at which the msccl kernel abandons the block and which the others refuse; use rrc"
	case a == 0 && s.Type != Nop:
		return fmt.Sprintf("has the unknown type %s; use one of %s", diag.Quote(string(s.Type)), list(stepTypes))
	case s.SrcBuffer.index() < 0 || s.DstBuffer.index() < 0:
		return "names an unknown buffer; use i, o or s, even where the type ignores it"
	case s.ID < 0:
		return "has a negative s; number the steps from 0"
	case s.DepBlock > maxDepBlock:
		return fmt.Sprintf("waits for tb %d, but the limit is tb %d, as the runtimes keep depid in a signed byte; give the lowest ids to the blocks that are waited for", s.DepBlock, maxDepBlock)
	case a != 0 && s.Count < 0:
		return fmt.Sprintf("has a cnt of %d; move at least one chunk", s.Count)
	case a.has(sends) && b.Send == None:
		return "sends, but its block has no send peer; give it one, or move the step"
	case a.has(receives) && b.Recv == None:
		return "receives, but its block has no recv peer; give it one, or move the step"
	}
	return ""
}

// checkBounds also settles the size of each buffer.
func (k *kernel) checkBounds(c contract, found *findings) {
	for rank := range k.gpus {
		g := &k.gpus[rank]
		limits := g.declared()
		if !c.open() {
			limits[inputIndex], limits[outputIndex] = c.sizes(rank)
			g.sizes[inputIndex], g.sizes[outputIndex] = c.sizes(rank)
		}
		for i := g.firstOp; i < g.endOp; i++ {
			o := &k.ops[i]
			for use := range k.uses(o) {
				if end := int(use.offset) + int(o.count); use.offset >= 0 && use.offset <= maxOffset && end <= limits[use.buffer] {
					g.sizes[use.buffer] = max(g.sizes[use.buffer], end)
				} else if found.admit(Bounds) {
					found.add(k.boundsFault(o, use, limits[use.buffer]))
				}
			}
		}
	}
}

func (k *kernel) boundsFault(o *op, u use, size int) Fault {
	at := k.blocks[o.block].at(u.step)
	chunk := Chunk{at.GPU, buffers[u.buffer], int(u.offset), int(o.count)}
	why := fmt.Sprintf("that buffer has %s; correct the offset or cnt", diag.Count(size, "chunk"))
	switch {
	case u.offset > maxOffset:
		why = fmt.Sprintf("the limit is offset %d, as the runtimes keep it in 16 bits; use fewer, larger chunks", maxOffset)
	case u.buffer == scratchIndex:
		why += ", or raise s_chunks"
	}
	return Fault{Class: Bounds, Message: fmt.Sprintf("%s %s %s, but %s", at, u.verb(), chunk, why), At: []Position{at}, Chunk: &chunk}
}
