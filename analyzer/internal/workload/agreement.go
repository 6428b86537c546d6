package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Disagreement is ranks of one communicator doing different things, which can
// hang a job or corrupt its results.
type Disagreement struct {
	// Kind is "digest", "decision" (by the tuner) or "execution".
	Kind    string `json:"kind"`
	Subject string `json:"subject"`
	// Sides has the one with the fewest ranks first.
	Sides []Side `json:"sides"`
}

// A Side is the ranks that agree with each other.
type Side struct {
	What  string   `json:"what"`
	Ranks []string `json:"ranks"`
}

// maxDisagreements is how many of a kind are listed; one cause makes many.
const maxDisagreements = 20

// A circle is the members that must agree: those of a communicator or, where
// NCCL told no id, all those of a shape.
type circle struct {
	comm         uint64
	hasComm      bool
	nodes, ranks int
}

func circles(members []*member) (all [][]*member) {
	index := map[circle]int{}
	for _, m := range members {
		c := circle{m.Comm, m.HasComm, m.Nodes, m.Ranks}
		if _, ok := index[c]; !ok {
			index[c], all = len(all), append(all, nil)
		}
		all[index[c]] = append(all[index[c]], m)
	}
	return all
}

func sides(members []*member, what func(*member) string) (all []Side) {
	names := map[string][]string{}
	for _, m := range slices.SortedStableFunc(slices.Values(members), func(a, b *member) int {
		return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.file, b.file))
	}) {
		if w := what(m); w != "" {
			names[w] = append(names[w], m.name())
		}
	}
	for _, w := range slices.Sorted(maps.Keys(names)) {
		all = append(all, Side{w, slices.Compact(names[w])})
	}
	slices.SortStableFunc(all, func(a, b Side) int { return cmp.Compare(len(a.Ranks), len(b.Ranks)) })
	return all
}

func (r *reading) compareDigests() {
	var split []*member
	for _, members := range circles(r.members) {
		if slices.ContainsFunc(members, func(m *member) bool { return m.Digest != members[0].Digest }) {
			split = append(split, members...)
		}
	}
	if split != nil {
		subject := "the rules that ranks read"
		if !split[0].HasComm {
			subject += ", if these recordings are of one run"
		}
		r.disagree(Disagreement{"digest", subject, sides(split, func(m *member) string { return m.Digest })})
	}
}

// warnOfAbsentRanks passes over nccl-sim, which plays only some of the ranks.
func (r *reading) warnOfAbsentRanks() {
	type comm struct {
		id    string
		ranks int
	}
	timed, incomplete, effect := map[comm]int{}, 0, ""
	for _, p := range r.peers {
		timed[comm{p.comm, p.ranks}]++
	}
	for c, peers := range timed {
		if peers < c.ranks {
			incomplete, effect = incomplete+1, ", so measured times may include waiting for them"
		}
	}
	for _, members := range circles(r.members) {
		if m := members[0]; m.HasComm && len(members) < m.Ranks {
			if peers := timed[comm{commName(m.Comm), m.Ranks}]; peers == 0 || peers >= m.Ranks {
				incomplete++
			}
		}
	}
	if incomplete > 0 && !r.result.Simulated {
		r.warn(diag.Problem{
			Cause: "some ranks of " + diag.Count(incomplete, "communicator") + " left no recording here" + effect,
			Cure:  "gather every node's files; a rank that has none may not have loaded the plugin",
		})
	}
}

func (r *reading) compareDecisions(a *account) {
	all := circles(a.members)
	for _, e := range a.sorted() {
		if len(e.decisions) < 2 || e.rounded {
			continue
		}
		for _, members := range all {
			if found := a.disagreement(e, members); found != nil {
				r.disagree(Disagreement{"decision", subject(a.key, e.bytes), found})
				break
			}
		}
	}
}

// disagreement compares the sets of outcomes that members gave a size, since
// what NCCL offers for one size can vary with the datatype.
func (a *account) disagreement(e *entry, members []*member) []Side {
	// Without ids, members may be of communicators for which NCCL rightly chooses differently.
	setting := func(d *decision) nccl.Setting {
		if members[0].HasComm {
			return d.outcome
		}
		return d.applied
	}
	outcomes := func(m *member) (all []nccl.Setting) {
		for i := range e.decisions {
			if d := &e.decisions[i]; d.members.Bit(m.accounts[a.key.Collective].index) == 1 {
				all = append(all, setting(d))
			}
		}
		slices.SortFunc(all, nccl.Setting.Compare)
		return slices.Compact(all)
	}
	rows := func(m *member) uint64 { return m.accounts[a.key.Collective].rows }
	var fullest *member
	for _, m := range members {
		if outcomes(m) != nil && (fullest == nil || rows(m) > rows(fullest)) {
			fullest = m
		}
	}
	if fullest == nil {
		return nil
	}
	reference := outcomes(fullest)
	if !slices.ContainsFunc(members, func(m *member) bool {
		own := outcomes(m)
		// A recording that ends early may just lack an outcome.
		return slices.ContainsFunc(own, func(s nccl.Setting) bool { return !slices.Contains(reference, s) }) ||
			own != nil && len(own) < len(reference) && rows(m) == rows(fullest)
	}) {
		return nil
	}
	return sides(members, func(m *member) string {
		var texts []string
		for _, s := range outcomes(m) {
			texts = append(texts, s.String())
		}
		return strings.Join(texts, " or ")
	})
}

func subject(key Key, bytes uint64) string {
	return fmt.Sprintf("%s of %s on %s", key.Collective, nccl.FormatSize(bytes), key.Shape())
}

func (r *reading) disagree(d Disagreement) {
	switch r.disagreements[d.Kind]++; {
	case r.disagreements[d.Kind] <= maxDisagreements:
		r.result.Disagreements = append(r.result.Disagreements, d)
	case r.disagreements[d.Kind] == maxDisagreements+1:
		r.warn(diag.Problem{Cause: fmt.Sprintf("only the first %d cases of a different %s are listed", maxDisagreements, d.Kind)})
	}
}
