package msccl_test

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/nccltune/nccltune/analyzer/msccl"
)

// Two GPUs swap their chunks.
func Example() {
	b := msccl.NewBuilder(2, msccl.Header{Name: "swap", Collective: msccl.AllGather, Chunks: 2, InPlace: true})
	b.Bidirectional = true
	for gpu := range 2 {
		mine := msccl.Chunk{GPU: gpu, Buffer: msccl.Input, Count: 1}
		b.Transfer(mine, msccl.Chunk{GPU: 1 - gpu, Buffer: msccl.Output, Offset: gpu, Count: 1}, 0)
	}
	p, err := b.Build(msccl.BuildOptions{Interleave: true})
	if err != nil {
		log.Fatal(err)
	}
	report, err := p.Verify(msccl.VerifyOptions{})
	if err != nil {
		log.Fatal(err)
	}
	if err := report.Err(); err != nil {
		log.Fatal(err)
	}
	if _, err := p.WriteTo(os.Stdout); err != nil {
		log.Fatal(err)
	}
	// Output:
	// <algo name="swap" proto="Simple" nchannels="1" nchunksperloop="2" ngpus="2" coll="allgather" inplace="1" outofplace="0" minBytes="0" maxBytes="1073741824">
	//   <gpu id="0" i_chunks="1" o_chunks="2" s_chunks="0">
	//     <tb id="0" send="1" recv="1" chan="0">
	//       <step s="0" type="s" srcbuf="i" srcoff="0" dstbuf="o" dstoff="-1" cnt="1" depid="-1" deps="-1" hasdep="0"/>
	//       <step s="1" type="r" srcbuf="i" srcoff="-1" dstbuf="o" dstoff="1" cnt="1" depid="-1" deps="-1" hasdep="0"/>
	//     </tb>
	//   </gpu>
	//   <gpu id="1" i_chunks="1" o_chunks="2" s_chunks="0">
	//     <tb id="0" send="0" recv="0" chan="0">
	//       <step s="0" type="s" srcbuf="i" srcoff="0" dstbuf="o" dstoff="-1" cnt="1" depid="-1" deps="-1" hasdep="0"/>
	//       <step s="1" type="r" srcbuf="i" srcoff="-1" dstbuf="o" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/>
	//     </tb>
	//   </gpu>
	// </algo>
}

// A ring allgather, run as two instances.
func ExampleBuilder_Forward() {
	const n = 4
	b := msccl.NewBuilder(n, msccl.Header{Collective: msccl.AllGather, Chunks: n, InPlace: true, OutOfPlace: true})
	for gpu := range n {
		next, previous := (gpu+1)%n, (gpu+n-1)%n
		slot := func(hops int) msccl.Chunk {
			return msccl.Chunk{GPU: gpu, Buffer: msccl.Output, Offset: (gpu + n - hops) % n, Count: 1}
		}
		mine := msccl.Chunk{GPU: gpu, Buffer: msccl.Input, Count: 1}
		b.Copy(mine, slot(0), 0)
		b.Send(mine, next, 0)
		for hops := 1; hops < n-1; hops++ {
			b.Forward(slot(hops), previous, next, 0)
		}
		b.Recv(slot(n-1), previous, 0)
	}
	p, err := b.Build(msccl.BuildOptions{Instances: 2})
	if err != nil {
		log.Fatal(err)
	}
	report, err := p.Verify(msccl.VerifyOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Channels, "channels,", p.Chunks, "chunks,", len(report.Faults), "faults")
	// Output: 2 channels, 8 chunks, 0 faults
}

// Blocks and steps are made directly: gpu 0 adds its chunk to that of gpu 1 and
// returns the sum.
func ExampleBuilder_AddStep() {
	b := msccl.NewBuilder(2, msccl.Header{Collective: msccl.AllReduce, Chunks: 1, InPlace: true})
	data := func(gpu int) msccl.Chunk { return msccl.Chunk{GPU: gpu, Buffer: msccl.Input, Count: 1} }
	b.AddStep(b.AddBlock(0, 1, 1, 0), msccl.RecvReduceCopySend, data(0), data(0))
	send := b.AddStep(b.AddBlock(1, 0, msccl.None, 0), msccl.Send, data(1), msccl.Chunk{})
	b.AddStep(b.AddBlock(1, msccl.None, 0, 0), msccl.Recv, msccl.Chunk{}, data(1), send)
	p, err := b.Build(msccl.BuildOptions{})
	if err != nil {
		log.Fatal(err)
	}
	obstacles, err := p.CheckRuntime(msccl.RCCL)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(obstacles[0].Message)
	// Output: gpu 0 tb 0 step 0 is an rrcs, and its kernel has no rcs, rrs, rrc or rrcs; use r, re and s
}

func ExampleCrossGPUError() {
	b := msccl.NewBuilder(2, msccl.Header{Collective: msccl.Broadcast, Chunks: 1})
	src := msccl.Chunk{GPU: 0, Buffer: msccl.Input, Count: 1}
	_, recv := b.Transfer(src, msccl.Chunk{GPU: 1, Buffer: msccl.Output, Count: 1}, 0)
	b.Copy(src, msccl.Chunk{GPU: 0, Buffer: msccl.Output, Count: 1}, 0, recv)
	if cross, ok := errors.AsType[*msccl.CrossGPUError](b.Err()); ok {
		fmt.Println(cross)
	}
	// Output: cross-GPU dependency: gpu 0 tb 1 step 0 cannot wait for gpu 1 tb 0 step 0; send a chunk from gpu 1 after that step, and depend on its receive on gpu 0
}

func ExampleProgram_Verify() {
	p, err := msccl.Read(strings.NewReader(`
<algo name="hasty" proto="LL" nchannels="1" nchunksperloop="1" ngpus="1" coll="allreduce" inplace="0">
  <gpu id="0" i_chunks="1" o_chunks="1" s_chunks="1">
    <tb id="0" send="-1" recv="-1" chan="0">
      <step s="0" type="cpy" srcbuf="i" srcoff="0" dstbuf="s" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/>
    </tb>
    <tb id="1" send="-1" recv="-1" chan="0">
      <step s="0" type="cpy" srcbuf="s" srcoff="0" dstbuf="o" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/>
    </tb>
  </gpu>
</algo>`))
	if err != nil {
		log.Fatal(err)
	}
	report, err := p.Verify(msccl.VerifyOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Err())
	// Output: race (outofplace): gpu 0 tb 0 step 0 writes s[0] and gpu 0 tb 1 step 0 reads it, and nothing orders them; make one depend on the other
}
