package collectives

import (
	"cmp"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/internal/nccl"
)

// Time is how kernels spent it. The sums are floats only so that none overflows.
type Time struct {
	Kernels int
	// Waiting, Transfer and Unsplit add up to the kernels' durations. Unsplit is
	// that of kernels with no trustworthy partner to compare with.
	Waiting, Transfer, Unsplit float64
	// Busy counts kernels that run at once only once; Hidden is beside compute.
	Busy, Hidden float64
}

// Total is the sum of the kernels' durations.
func (t Time) Total() float64 { return t.Waiting + t.Transfer + t.Unsplit }

// Exposed is the time in which the GPU did nothing but communicate.
func (t Time) Exposed() float64 { return t.Busy - t.Hidden }

// Add counts one kernel.
func (t *Time) Add(m *Member) {
	t.Kernels += max(int(m.Pieces), 1)
	t.Busy += float64(m.Busy)
	t.Hidden += float64(m.Hidden)
	if wait, known := m.Wait(); known {
		t.Waiting += float64(wait)
		t.Transfer += float64(m.Duration - wait)
	} else {
		t.Unsplit += float64(m.Duration)
	}
}

// A Summary is the answers that a reader wants first.
type Summary struct {
	Time                         // of all ranks
	Collectives []CollectiveTime // the longest first
	Ranks       []RankTime       // as the Job's
	Sizes       []SizeTime       // the longest transfer first
	Exchanges   []SizeTime       // all-to-alls of uneven sizes, which Sizes lacks
	Steps       []StepTime       // in order
	Bypasses    []BypassTime     // the longest first
	// Latest is the rank that others waited for most, if any waited. It is a
	// Straggler if it stands out, and the waiting matters.
	Latest                     *RankTime
	Straggler, LatenessMatters bool
	LateNode                   *NodeTime   // that stands out, where no rank does
	NearlyAsLate               rankset.Set // as the Latest, in the collectives that it enters last
	Caused                     float64     // by all ranks
	Lateness                   *Lateness   // nil if there is little waiting, or the traces cannot tell
}

// CollectiveTime is the time of one kind of operation.
type CollectiveTime struct {
	Name       string
	Operations int
	Time
}

// RankTime is the time of one rank, and what it cost the others. Sends are not
// held against it, since the stages of a pipeline wait by design.
type RankTime struct {
	*Rank
	Time
	Steps        []Time // for each of its Steps, and then for kernels outside them
	Shared, Last int    // collectives with other ranks; those it came last to
	// Caused is the waiting in those, summed over the other ranks; Delay is their mean.
	Caused, Delay float64
}

// A Class is what a tuner sees of a call.
type Class struct {
	Kind  Kind
	Bytes int64
	nccl.Shape
	Bypass kineto.Bypass
}

// Tunable reports whether a rule can change how such a call runs.
func (c Class) Tunable() bool { return c.Kind.Collective().Tunable() && c.Ranks != 1 && c.Bypass == "" }

// SizeTime is the time of the operations of one Class.
type SizeTime struct {
	Class
	Time
	Operations int
	// Moving is the operations' Transfer times their members: what tuning can shorten.
	Moving       float64
	Latency      float64 // the median Transfer
	BusBandwidth float64 // at that Latency
	LowerBound   bool    // most of them lack some member
	partial      int
}

// Summarize accounts for every kernel of the job.
func (j *Job) Summarize() *Summary {
	s := &Summary{Ranks: make([]RankTime, len(j.Ranks))}
	byRank := make(map[*Rank]*RankTime, len(j.Ranks))
	for i, r := range j.Ranks {
		t := &s.Ranks[i]
		t.Rank = r
		t.Steps = make([]Time, len(r.Steps)+1)
		byRank[r] = t
		for k := range r.Members {
			m := &r.Members[k]
			step := m.Step
			if step == Unknown {
				step = len(r.Steps)
			}
			s.Add(m)
			t.Add(m)
			t.Steps[step].Add(m)
		}
	}
	s.blame(j.Operations, byRank)
	s.Collectives = timeByCollective(j.Operations)
	s.Sizes = timeBySize(j.Operations)
	s.Bypasses = timeByBypass(j.Operations)
	s.Exchanges = timeOfExchanges(j.Operations)
	s.Steps = j.timeBySteps()
	s.Lateness = j.explainLateness(s)
	return s
}

// Name is the Kind's, or for another operation the name that it has, if any.
func (op *Operation) Name() string {
	if op.Kind == Other {
		return cmp.Or(op.Call.Collective, "unknown")
	}
	return op.Kind.String()
}

func timeByCollective(ops []*Operation) (times []CollectiveTime) {
	index := map[string]int{}
	for _, op := range ops {
		i, ok := index[op.Name()]
		if !ok {
			i = len(times)
			index[op.Name()] = i
			times = append(times, CollectiveTime{Name: op.Name()})
		}
		times[i].Operations++
		for _, m := range op.Members {
			times[i].Add(m)
		}
	}
	slices.SortStableFunc(times, func(a, b CollectiveTime) int { return cmp.Compare(b.Total(), a.Total()) })
	return times
}

// BypassTime is the time of the kernels that no tuner sees, for one reason.
type BypassTime struct {
	Bypass kineto.Bypass
	Kernel string // the name of the first
	Time
}

func timeByBypass(ops []*Operation) (times []BypassTime) {
	for _, op := range ops {
		if op.Bypass == "" {
			continue
		}
		i := slices.IndexFunc(times, func(t BypassTime) bool { return t.Bypass == op.Bypass })
		if i < 0 {
			i = len(times)
			times = append(times, BypassTime{Bypass: op.Bypass, Kernel: op.Call.KernelName})
		}
		for _, m := range op.Members {
			times[i].Add(m)
		}
	}
	slices.SortStableFunc(times, func(a, b BypassTime) int { return cmp.Compare(b.Total(), a.Total()) })
	return times
}

// Class takes a send to be between two ranks, whatever its group.
func (op *Operation) Class() Class {
	c := Class{op.Kind, op.Bytes, nccl.Shape{Ranks: max(op.Size, 0)}, op.Bypass}
	if op.Kind == Send {
		c.Ranks = 2
	} else if op.Size == op.Group.Size {
		c.Nodes = max(op.Group.Nodes, 0)
	}
	return c
}

func (t *SizeTime) add(op *Operation) {
	t.Operations++
	t.Moving += float64(op.Transfer) * float64(len(op.Members))
	if len(op.Members) != t.Ranks {
		t.partial++
	}
	t.LowerBound = 2*t.partial >= t.Operations
	for _, m := range op.Members {
		t.Add(m)
	}
}

func timeBySize(ops []*Operation) (times []SizeTime) {
	index := map[Class]int{}
	var transfers [][]float64
	for _, op := range ops {
		if !op.Counted() || op.Bytes <= 0 {
			continue
		}
		class := op.Class()
		i, ok := index[class]
		if !ok {
			i = len(times)
			index[class] = i
			times = append(times, SizeTime{Class: class})
			transfers = append(transfers, nil)
		}
		times[i].add(op)
		transfers[i] = append(transfers[i], float64(op.Transfer))
	}
	for i, all := range transfers {
		t := &times[i]
		t.Latency = stats.Median(all)
		t.BusBandwidth = t.busBandwidth(int64(math.Round(t.Latency)))
	}
	slices.SortStableFunc(times, func(a, b SizeTime) int { return cmp.Compare(b.Moving, a.Moving) })
	return times
}

// Simulated reports whether any trace says that it is generated.
func (j *Job) Simulated() bool {
	return slices.ContainsFunc(j.Ranks, func(r *Rank) bool { return r.Synthetic })
}

// HasFindings reports whether there is a straggler, a flagged operation or a damaged trace.
func (j *Job) HasFindings(s *Summary) bool {
	return s.Straggler || s.LateNode != nil ||
		slices.ContainsFunc(j.Operations, func(op *Operation) bool { return op.Flag != Sound }) ||
		slices.ContainsFunc(j.Ranks, func(r *Rank) bool { return len(r.Problems) > 0 })
}
