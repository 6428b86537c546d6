package msccl

import (
	"fmt"

	"github.com/nccltune/nccltune/internal/diag"
)

// A connection is one queue. It has no tags: the k-th send feeds the k-th receive.
type connection struct{ from, to, channel int }

func (c connection) String() string {
	return fmt.Sprintf("from gpu %d to gpu %d on channel %d", c.from, c.to, c.channel)
}

// connect joins the blocks at the two ends of each connection, and their ops.
func (k *kernel) connect(found *findings) {
	senders, receivers := make(map[connection]int32, len(k.blocks)), make(map[connection]int32, len(k.blocks))
	claim := func(ends map[connection]int32, c connection, i int32, verb string) {
		if other, taken := ends[c]; taken {
			found.at(Unmatched, k.blocks[i].at(None), fmt.Sprintf("and tb %d both %s %s; move one to another channel", k.blocks[other].ID, verb, c))
			return
		}
		ends[c] = i
	}
	for i := range k.blocks {
		b := &k.blocks[i]
		if b.Send != None {
			claim(senders, connection{b.rank, b.Send, b.Channel}, int32(i), "send")
		}
		if b.Recv != None {
			claim(receivers, connection{b.Recv, b.rank, b.Channel}, int32(i), "receive")
		}
	}
	for i := range k.blocks {
		b := &k.blocks[i]
		if out := (connection{b.rank, b.Send, b.Channel}); b.Send != None && senders[out] == int32(i) {
			if to, ok := receivers[out]; ok {
				b.to, k.blocks[to].from = to, int32(i)
				k.pair(out, b, &k.blocks[to], found)
			} else {
				k.looseEnd(b, sends, "sends "+out.String()+", where no block receives", found)
			}
		}
		if in := (connection{b.Recv, b.rank, b.Channel}); b.Recv != None {
			if _, ok := senders[in]; !ok {
				k.looseEnd(b, receives, "receives "+in.String()+", where no block sends", found)
			}
		}
	}
}

// nextOp is the first op of b from i on that does a, or the end of b.
func (k *kernel) nextOp(b *kernelBlock, i int32, a action) int32 {
	for i < b.endOp && !k.ops[i].action.has(a) {
		i++
	}
	return i
}

func (k *kernel) looseEnd(b *kernelBlock, a action, what string, found *findings) {
	if i := k.nextOp(b, b.firstOp, a); i < b.endOp {
		found.at(Unmatched, k.at(i), what+"; add the other end, on the same channel")
	} else {
		found.warn(b.line, fmt.Sprintf("%s is set up as if it %s; no step uses that connection, but opening it may hang, so set that peer to -1", b.at(None), what))
	}
}

func (k *kernel) pair(c connection, from, to *kernelBlock, found *findings) {
	send, recv := k.nextOp(from, from.firstOp, sends), k.nextOp(to, to.firstOp, receives)
	pairs, faulty := 0, false
	for ; send < from.endOp && recv < to.endOp; pairs++ {
		k.ops[recv].sender = send
		// After one bad pair, the rest are likely to be out of step.
		if sent, taken := k.ops[send].count, k.ops[recv].count; sent != taken && !faulty {
			if faulty = true; found.admit(Unmatched) {
				found.add(Fault{Class: Unmatched, At: []Position{k.at(send), k.at(recv)}, Message: fmt.Sprintf(
					"%s sends %s, but its receive, %s, takes %d; give both the same cnt, and keep sends and receives in the same order",
					k.at(send), diag.Count(int(sent), "chunk"), k.at(recv), taken)})
			}
		}
		send, recv = k.nextOp(from, send+1, sends), k.nextOp(to, recv+1, receives)
	}
	switch {
	case send < from.endOp:
		found.at(Unmatched, k.at(send), fmt.Sprintf("is send number %d %s, but %s has %s, so its data would reach the next collective; add a receive or remove a send",
			pairs+1, c, to.at(None), diag.Count(pairs, "receive")))
	case recv < to.endOp:
		found.at(Unmatched, k.at(recv), fmt.Sprintf("is receive number %d %s, but %s has %s, so it waits forever; add a send or remove a receive",
			pairs+1, c, from.at(None), diag.Count(pairs, "send")))
	}
}
