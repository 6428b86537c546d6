package host

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nccltune/nccltune/internal/nccl"
)

// NewestProfilerABI is the highest profiler version that the host knows.
const NewestProfilerABI = 5

// LoadProfiler opens a profiler at the highest ABI version it has, up to newest.
func (h *Host) LoadProfiler(library string, newest int) (abi int, err error) {
	reply, err := h.ask(fmt.Sprintf("load-profiler %d %s", newest, library))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(reply)
}

// A Profiler is one rank of a communicator, as the profiler sees it. One host
// can hold every rank.
type Profiler struct {
	host          *Host
	handle, ranks int
}

// InitProfiler starts profiling a rank of a communicator. NCCL does this before
// the tuner's Init, with the same id.
func (h *Host) InitProfiler(id uint64, nodes, ranks, rank int) (Profiler, error) {
	v, err := h.numbers(fmt.Sprintf("init-profiler %d %d %d %d", id, nodes, ranks, rank), 1)
	if err != nil {
		return Profiler{}, err
	}
	return Profiler{h, int(v[0]), ranks}, nil
}

// Finalize ends the profiling, and returns once its rows are written.
func (p Profiler) Finalize() error {
	_, err := p.host.numbers(fmt.Sprintf("finalize %d", p.handle), 0)
	return err
}

// An Operation is one collective, send or receive as it ran on one rank.
type Operation struct {
	Collective nccl.Collective
	// Sequence counts from 0, for each communicator and collective.
	Sequence uint64
	// Bytes is as a tuner counts them. An all-gather or reduce-scatter is
	// rounded down to a multiple of the ranks.
	Bytes uint64
	// Setting is what ran. No channels are played as one.
	nccl.Setting
	// Start is on the GPU's clock.
	Start, Duration time.Duration
}

var functionNames = map[nccl.Collective]string{
	nccl.Broadcast: "Broadcast", nccl.Reduce: "Reduce",
	nccl.AllGather: "AllGather", nccl.ReduceScatter: "ReduceScatter",
	nccl.AllReduce: "AllReduce", nccl.Send: "Send", nccl.Recv: "Recv", nccl.AllToAll: "AlltoAll",
}

// FunctionName is how NCCL spells a collective in its events and its log, or
// empty for one that has no event.
func FunctionName(c nccl.Collective) string { return functionNames[c] }

// Play sends all the events of an operation: its enqueuing, and then the start
// and stop of each channel.
func (p Profiler) Play(o Operation) error {
	function := FunctionName(o.Collective)
	if function == "" {
		return fmt.Errorf("NCCL has no profiler event for %s", o.Collective)
	}
	perRank := o.Bytes / o.Collective.TunerBytes(1, p.ranks)
	pair := strings.ToUpper(o.Algorithm.String() + " " + o.Protocol.String())
	_, err := p.host.ask(fmt.Sprintf("play %d %s %d %d %s %d %d %d",
		p.handle, function, o.Sequence, perRank, pair, max(o.Channels, 1), o.Start, o.Duration))
	return err
}
