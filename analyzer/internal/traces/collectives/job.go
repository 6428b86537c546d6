// Package collectives joins the kernels of a job's ranks into operations, and
// measures those: who waited for whom, and how fast the data then moved.
//
// A position in a trace proves nothing, since one lost event shifts all that
// follow. Kernels are matched by sequence number where there is one, and else
// by what they are and when they end, because the members of a synchronising
// operation end together. The same fact gives the offsets between the ranks'
// clocks. A match that contradicts it is flagged and left out of every average.
//
// Times are nanoseconds; rates are bytes a second, and NaN where unknown.
package collectives

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// Unknown stands for a count, size, rank or node that the traces do not give.
const Unknown = kineto.Unknown

// Options are what the user knows of the job. Zero means nothing, and a world
// size that the traces record comes first.
type Options struct{ WorldSize, GPUsPerNode int }

// A Job is the communication of the ranks whose traces are at hand.
type Job struct {
	WorldSize  int
	Ranks      []*Rank      // by number
	Groups     []*Group     // in order of first use
	Operations []*Operation // in order of first appearance, by rank and then as in its file
	HasNodes   bool         // ranks can be placed on nodes
	Traffic    Traffic
	Caveats    []string // what limits the figures, in sentences

	byNumber       map[int]*Rank
	nodes          placement
	givenWorldSize int
}

// A Rank is one trace in its job.
type Rank struct {
	*kineto.Trace
	Node    int
	Clock   Clock
	Members []Member // one for each of its Kernels

	base      int64
	windows   []windowClock // if it, or another rank, has several
	ambiguous bool          // its kernels fit the others' in more than one way
}

// A Member is one rank's part in an operation.
type Member struct {
	*kineto.Kernel
	Rank      *Rank
	Operation *Operation
}

// Arrival is when the kernel started, on the job's clock.
func (m *Member) Arrival() int64 { return m.Rank.Clock.correct(m.localStart()) }

// Departure is when the kernel ended, on the job's clock.
func (m *Member) Departure() int64 { return m.Arrival() + m.Duration }

func (m *Member) localStart() int64 { return m.Rank.local(m.Start) }
func (m *Member) localEnd() int64   { return m.localStart() + m.Duration }

// Analyze takes traces with distinct ranks, at least one.
func Analyze(traces []*kineto.Trace, options Options) *Job {
	j := matchedJob(traces, options)
	for _, g := range j.Groups {
		j.placeGroup(g)
	}
	bypasses := map[string]kineto.Bypass{} // by kernel name
	for _, op := range j.Operations {
		op.measure(bypasses)
		op.judge()
	}
	j.number()
	j.measureTraffic()
	j.Caveats = j.caveats()
	return j
}

// matchedJob has its operations and clocks, and no figures yet.
func matchedJob(traces []*kineto.Trace, options Options) *Job {
	j := &Job{byNumber: map[int]*Rank{}, givenWorldSize: options.WorldSize}
	if !slices.ContainsFunc(traces, func(t *kineto.Trace) bool { return t.WorldSize > 0 }) {
		j.WorldSize = options.WorldSize
	}
	for _, t := range traces {
		r := &Rank{Trace: t, Members: make([]Member, len(t.Kernels))}
		for i := range t.Kernels {
			r.Members[i] = Member{Kernel: &t.Kernels[i], Rank: r}
		}
		j.Ranks = append(j.Ranks, r)
		j.byNumber[t.Rank] = r
		j.WorldSize = max(j.WorldSize, t.WorldSize, t.Rank+1)
	}
	slices.SortFunc(j.Ranks, func(a, b *Rank) int { return cmp.Compare(a.Rank, b.Rank) })
	j.setBases()
	j.placeRanks(options.GPUsPerNode)
	j.fitWindowClocks()
	j.match()
	j.fitClocks()
	return j
}

// number counts each series of operations in order of time.
func (j *Job) number() {
	type series struct {
		group *Group
		name  string
	}
	next := map[series]int{}
	byTime := slices.Clone(j.Operations)
	slices.SortStableFunc(byTime, func(a, b *Operation) int { return cmp.Compare(a.FirstStart, b.FirstStart) })
	for _, op := range byTime {
		s := series{op.Group, op.series()}
		op.Index = next[s]
		next[s]++
	}
}
