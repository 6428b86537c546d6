package msccl

import (
	"fmt"
	"math"
)

// BuildOptions are rewritings that leave the result as it is. The zero value
// asks for none.
type BuildOptions struct {
	// Instances runs this many copies side by side, each on its own channels and
	// its own share of every chunk. Steps are split where their ranges demand it.
	Instances int
	// Fuse joins a receive and the send of the same chunks that follows it in its
	// block into rcs, rrcs or rrs, unless that could fill a queue and hang. RCCL
	// runs none of those.
	Fuse bool
	// Interleave reorders blocks that have one peer both ways towards send 0,
	// receive 0, send 1, and so on, so that both directions are busy at once. A
	// send never passes a receive that it needs, and the new order is kept only
	// if the program then verifies.
	Interleave bool
}

// Build numbers the steps, turns surplus dependencies into nops, splits steps
// of more than 71 chunks and sizes the buffers. The builder is not changed, and
// can be added to and built again.
//
// Besides the builder's own error, it returns a [*MismatchError] for unpaired
// transfers and a [Fault] for a cycle of waits. Whether the program computes
// its collective is for [Program.Verify] to say.
func (b *Builder) Build(options BuildOptions) (*Program, error) {
	if err := b.checkComplete(options); err != nil {
		return nil, err
	}
	if options.Interleave {
		p := b.lower(options, 0)
		report, err := p.Verify(VerifyOptions{})
		options.Interleave = err == nil && report.Err() == nil
	}
	if options.Fuse {
		// Forwarding holds a slot in two queues, so what is fused may hang where
		// its parts did not. Single chunks are the least likely to.
		for _, most := range []int{math.MaxInt, 1} {
			if p := b.lower(options, most); p.checkBuilt(true) == nil {
				return p, nil
			}
		}
	}
	p := b.lower(options, 0)
	if err := p.checkBuilt(false); err != nil {
		return nil, err
	}
	return p, nil
}

func (b *Builder) checkComplete(options BuildOptions) error {
	if b.err != nil {
		return b.err
	}
	if most := limitsOf(RCCL).channels; options.Instances < 0 || options.Instances > most {
		return fmt.Errorf("%d instances are asked for, and the limit is %d, as each needs a channel", options.Instances, most)
	}
	for gpu, blocks := range b.gpus {
		for _, block := range blocks {
			for _, c := range []connection{{gpu, block.send, block.channel}, {block.recv, gpu, block.channel}} {
				sent, received := b.transfers(c)
				if err := mismatch(c, sent, received); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// lower fuses steps of up to fuseCount chunks.
func (b *Builder) lower(options BuildOptions, fuseCount int) *Program {
	d := b.draft()
	if options.Interleave {
		d.interleave()
	}
	if fuseCount > 0 {
		d.fuse(fuseCount)
	}
	if options.Instances > 1 {
		d.replicate(options.Instances)
	}
	d.split(func(_ *draftStep, at int) bool { return at%maxCount == 0 })
	return d.emit()
}

// checkBuilt finds what the builder's calls could not see one at a time.
func (p *Program) checkBuilt(queuesToo bool) error {
	if fault := p.fault(p.Ranks); fault != "" {
		return Fault{Class: Structure, Message: fault}
	}
	found := newFindings(p)
	k := compile(p, found)
	k.checkBounds(newContract(p.Collective, p.Ranks, p.Chunks), found)
	if k.connect(found); !found.has() {
		k.checkProgress(found)
	}
	if queuesToo && !found.has() {
		if r, _ := k.firstStall(limitsOf(Azure), 1, math.MaxInt64, map[string]bool{}); r != nil {
			found.add(Fault{Class: FIFODeadlock})
		}
	}
	return found.report().Err()
}
