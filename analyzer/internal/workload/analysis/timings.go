package analysis

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/input/recording"
	"github.com/nccltune/nccltune/analyzer/internal/straggler"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/format/calllog"
)

// AddOperation takes an operation that a profiler saw.
func (a *Analysis) AddOperation(op *recording.Operation) {
	key := workload.Key{Collective: op.Collective, Shape: op.Peer.Shape}
	if op.Bypassed {
		key.Bypass = "kernel with no algorithm"
	}
	account := a.account(key)
	e := a.entry(account, op.Bytes)
	account.addDatatype(op.Datatype, float64(op.Bytes))
	e.grouped = e.grouped || op.Group != nil
	if !recording.IsTransfer(op.Collective) {
		e.complete(op.Setting, op.Micros)
		return
	}
	e.rows[unjoined]++
	e.measured.add(op.Micros, 1)
	if account.transferPeers == nil {
		account.transferPeers = map[*recording.Peer]bool{}
	}
	account.transferPeers[op.Peer] = true
}

// transfersPerRow makes the count of transfers the mean of a communicator's ranks.
func transfersPerRow(a *account) float64 {
	comms := map[string]bool{}
	for peer := range a.transferPeers {
		comms[peer.Comm] = true
	}
	return float64(len(comms)) / float64(len(a.transferPeers))
}

// A rankTime is an arrival, with what else the straggler rule needs.
type rankTime struct {
	workload.Arrival
	node         int
	causedMicros float64
}

// latenessOfPeers adds up the peers of each process, unless it drives several GPUs.
func latenessOfPeers(peers []*recording.Peer) workload.Lateness {
	process := func(p *recording.Peer) recording.PeerID {
		return recording.PeerID{Process: p.Process, Host: p.Host, JobRank: p.JobRank}
	}
	seen := map[recording.PeerID]bool{}
	drivesSeveral := map[recording.PeerID]bool{}
	for _, p := range peers {
		inComm := process(p)
		inComm.Comm = p.Comm
		drivesSeveral[process(p)] = drivesSeveral[process(p)] || seen[inComm]
		seen[inComm] = true
	}
	var ranks []*rankTime
	byID := map[recording.PeerID]*rankTime{}
	nodes := map[string]int{}
	largestFirst := func(p, q *recording.Peer) int { return cmp.Compare(q.Ranks, p.Ranks) }
	for _, p := range slices.SortedStableFunc(slices.Values(peers), largestFirst) {
		id := process(p)
		number := p.JobRank
		if drivesSeveral[id] || number == calllog.Unknown {
			number = p.CommRank
		}
		if drivesSeveral[id] {
			id.CommRank = p.CommRank
		}
		nodes[p.Host] = cmp.Or(nodes[p.Host], len(nodes)+1)
		r := byID[id]
		if r == nil {
			r = &rankTime{Arrival: workload.Arrival{Rank: number, Host: p.Host}, node: nodes[p.Host]}
			byID[id] = r
			ranks = append(ranks, r)
		}
		r.Collectives += p.Collectives
		r.Last += p.Last
		r.DelayMicros += p.DelayMicros
		r.GPUMicros += p.GPUMicros
		r.causedMicros += p.CausedMicros
	}
	return judgeLateness(ranks)
}

func judgeLateness(ranks []*rankTime) (l workload.Lateness) {
	slices.SortStableFunc(ranks, func(r, s *rankTime) int { return cmp.Compare(r.Rank, s.Rank) })
	var evidence []straggler.Rank
	for _, r := range ranks {
		l.Arrivals = append(l.Arrivals, r.Arrival)
		evidence = append(evidence, straggler.Rank{
			Node: r.node, Shares: r.Collectives > 0, Caused: r.causedMicros, Delay: r.DelayMicros, Time: r.GPUMicros,
		})
	}
	verdict := straggler.Judge(evidence)
	if verdict.Latest < 0 {
		return workload.Lateness{}
	}
	if verdict.Straggler {
		l.Straggler = &ranks[verdict.Latest].Arrival
	}
	for _, i := range verdict.LateNode {
		l.LateHost = append(l.LateHost, ranks[i].Arrival)
	}
	slices.SortStableFunc(l.Arrivals, func(a, b workload.Arrival) int {
		return cmp.Compare(b.DelayMicros, a.DelayMicros)
	})
	return l
}
