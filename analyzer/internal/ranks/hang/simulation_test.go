package hang

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// A simulation is a job with tensor, data and pipeline parallelism. Each device
// runs its calls in order, while its host issues them some way ahead.
type simulation struct {
	*rand.Rand
	groups   [][]int
	programs [][]call
	done     []int // calls that each device has finished
	issued   []int
	stopAt   map[int]int // where a rank's host stops
	ahead    int
}

type call struct {
	group, peer int // the peer of a transfer, else -1
	op, dtype   string
	size        int64
}

func newSimulation(seed uint64) *simulation {
	s := &simulation{Rand: rand.New(rand.NewPCG(seed, 1)), stopAt: map[int]int{}}
	sizes := [3]int{3 + s.IntN(2), 3, 1 + s.IntN(3)}
	world := sizes[0] * sizes[1] * sizes[2]
	s.groups, s.programs, s.ahead = [][]int{rankset.Through(world - 1)}, make([][]call, world), 1+s.IntN(12)
	axes := [4][]int{3: {0}}
	for axis, stride := range [3]int{1, sizes[0], sizes[0] * sizes[1]} {
		for first := range world {
			if first/stride%sizes[axis] == 0 && sizes[axis] > 1 {
				var members []int
				for i := range sizes[axis] {
					members = append(members, first+i*stride)
				}
				axes[axis], s.groups = append(axes[axis], len(s.groups)), append(s.groups, members)
			}
		}
	}
	for step := range 60 {
		axis := s.IntN(4)
		if step < 4 || step == 59 { // every group is used early, and the job ends together
			axis = min(step, 3)
		}
		op := []string{"all_reduce", "_all_gather_base", "_reduce_scatter_base"}[s.IntN(3)]
		for _, g := range axes[axis] {
			for i, rank := range s.groups[g] {
				if axis != 2 {
					s.programs[rank] = append(s.programs[rank], call{g, -1, op, "Float", int64(100 + step)})
				} else if i > 0 {
					from := s.groups[g][i-1]
					s.programs[from] = append(s.programs[from], call{g, rank, "send", "Float", 64})
					s.programs[rank] = append(s.programs[rank], call{g, from, "recv", "Float", 64})
				}
			}
		}
	}
	return s
}

// next is the call that a rank's device is in.
func (s *simulation) next(rank int) (call, bool) {
	if stop, ok := s.stopAt[rank]; ok && s.done[rank] >= stop || s.done[rank] == len(s.programs[rank]) {
		return call{}, false
	}
	return s.programs[rank][s.done[rank]], true
}

func (s *simulation) run() {
	s.done, s.issued = make([]int, len(s.programs)), make([]int, len(s.programs))
	for moved := true; moved; {
		moved = false
		for rank := range s.programs {
			c, ok := s.next(rank)
			parties, theirs := s.groups[c.group], c
			if c.peer >= 0 {
				parties, theirs = []int{rank, c.peer}, call{c.group, rank, "recv", c.dtype, c.size}
			}
			if !ok || c.op == "recv" || slices.ContainsFunc(parties, func(p int) bool { own, ok := s.next(p); return p != rank && (!ok || own != theirs) }) {
				continue
			}
			for _, p := range parties {
				s.done[p]++
			}
			moved = true
		}
	}
	for rank, program := range s.programs {
		s.issued[rank] = min(len(program), s.done[rank]+s.ahead)
		if stop, ok := s.stopAt[rank]; ok {
			s.issued[rank] = min(s.issued[rank], stop)
		}
	}
}

// The forms of dump.
const (
	whole = iota
	wrapped
	unfinishedOnly
	batched // each transfer in a batch of its own
	gloo
	forms
)

func (s *simulation) dump(rank, form int) *flightrec.Dump {
	d := &flightrec.Dump{Rank: rank, Groups: map[string]flightrec.Group{}, Status: map[int64]flightrec.Status{}}
	ids := map[int]int64{}
	for g, members := range s.groups {
		if slices.Contains(members, rank) {
			ids[g] = int64(len(ids))
			if form != gloo {
				d.Groups[strconv.Itoa(g)] = flightrec.Group{Name: strconv.Itoa(g), Ranks: members}
			}
		}
	}
	seq, p2pSeq := map[int]int64{}, map[int]int64{}
	for i, c := range s.programs[rank][:s.issued[rank]] {
		tensor, counter := []flightrec.Tensor{{Shape: []int64{c.size}, Dtype: c.dtype}}, seq
		if c.peer >= 0 {
			counter = p2pSeq
		}
		counter[c.group]++
		e := flightrec.Entry{
			Call: &flightrec.Call{
				GroupID: ids[c.group], Group: strconv.Itoa(c.group), Backend: "nccl", Op: c.op,
				P2P: c.peer >= 0, Peer: slices.Index(s.groups[c.group], c.peer), Inputs: tensor, Outputs: tensor,
			},
			Record: int64(len(d.Entries)), Seq: seq[c.group], P2PSeq: p2pSeq[c.group], Created: int64(i), Retired: i < s.done[rank],
		}
		if e.Completed = e.Retired && form != gloo; form == gloo {
			e.Backend = "gloo"
		}
		if form == batched && e.P2P {
			member := e
			member.Retired, member.Completed = false, false
			d.Entries = append(d.Entries, member)
			e.Call, e.Record = &flightrec.Call{GroupID: e.GroupID, Group: e.Group, Backend: "nccl", Op: "coalesced", P2P: true, Peer: -1}, e.Record+1
		}
		d.Entries = append(d.Entries, e)
		status := d.Status[e.GroupID]
		if status.Enqueued = counter[c.group]; e.Retired {
			status.Completed = status.Enqueued
		}
		d.Status[e.GroupID] = status
	}
	switch form {
	case wrapped:
		d.Entries = d.Entries[max(0, len(d.Entries)-30):]
	case unfinishedOnly:
		d.Entries = slices.DeleteFunc(d.Entries, func(e flightrec.Entry) bool { return e.Completed })
	}
	return d
}

// plant breaks one call of a rank, and returns the kinds of finding that
// describe the fault truly.
func (s *simulation) plant(fault string, rank, at int) []finding.Kind {
	c := &s.programs[rank][at]
	switch fault {
	case "stop", "crash":
		s.stopAt[rank] = at
		return map[string][]finding.Kind{"stop": {finding.MissingRank}, "crash": {finding.MissingDump}}[fault]
	case "op":
		c.op = "broadcast"
		return []finding.Kind{finding.OpMismatch}
	case "size":
		c.size++
		return []finding.Kind{finding.SizeMismatch}
	case "dtype":
		c.dtype = "Half"
		return []finding.Kind{finding.DtypeMismatch}
	case "skip":
		s.programs[rank] = slices.Delete(s.programs[rank], at, at+1)
		return []finding.Kind{finding.OpMismatch, finding.SizeMismatch, finding.Deadlock, finding.MissingRank}
	case "device": // it fails while its host goes on
		s.stopAt[rank] = at + 3
		return []finding.Kind{finding.Stalled}
	}
	return nil
}

func (s *simulation) trial(t *testing.T, fault string, form int) (named bool) {
	if form == gloo { // it blocks the host, and records no transfers
		s.ahead = 1
		for rank := range s.programs {
			s.programs[rank] = slices.DeleteFunc(s.programs[rank], func(c call) bool { return c.peer >= 0 })
		}
	}
	rank := s.IntN(len(s.programs))
	at := 6 + s.IntN(len(s.programs[rank])-12)
	for fault != "stop" && fault != "crash" && s.programs[rank][at].peer >= 0 {
		at++
	}
	at = min(at, len(s.programs[rank])-1)
	if fault == "device" && at+4 > len(s.programs[rank]) {
		return true
	}
	kinds := s.plant(fault, rank, at)
	if s.run(); fault == "device" {
		s.done[rank] = at
	}
	var dumps []*flightrec.Dump
	for r := range s.programs {
		if r != rank || fault != "crash" {
			dumps = append(dumps, s.dump(r, form))
		}
	}
	findings := Analyze(dumps, rankset.Set{rank}).Findings
	if fault == "none" {
		require.Empty(t, findings)
		return true
	}
	require.Len(t, findings, 1, "rank %d, call %d", rank, at)
	require.Contains(t, kinds, findings[0].Kind, findings[0].Summary)
	if len(findings[0].Ranks) > 0 || fault != "skip" {
		require.Equal(t, rankset.Set{rank}, findings[0].Ranks, findings[0])
	}
	return len(findings[0].Ranks) > 0
}

// A skipped collective can leave a tie, but a victim must never be blamed.
func TestPlantedFaultIsFoundOnce(t *testing.T) {
	const seeds = 12
	for _, fault := range []string{"none", "stop", "crash", "op", "size", "dtype", "skip", "device"} {
		named := 0
		for seed := range uint64(seeds) {
			for form := range forms {
				t.Run(fmt.Sprintf("%s/seed%d/form%d", fault, seed, form), func(t *testing.T) {
					if newSimulation(seed).trial(t, fault, form) {
						named++
					}
				})
			}
		}
		require.Greater(t, named, seeds*forms*9/10, fault)
	}
}
