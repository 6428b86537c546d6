package workload

import (
	"container/list"
	"fmt"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A collective waits here until every rank's row of it has been read. The files
// are read side by side, so few do, unless some rank's file is absent.
const (
	blockLength = 16
	maxBlocks   = 1 << 14
)

type joiner struct {
	series map[seriesKey]*series
	blocks list.List // of *block, the oldest first
	spare  *block
	// late counts rows whose collective had been settled without them.
	late uint64
}

type seriesKey struct {
	comm string
	Key
}

// A series is the collectives of one kind on one communicator.
type series struct {
	ranks     int32
	blocks    map[uint64]*block
	last      *block
	givenUpTo uint64 // a block below this that is absent was evicted
	reported  bool
}

// A block is consecutive sequence numbers, so that most rows need no lookup.
type block struct {
	series      *series
	number      uint64
	place       *list.Element
	waiting     int
	collectives [blockLength]collective
}

type collective struct {
	entry           *entry
	first, quickest *peer // quickest is nil on a tie
	least, sum      float64
	seen, timed     int32
	pair            nccl.Pair
	channels        int16
}

func (c *collective) setting() nccl.Setting {
	return nccl.Setting{Pair: c.pair, Channels: int(c.channels)}
}

func (j *joiner) seriesOf(comm string, key Key) *series {
	s := j.series[seriesKey{comm, key}]
	if s == nil {
		s = &series{ranks: int32(key.Ranks), blocks: map[uint64]*block{}}
		j.series[seriesKey{comm, key}] = s
	}
	return s
}

func (j *joiner) block(s *series, number uint64) *block {
	if s.last != nil && s.last.number == number {
		return s.last
	}
	b := s.blocks[number]
	if b == nil {
		if number < s.givenUpTo {
			return nil
		}
		if j.blocks.Len() == maxBlocks {
			j.evictOldest()
		}
		if b, j.spare = j.spare, nil; b == nil {
			b = new(block)
		}
		b.series, b.number, b.place = s, number, j.blocks.PushBack(b)
		s.blocks[number] = b
	}
	s.last = b
	return b
}

func (j *joiner) release(b *block) {
	delete(b.series.blocks, b.number)
	j.blocks.Remove(b.place)
	b.series.last, b.waiting, j.spare = nil, 0, b
}

func (j *joiner) evictOldest() {
	b, _ := j.blocks.Front().Value.(*block)
	for i := range b.collectives {
		b.collectives[i].settle()
	}
	b.series.givenUpTo = max(b.series.givenUpTo, b.number+1)
	j.release(b)
}

// join adds one rank's row of a collective.
func (r *reading) join(s *series, p *peer, a *account, t *timing) {
	b := r.joiner.block(s, t.sequence/blockLength)
	if b == nil {
		r.joiner.late++
		return
	}
	c, e := &b.collectives[t.sequence%blockLength], r.entry(a, t.bytes)
	if c.seen == 0 {
		*c = collective{entry: e, first: p, pair: t.setting.Pair, channels: int16(t.setting.Channels)}
		b.waiting++
	} else if !s.reported && (e != c.entry || conflict(c.setting(), t.setting)) {
		s.reported = true
		side := func(p *peer, e *entry, setting nccl.Setting) Side {
			return Side{fmt.Sprintf("%d bytes, %s", e.bytes, setting), []string{p.name()}}
		}
		r.disagree(Disagreement{"execution", fmt.Sprintf("%s number %d on %s", a.key.Collective, t.sequence, a.key.Shape()),
			[]Side{side(p, e, t.setting), side(c.first, c.entry, c.setting())}})
	}
	if t.micros > 0 {
		switch {
		case c.timed == 0 || t.micros < c.least:
			c.least, c.quickest = t.micros, p
		case t.micros == c.least:
			c.quickest = nil
		}
		c.timed, c.sum = c.timed+1, c.sum+t.micros
		p.Collectives, p.GPUMicros = p.Collectives+1, p.GPUMicros+t.micros
	}
	if c.seen++; c.seen >= s.ranks {
		c.settle()
		if b.waiting--; b.waiting == 0 {
			r.joiner.release(b)
		}
	}
}

// conflict passes over the channels of CollNet and NVLS, which the profiler has to count for itself.
func conflict(a, b nccl.Setting) bool {
	return a.Exact() && b.Exact() && (a.Pair != b.Pair || a.Channels != b.Channels && a.Algorithm <= nccl.Ring)
}

// settle books a collective. The rank that spent the least time in it waited
// least, so it arrived last; GPUs' clocks cannot be compared to tell.
func (c *collective) settle() {
	if c.seen == 0 {
		return
	}
	c.entry.complete(c.setting(), 1, c.least)
	if c.timed > 1 && c.quickest != nil {
		c.quickest.Last++
		c.quickest.DelayMicros += (c.sum-c.least)/float64(c.timed-1) - c.least
	}
	c.seen = 0
}
