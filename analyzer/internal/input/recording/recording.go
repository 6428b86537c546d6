// Package recording is the one reader of a job's recordings. Of the tuner's
// calls it hands out those that decide. Of the timings, the plugin's or the NCCL
// Inspector's, it makes one Operation from the rows of all ranks.
//
// Its memory does not grow with the length of the files.
package recording

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Sink takes what is read. It must not keep a Call or an Operation.
type Sink interface {
	AddCall(file string, call *calllog.Call)
	AddOperation(op *Operation)
}

// An Operation is one collective of a communicator, or one rank's sends and receives of one launch.
type Operation struct {
	// Peer is the first rank whose row of it was read.
	Peer       *Peer
	Collective nccl.Collective
	// Bypassed says that NCCL named no algorithm, as for a symmetric kernel.
	Bypassed bool
	Sequence uint64
	Bytes    uint64 // as a tuner counts them
	Setting  nccl.Setting
	// Datatype is empty if the recording does not say.
	Datatype string
	// Micros is the least time over the ranks, since the others were waiting. In a
	// group it is the operation's share of the launch. It is 0 if any rank lacks it.
	Micros float64
	// WaitMicros is how much longer than Micros the mean rank of a collective spent in it.
	WaitMicros float64
	// Untimed is why Micros is 0.
	Untimed string
	// Group is nil for an operation that was launched alone.
	Group *Launch
}

// A PeerID is one rank of one communicator.
type PeerID struct {
	Process, Host string
	Comm          string
	nccl.Shape
	JobRank, CommRank int // or calllog.Unknown
}

// CommName spells a communicator's id as a PeerID has it.
func CommName(id uint64) string { return fmt.Sprintf("%#x", id) }

// A Peer adds up a rank's part in the collectives that have a time.
type Peer struct {
	PeerID
	// Collectives counts them, and Last those that it entered last.
	Collectives, Last uint64
	// CausedMicros is how long the others waited for it then, summed over them.
	// DelayMicros is their mean.
	CausedMicros, DelayMicros float64
	GPUMicros                 float64

	comm *communicator
	// open launches are by number, as a communicator runs them in order. It is nil until one has a number.
	open *[128]*Launch
	// In a recording of 0.1.0, latest is the launch of its last row, and enqueued that row's time.
	latest   *Launch
	enqueued int64
}

// A File counts the rows of one file.
type File struct {
	Path          string
	Rows, Dropped uint64
}

// A Result is what is known once all is read.
type Result struct {
	Peers []*Peer
	// Mismatches has the first of each kind of collective on each communicator.
	Mismatches []Mismatch
	// Warnings account for what was skipped, withheld or in doubt.
	Warnings []diag.Problem
}

// MissingRanks warns of a communicator that lacks a rank's timings, since that rank may be the late one.
func (r Result) MissingRanks(dir string) []diag.Problem {
	present := map[string]int{}
	for _, p := range r.Peers {
		present[p.Comm]++
	}
	for _, p := range r.Peers {
		if present[p.Comm] < p.Ranks {
			const text = "communicator %s has timings of %d of its %d ranks, so its times may include waiting for the others"
			cause := fmt.Sprintf(text, p.Comm, present[p.Comm], p.Ranks)
			return []diag.Problem{{File: dir, Cause: cause, Cure: "gather every node's files"}}
		}
	}
	return nil
}

// A Mismatch is two ranks' rows of one collective, which differ in size or setting.
type Mismatch [2]Operation

// A Reader reads the files of one job. Calls should come before timings, since
// they tell the groups in a recording of release 0.1.0.
type Reader struct {
	sink    Sink
	result  Result
	streams []*stream
	peers   map[PeerID]*Peer
	joiner  joiner
	untimed map[string]int // operations, by reason
	legacy  legacy
}

// NewReader makes a reader that must be closed.
func NewReader(sink Sink) *Reader {
	return &Reader{
		sink:    sink,
		peers:   map[PeerID]*Peer{},
		joiner:  joiner{comms: map[commKey]*communicator{}},
		untimed: map[string]int{},
		legacy:  legacy{shapes: map[nccl.Shape]*shapeTraffic{}},
	}
}

// ReadCalls reads a calls_*.csv, and closes it.
func (r *Reader) ReadCalls(file *File, text io.ReadCloser) error {
	defer text.Close()
	calls, err := calllog.NewCalls(file.Path, text)
	if err != nil {
		return err
	}
	for calls.Next() {
		call := calls.Call()
		file.Rows++
		file.Dropped += call.Dropped
		if call.Decides() {
			r.legacy.addCall(call)
			r.sink.AddCall(file.Path, call)
		}
	}
	r.warn(calls.Skipped()...)
	return r.KeepPartial(file, calls.Err())
}

// KeepPartial turns the error of a file that breaks off after some rows, as a
// crash can leave one, into a warning.
func (r *Reader) KeepPartial(file *File, err error) error {
	_, isRounded := errors.AsType[calllog.RoundedError](err)
	if err == nil || file.Rows == 0 || isRounded {
		return err
	}
	p := diag.At(file.Path, 0, err)
	p.Cause = "the rest of the file is not read: " + p.Cause
	r.warn(p)
	return nil
}

// Finish reads the timings to their ends.
func (r *Reader) Finish() (Result, error) {
	if err := r.pump(0); err != nil {
		return Result{}, err
	}
	r.settleAll()
	for _, reason := range slices.Sorted(maps.Keys(r.untimed)) {
		r.warn(diag.Problem{
			Cause: fmt.Sprintf("no time for %s: %s", diag.Count(r.untimed[reason], "operation"), reason),
		})
	}
	r.warn(r.legacy.warnings()...)
	return r.result, nil
}

// Close closes the files that are still open.
func (r *Reader) Close() {
	for _, s := range r.streams {
		_ = s.closer.Close() // it was only read
	}
}

func (r *Reader) warn(problems ...diag.Problem) {
	r.result.Warnings = append(r.result.Warnings, problems...)
}

func (r *Reader) peer(id PeerID) *Peer {
	p := r.peers[id]
	if p == nil {
		p = &Peer{PeerID: id, comm: r.joiner.communicator(id)}
		p.comm.peers++
		r.peers[id] = p
		r.result.Peers = append(r.result.Peers, p)
	}
	return p
}

func (r *Reader) emit(op *Operation) {
	const mostReasons = 100
	if len(r.untimed) >= mostReasons && op.Untimed != "" && r.untimed[op.Untimed] == 0 {
		op.Untimed = "other reasons"
	}
	if op.Untimed != "" {
		r.untimed[op.Untimed]++
	}
	r.sink.AddOperation(op)
}

// IsTransfer reports whether c is sends and receives, which are not joined across ranks.
func IsTransfer(c nccl.Collective) bool { return c >= nccl.SendRecv && c <= nccl.Recv }
