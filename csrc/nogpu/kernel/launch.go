package kernel

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Launch is one kernel on one rank.
type Launch struct {
	*Process
	Comm               uint64 // the communicator's id, alike on its ranks
	Rank, Ranks, Nodes int
	Operations         []*Operation // the collectives first, in the order that every rank must share
	Channels           []Channel
	Profiled           bool // in any of its works

	hostComm, deviceComm uint64
	known                *communicator
	usesFIFO             bool
}

// A Channel runs its batches one after another.
type Channel struct {
	ID      int
	Batches []Batch

	consumed uint64 // how far it reads in NCCL's queue of works
}

// A Batch is works that share one start and one end.
type Batch []Work

// A Work is a channel's share of one collective, or of one send and one receive.
type Work struct {
	Operations []*Operation
	Profiled   bool
}

// An Operation is a collective, a send or a receive.
type Operation struct {
	Signature
	Peer          int    // of a send or a receive
	Input, Output uint64 // addresses; 0 for none
	Operand       uint64 // of the operator

	order        uint64
	firstChannel int // of a send or a receive
}

// A Signature is all that the ranks of an operation must agree on.
type Signature struct {
	Function
	Bytes       uint64 // as a tuner counts them
	Root        int
	ChannelMask uint64 // of a send or a receive, the parts that it is cut into
}

// ChannelCount is how many channels the operation runs on.
func (s Signature) ChannelCount() int { return bits.OnesCount64(s.ChannelMask) }

// IsTransfer reports whether it is a send or a receive.
func (s Signature) IsTransfer() bool { return s.Collective == nccl.Send || s.Collective == nccl.Recv }

func (o *Operation) String() string {
	text := fmt.Sprintf("%s of %d bytes", o.Collective, o.Bytes)
	switch o.Collective {
	case nccl.Send:
		return fmt.Sprintf("%s to rank %d in %s", text, o.Peer, diag.Count(o.ChannelCount(), "part"))
	case nccl.Recv:
		return fmt.Sprintf("%s from rank %d in %s", text, o.Peer, diag.Count(o.ChannelCount(), "part"))
	case nccl.Broadcast:
		text += fmt.Sprintf(" (root %d)", o.Root)
	case nccl.Reduce:
		text += fmt.Sprintf(" (%s of %s, root %d)", o.Operator, o.Datatype, o.Root)
	case nccl.AllReduce, nccl.ReduceScatter:
		text += fmt.Sprintf(" (%s of %s)", o.Operator, o.Datatype)
	}
	first := bits.TrailingZeros64(o.ChannelMask)
	return fmt.Sprintf("%s by %s on channels %d-%d", text, o.Pair, first, bits.Len64(o.ChannelMask)-1)
}

func (l *Launch) String() string {
	var operations []string
	for _, o := range l.Operations {
		operations = append(operations, o.String())
	}
	return fmt.Sprintf("rank %d (%s, process %d) launched %s", l.Rank, l.Host, l.PID, strings.Join(operations, " and "))
}

// NCCL's ncclDevWorkType and ncclDevWorkStorageType.
const (
	transferWork = iota
	collectiveWork
	registeredWork
	broadcastWork

	storedInArguments = 0
	storedInFIFO      = 1
)

// A decoder turns the arguments of a kernel into a Launch.
type decoder struct {
	walker
	launch     *Launch
	arguments  []byte
	works      map[uint64]Work    // by offset, since channels share them
	broadcasts map[int]*Operation // by root
}

// Identify describes a launch on the host's communicator, without its work.
func (p *Process) Identify(hostComm uint64) (*Launch, error) {
	w := walker{Process: p}
	host := &p.layout.host
	l := &Launch{
		Process:  p,
		Comm:     w.get(hostComm, host.hash),
		Rank:     w.getInt(hostComm, host.rank),
		Ranks:    w.getInt(hostComm, host.ranks),
		Nodes:    w.getInt(hostComm, host.nodes),
		hostComm: hostComm,
	}
	known, _ := p.communicators.LoadOrStore(communicatorKey{l.Comm, hostComm}, &communicator{})
	l.known = known.(*communicator)
	return l, w.err
}

// Decode adds the work that the kernel's arguments describe.
func (l *Launch) Decode(arguments []byte) error {
	layout := &l.layout.arguments
	l.deviceComm = layout.comm.In(arguments)
	l.usesFIFO = layout.storage.In(arguments) == storedInFIFO
	d := decoder{walker{Process: l.Process}, l, arguments, map[uint64]Work{}, map[int]*Operation{}}
	for block, id := range ChannelsOf(layout.channelMask.In(arguments)) {
		l.Channels = append(l.Channels, d.channel(id, uint64(block)))
	}
	slices.SortStableFunc(l.Operations, func(a, b *Operation) int { return cmp.Compare(a.order, b.order) })
	return d.err
}

// ChannelsOf lists the channels of a mask.
func ChannelsOf(mask uint64) []int {
	var channels []int
	for ; mask != 0; mask &= mask - 1 {
		channels = append(channels, bits.TrailingZeros64(mask))
	}
	return channels
}

// channel follows the list of batches that starts at an index.
func (d *decoder) channel(id int, index uint64) Channel {
	layout := &d.layout.batch
	channel := Channel{ID: id}
	var works Batch
	for {
		batch := d.arguments[d.layout.arguments.size+index*layout.size:]
		kind := layout.workType.In(batch)
		size := d.workSize(kind)
		for _, position := range ChannelsOf(layout.bitset.In(batch)) {
			offset := layout.base.In(batch) + uint64(position)*size
			work := d.work(kind, d.functions[layout.function.In(batch)], offset, id)
			works = append(works, work)
			channel.consumed = offset + size
		}
		if layout.nextExtends.In(batch) == 0 {
			channel.Batches = append(channel.Batches, works)
			works = nil
		}
		if layout.nextJump.In(batch) == 0 {
			return channel
		}
		index += layout.nextJump.In(batch)
	}
}

func (d *decoder) workSize(kind uint64) uint64 {
	switch kind {
	case transferWork:
		return d.layout.transfer.size
	case collectiveWork:
		return d.layout.collective.size
	case registeredWork:
		return d.layout.collective.registeredSize
	default:
		return d.layout.broadcast.size
	}
}

// load reads a work from the arguments, or from a buffer that it may wrap around.
func (d *decoder) load(offset, size uint64) []byte {
	layout := &d.layout.arguments
	if layout.storage.In(d.arguments) == storedInArguments {
		return d.arguments[offset : offset+size]
	}
	buffer := layout.works.In(d.arguments)
	mask := layout.workMask.In(d.arguments)
	beforeEnd := min(size, mask+1-offset&mask)
	return append(d.bytes(buffer+offset&mask, beforeEnd), d.bytes(buffer, size-beforeEnd)...)
}
