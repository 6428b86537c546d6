package analysis

import (
	"fmt"
	"math/big"
	"path/filepath"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/nccl"
)

type memberKey struct {
	calllog.Origin
	file string
}

// A member is one rank of one communicator, as the tuner recorded it.
type member struct {
	memberKey
	accounts [nccl.NumTunable]struct {
		*account
		index int // among its members
		rows  uint64
	}
	// unpaired is its last call, unless that repeated the one before.
	unpaired  *entry
	unixMicro int64
}

func (m *member) shape() nccl.Shape { return nccl.Shape{Nodes: m.Nodes, Ranks: m.Ranks} }

func (m *member) name() string {
	if m.Rank == calllog.Unknown {
		return filepath.Base(m.file)
	}
	return fmt.Sprint("rank ", m.Rank)
}

// An answer is one way in which the tuner dealt with a call.
type answer struct {
	outcome, applied nccl.Setting
	rule             int
	digest           string
}

// A decision is the calls of a size that got one answer.
type decision struct {
	answer
	rows    uint64
	members big.Int // a set of indexes into the account's
}

func (a *Analysis) member(file string, origin *calllog.Origin) *member {
	if m := a.memberAt[origin]; m != nil {
		return m
	}
	key := memberKey{*origin, file}
	if a.memberOf[key] == nil {
		a.memberOf[key] = &member{memberKey: key}
		a.members = append(a.members, a.memberOf[key])
	}
	a.memberAt[origin] = a.memberOf[key]
	return a.memberOf[key]
}

// AddCall takes a call that the tuner decided.
func (a *Analysis) AddCall(file string, call *calllog.Call) {
	m := a.member(file, call.Origin)
	key := workload.Key{Collective: call.Collective, Shape: m.shape()}
	if !call.Collective.Tunable() {
		a.entry(a.account(key), call.Bytes).complete(nccl.DefaultSetting, 0)
		return
	}
	own := &m.accounts[call.Collective]
	if own.account == nil {
		own.account = a.account(key)
		own.index = len(own.members)
		own.members = append(own.members, m)
	}
	own.rows++
	own.offered.add(call.Offered)

	e := a.entry(own.account, call.Bytes)
	e.rows[asked]++
	e.predicted.add(call.Predicted, 1)
	m.noteRepeat(e, call)
	d := e.decision(answer{call.Outcome(), call.Applied, call.Rule, m.Digest})
	d.rows++
	if d.members.Bit(own.index) == 0 {
		d.members.SetBit(&d.members, own.index, 1)
	}
}

func (e *entry) decision(given answer) *decision {
	for _, d := range e.decisions {
		if d.answer == given {
			return d
		}
	}
	d := &decision{answer: given}
	e.decisions = append(e.decisions, d)
	return d
}

// noteRepeat looks for NCCL 2.29's way of asking twice in a row about a small
// collective on one node. Releases before 2.28 name no communicator.
func (m *member) noteRepeat(e *entry, call *calllog.Call) {
	const gapMicros = 10
	if e == m.unpaired && call.UnixMicro-m.unixMicro <= gapMicros && m.Nodes == 1 && m.HasComm {
		e.repeats++
		m.unpaired = nil
		return
	}
	m.unpaired = e
	m.unixMicro = call.UnixMicro
}

// discountRepeats deals with the sizes most of whose calls came in pairs, or ran in groups, where the
// two askings lie apart. Two quick calls of the job look the same, so only timings can tell.
func (a *Analysis) discountRepeats(account *account) {
	inDoubt := 0
	for _, e := range account.entries {
		inPairs := 4*e.repeats > e.rows[asked]
		inGroups := e.grouped && e.rows[asked] > 0 && account.key.Nodes == 1
		switch {
		case !inPairs && !inGroups:
		case e.rows[completed] == 0:
			inDoubt++
		default:
			ranShare := float64(e.rows[completed]) / float64(account.scale(asked, e.rows[asked]))
			share := min(max(ranShare, 0.5), 1)
			e.rows[asked] = scaleRows(e.rows[asked], share)
			for _, d := range e.decisions {
				d.rows = scaleRows(d.rows, share)
			}
		}
	}
	if inDoubt > 0 {
		const text = "%s: the calls of %s come in pairs, " +
			"so their count is double if this was NCCL 2.29, which asks twice"
		a.warn(fmt.Sprintf(text, account.key, diag.Count(inDoubt, "size")), "record with timings, which tell")
	}
}

// callsPerRow is one over the ranks of a communicator whose rows are here. Of
// those the fullest counts, since another's file may have been cut short.
func callsPerRow(a *account) float64 {
	ranks := max(a.key.Ranks, 1)
	if slices.ContainsFunc(a.members, func(m *member) bool { return !m.HasComm }) {
		return 1 / float64(min(countGPUs(a.members), ranks))
	}
	perComm := map[uint64][]uint64{}
	for _, m := range a.members {
		perComm[m.Comm] = append(perComm[m.Comm], m.accounts[a.key.Collective].rows)
	}
	var calls, rows uint64
	for _, counts := range perComm {
		slices.Sort(counts)
		for i, n := range counts {
			rows += n
			if (len(counts)-1-i)%ranks == 0 { // more members than ranks are further runs
				calls += n
			}
		}
	}
	return float64(calls) / float64(rows)
}

// countGPUs is for members of one shape with no ids. A process has one GPU,
// unless it has a context for every GPU of its node.
func countGPUs(members []*member) (gpus int) {
	perNode := max(members[0].Ranks/max(members[0].Nodes, 1), 1)
	contexts := map[string]int{}
	for _, m := range members {
		contexts[m.file]++
	}
	for _, n := range contexts {
		if n%perNode == 0 {
			gpus += perNode
		} else {
			gpus++
		}
	}
	return gpus
}
