package hang

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// A wait is an unfinished op that is the oldest on some ranks. A process may
// issue many more before it blocks, but those only queue behind this one.
type wait struct {
	id      int64
	ops     []*op // of the ranks that are at it
	at      rankset.Set
	awaited rankset.Set // have a dump, and are not here yet
	absent  rankset.Set // should be here, and have no dump
}

func (w *wait) ID() int64 { return w.id }

// waits is who waits for whom, across all groups.
type waits struct {
	*job
	all     []*wait
	of      map[int]*wait   // by a rank that is at it
	forRank map[int][]*wait // by a rank that is awaited or absent
	// stalled has the ranks that fell out of step by themselves, with the ops
	// that prove it. They wait for nobody.
	stalled map[int][]*op
	// shownStall has, of each rank's proof, the op that its finding names.
	shownStall map[int]*op
	heads      map[int]*op
	partner    map[*flightrec.Entry]*op
}

func newWaits(j *job, pairs []pair) *waits {
	ws := &waits{
		job: j, of: map[int]*wait{}, forRank: map[int][]*wait{},
		stalled: map[int][]*op{}, shownStall: map[int]*op{},
		heads: map[int]*op{}, partner: map[*flightrec.Entry]*op{},
	}
	for _, p := range pairs {
		ws.partner[p.send.Entry] = p.recv.op
		ws.partner[p.recv.Entry] = p.send.op
	}
	ws.findHeads()
	for rank, head := range ws.heads {
		if proof := ws.proofOfStall(j.processes[rank], head); proof != nil {
			ws.stalled[rank] = proof
		}
	}
	for _, rank := range j.ranks {
		if head := ws.heads[rank]; head != nil && ws.stalled[rank] == nil && ws.of[rank] == nil {
			ws.add(head)
		}
	}
	return ws
}

func (ws *waits) findHeads() {
	oldest := func(rank int, doubtful bool) *op {
		ops := ws.processes[rank].ops
		if i := slices.IndexFunc(ops, func(o *op) bool { return !o.finished && o.doubtful == doubtful }); i >= 0 {
			return ops[i]
		}
		return nil
	}
	for _, rank := range ws.ranks {
		if o := oldest(rank, false); o != nil {
			ws.heads[rank] = o
		}
	}
	// A transfer that may be long done counts only if its peer has gone quiet.
	for _, rank := range ws.ranks {
		if o := oldest(rank, true); o != nil && ws.heads[rank] == nil {
			peer := o.peer(&o.entries[0])
			if ws.processes[peer] == nil || oldest(peer, false) == nil && oldest(peer, true) == nil {
				ws.heads[rank] = o
			}
		}
	}
}

// proofOfStall returns the ops that p has not finished although the other
// members have, which means that p's own device stopped or stopped answering.
// A broken link lets some members finish a collective and not others, so one
// that most are still in is proof only together with another.
func (ws *waits) proofOfStall(p *process, head *op) (proof []*op) {
	convincing := false
	for _, o := range p.ops {
		switch {
		case o.finished || o.doubtful:
		case o.transfer:
			if o == head && ws.partnersFinished(o) {
				proof = append(proof, o)
				convincing = true
			}
		case o == head || o.synchronizes():
			m := ws.meeting(o)
			if len(m.unjoined) == 0 && len(m.finished) > 0 && (o.synchronizes() || len(m.absent) == 0) {
				proof = append(proof, o)
				convincing = convincing || len(m.finished) >= len(m.pending) || len(proof) > 1
			}
		}
	}
	if !convincing {
		return nil
	}
	return proof
}

func (ws *waits) partnersFinished(o *op) bool {
	for i := range o.entries {
		if partner := ws.partner[&o.entries[i]]; partner == nil || !partner.finished {
			return false
		}
	}
	return true
}

func (ws *waits) isAt(o *op) bool { return ws.heads[o.rank] == o && ws.stalled[o.rank] == nil }

func (ws *waits) add(head *op) {
	w := &wait{id: int64(len(ws.all))}
	var awaited, absent []int
	if head.transfer {
		awaited, absent = ws.gatherTransfers(w, head)
	} else {
		m := ws.meeting(head)
		awaited = slices.Clone(m.unjoined)
		absent = m.absent
		for _, o := range m.pending {
			if ws.isAt(o) {
				w.ops = append(w.ops, o)
			} else {
				awaited = append(awaited, o.rank)
			}
		}
	}
	if w.ops == nil { // head is of a group that was made anew
		w.ops = []*op{head}
	}
	w.at = ranksOf(w.ops)
	w.awaited = rankset.Of(awaited...)
	w.absent = rankset.Of(absent...)
	for _, rank := range w.at {
		ws.of[rank] = w
	}
	for _, rank := range w.awaited.Union(w.absent) {
		ws.forRank[rank] = append(ws.forRank[rank], w)
	}
	ws.all = append(ws.all, w)
}

// gatherTransfers makes one wait of all the transfers that face each other.
func (ws *waits) gatherTransfers(w *wait, head *op) (awaited, absent []int) {
	w.ops = []*op{head}
	seen := map[*op]bool{head: true}
	for next := 0; next < len(w.ops); next++ {
		o := w.ops[next]
		for i := range o.entries {
			peer := o.peer(&o.entries[i])
			partner := ws.partner[&o.entries[i]]
			switch {
			case peer < 0 || partner != nil && (partner.finished || seen[partner]):
			case ws.processes[peer] == nil:
				absent = append(absent, peer)
			case partner != nil && ws.isAt(partner):
				w.ops = append(w.ops, partner)
				seen[partner] = true
			default:
				awaited = append(awaited, peer)
			}
		}
	}
	return awaited, absent
}

// behind returns the ranks that wait, directly or not, for any of the given.
func (ws *waits) behind(ranks rankset.Set) rankset.Set {
	queue := slices.Clone(ranks)
	seen := map[*wait]bool{}
	for next := 0; next < len(queue); next++ {
		for _, w := range ws.forRank[queue[next]] {
			if !seen[w] {
				seen[w] = true
				queue = append(queue, w.at...)
			}
		}
	}
	return rankset.Of(queue...).Without(ranks)
}
