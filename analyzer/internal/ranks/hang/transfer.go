package hang

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
)

// An end is a send or a recv, and the op that holds it.
type end struct {
	op *op
	*flightrec.Entry
}

// A channel carries transfers in order from one rank to another.
type channel struct {
	group    *group
	from, to int
}

// A pair is a send and its recv.
type pair struct{ send, recv end }

// pairTransfers matches sends with recvs, which share no number. Where both
// dumps go back to the start, the nth send meets the nth recv. Otherwise only
// the unfinished can be matched, oldest first.
func (j *job) pairTransfers() (pairs []pair) {
	var channels []channel
	sends := map[channel][]end{}
	recvs := map[channel][]end{}
	for _, rank := range j.ranks {
		for _, o := range j.processes[rank].ops {
			for i := range o.entries {
				e := &o.entries[i]
				switch peer := o.peer(e); {
				case peer < 0 || j.processes[peer] == nil || o.doubtful:
				case e.Op == "send":
					c := channel{o.group, rank, peer}
					sends[c] = append(sends[c], end{o, e})
					if len(sends[c]) == 1 {
						channels = append(channels, c)
					}
				default:
					c := channel{o.group, peer, rank}
					recvs[c] = append(recvs[c], end{o, e})
				}
			}
		}
	}
	for _, c := range channels {
		out := sends[c]
		in := recvs[c]
		if !j.processes[c.from].Whole() || !j.processes[c.to].Whole() {
			out = oldestUnfinished(out)
			in = oldestUnfinished(in)
		}
		for i := range min(len(out), len(in)) {
			pairs = append(pairs, pair{out[i], in[i]})
		}
	}
	return pairs
}

func oldestUnfinished(ends []end) []end {
	if i := slices.IndexFunc(ends, func(e end) bool { return !e.op.finished }); i >= 0 {
		return ends[i : i+1]
	}
	return nil
}
