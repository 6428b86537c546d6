package timeouts

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// A meeting is the ranks that timed out in one process group, at whatever operation.
// No line lists a group's members, so they are worked out from these ranks' numbers in it.
type meeting struct {
	waits   []*wait // by rank
	at      rankset.Set
	members rankset.Set // at least these
	// isWorld means that the group is the default one, or cannot be told from it.
	isWorld bool
	// strangers counts the members that there must be, whose ranks are not known.
	strangers int
}

func (j *job) findMeetings() (meetings []*meeting) {
	byGroup := map[string][]*wait{}
	ranks := slices.Sorted(maps.Keys(j.processes))
	named := j.groupsBySequence(ranks)
	for _, rank := range ranks {
		if w := j.processes[rank].wait; w != nil {
			if other := named[w.Seq]; w.Group.Name == "" && other != nil {
				w.Group = other.Group // its own line with the group is lost
			}
			byGroup[w.Group.Name] = append(byGroup[w.Group.Name], w)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byGroup)) {
		meetings = append(meetings, splitGroup(byGroup[name])...)
	}
	slices.SortStableFunc(meetings, func(a, b *meeting) int { return len(b.at) - len(a.at) })
	return meetings
}

// groupsBySequence has a wait for each sequence number at which only one named group stopped.
func (j *job) groupsBySequence(ranks []int) map[int64]*wait {
	named := map[int64]*wait{}
	for _, rank := range ranks {
		w := j.processes[rank].wait
		if w == nil || w.Group.Name == "" || w.Seq == unknown {
			continue
		}
		if other, ok := named[w.Seq]; !ok {
			named[w.Seq] = w
		} else if other != nil && other.Group != w.Group {
			named[w.Seq] = nil
		}
	}
	return named
}

// splitGroup tells apart the groups that share a name, or have none. Frameworks
// make groups of evenly spaced ranks, so each is known by its first rank.
func splitGroup(waits []*wait) (meetings []*meeting) {
	placed := slices.DeleteFunc(slices.Clone(waits), func(w *wait) bool { return w.Position == unknown })
	inWorldOrder := !slices.ContainsFunc(placed, func(w *wait) bool { return w.Position != w.Rank })
	if inWorldOrder {
		m := newMeeting(waits, 0, 1)
		m.isWorld = waits[0].Group.IsDefault() || waits[0].Group.Name == ""
		return []*meeting{m}
	}
	stride := bestStride(placed)
	byFirst := map[int][]*wait{}
	positions := map[int]bool{}
	for _, w := range placed {
		first := w.Rank - stride*w.Position
		byFirst[first] = append(byFirst[first], w)
		positions[w.Position] = true
	}
	if len(byFirst) > 1 && len(positions) == len(placed) && waits[0].Group.Name != "" {
		return []*meeting{newMeeting(waits, 0, 0)} // one group, of ranks that are not evenly spaced
	}
	for _, first := range slices.Sorted(maps.Keys(byFirst)) {
		part := byFirst[first]
		if len(part) == 1 || first < 0 {
			meetings = append(meetings, newMeeting(part, 0, 0))
		} else {
			meetings = append(meetings, newMeeting(part, first, stride))
		}
	}
	return meetings
}

// bestStride is the spacing of members that accounts for the waits with the fewest groups.
func bestStride(waits []*wait) int {
	const mostTried = 64
	strides := []int{1}
	for _, w := range waits[1:] {
		ranks := w.Rank - waits[0].Rank
		positions := w.Position - waits[0].Position
		if positions <= 0 || ranks%positions != 0 {
			continue
		}
		if stride := ranks / positions; len(strides) < mostTried && !slices.Contains(strides, stride) {
			strides = append(strides, stride)
		}
	}
	groups := map[int]int{}
	for _, stride := range strides {
		firsts := map[int]bool{}
		for _, w := range waits {
			first := w.Rank - stride*w.Position
			firsts[first] = true
			if first < 0 {
				groups[stride] = len(waits)
			}
		}
		groups[stride] += len(firsts)
	}
	return slices.MinFunc(strides, func(a, b int) int { return groups[a] - groups[b] })
}

// newMeeting takes a stride of 0 where the spacing of the members is not known.
func newMeeting(waits []*wait, first, stride int) *meeting {
	m := &meeting{waits: waits}
	size := 0
	for _, w := range waits {
		m.at = append(m.at, w.Rank)
		size = max(size, w.Position+1)
	}
	size = max(size, m.statedSize())
	m.members = m.at
	if stride == 0 || first+stride*size > rankset.MaxRank {
		m.strangers = max(size, 2) - len(waits)
		return m
	}
	members := slices.Clone(m.at)
	for position := range size {
		members = append(members, first+stride*position)
	}
	m.members = rankset.Of(members...)
	return m
}

// statedSize reads the group's size from a gather or a scatter of equal parts, if all ranks agree on it.
func (m *meeting) statedSize() (size int) {
	for _, w := range m.waits {
		if !slices.Contains([]string{"ALLGATHER", "_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE"}, w.Op) || w.In == unknown {
			continue
		}
		part := min(w.In, w.Out)
		whole := max(w.In, w.Out)
		if part <= 0 || whole%part != 0 || whole/part > rankset.MaxRank || size > 0 && int64(size) != whole/part {
			return 0
		}
		size = int(whole / part)
	}
	return size
}

// usual is the fullest account of the operation at which most ranks are.
func (m *meeting) usual() *wait {
	count := map[int64]int{}
	for _, w := range m.waits {
		count[w.Seq]++
	}
	return slices.MaxFunc(m.waits, func(a, b *wait) int {
		return cmp.Or(count[a.Seq]-count[b.Seq], a.detail()-b.detail())
	})
}

// detail is higher the more the lines say of w.
func (w *wait) detail() int {
	switch {
	case w.Op == "":
		return 0
	case w.Stack == nil:
		return 1
	}
	return 2
}

// collectives groups the waits that are for a collective by its number.
func (m *meeting) collectives() (bySeq [][]*wait) {
	all := map[int64][]*wait{}
	for _, w := range m.waits {
		if w.isCollective() {
			all[w.Seq] = append(all[w.Seq], w)
		}
	}
	for _, seq := range slices.Sorted(maps.Keys(all)) {
		bySeq = append(bySeq, all[seq])
	}
	return bySeq
}

func ranksOf(waits []*wait) (ranks rankset.Set) {
	for _, w := range waits {
		ranks = append(ranks, w.Rank)
	}
	return ranks
}

func findingAt(kind finding.Kind, w *wait) finding.Finding {
	return finding.Finding{
		Kind: kind, Group: w.Group.Name, Sequence: max(w.Seq, 0), Operation: w.operation(),
		Frame: flightrec.Caller(w.Stack), Source: w.Where(),
	}
}
