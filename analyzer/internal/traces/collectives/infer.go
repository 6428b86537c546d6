package collectives

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/internal/lists"
)

// A cluster is streams of different ranks that seem to be one communicator.
type cluster struct {
	*timeline
	size int // if a call gave it away
}

// The search for a stream's cluster is bounded, so that it is linear in streams.
const (
	clustersSampled = 256
	clustersAligned = 6
)

// inferGroups matches the kernels that name no group. PyTorch gives each
// communicator a stream, but its number means nothing outside the process, so
// streams are joined by how well their kernels end together.
func (m *matcher) inferGroups() {
	slices.SortStableFunc(m.bare, func(a, b *lane) int {
		return cmp.Or(cmp.Compare(a.rank.Rank, b.rank.Rank), cmp.Compare(len(b.members), len(a.members)))
	})
	oneEach := true
	for i := 1; i < len(m.bare); i++ {
		oneEach = oneEach && m.bare[i].rank != m.bare[i-1].rank
	}
	var clusters []*cluster // the last to be joined is last
	for _, l := range m.bare {
		l.sort()
		events := l.events(m.kinds)
		size := m.sizeOfLane(l)
		if i, a := m.findCluster(clusters, l, events, size, oneEach); i != Unknown {
			c := clusters[i]
			m.join(c.timeline, l, events, a)
			c.size = max(c.size, size)
			clusters = append(slices.Delete(clusters, i, i+1), c)
		} else {
			clusters = append(clusters, &cluster{newTimeline(l, events), size})
		}
	}
	for _, c := range clusters {
		name := unknownGroup
		if len(clusters) > 1 {
			name = fmt.Sprintf("rank%d_stream%d", c.lanes[0].rank.Rank, c.lanes[0].stream)
		} else if oneEach && len(m.groups) == 0 {
			name = soleGroup
		}
		m.finishCluster(c, name)
	}
}

// sizeOfLane is the group size that the lane's calls agree on.
func (m *matcher) sizeOfLane(l *lane) int {
	agreed := Unknown
	for _, member := range l.members {
		if size := sizeOf(m.kinds.kind(member.Call), member.Call); agreed == Unknown {
			agreed = size
		} else if size != Unknown && size != agreed {
			return Unknown
		}
	}
	return agreed
}

func (m *matcher) findCluster(clusters []*cluster, l *lane, events []event, size int, oneEach bool) (int, alignment) {
	type candidate struct {
		index int
		score float64
	}
	var candidates []candidate
	for i := len(clusters) - 1; i >= 0 && len(candidates) < clustersSampled; i-- {
		c := clusters[i]
		taken := c.lanes[len(c.lanes)-1].rank == l.rank || len(c.lanes) == c.size
		if !taken && (size == Unknown || c.size == Unknown || size == c.size) {
			// With the clocks unknown, a like number of kernels is all there is to go by.
			alike := float64(min(len(events), c.longest)) / float64(max(len(events), c.longest))
			closeness := sample(c.events, events, Unknown, m.expectedShift(c.timeline, l))
			candidates = append(candidates, candidate{i, closeness + alike/10})
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })
	best := Unknown
	var a alignment
	for _, candidate := range lists.First(candidates, clustersAligned) {
		c := clusters[candidate.index]
		tried := alignByTime(c.events, events, m.expectedShift(c.timeline, l))
		// Where no rank has a second stream, kernels that merely meet are enough.
		fits := 2*tried.paired >= min(len(events), len(c.events)) && (oneEach || endTogether(c.events, events, tried))
		if fits && (best == Unknown || tried.score > a.score) {
			best = candidate.index
			a = tried
			if a.score >= goodFit*float64(len(events)) {
				break
			}
		}
	}
	return best, a
}

// endTogether tells one communicator from two that run side by side. In one,
// ends vary far less against each other than starts do, or hardly at all.
func endTogether(ref, lane []event, a alignment) bool {
	var ends, starts, durations []int64
	var before [2]*event
	for i, p := range a.partner {
		if p == Unknown {
			continue
		}
		// From one pair to the next, so that neither offset nor drift counts.
		e := &lane[i]
		r := &ref[p]
		if before[0] != nil {
			ends = append(ends, abs(e.end-before[0].end-(r.end-before[1].end)))
			starts = append(starts, abs(e.start-before[0].start-(r.start-before[1].start)))
			durations = append(durations, min(e.end-e.start, r.end-r.start))
		}
		before = [2]*event{e, r}
	}
	if len(ends) < 4 {
		return a.score >= goodFit*float64(min(len(ref), len(lane)))
	}
	// The upper quartile, since a few pairs are close by chance.
	slices.Sort(ends)
	return ends[len(ends)*3/4] <= max(10_000+stats.Median(durations)/20, stats.Median(starts)/5)
}

func (m *matcher) finishCluster(c *cluster, name string) {
	world := m.job.WorldSize
	allTraced := len(m.job.Ranks) == world
	g := &Group{Name: name, Size: c.size, Inferred: true}
	switch {
	case g.Size != Unknown:
	case name == soleGroup && world > 1:
		g.Size = world
	case allTraced && len(c.lanes) > 1:
		g.Size = len(c.lanes)
	}
	switch g.Size {
	case world:
		g.Ranks = rankset.Through(world - 1)
	case len(c.lanes):
		for _, l := range c.lanes {
			g.Ranks = append(g.Ranks, l.rank.Rank)
		}
	}
	if g.Ranks != nil {
		g.RanksText = kineto.FormatList(g.Ranks, longestRebuilt)
	}
	for _, op := range c.finish(g) {
		// With every trace at hand, a collective cannot be alone.
		if allTraced && world > 1 && g.Size != 1 && name != soleGroup && op.signature.kind != Other {
			op.expected = max(op.expected, 2)
		}
	}
}
