package calllog

import (
	"bytes"
	"io"

	"github.com/nccltune/nccltune/internal/nccl"
)

// TimingsHeader starts a timings_*.csv of release 0.1.0, and LaunchTimingsHeader a later one.
const (
	TimingsHeader       = timingColumns + ",dropped"
	LaunchTimingsHeader = timingColumns + ",gpu_start_us,launch,untimed,dropped"

	timingColumns = "time,format,host,rank,comm,comm_rank,nodes,ranks,collective,bytes,datatype," +
		"algorithm,protocol,channels,seq,gpu_time_us"
)

// A Timing is one operation as it ran on one rank. Rows are in the order of
// finishing, more or less.
type Timing struct {
	*Origin
	*Execution
	// UnixMicro is when it was enqueued.
	UnixMicro int64
	// Collective is Send, Recv or SendRecv for all the transfers of one launch.
	Collective nccl.Collective
	// Bytes is as a tuner counts them.
	Bytes uint64
	// Sequence counts from 0 for each communicator and collective, alike on all
	// ranks. Transfers have none.
	Sequence    uint64
	HasSequence bool
	// Micros is the time on the GPU, waiting for later ranks included; or 0 if
	// the operation was not seen to finish.
	Micros float64
	// Start is in microseconds too, from an instant that the communicator's rows share; or 0.
	Start float64
	// Untimed is why the plugin withheld the time, if it did.
	Untimed string
	// Launch is alike for the operations of one communicator in one process that
	// NCCL launched together as a group. Their times overlap.
	Launch    uint64
	HasLaunch bool
	// Dropped counts the rows that the file lost at about this one.
	Dropped uint64
}

// An Execution is how an operation ran. The rows of a file that have the same
// share a pointer.
type Execution struct {
	Datatype string
	// Setting has the default pair where NCCL named none.
	nccl.Setting
}

// Timings streams a timings_*.csv.
type Timings struct {
	*rows
	timing     Timing
	executions memo[Execution]
}

// NewTimings reads r, which messages call name.
func NewTimings(name string, r io.Reader) (*Timings, error) {
	t, err := newRows(name, r, TimingsHeader, LaunchTimingsHeader)
	return &Timings{rows: t}, err
}

// Next advances to the next timing.
func (r *Timings) Next() bool { return r.next(r.parse) }

// Timing is the current one, and is overwritten by Next.
func (r *Timings) Timing() *Timing { return &r.timing }

// MarksLaunches is false for a recording of release 0.1.0, which says nothing of
// groups, and withholds no time.
func (r *Timings) MarksLaunches() bool { return r.extended }

func (r *Timings) parse(c *cells) {
	t := &r.timing
	t.UnixMicro = r.time(c)
	t.Origin = r.origin(c, 7, func(c *cells, o *Origin) {
		o.Comm, o.HasComm = c.comm()
		o.CommRank = c.optional()
	})
	t.Collective = c.collective()
	t.Bytes = c.whole(c.next())
	t.Dropped = c.whole(c.last(false))
	if r.MarksLaunches() {
		t.Untimed = string(c.last(true))
		t.Launch, t.HasLaunch = c.optionalWhole(c.last(true))
		start, negative := bytes.CutPrefix(c.last(true), []byte("-"))
		t.Start = c.decimal(start)
		if negative {
			t.Start = -t.Start
		}
	}
	t.Micros = c.decimal(c.last(true))
	t.Sequence, t.HasSequence = c.optionalWhole(c.last(true))
	t.Execution = r.executions.of(c, c.rest, func(c *cells) *Execution {
		return &Execution{string(c.next()), nccl.Setting{Pair: c.pair(), Channels: c.count()}}
	})
}
