package nogpu

import (
	"golang.org/x/sys/unix"

	"github.com/nccltune/nccltune/csrc/nogpu/kernel"
)

type span struct{ startNS, endNS uint64 }

// A timeline says when each part of a kernel ran.
type timeline struct {
	batches    [][]span // by the kernel's channels
	operations map[*kernel.Operation]span
	endNS      uint64
}

// schedule lays a kernel out once its meetings are done. In a batch, collectives run one
// after another and transfers at once, and none before its last rank has come.
func (k *running) schedule() timeline {
	t := timeline{operations: map[*kernel.Operation]span{}, endNS: k.startNS}
	for _, channel := range k.Channels {
		var spans []span
		now := k.startNS
		for _, batch := range channel.Batches {
			s := span{now, k.endOf(batch, now)}
			t.cover(batch, s)
			spans = append(spans, s)
			now = s.endNS
		}
		t.batches = append(t.batches, spans)
		t.endNS = max(t.endNS, now)
	}
	return t
}

func (k *running) endOf(batch kernel.Batch, startNS uint64) uint64 {
	end := startNS
	for _, work := range batch {
		for _, o := range work.Operations {
			m := k.meetings[o]
			ready := end
			if o.IsTransfer() {
				ready = startNS
			}
			end = max(end, max(ready, m.startNS)+m.durationNS)
		}
	}
	return end
}

// cover stretches the spans of a batch's operations over it.
func (t timeline) cover(batch kernel.Batch, s span) {
	for _, work := range batch {
		for _, o := range work.Operations {
			known, seen := t.operations[o]
			if !seen {
				known = s
			}
			t.operations[o] = span{min(known.startNS, s.startNS), max(known.endNS, s.endNS)}
		}
	}
}

// publishFirstStarts comes before the wait for other ranks, so that a kernel that hangs is seen to start.
func (k *running) publishFirstStarts() error {
	for _, channel := range k.Channels {
		if err := k.Publish(channel.ID, channel.Batches[0], kernel.Start, k.startNS); err != nil {
			return err
		}
	}
	return nil
}

// publish writes the rest, a batch of every channel at a time.
func (k *running) publish(t timeline) error {
	for round, more := 0, true; more; round++ {
		more = false
		k.pace()
		for i, channel := range k.Channels {
			if round >= len(channel.Batches) {
				continue
			}
			endNS := t.batches[i][round].endNS
			if err := k.Publish(channel.ID, channel.Batches[round], kernel.End, endNS); err != nil {
				return err
			}
			if round+1 == len(channel.Batches) {
				continue
			}
			more = true
			if err := k.Publish(channel.ID, channel.Batches[round+1], kernel.Start, endNS); err != nil {
				return err
			}
		}
	}
	return k.ReleaseWorks()
}

// pace lets real time pass in a profiled kernel, or NCCL's profiler would miss what it polls for.
// Go's timers are too coarse for it.
func (k *running) pace() {
	if k.Profiled {
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 150_000}, nil) // a shorter sleep will do
	}
}
