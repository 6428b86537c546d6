package kinetotest

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// A Script is one rank's trace, written event by event. Times are microseconds.
type Script struct {
	Rank, WorldSize int
	Events          []string
}

// Event adds one of the CPU's main thread.
func (s *Script) Event(category, name string, start, duration float64, args string) {
	s.event(category, name, 900+s.Rank, 1, start, duration, args)
}

func (s *Script) event(category, name string, pid, tid int, start, duration float64, args string) {
	s.Events = append(s.Events, fmt.Sprintf(
		`{"ph": "X", "cat": %q, "name": %q, "pid": %d, "tid": %d, "ts": %.3f, "dur": %.3f, "args": {%s}}`,
		category, name, pid, tid, start, duration, args))
}

// Step marks a profiler step.
func (s *Script) Step(number int, start, duration float64) {
	s.Event("user_annotation", fmt.Sprintf("ProfilerStep#%d", number), start, duration, "")
}

// An Item is something that a GPU runs.
type Item struct {
	Name                      string // of a copy, if it begins with Memcpy
	Launched, Start, Duration float64
	Stream, Blocks            int
	Args                      string // more of them, each after a comma
}

// Run adds an item and its launch, which takes 5 us.
func (s *Script) Run(item Item) {
	category := "kernel"
	launch := "cudaLaunchKernel"
	if strings.HasPrefix(item.Name, "Memcpy") {
		category = "gpu_memcpy"
		launch = "cudaMemcpyAsync"
	}
	correlation := fmt.Sprintf(`"correlation": %d`, len(s.Events)+1)
	s.Event("cuda_runtime", launch, item.Launched, 5, correlation)
	args := fmt.Sprintf(`%s, "device": %d, "stream": %d, "grid": [%d, 1, 1]%s`,
		correlation, s.Rank, item.Stream, max(item.Blocks, 1), item.Args)
	s.event(category, item.Name, s.Rank, item.Stream, item.Start, item.Duration, args)
}

// AllReduce adds one of all ranks, of 4 MiB, on a stream of its own.
func (s *Script) AllReduce(launched, start, end float64) {
	s.Run(Item{
		Name: "ncclDevKernel_AllReduce_Sum_f32_RING_LL", Launched: launched, Start: start, Duration: end - start,
		Stream: 20, Args: s.Metadata("allreduce"),
	})
}

// Metadata is the arguments of a collective of all ranks, with 2^20 floats in and out.
func (s *Script) Metadata(collective string) string {
	return fmt.Sprintf(`, "Collective name": %q, "In msg nelems": 1048576, "Out msg nelems": 1048576, `+
		`"dtype": "Float", "Group size": %d, "Process Group Name": "0"`, collective, s.WorldSize)
}

// String is the trace's text.
func (s *Script) String() string {
	return fmt.Sprintf(`{"synthetic": true, "distributedInfo": {"rank": %d, "world_size": %d}, "traceEvents": [%s]}`,
		s.Rank, s.WorldSize, strings.Join(s.Events, ",\n"))
}

// Scripts makes an empty one for each rank.
func Scripts(ranks int) (scripts []*Script) {
	for rank := range ranks {
		scripts = append(scripts, &Script{Rank: rank, WorldSize: ranks})
	}
	return scripts
}

// Read reads back each script.
func Read(tb require.TestingT, scripts ...*Script) (traces []*kineto.Trace) {
	reader := kineto.NewReader()
	for _, s := range scripts {
		t, err := reader.Read(fmt.Sprintf("rank%d", s.Rank), strings.NewReader(s.String()))
		require.NoError(tb, err)
		traces = append(traces, t)
	}
	return traces
}
