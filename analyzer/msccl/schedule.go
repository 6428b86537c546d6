package msccl

import "slices"

// An Event is an operation of a block, placed in time. Nops are no events, and
// a run of reductions that the runtimes fold into one operation is one event.
type Event struct {
	At    Position // of its first step
	Steps int      // how many it stands for
	// Tick is how many events must finish before it, one after another. It is
	// None for an event that never runs.
	Tick     int
	Sender   int   // the event whose data it receives, or None
	After    []int // the events that release its dependencies
	Critical bool  // it is on the chosen one of the longest chains
}

// Schedule places every operation as early as it could run if each took one
// tick and queues were unbounded. Events are ordered by rank, block and step,
// and name each other by index. Steps with a [Structure] fault are left out.
func (p *Program) Schedule() []Event {
	if p.fault(p.Ranks) != "" {
		return nil
	}
	found := newFindings(p)
	k := compile(p, found)
	k.connect(found)
	events := make([]Event, len(k.ops))
	for i := range k.ops {
		o := &k.ops[i]
		events[i] = Event{At: k.at(int32(i)), Steps: 1 + int(o.folded), Tick: None, Sender: int(o.sender)}
		for _, w := range k.waitsOf(o) {
			if w.release != None {
				events[i].After = append(events[i].After, int(w.release))
			}
		}
	}
	latest, last := slices.Repeat([]int{None}, len(events)), None
	for _, i := range k.run(unbounded).order {
		e := &events[i]
		e.Tick = 0
		follow := func(earlier int) {
			if earlier != None && events[earlier].Tick >= e.Tick {
				e.Tick, latest[i] = events[earlier].Tick+1, earlier
			}
		}
		follow(e.Sender)
		for _, release := range e.After {
			follow(release)
		}
		if i > k.blocks[k.ops[i].block].firstOp {
			follow(int(i) - 1)
		}
		if last == None || e.Tick > events[last].Tick {
			last = int(i)
		}
	}
	for ; last != None; last = latest[last] {
		events[last].Critical = true
	}
	return events
}
