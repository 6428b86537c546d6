package recording

import (
	"cmp"
	"container/list"
	"fmt"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A collective waits until every rank's row of it has been read. The files are
// read side by side, so few do, unless some rank's file is absent.
const (
	blockLength = 16
	maxBlocks   = 1 << 14
	// MaxWaiting is how many collectives can wait.
	MaxWaiting = blockLength * maxBlocks
)

type joiner struct {
	comms  map[commKey]*communicator
	blocks list.List // of *block, the oldest first
	unused *block
	// late counts rows whose collective had been settled without them.
	late uint64
	op   Operation
}

type commKey struct {
	id string
	nccl.Shape
}

type communicator struct {
	peers  int32 // that have a file
	series [nccl.Gather + 1]series
}

// A series is the collectives of one kind on one communicator.
type series struct {
	blocks     map[uint64]*block
	last       *block
	givenUpTo  uint64 // a block below this that is absent was evicted
	mismatched bool
}

// A block is consecutive sequence numbers, so that most rows need no lookup.
type block struct {
	series      *series
	kind        nccl.Collective
	number      uint64
	place       *list.Element
	waiting     int
	collectives [blockLength]collective
}

// A collective is the rows so far of one operation. It is kept small, as many can wait.
type collective struct {
	first, quickest *Peer // quickest is nil on a tie
	group           *Launch
	untimed         *string
	datatype        string
	bytes           uint64
	least, sum      float64
	seen            int32
	channels        int16
	pair            nccl.Pair
	bypassed        bool
	// uneven says that a group was inferred on only some ranks, so their times do not compare.
	uneven bool
}

func (j *joiner) communicator(id PeerID) *communicator {
	key := commKey{id.Comm, id.Shape}
	if j.comms[key] == nil {
		j.comms[key] = &communicator{}
	}
	return j.comms[key]
}

// block is nil if the row comes too late.
func (r *Reader) block(row *Operation) *block {
	j := &r.joiner
	s := &row.Peer.comm.series[row.Collective]
	number := row.Sequence / blockLength
	if s.last == nil || s.last.number != number {
		s.last = s.blocks[number]
	}
	if s.last != nil || number < s.givenUpTo {
		return s.last
	}
	if j.blocks.Len() == maxBlocks {
		r.evictOldest()
	}
	if j.unused == nil {
		j.unused = new(block)
	}
	if s.blocks == nil {
		s.blocks = map[uint64]*block{}
	}
	b := j.unused
	j.unused = nil
	*b = block{series: s, kind: row.Collective, number: number, place: j.blocks.PushBack(b)}
	s.blocks[number] = b
	s.last = b
	return b
}

func (j *joiner) release(b *block) {
	delete(b.series.blocks, b.number)
	b.series.last = nil
	j.blocks.Remove(b.place)
	j.unused = b
}

func (r *Reader) evictOldest() {
	b, _ := r.joiner.blocks.Front().Value.(*block)
	for i := range b.collectives {
		if b.collectives[i].seen > 0 {
			r.settle(b, i)
		}
	}
	b.series.givenUpTo = max(b.series.givenUpTo, b.number+1)
	r.joiner.release(b)
}

func (r *Reader) settleAll() {
	for r.joiner.blocks.Len() > 0 {
		r.evictOldest()
	}
	if r.joiner.late > 0 {
		r.warn(diag.Problem{
			Cause: fmt.Sprintf("%d timings came too far apart from those of other ranks to be compared with them, "+
				"so times may include waiting", r.joiner.late),
			Cure: "record a shorter run",
		})
	}
}

// join adds one rank's row of a collective.
func (r *Reader) join(row *Operation) {
	b := r.block(row)
	if b == nil {
		r.joiner.late++
		return
	}
	i := int(row.Sequence % blockLength)
	c := &b.collectives[i]
	if c.seen == 0 {
		*c = collective{
			first: row.Peer, group: row.Group, bytes: row.Bytes, datatype: row.Datatype,
			pair: row.Setting.Pair, channels: int16(row.Setting.Channels), bypassed: row.Bypassed,
		}
		b.waiting++
	} else if !b.series.mismatched && c.differsFrom(row) {
		b.series.mismatched = true
		r.result.Mismatches = append(r.result.Mismatches, Mismatch{*row, b.operation(i)})
	}
	c.add(row)
	if int(c.seen) < row.Peer.Ranks {
		return
	}
	r.settle(b, i)
	if b.waiting == 0 {
		r.joiner.release(b)
	}
}

func (c *collective) add(row *Operation) {
	c.seen++
	c.uneven = c.uneven || (row.Group == nil) != (c.group == nil)
	switch {
	case row.Untimed != "":
		c.untimed = new(row.Untimed)
		return
	case c.sum == 0 || row.Micros < c.least:
		c.least = row.Micros
		c.quickest = row.Peer
		c.group = row.Group
	case row.Micros == c.least:
		c.quickest = nil
	}
	c.sum += row.Micros
	row.Peer.Collectives++
	row.Peer.GPUMicros += row.Micros
}

// differsFrom passes over the channels of CollNet and NVLS, which the profiler has to count for itself.
func (c *collective) differsFrom(row *Operation) bool {
	if row.Bytes != c.bytes || row.Bypassed != c.bypassed {
		return true
	}
	otherChannels := row.Setting.Channels != int(c.channels) && c.pair.Algorithm <= nccl.Ring
	return c.pair.Exact() && row.Setting.Exact() && (row.Setting.Pair != c.pair || otherChannels)
}

func (b *block) operation(i int) Operation {
	c := &b.collectives[i]
	return Operation{
		Peer: c.first, Collective: b.kind, Bypassed: c.bypassed, Sequence: b.number*blockLength + uint64(i),
		Bytes: c.bytes, Setting: nccl.Setting{Pair: c.pair, Channels: int(c.channels)}, Group: c.group,
		Datatype: c.datatype,
	}
}

// settle hands out a collective. The rank that spent the least time in it waited
// least, so it arrived last; GPUs' clocks cannot be compared to tell. A rank whose
// time is missing may be that one, and then the others' times are mostly waiting.
func (r *Reader) settle(b *block, i int) {
	c := &b.collectives[i]
	op := &r.joiner.op
	*op = b.operation(i)
	switch {
	case c.untimed != nil:
		op.Untimed = *c.untimed
	case c.seen < min(c.first.comm.peers, int32(cmp.Or(c.first.Ranks, 1))):
		op.Untimed = "the file of one of the ranks has no row of it, and the others' times include waiting"
	default:
		op.Micros = c.least
		if !c.uneven {
			op.WaitMicros = max(c.sum/float64(c.seen)-c.least, 0)
		}
		if c.seen > 1 && c.quickest != nil && !c.uneven {
			waiting := c.sum - float64(c.seen)*c.least
			c.quickest.Last++
			c.quickest.CausedMicros += waiting
			c.quickest.DelayMicros += waiting / float64(c.seen-1)
		}
	}
	r.emit(op)
	c.seen = 0
	b.waiting--
}
