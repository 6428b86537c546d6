// Package kernel is what the stand-in knows of NCCL's kernel: how a launch
// describes its work, what a reduction computes, and the counters and timestamps
// that it publishes. It follows NCCL's source; `make test-gpu` holds it against a GPU.
package kernel

import (
	"debug/dwarf"
	"errors"
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/csrc/nogpu/debuginfo"
)

type field = debuginfo.Field

// A Layout says where one build of NCCL keeps what a kernel reads and writes.
type Layout struct {
	arguments struct {
		size                                        uint64
		comm, channelMask, storage, workMask, works field
	}
	batch struct {
		size                                                    uint64
		nextJump, nextExtends, workType, function, base, bitset field
	}
	collective struct {
		size, registeredSize                               uint64
		firstChannel, lastChannel, root, profiled          field
		input, output, operand, operandIsPointer           field
		firstCount, middleCount, lastCount, undividedCount field
	}
	transfer struct {
		size                                uint64
		send, receive                       transferFields
		firstChannel, allChannels, profiled field
	}
	broadcast struct {
		size                        uint64
		depth, input, output, bytes field
	}
	device struct {
		abortFlag, started, completed, consumed, channels field
		ringRanks                                         field
	}
	host struct {
		hash, rank, ranks, nodes, network field
		channels, peers, ringNext, treeUp field
		sends, transport, flags           field
		networkName                       field
	}
	stamps struct {
		perChannel uint64
		slots      field
		counter    field
		timestamp  field
	}

	transports map[uint64]Transport // by the offset of NCCL's table for sending
	functions  functionTable
}

type transferFields struct{ address, bytes, peer, channels, registered field }

// A finder looks fields up, and keeps the first failure.
type finder struct {
	*debuginfo.Binary
	err error
}

// record finds the first of several names that a struct has had. It is nil if there is none.
func (f *finder) record(names ...string) dwarf.Type {
	for _, name := range names {
		found, err := f.Type(name)
		f.err = errors.Join(f.err, err)
		if found != nil {
			return found
		}
	}
	return nil
}

func (f *finder) size(name string) uint64 {
	if found := f.record(name); found != nil {
		return uint64(found.Size())
	}
	return 0
}

// optional takes a path such as "ncclComm.rank".
func (f *finder) optional(path string) field {
	name, rest, _ := strings.Cut(path, ".")
	return debuginfo.FindField(f.record(strings.Split(name, "|")...), rest)
}

func (f *finder) field(path string) field {
	found := f.optional(path)
	if !found.Exists() && f.err == nil {
		f.err = fmt.Errorf("no field %s", path)
	}
	return found
}

func (f *finder) symbol(name string) debuginfo.Symbol {
	found, exists := f.Symbol(name)
	if !exists && f.err == nil {
		f.err = fmt.Errorf("no symbol %s", name)
	}
	return found
}

// ReadLayout takes a layout from the debug information of a libnccl, 2.22 or later.
func ReadLayout(library *debuginfo.Binary) (*Layout, error) {
	f := &finder{Binary: library}
	l := &Layout{}
	l.findLaunch(f)
	l.findWorks(f)
	l.findDevice(f)
	l.findHost(f)
	l.functions = findFunctions(f)
	return l, f.err
}

func (l *Layout) findLaunch(f *finder) {
	l.arguments.size = f.size("ncclDevKernelArgs")
	l.arguments.comm = f.field("ncclDevKernelArgs.comm")
	l.arguments.channelMask = f.field("ncclDevKernelArgs.channelMask")
	l.arguments.storage = f.field("ncclDevKernelArgs.workStorageType")
	l.arguments.workMask = f.field("ncclDevKernelArgs.workMask")
	l.arguments.works = f.field("ncclDevKernelArgs.workBuf")

	l.batch.size = f.size("ncclDevWorkBatch")
	l.batch.nextJump = f.field("ncclDevWorkBatch.nextJump")
	l.batch.nextExtends = f.field("ncclDevWorkBatch.nextExtends")
	l.batch.workType = f.field("ncclDevWorkBatch.workType")
	l.batch.function = f.field("ncclDevWorkBatch.funcId")
	l.batch.base = f.field("ncclDevWorkBatch.offsetBase")
	l.batch.bitset = f.field("ncclDevWorkBatch.offsetBitset")
}

func (l *Layout) findWorks(f *finder) {
	c := &l.collective
	c.size = f.size("ncclDevWorkColl")
	c.registeredSize = f.size("ncclDevWorkCollReg")
	c.firstChannel = f.field("ncclDevWorkColl.channelLo")
	c.lastChannel = f.field("ncclDevWorkColl.channelHi")
	c.root = f.field("ncclDevWorkColl.root")
	c.profiled = f.optional("ncclDevWorkColl.profilerEnabled")
	c.input = f.field("ncclDevWorkColl.sendbuff")
	c.output = f.field("ncclDevWorkColl.recvbuff")
	c.operand = f.field("ncclDevWorkColl.redOpArg")
	c.operandIsPointer = f.field("ncclDevWorkColl.redOpArgIsPtr")
	c.firstCount = f.field("ncclDevWorkColl.cbd.countLo")
	c.middleCount = f.field("ncclDevWorkColl.cbd.countMid")
	c.lastCount = f.field("ncclDevWorkColl.cbd.countHi")
	c.undividedCount = f.field("ncclDevWorkColl.collnet.count")

	l.transfer.size = f.size("ncclDevWorkP2p")
	l.transfer.send = findTransfer(f, "send", "nSendChannels")
	l.transfer.receive = findTransfer(f, "recv", "nRecvChannels")
	l.transfer.firstChannel = f.field("ncclDevWorkP2p.channelBase")
	l.transfer.allChannels = f.field("ncclDevWorkP2p.nP2pChannels")
	l.transfer.profiled = f.optional("ncclDevWorkP2p.profilerEnabled")

	l.broadcast.size = f.size("ncclDevWorkBcast")
	l.broadcast.depth = f.optional("ncclDevWorkBcast.ringDepth")
	l.broadcast.input = f.optional("ncclDevWorkBcast.sendbuff")
	l.broadcast.output = f.optional("ncclDevWorkBcast.recvbuff")
	l.broadcast.bytes = f.optional("ncclDevWorkBcast.bytes")
}

func findTransfer(f *finder, direction, channels string) transferFields {
	const work = "ncclDevWorkP2p."
	return transferFields{
		address:    f.field(work + direction + "Addr"),
		bytes:      f.field(work + direction + "Bytes"),
		peer:       f.field(work + direction + "Rank"),
		channels:   f.field(work + channels),
		registered: f.optional(work + direction + "IpcReg"),
	}
}

func (l *Layout) findDevice(f *finder) {
	const comm = "ncclKernelCommAndChannels|ncclDevCommAndChannels."
	d := &l.device
	d.abortFlag = f.field(comm + "comm.abortFlag")
	d.started = f.optional(comm + "comm.workStarted")
	d.completed = f.optional(comm + "comm.workCompleted")
	d.consumed = f.optional(comm + "comm.workConsumed")
	d.channels = f.field(comm + "channels")
	d.ringRanks = f.field("ncclDevChannel.ring.userRanks")

	l.stamps.perChannel = f.size("ncclDevProfiler")
	l.stamps.slots = f.optional("ncclDevProfiler.data")
	l.stamps.counter = f.optional("ncclDevProfiler.data.counter")
	l.stamps.timestamp = f.optional("ncclDevProfiler.data.timestamp")
}

func (l *Layout) findHost(f *finder) {
	h := &l.host
	h.hash = f.field("ncclComm.commHash")
	h.rank = f.field("ncclComm.rank")
	h.ranks = f.field("ncclComm.nRanks")
	h.nodes = f.field("ncclComm.nNodes")
	h.network = f.field("ncclComm.ncclNet")
	h.networkName = f.field("ncclNet_t.name")
	h.channels = f.field("ncclComm.channels")
	h.peers = f.field("ncclChannel.peers")
	h.ringNext = f.field("ncclChannel.ring.next")
	h.treeUp = f.field("ncclChannel.tree.up")
	h.sends = f.field("ncclChannelPeer.send")
	h.transport = f.field("ncclConnector.transportComm")
	h.flags = f.field("ncclConnector.conn.flags")

	sending := f.field("ncclTransport.send").Offset
	l.transports = map[uint64]Transport{
		f.symbol("p2pTransport").Offset + sending: PeerToPeer,
		f.symbol("shmTransport").Offset + sending: SharedMemory,
		f.symbol("netTransport").Offset + sending: Network,
	}
}
