package hang

import (
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/internal/lists"
)

// closerName is the entry that ends a batch. It alone has the batch's state.
const closerName = "coalesced"

// An op is what one rank launched at once: a collective, a transfer, or a
// batch of either.
type op struct {
	rank     int
	group    *group
	entries  []flightrec.Entry // without the closer, unless that is all there is
	seq      int64
	transfer bool
	started  bool
	finished bool
	closed   bool
	partial  bool // members of the batch may have been overwritten
	doubtful bool // may be a finished batch whose closer was left out
}

// reportsState is false for backends such as Gloo, whose entries stay
// "scheduled" for ever and are retired when they end, for better or worse.
// With NCCL and its kin, an entry retired unfinished has timed out.
func reportsState(c *flightrec.Call) bool {
	return strings.HasPrefix(c.Backend, "nccl") || strings.HasPrefix(c.Backend, "rccl")
}

// begin makes o the op of one entry.
func (o *op) begin(rank int, g *group, entry []flightrec.Entry) {
	e := &entry[0]
	closer := e.Op == closerName
	*o = op{rank: rank, group: g, entries: entry, seq: e.Sequence(), transfer: e.P2P, closed: closer, partial: closer}
	o.takeState(e)
}

func (o *op) takeState(e *flightrec.Entry) {
	o.started = e.Started
	o.finished = e.Completed || e.Retired && !reportsState(e.Call)
}

// absorb adds e if it continues o's batch, whose entries share their numbers.
func (o *op) absorb(e *flightrec.Entry) bool {
	last := &o.entries[len(o.entries)-1]
	if o.closed || last.Seq != e.Seq || last.P2PSeq != e.P2PSeq {
		return false
	}
	switch {
	case e.Op == closerName:
		o.closed = true
	case e.P2P != o.transfer || last.Retired || last.Completed || e.P2P && e.P2PSeq == 0:
		return false
	default:
		o.entries = append(o.entries, *e)
	}
	o.takeState(e)
	return true
}

// synchronizes reports whether finishing o on one rank proves that every
// member ran it. The root of a broadcast, for one, need wait for nobody.
func (o *op) synchronizes() bool {
	switch flightrec.Family(o.entries[0].Op) {
	case "barrier", "all_reduce", "reduce_scatter", "all_gather", "all_to_all":
		return true
	}
	return false
}

// peer is the global rank at the other end of a transfer, or -1.
func (o *op) peer(e *flightrec.Entry) int {
	if e.Peer < 0 || e.Peer >= len(o.group.order) {
		return -1
	}
	return o.group.order[e.Peer]
}

// join describes each member of a batch, or the first few of a long one.
func (o *op) join(describe func(*flightrec.Entry) string) string {
	const most = 8
	var parts []string
	for i := range lists.First(o.entries, most) {
		parts = append(parts, describe(&o.entries[i]))
	}
	if len(o.entries) > most {
		parts = append(parts, fmt.Sprintf("%d more", len(o.entries)-most))
	}
	return strings.Join(parts, " + ")
}

func (o *op) verb(e *flightrec.Entry) string {
	switch peer := o.peer(e); {
	case peer < 0:
		return e.Op
	case e.Op == "send":
		return fmt.Sprintf("send to rank %d", peer)
	default:
		return fmt.Sprintf("recv from rank %d", peer)
	}
}

func (o *op) name() string { return o.join(o.verb) }

// String reads "all_reduce Float[3, 4]".
func (o *op) String() string {
	return o.join(func(e *flightrec.Entry) string { return strings.TrimSpace(o.verb(e) + " " + Arguments(e.Call)) })
}

// place reads "all_reduce, sequence 5 of group 0".
func (o *op) place() string { return fmt.Sprintf("%s, sequence %d of %s", o.name(), o.seq, o.group) }

// Arguments describes a call's tensors: "Float[4] -> Float[16]".
func Arguments(c *flightrec.Call) string {
	in := tensors(c.Inputs)
	out := tensors(c.Outputs)
	if in == out || out == "" {
		return in
	}
	return strings.TrimSpace(in + " -> " + out)
}

func tensors(list []flightrec.Tensor) string {
	const most = 4
	var parts []string
	for _, t := range lists.First(list, most) {
		parts = append(parts, t.String())
	}
	if len(list) > most {
		parts = append(parts, fmt.Sprintf("%d more", len(list)-most))
	}
	return strings.Join(parts, ", ")
}

func (o *op) caller() string { return flightrec.Caller(o.entries[0].Stack) }

func (o *op) stack() (lines []string) {
	const most = 12
	frames := o.entries[0].Stack
	for _, f := range lists.First(frames, most) {
		lines = append(lines, f.String())
	}
	return lines
}
