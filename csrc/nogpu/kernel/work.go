package kernel

import "github.com/nccltune/nccltune/internal/nccl"

// Operations are put in order by these, plus their work's offset or their root.
const (
	collectivesFirst = iota << 40
	thenBroadcasts
	thenTransfers
)

// work decodes the work at an offset, or finds it decoded for an earlier channel.
func (d *decoder) work(kind uint64, function Function, offset uint64, channel int) Work {
	work, seen := d.works[offset]
	if !seen {
		record := d.load(offset, d.workSize(kind))
		switch kind {
		case transferWork:
			work = d.transfers(record, offset)
		case broadcastWork:
			work = d.broadcastPart(record, function, channel)
		default:
			work = d.collective(record, function, offset)
		}
		d.works[offset] = work
		d.launch.Profiled = d.launch.Profiled || work.Profiled
	}
	if kind != transferWork {
		work.Operations[0].ChannelMask |= 1 << channel
	}
	return work
}

func (d *decoder) add(o Operation) *Operation {
	d.launch.Operations = append(d.launch.Operations, &o)
	return &o
}

func (d *decoder) collective(record []byte, function Function, offset uint64) Work {
	layout := &d.layout.collective
	elementBytes := function.Datatype.Bytes()
	o := d.add(Operation{
		Input:   layout.input.In(record),
		Output:  layout.output.In(record),
		Operand: layout.operand.In(record),
		order:   collectivesFirst + offset,
	})
	o.Function = function
	o.Bytes = function.Collective.TunerBytes(d.count(record, function)*elementBytes, d.launch.Ranks)
	if function.Collective == nccl.Broadcast || function.Collective == nccl.Reduce {
		o.Root = int(layout.root.In(record))
	}
	if layout.operandIsPointer.In(record) != 0 {
		o.Operand = d.number(o.Operand, elementBytes)
	}
	return Work{[]*Operation{o}, layout.profiled.In(record) != 0}
}

// count adds up the elements of the first channel, each middle one and the last.
func (d *decoder) count(record []byte, function Function) uint64 {
	layout := &d.layout.collective
	isCollNet := function.Algorithm == nccl.CollNetDirect || function.Algorithm == nccl.CollNetChain
	if isCollNet || function.Algorithm == nccl.NVLS && d.launch.Nodes > 1 {
		return layout.undividedCount.In(record)
	}
	channels := layout.lastChannel.In(record) - layout.firstChannel.In(record) + 1
	middle := layout.middleCount.In(record) * (max(channels, 2) - 2)
	return layout.firstCount.In(record) + middle + layout.lastCount.In(record)
}

func (d *decoder) transfers(record []byte, offset uint64) Work {
	layout := &d.layout.transfer
	work := Work{Profiled: layout.profiled.In(record) != 0}
	add := func(collective nccl.Collective, fields transferFields) {
		channels := fields.channels.In(record)
		if channels == 0 {
			return
		}
		o := d.add(Operation{Peer: int(fields.peer.In(record)), order: thenTransfers + offset})
		o.Function = Function{Collective: collective, Pair: nccl.DefaultPair}
		o.Bytes = fields.bytes.In(record)
		o.ChannelMask = 1<<channels - 1
		o.firstChannel = int(layout.firstChannel.In(record) % layout.allChannels.In(record))
		// The address of a registered buffer can be the peer's.
		if fields.registered.In(record) == 0 {
			o.Input = fields.address.In(record)
			o.Output = o.Input
		}
		work.Operations = append(work.Operations, o)
	}
	add(nccl.Send, layout.send)
	add(nccl.Recv, layout.receive)
	return work
}

// broadcastPart joins a channel's share to its broadcast. NCCL makes such works
// of a group with several roots, and never marks them for profiling.
func (d *decoder) broadcastPart(record []byte, function Function, channel int) Work {
	layout := &d.layout.broadcast
	ranks := uint64(d.launch.Ranks)
	ring := d.get(at(d.launch.deviceComm, d.layout.device.channels, channel), d.layout.device.ringRanks)
	stepsToRoot := (ranks - layout.depth.In(record)) % ranks
	root := int(d.number(ring+4*stepsToRoot, 4))
	o := d.broadcasts[root]
	if o == nil {
		o = d.add(Operation{Input: layout.input.In(record), Output: layout.output.In(record)})
		o.Function = function
		o.Root = root
		o.order = thenBroadcasts + uint64(root)
		d.broadcasts[root] = o
	}
	o.Bytes += layout.bytes.In(record)
	return Work{Operations: []*Operation{o}}
}
