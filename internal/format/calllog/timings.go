package calllog

import (
	"io"

	"github.com/nccltune/nccltune/internal/nccl"
)

// TimingsHeader is the columns that every timings_*.csv has. Those of releases
// after 0.1.0 also have gpu_start_us, launch and untimed.
const TimingsHeader = "time,format,host,rank,comm,comm_rank,nodes,ranks,collective,bytes,datatype," +
	"algorithm,protocol,channels,seq,gpu_time_us,dropped"

const (
	timingComm = numCommonColumns + iota
	timingCommRank
	timingNodes
	timingRanks
	timingCollective
	timingBytes
	timingDatatype
	timingPair
	_
	timingChannels
	timingSequence
	timingMicros
	timingDropped
	timingStart
	timingLaunch
	timingUntimed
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
	executions cache[Execution]
}

// NewTimings reads r, which messages call name.
func NewTimings(name string, r io.Reader) (*Timings, error) {
	t, err := newRows(name, r, TimingsHeader, "gpu_start_us", "launch", "untimed")
	return &Timings{rows: t}, err
}

// Next advances to the next timing.
func (r *Timings) Next() bool { return r.next(r.parse) }

// Timing is the current one, and is overwritten by Next.
func (r *Timings) Timing() *Timing { return &r.timing }

// MarksLaunches is false for a recording of release 0.1.0, which says nothing of
// groups, and withholds no time.
func (r *Timings) MarksLaunches() bool { return r.has(timingLaunch) }

func (r *Timings) parse() {
	r.timing = Timing{
		UnixMicro:  r.unixMicro(),
		Origin:     r.origins.get(r.rows, formatColumn, timingRanks, r.parseOrigin),
		Collective: r.collective(timingCollective),
		Bytes:      r.whole(timingBytes),
		Execution:  r.executions.get(r.rows, timingDatatype, timingChannels, r.parseExecution),
		Micros:     r.decimal(timingMicros),
		Start:      r.signedDecimal(timingStart),
		Dropped:    r.whole(timingDropped),
		Untimed:    r.text(timingUntimed),
	}
	r.timing.Sequence, r.timing.HasSequence = r.optionalWhole(timingSequence)
	r.timing.Launch, r.timing.HasLaunch = r.optionalWhole(timingLaunch)
}

func (r *Timings) parseOrigin() *Origin {
	o := r.origin(timingComm, timingNodes)
	o.CommRank = r.optionalCount(timingCommRank)
	return o
}

func (r *Timings) parseExecution() *Execution {
	setting := nccl.Setting{Pair: r.pair(timingPair), Channels: r.count(timingChannels)}
	return &Execution{Datatype: r.text(timingDatatype), Setting: setting}
}
