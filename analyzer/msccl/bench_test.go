package msccl_test

import (
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	mscclgen "github.com/nccltune/nccltune/analyzer/internal/msccl/generate"
	"github.com/nccltune/nccltune/analyzer/msccl"
)

func generated(collective, algorithm string, target msccl.Runtime) func(*testing.B) *msccl.Program {
	return func(b *testing.B) *msccl.Program {
		p, err := mscclgen.Generate(mscclgen.Spec{
			Collective: collective, Algorithm: algorithm, Nodes: 32, GPUsPerNode: 8, Instances: 1, Channels: 1, Runtime: target, MaxBytes: 1 << 30,
		})
		require.NoError(b, err)
		return p
	}
}

// remoteRing is the hard case for the search for races: each GPU sends and
// receives in separate blocks, and only the way round the whole ring orders a
// send before the receive that overwrites its chunk.
func remoteRing(b *testing.B) *msccl.Program {
	const n = 256
	builder := msccl.NewBuilder(n, msccl.Header{Collective: msccl.AllReduce, Chunks: n, InPlace: true})
	for gpu := range n {
		part := func(hop int) msccl.Chunk { return in(gpu, (gpu+2*n-hop)%n) }
		var arrived []*msccl.StepRef
		for hop := range 2 * (n - 1) {
			if builder.Send(part(hop), (gpu+1)%n, 0, arrived...); hop < n-1 {
				arrived = []*msccl.StepRef{builder.RecvReduce(part(hop+1), part(hop+1), (gpu+n-1)%n, 0)}
			} else {
				arrived = []*msccl.StepRef{builder.Recv(part(hop+1), (gpu+n-1)%n, 0)}
			}
		}
	}
	p, err := builder.Build(msccl.BuildOptions{})
	require.NoError(b, err)
	return p
}

// cost is the processor time and the bytes allocated of f, collector included.
func cost(b *testing.B, f func()) (time.Duration, uint64) {
	now := func() (time.Duration, uint64) {
		var usage syscall.Rusage
		var stats runtime.MemStats
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		runtime.ReadMemStats(&stats)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), stats.TotalAlloc
	}
	runtime.GC()
	startTime, startBytes := now()
	f()
	endTime, endBytes := now()
	return endTime - startTime, endBytes - startBytes
}

// BenchmarkVerify sets verifying against reading the same file. What the two
// allocate in all is a bound on the heap that they need.
func BenchmarkVerify(b *testing.B) {
	for _, c := range []struct {
		name    string
		program func(*testing.B) *msccl.Program
	}{
		{"ring-256", generated("allreduce", "ring", msccl.Azure)},
		{"ring-256-unfused", generated("allreduce", "ring", msccl.RCCL)},
		{"ring-256-ordered-remotely", remoteRing},
		{"hierarchical-256", generated("allreduce", "hierarchical", msccl.Azure)},
		{"halving-doubling-256", generated("allreduce", "halving-doubling", msccl.Azure)},
		{"alltoall-256", generated("alltoall", "two-step", msccl.Azure)},
	} {
		b.Run(c.name, func(b *testing.B) {
			text := write(b, c.program(b))
			var reading, verifying time.Duration
			var allocated uint64
			for b.Loop() {
				var p *msccl.Program
				readTime, readBytes := cost(b, func() { p, _ = msccl.Read(strings.NewReader(text)) })
				verifyTime, verifyBytes := cost(b, func() { require.NoError(b, verify(b, p).Err()) })
				reading, verifying, allocated = reading+readTime, verifying+verifyTime, readBytes+verifyBytes
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(len(text))/(1<<20), "file-MiB")
			b.ReportMetric(reading.Seconds()*1e3/float64(b.N), "read-ms")
			b.ReportMetric(verifying.Seconds()*1e3/float64(b.N), "verify-ms")
			b.ReportMetric(float64(verifying)/float64(reading), "verify/read")
			b.ReportMetric(float64(allocated)/(1<<20), "allocated-MiB")
		})
	}
}
