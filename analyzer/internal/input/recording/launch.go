package recording

import (
	"math"

	"github.com/nccltune/nccltune/internal/nccl"
)

// Rows are written as operations finish, so other launches' can lie between
// those of one. A launch is taken for complete after a turn with no row of it.
const (
	rowsPerTurn    = 512
	maxWaitingRows = 1 << 13
)

// A Launch is the operations that NCCL ran in one kernel on one rank.
type Launch struct {
	Operations int
	Bytes      uint64
	// Mixed says that they are not all of one collective.
	Mixed bool
	// FirstSequence is the lowest of theirs.
	FirstSequence uint64

	collective nccl.Collective
	start, end float64
	untimed    string
	number     uint64
	inferred   bool
	lastRow    int
}

// Micros is the time from the first start of an operation to the last end.
func (l *Launch) Micros() float64 { return l.end - l.start }

func (l *Launch) add(row *Operation, start float64) {
	if l.Operations == 0 {
		l.collective = row.Collective
		l.FirstSequence = row.Sequence
		l.start = math.Inf(1)
		l.end = math.Inf(-1)
	}
	l.Operations++
	l.Bytes += row.Bytes
	l.Mixed = l.Mixed || row.Collective != l.collective
	l.FirstSequence = min(l.FirstSequence, row.Sequence)
	l.start = min(l.start, start)
	l.end = max(l.end, start+row.Micros)
	if row.Untimed != "" {
		l.untimed = row.Untimed
	}
}

// shareOut replaces an operation's own time, which overlaps the others', by its
// part of the launch's. Parts go by bytes, and so are alike on all ranks.
func (l *Launch) shareOut(row *Operation) {
	row.Untimed = l.untimed
	switch {
	case l.untimed != "":
		row.Micros = 0
	case l.Bytes == 0:
		row.Micros = l.Micros() / float64(l.Operations)
	default:
		row.Micros = l.Micros() * float64(row.Bytes) / float64(l.Bytes)
	}
}

// launches holds a file's rows back until their launches are complete.
type launches struct {
	waiting []Operation
	rows    int
	unused  []*Launch // of one operation each, so that nothing refers to them
}

// numbered finds the peer's open launch with that number, or opens it.
func (q *launches) numbered(p *Peer, number uint64) *Launch {
	if p.open == nil {
		p.open = new([128]*Launch)
	}
	slot := &p.open[number%uint64(len(p.open))]
	if *slot != nil && (*slot).number == number {
		return *slot
	}
	if last := len(q.unused) - 1; last >= 0 {
		*slot = q.unused[last]
		q.unused = q.unused[:last]
	} else {
		*slot = new(Launch)
	}
	**slot = Launch{number: number}
	return *slot
}

// close lets go of a launch, so that memory is that of the rows that wait.
func (p *Peer) close(launch *Launch) {
	if p.open == nil {
		return
	}
	if slot := &p.open[launch.number%uint64(len(p.open))]; *slot == launch {
		*slot = nil
	}
}

func (q *launches) push(row Operation, start float64) {
	q.rows++
	if row.Group != nil {
		row.Group.add(&row, start)
		row.Group.lastRow = q.rows
	}
	q.waiting = append(q.waiting, row)
}

// drain hands out, in order, the rows whose launches are complete.
func (q *launches) drain(ended bool, take func(*Operation)) {
	taken := 0
	for ; taken < len(q.waiting); taken++ {
		row := &q.waiting[taken]
		if launch := row.Group; launch != nil {
			mayGrow := !ended && q.rows-launch.lastRow < rowsPerTurn
			if mayGrow && len(q.waiting) < maxWaitingRows {
				break
			}
			row.Peer.close(launch)
			if launch.Operations == 1 && !launch.inferred {
				q.unused = append(q.unused, launch)
			}
		}
		take(row)
	}
	q.waiting = append(q.waiting[:0], q.waiting[taken:]...)
}
