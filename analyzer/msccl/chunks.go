package msccl

// The methods here move chunks, and find or create the block that does it.

// Copy copies src to dst, in their GPU's peerless block of a channel.
func (b *Builder) Copy(src, dst Chunk, channel int, after ...*StepRef) *StepRef {
	return b.AddStep(b.localBlock(dst.GPU, channel), Copy, src, dst, after...)
}

// Reduce adds src to dst, in their GPU's peerless block of a channel.
func (b *Builder) Reduce(src, dst Chunk, channel int, after ...*StepRef) *StepRef {
	return b.AddStep(b.localBlock(dst.GPU, channel), Reduce, src, dst, after...)
}

// Send sends src to another GPU, whose next receive on the channel gets it.
func (b *Builder) Send(src Chunk, to, channel int, after ...*StepRef) *StepRef {
	block := b.senders[connection{src.GPU, to, channel}]
	if block == nil {
		block = b.implicitBlock(src.GPU, to, b.backTo(to), channel)
	}
	return b.AddStep(block, Send, src, Chunk{}, after...)
}

// Recv receives into dst what another GPU sends next on the channel.
func (b *Builder) Recv(dst Chunk, from, channel int, after ...*StepRef) *StepRef {
	return b.AddStep(b.receivingBlock(dst.GPU, from, channel), Recv, Chunk{}, dst, after...)
}

// RecvReduce is Recv, storing the sum of the data and src. The two chunks may
// be the same.
func (b *Builder) RecvReduce(src, dst Chunk, from, channel int, after ...*StepRef) *StepRef {
	return b.AddStep(b.receivingBlock(dst.GPU, from, channel), RecvReduceCopy, src, dst, after...)
}

// Transfer copies src to dst on another GPU with a send and its receive. It is
// the send that waits for after. If the two would not be each other's, because
// the connection has a send or a receive over, the error is a [MismatchError].
func (b *Builder) Transfer(src, dst Chunk, channel int, after ...*StepRef) (send, recv *StepRef) {
	c := connection{src.GPU, dst.GPU, channel}
	sent, received := b.transfers(c)
	if len(sent) == len(received) {
		sent, received = append(sent[:len(sent):len(sent)], src.Count), append(received[:len(sent):len(sent)], dst.Count)
	}
	if src.Count > 0 && dst.Count > 0 && !b.ok(mismatch(c, sent, received)) {
		return nil, nil
	}
	send, recv = b.Send(src, dst.GPU, channel, after...), b.Recv(dst, src.GPU, channel)
	if b.err != nil {
		return nil, nil
	}
	return send, recv
}

// Forward receives a chunk into via and sends it on, in one step on via's GPU.
// The first send and the last receive are the caller's to add.
func (b *Builder) Forward(via Chunk, from, to, channel int, after ...*StepRef) *StepRef {
	block := b.senders[connection{via.GPU, to, channel}]
	if block == nil {
		block = b.receivers[connection{from, via.GPU, channel}]
	}
	switch {
	case b.err != nil:
	case block != nil && block.send == to && block.recv == from:
	case block != nil && block.implicit && (block.send == None || block.recv == None):
		b.bind(block, to, from)
	default:
		block = b.implicitBlock(via.GPU, to, from, channel)
	}
	return b.AddStep(block, RecvCopySend, Chunk{}, via, after...)
}

func (b *Builder) localBlock(gpu, channel int) *BlockRef {
	if block := b.FindBlock(gpu, None, None, channel); block != nil && channel != Any {
		return block
	}
	return b.AddBlock(gpu, None, None, channel)
}

func (b *Builder) receivingBlock(gpu, from, channel int) *BlockRef {
	if block := b.receivers[connection{from, gpu, channel}]; block != nil {
		return block
	}
	return b.implicitBlock(gpu, b.backTo(from), from, channel)
}

func (b *Builder) backTo(peer int) int {
	if b.Bidirectional {
		return peer
	}
	return None
}

func (b *Builder) implicitBlock(gpu, send, recv, channel int) *BlockRef {
	block := b.AddBlock(gpu, send, recv, channel)
	if block != nil {
		block.implicit = true
	}
	return block
}

// transfers gives the counts of a connection's sends and receives so far.
func (b *Builder) transfers(c connection) (sent, received []int) {
	if block := b.senders[c]; block != nil {
		sent = block.sent
	}
	if block := b.receivers[c]; block != nil {
		received = block.received
	}
	return sent, received
}

func mismatch(c connection, sent, received []int) error {
	count := func(counts []int, i int) int {
		if i < len(counts) {
			return counts[i]
		}
		return 0
	}
	for i := range max(len(sent), len(received)) {
		if count(sent, i) != count(received, i) {
			return &MismatchError{c.from, c.to, c.channel, i, count(sent, i), count(received, i)}
		}
	}
	return nil
}
