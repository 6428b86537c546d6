package workload

import (
	"fmt"
	"io"
	"math/big"
	"path/filepath"
	"slices"

	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A member is one rank of one communicator, as the tuner recorded it.
type member struct {
	calllog.Origin
	file     string
	accounts [nccl.NumTunable]struct {
		*account
		index int // among its members
		rows  uint64
	}
}

func (m *member) name() string {
	if m.Rank == calllog.Unknown {
		return filepath.Base(m.file)
	}
	return fmt.Sprint("rank ", m.Rank)
}

// A decision is one way in which the calls of a size were answered.
type decision struct {
	outcome, applied nccl.Setting
	rule             int
	digest           string
	rows             uint64
	members          big.Int // a set of indexes into the account's
	// Those of its latest row, which the next most likely repeats.
	choice *calllog.Choice
	member *member
}

func (r *reading) readCalls(in *Input, text io.Reader) error {
	calls, err := calllog.NewCalls(in.Path, text)
	if err != nil {
		return err
	}
	var (
		members = map[calllog.Origin]*member{}
		m       *member
		known   = map[*calllog.Origin]*member{} // quicker to look up
		origin  *calllog.Origin
	)
	for calls.Next() {
		c := calls.Call()
		in.Rows++
		in.Dropped += c.Dropped
		if c.Origin != origin {
			if origin, m = c.Origin, known[c.Origin]; m == nil {
				if m = members[*origin]; m == nil {
					m = &member{Origin: *origin, file: in.Path}
					members[*origin], r.members = m, append(r.members, m)
				}
				known[origin] = m
			}
		}
		if !c.Decides() {
			continue
		}
		if c.Collective.Tunable() {
			r.addCall(m, c)
		} else {
			r.observe(observation{Key{Collective: c.Collective, Nodes: c.Nodes, Ranks: c.Ranks}, c.Bytes, 1, 0, nccl.DefaultSetting})
		}
	}
	r.warn(calls.Skipped()...)
	return calls.Err()
}

func (r *reading) addCall(m *member, c *calllog.Call) {
	a := &m.accounts[c.Collective]
	if a.account == nil {
		a.account = r.account(Key{Collective: c.Collective, Nodes: m.Nodes, Ranks: m.Ranks})
		a.index, a.members = len(a.members), append(a.members, m)
	}
	a.rows++
	e := r.entry(a.account, c.Bytes)
	e.rows[asked]++
	e.predicted.add(c.Predicted, 1)

	if d := e.last; d != nil && d.choice == c.Choice && d.member == m {
		d.rows++
		return
	}

	for _, p := range c.Offered {
		a.offered |= bit(p)
	}
	outcome, i := c.Outcome(), 0
	for ; i < len(e.decisions); i++ {
		if d := &e.decisions[i]; d.rule == c.Rule && d.outcome == outcome && d.applied == c.Applied && d.digest == m.Digest {
			break
		}
	}
	if i == len(e.decisions) {
		e.decisions = append(e.decisions, decision{outcome: outcome, applied: c.Applied, rule: c.Rule, digest: m.Digest})
	}
	d := &e.decisions[i]
	e.last, d.choice, d.member = d, c.Choice, m
	if d.rows++; d.members.Bit(a.index) == 0 {
		d.members.SetBit(&d.members, a.index, 1)
	}
}

// callsPerRow is one over the ranks of a communicator whose rows are here. Of
// those the fullest counts, since another's file may have been cut short.
func callsPerRow(a *account) float64 {
	perComm, perFile := map[uint64][]uint64{}, map[string]int{}
	for _, m := range a.members {
		perComm[m.Comm] = append(perComm[m.Comm], m.accounts[a.key.Collective].rows)
		perFile[m.file]++
	}
	ranks := max(a.key.Ranks, 1)
	if !slices.ContainsFunc(a.members, func(m *member) bool { return !m.HasComm }) {
		var calls, rows uint64
		for _, counts := range perComm {
			slices.Sort(counts)
			for i, n := range counts {
				if rows += n; (len(counts)-1-i)%ranks == 0 { // more members than ranks are further runs
					calls += n
				}
			}
		}
		return float64(calls) / float64(rows)
	}
	// With no ids, a process is one rank, unless it has a context for every GPU of its node.
	gpus, perNode := 0, max(ranks/max(a.key.Nodes, 1), 1)
	for _, n := range perFile {
		if gpus++; n%perNode == 0 {
			gpus += perNode - 1
		}
	}
	return 1 / float64(min(gpus, ranks))
}
