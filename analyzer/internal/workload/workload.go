// Package workload is the model of what a job sends: which sizes of which
// collectives, how often, and for how long. Package read takes every kind of
// input to package analysis, which makes a Workload of it.
//
// A call is counted once for its communicator, not once for each rank, and its
// size is the one a tuner sees. Its time is the least over the ranks, since the
// others were waiting.
package workload

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A Workload is all that the inputs say.
type Workload struct {
	Sources
	// Total is all the traffic, and Untunable the part that no tuner is asked about.
	Total, Untunable Traffic
	// Groups has the longest time first.
	Groups        []Group
	Rules         []RuleUse
	Disagreements []Disagreement
	Lateness
	Runs []Run
}

// Traffic adds up calls.
type Traffic struct {
	Calls      uint64
	TotalBytes float64
	Micros     float64
	// Basis is the weakest among its times.
	Basis Basis
}

// Add counts more traffic.
func (t *Traffic) Add(u Traffic) {
	t.Calls += u.Calls
	t.TotalBytes += u.TotalBytes
	t.Micros += u.Micros
	t.Basis = max(t.Basis, u.Basis)
}

// Basis is where a time comes from.
type Basis int

// Predicted is by NCCL's model of the job's machine, and Rough by a nominal
// latency and bandwidth, which rank sizes but say little of the time.
const (
	Measured Basis = iota
	Predicted
	Rough
)

func (b Basis) String() string { return [...]string{"measured", "predicted", "predicted roughly"}[b] }

// A Key is a collective on a shape of communicator.
type Key struct {
	Collective nccl.Collective
	nccl.Shape
	// Bypass names the kind of kernel, if it is one that NCCL picks without a tuner.
	Bypass string
}

// Tunable reports whether NCCL asks a tuner about these calls.
func (k Key) Tunable() bool { return k.Collective.Tunable() && k.Ranks != 1 && k.Bypass == "" }

// Where reads "2 nodes, 16 ranks".
func (k Key) Where() string {
	if k.Ranks == 0 {
		return "unknown shape"
	}
	return k.Describe()
}

// Name is the collective's, with the kind of kernel if that bypasses the tuner.
func (k Key) Name() string {
	if k.Bypass != "" {
		return fmt.Sprintf("%s (%s)", k.Collective, k.Bypass)
	}
	return k.Collective.String()
}

func (k Key) String() string { return k.Name() + ", " + k.Where() }

// A Group is the traffic of one Key.
type Group struct {
	Key
	Traffic
	// Hosts is how many machines one communicator spans, or 0 if that is not known.
	// It is above Nodes on multi-node NVLink, where NCCL's node is an NVLink domain.
	Hosts int
	// Sizes has the smallest first.
	Sizes []Size
	// Merged are sizes that the tuner was shown but that never ran, because NCCL
	// adds up the calls of a group before it asks. A rule must match these, but
	// their traffic is counted under Sizes.
	Merged []Size
	// Offered is every pair that NCCL offered for some call, if that is known.
	Offered []nccl.Pair
	// Datatype is the one that most of the bytes have, in the spelling of its input, if that is known.
	Datatype string
}

// A Size is the traffic of one size.
type Size struct {
	Bytes uint64
	Traffic
	// BusGBps is the bus bandwidth achieved, as nccl-tests defines it, if measured.
	BusGBps float64
	// Settings has the most used first. They are what ran if that is known, and
	// otherwise what the tuner left NCCL with.
	Settings []Use
}

// A Use is a setting's part of the calls of a size.
type Use struct {
	nccl.Setting
	Share float64
	// MeanMicros is the measured time of a call, or 0.
	MeanMicros float64
}

// DominantShare is the part of the time that is usually worth tuning.
const DominantShare = 0.95

// A Hotspot is a size that takes much of the time.
type Hotspot struct {
	Key
	Size
}

// Dominant is the fewest sizes that make up a share of the group's time, the longest first.
func (g Group) Dominant(share float64) []Hotspot { return dominant([]Group{g}, share) }

// Dominant is the same over all the traffic that a tuner can touch.
func (w *Workload) Dominant(share float64) []Hotspot { return w.DominantWhere(share, Key.Tunable) }

// DominantWhere is the same over the traffic of some keys.
func (w *Workload) DominantWhere(share float64, counts func(Key) bool) []Hotspot {
	return dominant(slices.DeleteFunc(slices.Clone(w.Groups), func(g Group) bool { return !counts(g.Key) }), share)
}

func dominant(groups []Group, share float64) []Hotspot {
	var all []Hotspot
	wanted := 0.0
	for _, g := range groups {
		wanted += share * g.Micros
		for _, s := range g.Sizes {
			all = append(all, Hotspot{g.Key, s})
		}
	}
	slices.SortStableFunc(all, func(a, b Hotspot) int { return cmp.Compare(b.Micros, a.Micros) })
	const roundoff = 1e-12
	sum := 0.0
	for i, h := range all {
		sum += h.Micros
		if sum >= wanted*(1-roundoff) {
			return all[:i+1]
		}
	}
	return all
}

// A Bin holds the sizes from a power of two up to the next.
type Bin struct {
	From uint64
	Traffic
}

// Histogram has every bin from the smallest size's to the largest's.
func (g Group) Histogram() (bins []Bin) {
	for _, s := range g.Sizes {
		from := uint64(1) << 63 >> bits.LeadingZeros64(s.Bytes)
		if bins == nil {
			bins = []Bin{{From: from}}
		}
		for last := bins[len(bins)-1].From; last < from; last = bins[len(bins)-1].From {
			bins = append(bins, Bin{From: max(2*last, 1)})
		}
		bins[len(bins)-1].Add(s.Traffic)
	}
	return bins
}
