// Package kineto reduces a PyTorch profiler trace to what its GPU did: each
// communication kernel, with what the trace says anywhere about the call behind
// it, and the outline of the rest. The result is some thousandths of the trace,
// and can be stored as an extract that reads back the same.
//
// Times are int64 nanoseconds, since a float64 cannot hold microseconds since
// the epoch with their fraction.
package kineto

import (
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

// Unknown stands for a count, rank or index that the trace does not give.
const Unknown = -1

// A Trace is one rank's communication.
type Trace struct {
	Header
	Kernels []Kernel // in the file's order
	// Activity is nil in the extracts of releases that did not keep it.
	Activity *Activity
	// Others are the further GPUs of the same file. They have its Rank, unless the
	// file records one for each.
	Others []*Trace

	windows []Window
}

// A Header is all of a Trace but its kernels. Its JSON names, and those of the
// types it holds, are part of the extract format.
type Header struct {
	Source     string         `json:"source"` // the path of the profiler's file
	Rank       int            `json:"rank"`
	WorldSize  int            `json:"world_size"`
	Host       string         `json:"host,omitempty"`
	GPU        string         `json:"gpu,omitempty"`
	Devices    int            `json:"devices"`             // GPUs visible to the process; 0 if not listed
	Base       int64          `json:"base_ns"`             // added to a time, gives it since the epoch; 0 if absent
	Synthetic  bool           `json:"synthetic,omitempty"` // the file says that it is generated
	AllKernels int            `json:"all_kernels"`         // communication or not
	Patterns   []string       `json:"kernel_patterns,omitempty"`
	Groups     []Group        `json:"groups,omitempty"`
	Steps      []Step         `json:"steps,omitempty"` // by start
	Problems   []diag.Problem `json:"problems,omitempty"`

	NCCLVersion string `json:"nccl_version,omitempty"`
}

// A Group is a process group, as the trace's header lists it.
type Group struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Ranks       string `json:"ranks"` // a list that ParseList reads
}

// A Step is a ProfilerStep span on the CPU.
type Step struct {
	Number   int64 `json:"number"`
	Start    int64 `json:"start_ns"`
	Duration int64 `json:"duration_ns"`
}

// A Kernel is one communication kernel.
type Kernel struct {
	*Call
	Start, Duration int64
	// Busy is the part of Duration during which no earlier Kernel of its GPU
	// ran, so that it adds up to the length of their union. Hidden is the part
	// of Busy during which a compute kernel ran.
	Busy, Hidden int64
	Seq          int64 // the group's counter of operations
	Step         int   // index of the Step that launched it
}

// End is when the kernel finished.
func (k *Kernel) End() int64 { return k.Start + k.Duration }

// Span is when the kernel ran, in its trace's own time.
func (k *Kernel) Span() Span { return Span{k.Start, k.End()} }

// Origin is where the description of a Call was found.
type Origin string

// The origins, best first. A Call that nothing describes has none.
const (
	FromKernel     Origin = "kernel"     // its own arguments
	FromCPUEvent   Origin = "cpu event"  // record_param_comms, around its launch
	FromAnnotation Origin = "annotation" // nccl:* and c10d::*, around its launch
	FromName       Origin = "kernel name"
)

// A Call is what repeats from kernel to kernel. Kernels share it, even between
// traces, so it is never changed. Absent text is empty.
type Call struct {
	KernelName string `json:"kernel"`
	Stream     int64  `json:"stream"`
	Channels   int32  `json:"channels"`
	Threads    int32  `json:"threads"` // of each channel
	Origin     Origin `json:"origin,omitempty"`
	Collective string `json:"collective,omitempty"` // in PyTorch's spelling, as is DType
	DType      string `json:"dtype,omitempty"`
	In         int64  `json:"in"` // elements on this rank
	Out        int64  `json:"out"`
	InSplits   string `json:"in_splits,omitempty"` // lists that ParseList reads
	OutSplits  string `json:"out_splits,omitempty"`
	Group      string `json:"group,omitempty"`
	GroupRanks string `json:"group_ranks,omitempty"`
	GroupSize  int32  `json:"group_size"`
	// The members are RankStart, RankStart + RankStride, and so on.
	RankStart  int32 `json:"rank_start"`
	RankStride int32 `json:"rank_stride"`
	// The other end of a send or receive: its rank, and its place in the group.
	Peer      int32 `json:"peer"`
	PeerIndex int32 `json:"peer_index"`
	// Pieces are the kernels and copies that the Kernel stands for, if it is made of such.
	Pieces int32 `json:"pieces,omitempty"`
}

var unknownCall = Call{
	Stream: Unknown, Channels: Unknown, Threads: Unknown, In: Unknown, Out: Unknown,
	GroupSize: Unknown, RankStart: Unknown, RankStride: Unknown, Peer: Unknown, PeerIndex: Unknown,
}

// The largest values that are believed. Sums and differences of them cannot overflow.
const (
	MaxRanks    = rankset.MaxRank + 1
	maxTime     = 4e18
	maxDuration = 1e15
	maxElements = 1 << 50
)

func plausibleSpan(start, duration int64) bool {
	return start > -maxDuration && start < maxTime && duration >= 0 && duration < maxDuration
}

// KernelsInFile counts the Kernels of t and its Others.
func (t *Trace) KernelsInFile() int {
	n := len(t.Kernels)
	for _, other := range t.Others {
		n += len(other.Kernels)
	}
	return n
}
