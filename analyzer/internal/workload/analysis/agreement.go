package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input/recording"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/nccl"
)

// maxDisagreements is how many of a kind are listed; one cause makes many.
const maxDisagreements = 20

// communicators groups the members that must agree: those of a communicator or,
// where NCCL told no id, all those of a shape.
func communicators(members []*member) (all [][]*member) {
	index := map[calllog.Origin]int{}
	for _, m := range members {
		key := calllog.Origin{Comm: m.Comm, HasComm: m.HasComm, Nodes: m.Nodes, Ranks: m.Ranks}
		if _, known := index[key]; !known {
			index[key] = len(all)
			all = append(all, nil)
		}
		all[index[key]] = append(all[index[key]], m)
	}
	return all
}

// sides sorts the members by what describe says of them, if anything.
func sides(members []*member, describe func(*member) string) (all []workload.Side) {
	names := map[string][]string{}
	byRank := func(m, n *member) int { return cmp.Or(cmp.Compare(m.Rank, n.Rank), cmp.Compare(m.file, n.file)) }
	for _, m := range slices.SortedStableFunc(slices.Values(members), byRank) {
		if what := describe(m); what != "" {
			names[what] = append(names[what], m.name())
		}
	}
	for _, what := range slices.Sorted(maps.Keys(names)) {
		all = append(all, workload.Side{What: what, Ranks: slices.Compact(names[what])})
	}
	slices.SortStableFunc(all, func(a, b workload.Side) int { return cmp.Compare(len(a.Ranks), len(b.Ranks)) })
	return all
}

func (a *Analysis) reportMismatches(mismatches []recording.Mismatch) {
	for _, rows := range mismatches {
		var both []workload.Side
		for _, row := range rows {
			both = append(both, workload.Side{
				What:  fmt.Sprintf("%d bytes, %s", row.Bytes, row.Setting),
				Ranks: []string{fmt.Sprintf("rank %d of the communicator", row.Peer.CommRank)},
			})
		}
		op := rows[0]
		a.disagree("execution", fmt.Sprintf("%s number %d on %s", op.Collective, op.Sequence, op.Peer.Describe()), both)
	}
}

func (a *Analysis) compareDigests() {
	var split []*member
	for _, members := range communicators(a.members) {
		if slices.ContainsFunc(members, func(m *member) bool { return m.Digest != members[0].Digest }) {
			split = append(split, members...)
		}
	}
	if split == nil {
		return
	}
	subject := "the rules that ranks read"
	if !split[0].HasComm {
		subject += ", if these recordings are of one run"
	}
	a.disagree("digest", subject, sides(split, func(m *member) string { return m.Digest }))
}

// warnOfAbsentRanks passes over nccl-sim, which plays only some of the ranks.
func (a *Analysis) warnOfAbsentRanks() {
	type communicator struct {
		id    string
		ranks int
	}
	timed := map[communicator]int{}
	for _, p := range a.peers {
		timed[communicator{p.Comm, p.Ranks}]++
	}
	incomplete := map[communicator]bool{}
	effect := ""
	for c, peers := range timed {
		if peers < c.ranks {
			incomplete[c] = true
			effect = ", so measured times may include waiting for them"
		}
	}
	for _, members := range communicators(a.members) {
		if m := members[0]; m.HasComm && len(members) < m.Ranks {
			incomplete[communicator{recording.CommName(m.Comm), m.Ranks}] = true
		}
	}
	if len(incomplete) > 0 && !a.result.Simulated {
		a.warn("some ranks of "+diag.Count(len(incomplete), "communicator")+" left no recording here"+effect,
			"gather every node's files; a rank that has none may not have loaded the plugin")
	}
}

func (a *Analysis) compareDecisions(account *account) {
	key := account.key
	all := communicators(account.members)
	for _, e := range account.sorted() {
		if len(e.decisions) < 2 || e.rounded {
			continue
		}
		for _, members := range all {
			if found := account.disagreement(e, members); found != nil {
				subject := fmt.Sprintf("%s of %s on %s", key.Collective, nccl.FormatSize(e.bytes), key.Where())
				a.disagree("decision", subject, found)
				break
			}
		}
	}
}

// outcomes is the set of those that a member gave a size. It can have several,
// since what NCCL offers for one size varies with the datatype.
func (a *account) outcomes(e *entry, m *member) (all []nccl.Setting) {
	for _, d := range e.decisions {
		switch {
		case d.members.Bit(m.accounts[a.key.Collective].index) == 0:
		case m.HasComm:
			all = append(all, d.outcome)
		default: // members may be of communicators for which NCCL rightly chooses differently
			all = append(all, d.applied)
		}
	}
	slices.SortFunc(all, nccl.Setting.Compare)
	return slices.Compact(all)
}

// disagreement compares each member with the one that has the most rows.
func (a *account) disagreement(e *entry, members []*member) []workload.Side {
	rows := func(m *member) uint64 { return m.accounts[a.key.Collective].rows }
	members = slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return a.outcomes(e, m) == nil })
	if len(members) == 0 {
		return nil
	}
	fullest := slices.MaxFunc(members, func(m, n *member) int { return cmp.Compare(rows(m), rows(n)) })
	reference := a.outcomes(e, fullest)
	differs := func(m *member) bool {
		own := a.outcomes(e, m)
		hasAnother := slices.ContainsFunc(own, func(s nccl.Setting) bool { return !slices.Contains(reference, s) })
		// A recording that ends early may just lack an outcome.
		return hasAnother || len(own) < len(reference) && rows(m) == rows(fullest)
	}
	if !slices.ContainsFunc(members, differs) {
		return nil
	}
	return sides(members, func(m *member) string {
		var texts []string
		for _, s := range a.outcomes(e, m) {
			texts = append(texts, s.String())
		}
		return strings.Join(texts, " or ")
	})
}

func (a *Analysis) disagree(kind, subject string, sides []workload.Side) {
	a.disagreements[kind]++
	if n := a.disagreements[kind]; n <= maxDisagreements {
		found := workload.Disagreement{Kind: kind, Subject: subject, Sides: sides}
		a.result.Disagreements = append(a.result.Disagreements, found)
	} else if n == maxDisagreements+1 {
		a.warn(fmt.Sprintf("only the first %d cases of a different %s are listed", maxDisagreements, kind), "")
	}
}
