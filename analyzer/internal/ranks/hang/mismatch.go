package hang

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/lists"
)

// A mismatch is a collective or a transfer whose parties called it differently.
type mismatch struct {
	finding.Finding
	ops []*op
}

// suspects are the culprits, or everyone on a tie.
func (m *mismatch) suspects() rankset.Set {
	if len(m.Ranks) > 0 {
		return m.Ranks
	}
	return ranksOf(m.ops)
}

// isOver reports whether every party has finished the collective.
func (m *mismatch) isOver() bool { return allFinished(m.ops) }

func allFinished(ops []*op) bool {
	return !slices.ContainsFunc(ops, func(o *op) bool { return !o.finished })
}

// onlyShapesDiffer reports whether the parties finished, and differed only in the
// shape that they gave the same number of elements.
func (m *mismatch) onlyShapesDiffer() bool {
	alike := func(a, b flightrec.Entry) bool {
		return elements(commonTensors(a.Call)) == elements(commonTensors(b.Call)) &&
			dtypes(a.Call) == dtypes(b.Call) && commonTensors(a.Call) != nil
	}
	return m.Kind == finding.SizeMismatch && m.isOver() &&
		!slices.ContainsFunc(m.ops, func(o *op) bool { return !slices.EqualFunc(o.entries, m.ops[0].entries, alike) })
}

// firstMismatches returns the mismatches that follow no other on any of their
// ranks. Once a rank is out of step, all its later collectives differ too. A
// mismatch that the job got past does not hide a hang that other ranks caused.
func (j *job) firstMismatches(pairs []pair) []*mismatch {
	var found []*mismatch
	for _, g := range j.groups {
		found = append(found, j.firstMismatchesIn(g)...)
	}
	for _, p := range pairs {
		if m := p.mismatch(); m != nil {
			found = append(found, m)
		}
	}
	slices.SortStableFunc(found, func(a, b *mismatch) int { return cmp.Compare(earliest(a.ops), earliest(b.ops)) })
	first := map[int]int64{}
	firstHung := map[int]int64{} // records, by rank
	lower := func(records map[int]int64, o *op) {
		if record, ok := records[o.rank]; !ok || o.entries[0].Record < record {
			records[o.rank] = o.entries[0].Record
		}
	}
	var outOfStep rankset.Set
	for _, m := range found {
		isOver := m.isOver()
		if isOver {
			outOfStep = outOfStep.Union(m.suspects())
		}
		for _, o := range m.ops {
			lower(first, o)
			if !isOver {
				lower(firstHung, o)
			}
		}
	}
	roots := slices.DeleteFunc(slices.Clone(found), func(m *mismatch) bool {
		records := first
		if !m.isOver() && len(m.suspects().Intersect(outOfStep)) == 0 {
			records = firstHung
		}
		return slices.ContainsFunc(m.ops, func(o *op) bool { return records[o.rank] < o.entries[0].Record })
	})
	if len(roots) == 0 { // the ranks met them in different orders
		return lists.First(found, 1)
	}
	return roots
}

func firstIssued(ops []*op) *op {
	return slices.MinFunc(ops, func(a, b *op) int { return cmp.Compare(a.entries[0].Created, b.entries[0].Created) })
}

func earliest(ops []*op) int64 { return firstIssued(ops).entries[0].Created }

// firstMismatchesIn returns the first and, if that is over, the first that is not.
func (j *job) firstMismatchesIn(g *group) (found []*mismatch) {
	lanes := j.lanesOf(g)
	for _, seq := range mayDiffer(lanes) {
		var ops []*op
		for _, l := range lanes {
			if o := l.find(seq); o != nil {
				ops = append(ops, o)
			}
		}
		if found != nil && allFinished(ops) {
			continue
		}
		if m := j.compare(ops); m != nil {
			found = append(found, m)
			if !m.isOver() {
				break
			}
		}
	}
	return found
}

// mayDiffer lists the collectives that are worth comparing. It holds each lane against the
// one before, in the order of memory, since nearly all of a large job's millions of ops agree.
func mayDiffer(lanes []*lane) []int64 {
	doubtful := map[int64]bool{}
	for i, l := range lanes {
		if i == 0 {
			for _, o := range l.collectives {
				if flightrec.Family(o.entries[0].Op) == "all_to_all" { // calls that are alike need not add up
					doubtful[o.seq] = true
				}
			}
			continue
		}
		before := lanes[i-1].collectives
		for _, o := range l.collectives {
			for len(before) > 0 && before[0].seq < o.seq {
				before = before[1:]
			}
			if len(before) == 0 || before[0].seq != o.seq || !sameCalls(before[0], o) {
				doubtful[o.seq] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(doubtful))
}

var aspects = []struct {
	kind finding.Kind
	noun string
	of   func(*flightrec.Call) string
}{
	{finding.OpMismatch, "operation", func(c *flightrec.Call) string { return flightrec.Family(c.Op) }},
	{finding.SizeMismatch, "size", sizes},
	{finding.DtypeMismatch, "dtype", dtypes},
}

func (j *job) compare(ops []*op) *mismatch {
	ops = slices.DeleteFunc(slices.Clone(ops), func(o *op) bool { return o.partial })
	if len(ops) == 0 {
		return nil
	}
	differs := func(o *op) bool { return !sameCalls(o, ops[0]) }
	if !slices.ContainsFunc(ops[1:], differs) {
		return j.compareAllToAll(ops)
	}
	for _, aspect := range aspects {
		var vote finding.Vote
		for _, o := range ops {
			parts := make([]string, len(o.entries))
			for i, e := range o.entries {
				parts[i] = aspect.of(e.Call)
			}
			if value := strings.Join(parts, " + "); value != "" {
				vote.Cast(o.rank, value)
			}
		}
		if vote.Split() {
			return j.newMismatch(aspect.kind, aspect.noun, ops, vote.Sides())
		}
	}
	return j.compareAllToAll(ops)
}

// compareAllToAll allows any splits, so long as all that is sent is received.
// Even splits balance whatever their sizes, so those must agree if they hang.
func (j *job) compareAllToAll(ops []*op) *mismatch {
	g := ops[0].group
	if flightrec.Family(ops[0].entries[0].Op) != "all_to_all" || len(ops) < len(g.members) || len(ops) < 2 {
		return nil
	}
	var sent, received int64
	evenAndStuck := true
	for _, o := range ops {
		if len(o.entries) > 1 {
			return nil
		}
		in := elements(o.entries[0].Inputs)
		out := elements(o.entries[0].Outputs)
		sent += in
		received += out
		evenAndStuck = evenAndStuck && in == out && in%int64(len(ops)) == 0 && j.processes[o.rank].isOldestUnfinished(o)
	}
	if sent == received && !evenAndStuck {
		return nil
	}
	var vote finding.Vote
	for _, o := range ops {
		vote.Cast(o.rank, fmt.Sprint(elements(o.entries[0].Inputs), elements(o.entries[0].Outputs)))
	}
	sides := vote.Sides()
	outvoted := 2*len(sides[0].Ranks) > len(ops) && vote.Split()
	unbalanced := sent != received && (!g.inferred || len(ops) == len(j.world))
	if !unbalanced && (!evenAndStuck || !outvoted) {
		return nil
	}
	sides[0].Majority = outvoted
	m := j.newMismatch(finding.SizeMismatch, "size", ops, sides)
	if unbalanced {
		m.Details = append(m.Details, fmt.Sprintf("Together the ranks send %d elements and expect %d.", sent, received))
	}
	return m
}

func (p *process) isOldestUnfinished(o *op) bool {
	return !o.finished && p.ops[slices.IndexFunc(p.ops, func(o *op) bool { return !o.finished })] == o
}

func (j *job) newMismatch(kind finding.Kind, noun string, ops []*op, sides []finding.Side) *mismatch {
	examples := make([]*op, len(sides))
	for i := range sides {
		examples[i] = j.processes[sides[i].Ranks[0]].collective(ops[0].group, ops[0].seq)
		sides[i].Value = examples[i].String()
		sides[i].Context = examples[i].stack()
	}
	m := &mismatch{findingAt(kind, examples[0]), ops}
	m.Ranks = finding.Minority(sides)
	m.Sides = sides
	where := fmt.Sprintf("at sequence %d of %s", ops[0].seq, ops[0].group)
	switch {
	case len(m.Ranks) == 0:
		m.Summary = fmt.Sprintf("%s differ in %s %s, and no majority says who is wrong.",
			ranksOf(ops).Title(), noun, where)
	case len(sides) == 2:
		m.Summary = fmt.Sprintf("%s issued %s %s, where %s issued %s.",
			m.Ranks.Title(), sides[1].Value, where, sides[0].Ranks, sides[0].Value)
	default:
		m.Summary = fmt.Sprintf("%s differ in %s %s from %s, which issued %s.",
			m.Ranks.Title(), noun, where, sides[0].Ranks, sides[0].Value)
	}
	if len(m.Ranks) > 0 {
		m.Frame = examples[1].caller()
		m.Details = j.explainShift(examples[0], examples[1])
	}
	if m.isOver() {
		m.Details = append(m.Details,
			"No rank is still in this collective, so the job may have gone on with wrong data.")
	}
	return m
}

// explainShift recognises a rank that is one collective out of step.
func (j *job) explainShift(usual, odd *op) []string {
	isNext := func(after, o *op) bool {
		next := j.processes[after.rank].collective(after.group, after.seq+1)
		return next != nil && sameCalls(next, o)
	}
	skipped := isNext(usual, odd)
	added := isNext(odd, usual)
	switch {
	case skipped && !added:
		return []string{fmt.Sprintf("That is what the others issue next, "+
			"so rank %d seems to have skipped a collective.", odd.rank)}
	case added && !skipped:
		return []string{fmt.Sprintf("Rank %d issues theirs next, so it seems to have added a collective.", odd.rank)}
	}
	return nil
}

func (p pair) mismatch() *mismatch {
	out := slices.Concat(p.send.Inputs, p.send.Outputs)
	in := slices.Concat(p.recv.Outputs, p.recv.Inputs)
	if len(out) == 0 || len(in) == 0 {
		return nil
	}
	kind := finding.SizeMismatch
	noun := "size"
	if out[0].Elements() == in[0].Elements() {
		kind = finding.DtypeMismatch
		noun = "dtype"
		if out[0].Dtype == in[0].Dtype {
			return nil
		}
	}
	m := &mismatch{findingAt(kind, p.send.op), []*op{p.send.op, p.recv.op}}
	m.Summary = fmt.Sprintf("Rank %d sends %s and rank %d expects %s in %s; nothing says whose %s is wrong.",
		p.send.op.rank, out[0], p.recv.op.rank, in[0], p.send.op.group, noun)
	for _, o := range m.ops {
		m.Sides = append(m.Sides, finding.Side{Ranks: rankset.Set{o.rank}, Value: o.String(), Context: o.stack()})
	}
	return m
}
