package collectives

import (
	"cmp"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// Lateness says why a rank, or a node, is late: what it did on its way to the
// collectives that it entered last, and the other ranks did not.
type Lateness struct {
	// Ranks is empty where nobody stands out. Then it is of whichever rank was last each time.
	Ranks      rankset.Set
	Operations int     // that one of them entered last
	Delay      float64 // the others' mean wait, summed over those
	Causes     []Cause // the largest first; their times add up to Delay
}

// A CauseKind is a reason to be late.
type CauseKind string

// The kinds of cause.
const (
	SlowerKernels      CauseKind = "slower kernels"      // of the same name and grid
	MoreWork           CauseKind = "more work"           // more kernels, other kernels or larger grids
	LateLaunch         CauseKind = "late launch"         // an idle GPU, whose next work the CPU had yet to launch
	Copies             CauseKind = "copies"              // with nothing running beside them
	OtherCommunication CauseKind = "other communication" // with no compute beside it
	OtherIdle          CauseKind = "idle"                // with its next work launched, or no launch in the trace
	BeforeTrace        CauseKind = "before the trace"    // its trace begins later
)

// A Cause is a part of a Lateness.
type Cause struct {
	Kind     CauseKind
	Time     float64
	Culprits []Culprit // the largest first; their times add up to Time
	// Slowdown is how many times as long the same kernels take. Widespread says
	// that most of them are slower, and not just a few.
	Slowdown   float64
	Widespread bool
}

// A Culprit is a kernel, a copy, a collective or an operation of the CPU.
type Culprit struct {
	Name       string // empty if the trace shows nothing
	Annotation string // the record_function around an operation of the CPU
	Time       float64
}

// The comparison costs as much as the work between two collectives, so it is
// made for a sample of the collectives and of their ranks.
const (
	mostOperationsCompared = 128
	mostPeersCompared      = 7
)

// A lateArrival is an operation that a suspect entered last.
type lateArrival struct {
	op     *Operation
	peers  []*Member // a sample of the members that are no suspects
	delay  float64
	weight float64 // how many like it it stands for
}

// explainLateness returns nil unless the waiting matters, and the traces show what they did.
func (j *Job) explainLateness(s *Summary) *Lateness {
	l := &Lateness{}
	switch {
	case s.LateNode != nil:
		l.Ranks = s.LateNode.Ranks
	case s.Straggler:
		l.Ranks = rankset.Set{s.Latest.Trace.Rank}
	case !s.waitingMatters():
		return nil
	}
	arrivals := lateArrivals(j.Operations, l.Ranks)
	l.Operations = len(arrivals)
	for _, a := range arrivals {
		l.Delay += a.delay
	}
	c := newComparison()
	for _, a := range sampleByDelay(arrivals, l.Delay) {
		for _, peer := range a.peers {
			c.compare(a.op.Last, peer, a.weight/float64(len(a.peers)))
		}
	}
	l.Causes = c.causes(l.Delay)
	if len(l.Causes) == 0 {
		return nil
	}
	return l
}

// waitingMatters keeps the jitter of a sound job from being explained as a fault.
func (s *Summary) waitingMatters() bool {
	const ofKernels, ofStep = 0.05, 0.02
	step := s.MeanStep()
	return s.Waiting >= ofKernels*s.Total() && step.Waiting >= ofStep*step.Duration
}

func lateArrivals(ops []*Operation, suspects rankset.Set) (arrivals []lateArrival) {
	for _, op := range ops {
		last := op.Last.Rank
		if !op.blamesLast() || last.Activity == nil || len(suspects) > 0 && !suspects.Has(last.Rank) {
			continue
		}
		var waiting float64
		var others int
		var peers []*Member
		for _, m := range op.Members {
			if m == op.Last || suspects.Has(m.Rank.Rank) {
				continue
			}
			wait, _ := m.Wait()
			waiting += float64(wait)
			others++
			if wait > 0 && m.Rank.Activity != nil {
				peers = append(peers, m)
			}
		}
		if len(peers) > 0 {
			arrivals = append(arrivals, lateArrival{op, spread(peers, mostPeersCompared), waiting / float64(others), 1})
		}
	}
	return arrivals
}

// spread picks at most that many, evenly spaced.
func spread(members []*Member, most int) []*Member {
	picked := make([]*Member, min(most, len(members)))
	for i := range picked {
		picked[i] = members[i*len(members)/len(picked)]
	}
	return picked
}

// sampleByDelay is systematic sampling with probability proportional to delay.
// The golden ratio moves the point within each stride, so that the sample cannot
// fall in step with a training loop.
func sampleByDelay(arrivals []lateArrival, total float64) (sample []lateArrival) {
	if len(arrivals) <= mostOperationsCompared {
		return arrivals
	}
	stride := total / mostOperationsCompared
	point := func(n int) float64 { return (float64(n) + math.Mod(float64(n+1)*math.Phi, 1)) * stride }
	reached := 0.0
	points := 0
	for _, a := range arrivals {
		reached += a.delay
		a.weight = 0
		for ; point(points) < reached; points++ {
			a.weight += stride / a.delay
		}
		if a.weight > 0 {
			sample = append(sample, a)
		}
	}
	return sample
}

// causes shares the delay among the kinds of which the suspect did more than its peers.
func (c *comparison) causes(delay float64) (causes []Cause) {
	byKind := map[CauseKind]*Cause{}
	for _, d := range c.differences {
		if byKind[d.kind] == nil {
			byKind[d.kind] = &Cause{Kind: d.kind}
		}
		cause := byKind[d.kind]
		cause.Time += d.excess
		if d.excess > 0 {
			cause.Culprits = append(cause.Culprits, Culprit{d.name, d.annotation, d.excess})
		}
	}
	for _, cause := range byKind {
		if cause.Time >= 1 { // less than a nanosecond is rounding
			causes = append(causes, *cause)
		}
	}
	slices.SortFunc(causes, func(a, b Cause) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Kind, b.Kind))
	})
	scaleTo(delay, causes, func(c *Cause) *float64 { return &c.Time })
	for i := range causes {
		cause := &causes[i]
		slices.SortStableFunc(cause.Culprits, func(a, b Culprit) int { return cmp.Compare(b.Time, a.Time) })
		scaleTo(cause.Time, cause.Culprits, func(c *Culprit) *float64 { return &c.Time })
		if cause.Kind == SlowerKernels {
			cause.Slowdown, cause.Widespread = c.slowdown()
		}
	}
	return causes
}

func scaleTo[T any](total float64, parts []T, value func(*T) *float64) {
	sum := 0.0
	for i := range parts {
		sum += *value(&parts[i])
	}
	for i := range parts {
		*value(&parts[i]) *= total / sum
	}
}

// slowdown is of the kernels that the suspect and its peers both ran. It is widespread
// if those that show at least half of it take most of the time.
func (c *comparison) slowdown() (ratio float64, widespread bool) {
	var excess, usual, slowed float64
	for _, d := range c.differences {
		if d.kind == SlowerKernels {
			excess += d.excess
			usual += d.usual
		}
	}
	for _, d := range c.differences {
		if d.kind == SlowerKernels && d.excess*usual >= excess/2*d.usual {
			slowed += d.usual
		}
	}
	return 1 + excess/max(usual, 1), slowed >= usual*2/3
}
