package calllog

import (
	"io"

	"github.com/nccltune/nccltune/internal/nccl"
)

// TimingsHeader starts a timings_*.csv.
const TimingsHeader = "time,format,host,rank,comm,comm_rank,nodes,ranks,collective,bytes,datatype,algorithm,protocol,channels,seq,gpu_time_us,dropped"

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
	t, err := newRows(name, r, TimingsHeader)
	return &Timings{rows: t}, err
}

// Next advances to the next timing.
func (r *Timings) Next() bool { return r.next(r.parse) }

// Timing is the current one, and is overwritten by Next.
func (r *Timings) Timing() *Timing { return &r.timing }

func (r *Timings) parse(c *cells) {
	t := &r.timing
	t.UnixMicro = r.time(c)
	t.Origin = r.origin(c, 7, func(c *cells, o *Origin) {
		o.Comm, o.HasComm = c.comm()
		o.CommRank = c.optional()
	})
	t.Collective = c.collective()
	t.Bytes = c.number()
	t.Dropped = c.dropped()
	t.Micros = c.decimal(c.last(true))
	sequence := c.last(true)
	if t.Sequence, t.HasSequence = 0, len(sequence) > 0; t.HasSequence {
		t.Sequence = c.whole(sequence)
	}
	t.Execution = r.executions.of(c, c.rest, func(c *cells) *Execution {
		return &Execution{string(c.next()), nccl.Setting{Pair: c.pair(), Channels: c.count()}}
	})
}
