package kernel

// An Edge is the start or the end of a batch.
type Edge int

// The two edges.
const (
	Start Edge = iota
	End
)

// Publish does what a channel does at an edge of a batch. It counts every work,
// and for each one that is profiled it writes the count and the time into a ring
// that NCCL's profiler polls.
func (l *Launch) Publish(channel int, batch Batch, edge Edge, ns uint64) error {
	w := walker{Process: l.Process}
	rings := l.layout.device.started
	count := l.known.workCounts[channel]
	if edge == End {
		rings = l.layout.device.completed
		l.known.workCounts[channel] += uint64(len(batch))
	}
	stamps := &l.layout.stamps
	for _, work := range batch {
		count++
		if !work.Profiled {
			continue
		}
		ring := w.get(l.deviceComm, rings) + uint64(channel)*stamps.perChannel
		slot := ring + count*stamps.slots.Size%stamps.perChannel
		w.put(slot+stamps.timestamp.Offset, stamps.timestamp.Size, ns)
		w.put(slot+stamps.counter.Offset, stamps.counter.Size, count)
	}
	return w.err
}

// ReleaseWorks tells NCCL 2.22 how much of its queue of works it may use again. Later releases use events.
func (l *Launch) ReleaseWorks() error {
	const counterBytes = 4
	consumed := l.layout.device.consumed
	if !l.usesFIFO || !consumed.Exists() {
		return nil
	}
	w := walker{Process: l.Process}
	for _, channel := range l.Channels {
		w.put(w.get(l.deviceComm, consumed)+uint64(channel.ID)*counterBytes, counterBytes, channel.consumed)
	}
	return w.err
}

// Aborted reports whether ncclCommAbort has told the kernel to end.
func (l *Launch) Aborted() (bool, error) {
	w := walker{Process: l.Process}
	flag := w.number(w.get(l.deviceComm, l.layout.device.abortFlag), 4)
	return flag != 0, w.err
}
