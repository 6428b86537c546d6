// Package kinetotest generates the traces of a simulated job, for tests and
// benchmarks, and knows the truth about them.
package kinetotest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// Detail is how much a trace says of its kernels.
type Detail int

// Each says less than the one before.
const (
	WithSeq     Detail = iota // all metadata, on the kernel
	WithoutSeq                // the same, less the sequence number
	Annotations               // a name and a shape, around the launch
	Bare                      // nothing
)

// A Call is one collective of the step that the job repeats.
type Call struct {
	Name     string // allreduce, _allgather_base, broadcast or all_to_allv
	Elements int64  // floats, on each rank
	Width    int    // of the groups of neighbours that make it; 0 is all ranks
}

// A Job describes what to simulate.
type Job struct {
	Ranks, Operations int
	Step              []Call
	Seed              uint64
	Detail            Detail
	Late              int                           // this rank arrives 300 us after the rest; -1 for none
	Clock             func(rank int, t int64) int64 // optional: what a rank's clock reads
	Lost              func(rank, op int) bool       // optional: kernels that a trace lacks
}

// A Kernel is one rank's part in operation Op, on the true clock, in nanoseconds.
type Kernel struct {
	Op, Leader      int // Leader is the lowest rank of the group
	Start, Duration int64
}

// A Run is a Job that has been simulated.
type Run struct {
	Job
	Kernels [][]Kernel // by rank, as in the traces
}

func (j Job) call(op int) Call {
	c := j.Step[op%len(j.Step)]
	if c.Width == 0 {
		c.Width = j.Ranks
	}
	return c
}

// Transfer is how long an operation takes once all have arrived.
func (j Job) Transfer(op int) int64 { return 15_000 + j.call(op).Elements/10 }

// Simulate has the members of an operation arrive up to 200 us apart, and end
// within 2 us of each other.
func (j Job) Simulate() Run {
	run := Run{j, make([][]Kernel, j.Ranks)}
	random := rand.New(rand.NewPCG(j.Seed, 1))
	now := int64(1e12)
	starts := make([]int64, j.Ranks)
	for op := range j.Operations {
		for rank := range starts {
			starts[rank] = now + random.Int64N(200_000)
			if rank == j.Late {
				starts[rank] = now + 300_000 + random.Int64N(200_000)
			}
		}
		width := j.call(op).Width
		for leader := 0; leader < j.Ranks; leader += width {
			last := slices.Max(starts[leader : leader+width])
			for rank := leader; rank < leader+width; rank++ {
				end := last + j.Transfer(op)
				if starts[rank] != last {
					end += random.Int64N(2000)
				}
				now = max(now, end)
				if j.Lost == nil || !j.Lost(rank, op) {
					run.Kernels[rank] = append(run.Kernels[rank], Kernel{op, leader, starts[rank], end - starts[rank]})
				}
			}
		}
		now += 60_000 + random.Int64N(100_000)
	}
	return run
}

// Rows is how many rows of Elements floats an all_to_allv sends from one rank to another.
func Rows(from, to int) int { return (3*from + 7*to) % 5 }

func list(n, most int, entry func(int) int) string {
	entries := make([]int, n)
	for i := range entries {
		entries[i] = entry(i)
	}
	return kineto.FormatList(entries, most)
}

// sizes describes a call of a rank as Kineto does, long lists cut.
func (r Run) sizes(c Call, rank, leader int) string {
	in := c.Elements
	out := c.Elements
	inSplits := "[]"
	outSplits := "[]"
	switch c.Name {
	case "_allgather_base":
		out *= int64(c.Width)
	case "all_to_allv":
		in = 0
		out = 0
		for peer := leader; peer < leader+c.Width; peer++ {
			in += c.Elements * int64(Rows(rank, peer))
			out += c.Elements * int64(Rows(peer, rank))
		}
		inSplits = list(c.Width, 0, func(i int) int { return Rows(rank, leader+i) })
		outSplits = list(c.Width, 0, func(i int) int { return Rows(leader+i, rank) })
	}
	return fmt.Sprintf(`, "Collective name": %q, "In msg nelems": %d, "Out msg nelems": %d, "Group size": %d, `+
		`"dtype": "Float", "In split size": %q, "Out split size": %q, `+
		`"Process Group Name": "%d.%d", "Process Group Ranks": %q`,
		c.Name, in, out, c.Width, inSplits, outSplits, c.Width, leader,
		list(c.Width, 0, func(i int) int { return leader + i }))
}

// Write writes one rank's trace. A compute kernel covers the first 10 us of
// each NCCL kernel, and a step ends with each round of Step.
func (r Run) Write(to io.Writer, rank int) error {
	w := bufio.NewWriter(to)
	event := func(cat, name string, tid int, start, duration int64, args string) {
		if r.Clock != nil {
			start = r.Clock(rank, start)
		}
		fmt.Fprintf(w, ",\n{\"ph\": \"X\", \"cat\": %q, \"name\": %q, \"pid\": 1, \"tid\": %d, "+
			"\"ts\": %d.%03d, \"dur\": %d.%03d, \"args\": {%s}}",
			cat, name, tid, start/1000, start%1000, duration/1000, duration%1000, args)
	}
	fmt.Fprintf(w, `{"synthetic": true, "host_name": "node%d", `+
		`"distributedInfo": {"rank": %d, "world_size": %d}, "traceEvents": [{"ph": "M"}`, rank/8, rank, r.Ranks)
	kernels := r.Kernels[rank]
	described := map[Call]string{}
	for i, k := range kernels {
		c := r.call(k.Op)
		step := k.Op / len(r.Step)
		stream := 100 + rank%3 + 10*c.Width
		correlation := fmt.Sprintf(`"correlation": %d`, k.Op+1)
		if i == 0 || kernels[i-1].Op/len(r.Step) != step {
			last := i
			for last+1 < len(kernels) && kernels[last+1].Op/len(r.Step) == step {
				last++
			}
			event("user_annotation", fmt.Sprintf("ProfilerStep#%d", step), 1, k.Start-30_000,
				kernels[last].Start-k.Start+40_000, "")
		}
		args := fmt.Sprintf(`"stream": %d, %s, "grid": [8, 1, 1], "block": [512, 1, 1]`, stream, correlation)
		switch r.Detail {
		case WithSeq:
			args += fmt.Sprintf(`, "Seq": %d`, k.Op)
			fallthrough
		case WithoutSeq:
			if described[c] == "" {
				described[c] = r.sizes(c, rank, k.Leader)
			}
			args += described[c]
		case Annotations:
			event("user_annotation", "nccl:"+c.Name, 1, k.Start-20_000, 10_000,
				fmt.Sprintf(`"Input Dims": [[%d]], "Input type": ["float"]`, c.Elements))
		}
		event("cuda_runtime", "cudaLaunchKernelExC", 1, k.Start-15_000, 3000, correlation)
		event("kernel", "ncclDevKernel_Generic(ncclDevKernelArgsStorage<4096ul>)", stream, k.Start, k.Duration, args)
		event("kernel", "gemm", 7, k.Start-5000, 15_000, "")
	}
	fmt.Fprint(w, "\n]}\n")
	return w.Flush()
}

// Traces reads back every rank's trace.
func (r Run) Traces(tb require.TestingT) (traces []*kineto.Trace) {
	reader := kineto.NewReader()
	for rank := range r.Ranks {
		var text bytes.Buffer
		require.NoError(tb, r.Write(&text, rank))
		t, err := reader.Read(fmt.Sprintf("rank%d", rank), &text)
		require.NoError(tb, err)
		traces = append(traces, t)
	}
	return traces
}

// Dir returns a temporary folder with the files rank<N>_trace.json.gz.
func (r Run) Dir(tb testing.TB) string {
	tb.Helper()
	dir := tb.TempDir()
	z := gzip.NewWriter(nil)
	for rank := range r.Ranks {
		require.NoError(tb, output.NewWriter().Write(filepath.Join(dir, fmt.Sprintf("rank%d_trace.json.gz", rank)),
			func(w io.Writer) error {
				z.Reset(w)
				return errors.Join(r.Write(z, rank), z.Close())
			}))
	}
	return dir
}
