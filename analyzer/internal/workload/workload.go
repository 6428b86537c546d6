// Package workload says what a job sends: which sizes of which collectives, how
// often, and for how long. Read brings every kind of input to that one model.
//
// A call is counted once for its communicator, not once for each rank, and its
// size is the one a tuner sees. Its time is the least over the ranks, since the
// others were waiting. Inputs of different kinds are taken for views of one job,
// so the fullest view of a size counts, and not their sum.
package workload

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Workload is all that the inputs say.
type Workload struct {
	// Total is all the traffic, and Untunable the part that no tuner is asked about.
	Total     Traffic `json:"total"`
	Untunable Traffic `json:"untunable"`
	// Groups has the longest time first.
	Groups        []Group        `json:"groups"`
	Rules         []RuleUse      `json:"rules"`
	Disagreements []Disagreement `json:"disagreements"`
	// Arrivals has the rank that delayed the others most first.
	Arrivals []Arrival `json:"arrivals"`
	Runs     []Run     `json:"runs"`
	// Simulated says that some input is a recording of nccl-sim, or a generated trace.
	Simulated bool `json:"simulated"`
	// Dropped counts the rows that recordings say they lost.
	Dropped uint64  `json:"dropped_rows"`
	Inputs  []Input `json:"inputs"`
	// Files are all that were opened, which no output may replace.
	Files []string `json:"-"`
	// Warnings account for what was skipped, guessed or approximated.
	Warnings []diag.Problem `json:"warnings"`
}

// Traffic adds up calls.
type Traffic struct {
	Calls      uint64  `json:"calls"`
	TotalBytes float64 `json:"total_bytes"`
	Micros     float64 `json:"time_us"`
	// Basis is the weakest among its times.
	Basis Basis `json:"time_basis"`
}

func (t *Traffic) add(u Traffic) {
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

// MarshalText gives the name.
func (b Basis) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// A Key is a collective on a shape of communicator. Nodes or Ranks is 0 where
// the input does not say.
type Key struct {
	Collective nccl.Collective `json:"collective"`
	Nodes      int             `json:"nodes"`
	Ranks      int             `json:"ranks"`
	// Bypass names the kind of kernel, if it is one that NCCL picks without a tuner.
	Bypass string `json:"bypass,omitempty"`
}

// Tunable reports whether NCCL asks a tuner about these calls.
func (k Key) Tunable() bool { return k.Collective.Tunable() && k.Ranks != 1 && k.Bypass == "" }

// Shape reads "2 nodes, 16 ranks".
func (k Key) Shape() string {
	switch {
	case k.Ranks == 0:
		return "unknown shape"
	case k.Nodes == 0:
		return diag.Count(k.Ranks, "rank")
	}
	return diag.Count(k.Nodes, "node") + ", " + diag.Count(k.Ranks, "rank")
}

func (k Key) String() string {
	if k.Bypass != "" {
		return fmt.Sprintf("%s (%s), %s", k.Collective, k.Bypass, k.Shape())
	}
	return fmt.Sprintf("%s, %s", k.Collective, k.Shape())
}

func (k Key) compare(l Key) int {
	return cmp.Or(cmp.Compare(k.Ranks, l.Ranks), cmp.Compare(k.Nodes, l.Nodes), cmp.Compare(k.Collective, l.Collective), cmp.Compare(k.Bypass, l.Bypass))
}

// A Group is the traffic of one Key.
type Group struct {
	Key
	Traffic
	// Hosts is how many machines one communicator spans, or 0 if that is not known.
	// It is above Nodes on multi-node NVLink, where NCCL's node is an NVLink domain.
	Hosts int `json:"-"`
	// Sizes has the smallest first.
	Sizes []Size `json:"sizes"`
	// Merged are sizes that the tuner was shown but that never ran, because NCCL
	// adds up the calls of a group before it asks. A rule must match these, but
	// their traffic is counted under Sizes.
	Merged []Size `json:"merged,omitempty"`
	// Offered is every pair that NCCL offered for some call, if that is known.
	Offered []nccl.Pair `json:"offered,omitempty"`
}

// A Size is the traffic of one size.
type Size struct {
	Bytes uint64 `json:"bytes"`
	Traffic
	// BusGBps is the bus bandwidth achieved, as nccl-tests defines it, if measured.
	BusGBps float64 `json:"bus_gbps,omitempty"`
	// Settings has the most used first. They are what ran if that is known, and
	// otherwise what the tuner left NCCL with.
	Settings []Use `json:"settings,omitempty"`
}

// A Use is a setting's part of the calls of a size.
type Use struct {
	nccl.Setting
	Share float64 `json:"share"`
	// MeanMicros is the measured time of a call, or 0.
	MeanMicros float64 `json:"mean_time_us,omitempty"`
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
func (w *Workload) Dominant(share float64) []Hotspot {
	return dominant(slices.DeleteFunc(slices.Clone(w.Groups), func(g Group) bool { return !g.Tunable() }), share)
}

func dominant(groups []Group, share float64) []Hotspot {
	all, wanted := []Hotspot{}, 0.0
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
		if sum += h.Micros; sum >= wanted*(1-roundoff) {
			return all[:i+1]
		}
	}
	return all
}

// A Bin holds the sizes from a power of two up to the next.
type Bin struct {
	From uint64 `json:"from_bytes"`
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
		bins[len(bins)-1].add(s.Traffic)
	}
	return bins
}
