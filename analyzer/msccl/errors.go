package msccl

import "fmt"

// A CrossGPUError is a dependency between steps of two GPUs, which the format
// cannot express.
type CrossGPUError struct{ Step, On Position }

func (e *CrossGPUError) Error() string {
	return fmt.Sprintf("cross-GPU dependency: %s cannot wait for %s; send a chunk from gpu %d after that step, and depend on its receive on gpu %d",
		e.Step, e.On, e.On.GPU, e.Step.GPU)
}

// A ChannelConflictError is a second block for one end of a connection.
type ChannelConflictError struct {
	Holder        Position // the block that has it
	Channel, Peer int
	Sending       bool // the end that sends to Peer, not the one that receives from it
}

func (e *ChannelConflictError) Error() string {
	verb := "receives from"
	if e.Sending {
		verb = "sends to"
	}
	return fmt.Sprintf("channel conflict: %s already %s gpu %d on channel %d; use another channel, or make one block with both peers first and put the steps there",
		e.Holder, verb, e.Peer, e.Channel)
}

// A MismatchError is a connection whose sends and receives do not pair up.
type MismatchError struct {
	From, To, Channel int
	// Index counts the pairs before the faulty one. Sent and Received are its
	// chunks, 0 for a step that is missing.
	Index, Sent, Received int
}

func (e *MismatchError) Error() string {
	what := fmt.Sprintf("sends %d chunks and receives %d; give both the same count, and add sends and receives in the same order", e.Sent, e.Received)
	switch {
	case e.Received == 0:
		what = fmt.Sprintf("has a send but no receive; add the receive on gpu %d, before any later transfer", e.To)
	case e.Sent == 0:
		what = fmt.Sprintf("has a receive but no send; add the send on gpu %d, before any later transfer", e.From)
	}
	return fmt.Sprintf("send/receive mismatch: transfer %d %s %s", e.Index+1, connection{e.From, e.To, e.Channel}, what)
}
