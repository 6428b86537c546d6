package msccl_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/msccl"
)

func chunks(gpu int, buffer msccl.Buffer, offset, count int) msccl.Chunk {
	return msccl.Chunk{GPU: gpu, Buffer: buffer, Offset: offset, Count: count}
}

func in(gpu, offset int) msccl.Chunk      { return chunks(gpu, msccl.Input, offset, 1) }
func out(gpu, offset int) msccl.Chunk     { return chunks(gpu, msccl.Output, offset, 1) }
func scratch(gpu, offset int) msccl.Chunk { return chunks(gpu, msccl.Scratch, offset, 1) }

func custom(gpus int) *msccl.Builder { return msccl.NewBuilder(gpus, header(msccl.Custom, 8, false)) }

// build demands a correct program that survives a round trip.
func build(t *testing.T, b *msccl.Builder, options msccl.BuildOptions) *msccl.Program {
	t.Helper()
	p, err := b.Build(options)
	require.NoError(t, err)
	report := verify(t, p)
	require.NoError(t, report.Err())
	assert.Empty(t, report.Warnings)
	assert.Equal(t, write(t, p), write(t, read(t, write(t, p))))
	return p
}

// listing reads "nop>0.1 s!": a step's type, its wait and its flag.
func listing(p *msccl.Program, gpu, block int) string {
	var steps []string
	for _, s := range p.GPUs[gpu].Blocks[block].Steps {
		text := string(s.Type)
		if s.DepBlock >= 0 {
			text += fmt.Sprintf(">%d.%d", s.DepBlock, s.DepStep)
		}
		if s.HasDep {
			text += "!"
		}
		steps = append(steps, text)
	}
	return strings.Join(steps, " ")
}

func TestTypedErrors(t *testing.T) {
	b := custom(2)
	_, recv := b.Transfer(in(0, 0), out(1, 0), 0)
	assert.Nil(t, b.Copy(in(0, 0), out(0, 0), 0, recv))
	var cross *msccl.CrossGPUError
	require.ErrorAs(t, b.Err(), &cross)
	assert.Equal(t, 1, cross.On.GPU)
	assert.ErrorContains(t, cross, "send a chunk from gpu 1 after that step")

	b = custom(3)
	b.AddBlock(0, 2, 1, 3)
	b.Bidirectional = true
	b.Send(in(0, 0), 1, 3)
	var conflict *msccl.ChannelConflictError
	require.ErrorAs(t, b.Err(), &conflict)
	assert.ErrorContains(t, conflict, "gpu 0 tb 0 already receives from gpu 1 on channel 3; use another channel")

	for want, write := range map[msccl.MismatchError]func(*msccl.Builder){
		{To: 1, Sent: 1}: func(b *msccl.Builder) { b.Send(in(0, 0), 1, 0) },
		{To: 1, Received: 1}: func(b *msccl.Builder) {
			b.Recv(out(1, 0), 0, 0)
			b.Transfer(in(0, 0), out(1, 1), 0)
			b.Send(in(0, 0), 1, 0)
		},
		{To: 1, Index: 1, Sent: 1, Received: 2}: func(b *msccl.Builder) {
			b.Transfer(in(0, 0), out(1, 0), 0)
			b.Transfer(in(0, 0), chunks(1, "o", 1, 2), 0)
		},
	} {
		b = custom(2)
		write(b)
		_, err := b.Build(msccl.BuildOptions{})
		var mismatch *msccl.MismatchError
		require.ErrorAs(t, err, &mismatch)
		assert.Equal(t, want, *mismatch)
	}
}

func TestEverythingIsValidated(t *testing.T) {
	for want, write := range map[string]func(*msccl.Builder){
		"there is no gpu 2":        func(b *msccl.Builder) { b.Copy(in(2, 0), out(2, 0), 0) },
		"has the peer 5":           func(b *msccl.Builder) { b.Send(in(0, 0), 5, 0) },
		"its own GPU as a peer":    func(b *msccl.Builder) { b.Transfer(in(0, 0), out(0, 0), 0) },
		"is on channel -1":         func(b *msccl.Builder) { b.Send(in(0, 0), 1, -1) },
		"buffer ends at chunk 0":   func(b *msccl.Builder) { b.Send(in(0, 1), 1, 0) },
		"uses s[-1]":               func(b *msccl.Builder) { b.Send(scratch(0, -1), 1, 0) },
		"has a count of 0":         func(b *msccl.Builder) { b.Send(chunks(0, "i", 0, 0), 1, 0) },
		`names the buffer "x"`:     func(b *msccl.Builder) { b.Send(chunks(0, "x", 0, 1), 1, 0) },
		"names a chunk of gpu 0":   func(b *msccl.Builder) { b.Copy(in(0, 0), out(1, 0), 0) },
		"give both the same count": func(b *msccl.Builder) { b.Copy(in(0, 0), chunks(0, "o", 0, 2), 0) },
		"has no send peer":         func(b *msccl.Builder) { b.AddStep(b.AddBlock(0, -1, 1, 0), msccl.Send, in(0, 0), msccl.Chunk{}) },
		"unknown type":             func(b *msccl.Builder) { b.AddStep(b.AddBlock(0, -1, 1, 0), "move", in(0, 0), out(0, 0)) },
		"nil or another builder's": func(b *msccl.Builder) { b.Copy(in(0, 0), out(0, 0), 0, custom(2).Copy(in(0, 0), out(0, 0), 0)) },
		"step 1 of its own block":  func(b *msccl.Builder) { b.AddDep(b.Copy(in(0, 0), out(0, 0), 0), b.Copy(in(0, 0), out(0, 1), 0)) },
		"cycle of 2 waits": func(b *msccl.Builder) {
			first := b.Copy(in(0, 0), out(0, 0), 0)
			b.AddDep(first, b.Copy(in(0, 0), out(0, 1), 1, first))
		},
	} {
		b := msccl.NewBuilder(2, header(msccl.AllGather, 2, false))
		write(b)
		_, err := b.Build(msccl.BuildOptions{Fuse: true, Interleave: true})
		assert.ErrorContains(t, err, want)
	}
	for want, h := range map[string]msccl.Header{
		"unknown collective": {Collective: "all_reduce", Chunks: 2},
		"unknown protocol":   {Collective: msccl.AllReduce, Chunks: 2, Protocol: "ll"},
		"cannot share":       {Collective: msccl.AllToAll, Chunks: 3},
		"does not suit":      {Collective: msccl.AllReduce, Chunks: 2, Name: `a"b`},
		"are no range":       {Collective: msccl.AllReduce, Chunks: 2, MinBytes: 9, MaxBytes: 8},
	} {
		b := msccl.NewBuilder(2, h)
		assert.Nil(t, b.Forward(out(0, 0), 1, 1, 0))
		assert.ErrorContains(t, b.Err(), want)
	}
}

func TestDependenciesBecomeNopsAndStayRight(t *testing.T) {
	b := custom(1)
	var parts []*msccl.StepRef
	for i := range 3 {
		parts = append(parts, b.Copy(in(0, i), scratch(0, i), i))
	}
	first := b.Copy(chunks(0, "s", 0, 3), chunks(0, "o", 0, 3), 3)
	second := b.Copy(in(0, 4), scratch(0, 4), 3, first, parts[0])
	last := b.Copy(scratch(0, 4), out(0, 4), 4, first, second, second)
	b.AddDep(first, parts...) // after others have come to depend on what follows it
	p := build(t, b, msccl.BuildOptions{})
	assert.Equal(t, "nop>0.0 nop>1.0 cpy>2.0 cpy!", listing(p, 0, 3))
	assert.Equal(t, "cpy>3.3", listing(p, 0, 4))

	b.RemoveDep(last, second)
	p, err := b.Build(msccl.BuildOptions{})
	require.NoError(t, err)
	assert.Equal(t, "nop>0.0 nop>1.0 cpy>2.0! cpy", listing(p, 0, 3))
	assert.Equal(t, msccl.Race, class(verify(t, p)))
}

func TestOwnNopsPassTheirWaitsOn(t *testing.T) {
	b := custom(1)
	fill := b.Copy(in(0, 0), scratch(0, 0), 0)
	block := b.AddBlock(0, msccl.None, msccl.None, 1)
	gate := b.AddStep(block, msccl.Nop, msccl.Chunk{}, msccl.Chunk{}, fill)
	b.AddStep(block, msccl.Copy, scratch(0, 0), out(0, 0))
	b.Copy(scratch(0, 0), out(0, 1), 2, gate)
	assert.Same(t, block, b.FindBlock(0, msccl.Any, msccl.Any, 1))
	assert.Nil(t, b.FindBlock(0, msccl.Any, msccl.Any, 9))
	p := build(t, b, msccl.BuildOptions{})
	assert.Equal(t, "cpy>0.0", listing(p, 0, 1))
	assert.Equal(t, "cpy>0.0", listing(p, 0, 2))
}

func TestLongChainOfBlocks(t *testing.T) {
	b := custom(1)
	for range 100 { // these push the chain's ids past what depid holds
		b.AddBlock(0, msccl.None, msccl.None, 0)
	}
	last := b.AddStep(b.AddBlock(0, msccl.None, msccl.None, 0), msccl.Copy, in(0, 0), scratch(0, 0))
	for i := range 120 {
		last = b.AddStep(b.AddBlock(0, msccl.None, msccl.None, 0), msccl.Copy, scratch(0, i), scratch(0, i+1), last)
	}
	assert.Equal(t, 121, build(t, b, msccl.BuildOptions{}).GPUs[0].ScratchChunks)
}

func TestReductionsAreFoldedOnlyWhereThatIsSafe(t *testing.T) {
	b := custom(1)
	b.Reduce(chunks(0, "i", 7, 1), chunks(0, "o", 0, 1), 0)
	b.Reduce(chunks(0, "i", 0, 2), chunks(0, "o", 0, 2), 0)
	for i := range 40 {
		b.Reduce(in(0, i%8), out(0, 5), 1)
	}
	p := build(t, b, msccl.BuildOptions{})
	assert.Equal(t, "re! re", listing(p, 0, 0))
	assert.Equal(t, 2, strings.Count(listing(p, 0, 1), "!"))
}

func TestForwardingAndSizes(t *testing.T) {
	b := msccl.NewBuilder(3, msccl.Header{Collective: msccl.Broadcast, Chunks: 100, InPlace: true})
	b.Send(chunks(0, "i", 0, 100), 1, 0)
	via := b.Forward(chunks(1, "s", 5, 100), 0, 2, 0)
	b.Recv(chunks(2, "o", 0, 100), 1, 0)
	b.Copy(chunks(1, "s", 5, 100), chunks(1, "o", 0, 100), 0, via)
	p := build(t, b, msccl.BuildOptions{})
	assert.Equal(t, "rcs rcs!", listing(p, 1, 0), "100 chunks are more than a step moves")
	assert.Equal(t, []int{0, 105, 0}, []int{p.GPUs[0].ScratchChunks, p.GPUs[1].ScratchChunks, p.GPUs[2].ScratchChunks})
	assert.Empty(t, blockers(t, p, msccl.MSCCL))
	assert.Empty(t, blockers(t, p, msccl.Azure))
}

// ring is an allreduce of count chunks per GPU, with every step on its own.
func ring(gpus, count int) *msccl.Builder {
	b := msccl.NewBuilder(gpus, msccl.Header{Collective: msccl.AllReduce, Chunks: gpus * count, InPlace: true})
	for gpu := range gpus {
		next, previous := (gpu+1)%gpus, (gpu+gpus-1)%gpus
		b.AddBlock(gpu, next, previous, 0)
		part := func(hop int) msccl.Chunk { return chunks(gpu, "i", (gpu+2*gpus-hop)%gpus*count, count) }
		for hop := range 2 * (gpus - 1) {
			if b.Send(part(hop), next, 0); hop < gpus-1 {
				b.RecvReduce(part(hop+1), part(hop+1), previous, 0)
			} else {
				b.Recv(part(hop+1), previous, 0)
			}
		}
	}
	return b
}

func TestFusion(t *testing.T) {
	b := ring(3, 1)
	assert.Equal(t, "s rrs rrcs rcs r", listing(build(t, b, msccl.BuildOptions{Fuse: true}), 0, 0))
	assert.Equal(t, "s rrc s rrc s r s r", listing(build(t, b, msccl.BuildOptions{}), 0, 0), "building changes no builder")
	assert.Equal(t, "s rrc s rrc s r s r", listing(build(t, ring(3, 2), msccl.BuildOptions{Fuse: true}), 0, 0), "fused, two chunks would fill every queue")

	b = custom(3)
	b.AddBlock(1, 2, 0, 0)
	b.Transfer(in(0, 0), scratch(1, 0), 0)
	send, _ := b.Transfer(scratch(1, 0), out(2, 0), 0)
	b.Copy(in(1, 0), scratch(1, 0), 0, send)
	p := build(t, b, msccl.BuildOptions{Fuse: true})
	assert.Equal(t, "rcs!", listing(p, 1, 0), "the send's dependants are still released")
}

func TestInterleavingFollowsTheData(t *testing.T) {
	exchange := func(count int, reply msccl.Chunk) *msccl.Program {
		b := custom(2)
		b.Bidirectional = true
		b.Transfer(chunks(0, "i", 0, count), chunks(1, "o", 0, count), 0)
		b.Transfer(reply, chunks(0, "o", 0, count), 0)
		return build(t, b, msccl.BuildOptions{Interleave: true})
	}
	assert.Equal(t, "s r", listing(exchange(1, in(1, 0)), 1, 0))
	assert.Equal(t, "r s", listing(exchange(1, out(1, 0)), 1, 0), "the reply is what was received")
	assert.Equal(t, "r s", listing(exchange(3, chunks(1, "i", 0, 3)), 1, 0), "both would fill their queues")
}

// Every rank's share takes a random route in random pieces, so that ranges of
// all sizes overlap: the case in which instances are easy to get wrong.
func TestInstancesOfMixedRanges(t *testing.T) {
	rng := rand.New(rand.NewPCG(13, 13))
	for round := range 60 {
		gpus, share := 2+rng.IntN(3), 1+rng.IntN(5)
		b := msccl.NewBuilder(gpus, msccl.Header{Collective: msccl.AllGather, Chunks: gpus * share, InPlace: round%2 == 0, OutOfPlace: true, MaxBytes: 1 << 40})
		for owner := range gpus {
			at, arrived := owner, []*msccl.StepRef{b.Copy(chunks(owner, "i", 0, share), chunks(owner, "o", owner*share, share), 0)}
			for _, next := range rng.Perm(gpus) {
				if next == owner {
					continue
				}
				var receives []*msccl.StepRef
				for done := 0; done < share; {
					count := 1 + rng.IntN(share-done)
					_, recv := b.Transfer(chunks(at, "o", owner*share+done, count), chunks(next, "o", owner*share+done, count), 0, arrived...)
					receives, done = append(receives, recv), done+count
				}
				at, arrived = next, receives
			}
		}
		instances := 2 + rng.IntN(3)
		p := build(t, b, msccl.BuildOptions{Instances: instances, Fuse: true})
		assert.Equal(t, []int{instances, gpus * share * instances}, []int{p.Channels, p.Chunks})
		assert.EqualValues(t, "-", confirm(t, rng, p, fmt.Sprint("round ", round)))
	}
}
