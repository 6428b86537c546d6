package tuning

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

var defaultSizes = rules.Range{Min: 1 << 10, Max: 1 << 30}

// A target is what one launch runs: a benchmark over some sizes, or the job.
type target struct {
	job bool
	Placement
	collective nccl.Collective
	// The sizes are first, first times factor, and so on up to last.
	first, last, factor uint64
}

func (t target) String() string {
	if t.job {
		return "the job"
	}
	return fmt.Sprintf("%s on %s", t.collective, t.Placement)
}

func (t target) sizes() (all []uint64) {
	for size := t.first; size <= t.last && !t.job; size *= t.factor {
		all = append(all, size)
	}
	return all
}

// over narrows a benchmark to the rows that give some sizes. nccl-tests may
// round a size down, so a row is the first at or above it.
func (t target) over(low, high uint64) target {
	sizes := t.sizes()
	from, _ := slices.BinarySearch(sizes, low)
	to, _ := slices.BinarySearch(sizes, high)
	if from < len(sizes) {
		t.first, t.last = sizes[from], sizes[min(to, len(sizes)-1)]
	}
	return t
}

// grain keeps every rank's share of a size aligned, as a job's usually is.
func (t target) grain() uint64 { return 16 * uint64(t.Nodes*t.PerNode) }

// leastSize is the least that nccl-tests does not round down to no call at all.
func (p *Plan) leastSize(t target) uint64 {
	ranks := t.Nodes * t.PerNode
	if p.Split != "" { // into groups of who knows how many
		ranks = 2
	}
	if shares := t.collective.TunerBytes(1, ranks); shares > 1 {
		return 16 * shares
	}
	return nccltests.TypeSize(p.Datatype)
}

// between is the benchmark over the sizes halfway between this one's.
func (t target) between() (_ target, ok bool) {
	for _, size := range t.sizes() {
		if t.first = uint64(float64(size)*math.Sqrt(float64(t.factor))) / t.grain() * t.grain(); t.first > size+size/4 {
			return t, t.first < t.last
		}
	}
	return t, false
}

// within is the benchmark at one size in the middle of a range.
func (t target) within(r rules.Range) target {
	size := max(r.Min, 8)
	if r.Max <= 16*size || r.Max < t.first {
		size = max(size, uint64(math.Sqrt(float64(size)*float64(r.Max))))
	}
	if aligned := (size + t.grain() - 1) / t.grain() * t.grain(); r.Contains(aligned) {
		size = aligned
	}
	t.first, t.last = size, size
	return t
}

// targets lists the benchmarks of a plan that would make some call.
func (p *Plan) targets(w *workload.Workload) (all []target, warnings []diag.Problem) {
	wanted, warnings := p.wanted(w)
	for _, t := range wanted {
		if least := p.leastSize(t); slices.Max(t.sizes()) >= least {
			all = append(all, t)
		} else {
			warnings = append(warnings, diag.Problem{Cause: fmt.Sprintf("%s is not tuned: nccl-tests sends nothing below %s", t, nccl.FormatSize(least)), Cure: "give larger --sizes, or use --job-sweep"})
		}
	}
	return all, warnings
}

// wanted lists the benchmarks that a plan asks for. A workload says what the plan leaves open.
func (p *Plan) wanted(w *workload.Workload) (all []target, warnings []diag.Problem) {
	sizes := cmp.Or(p.Sizes, defaultSizes)
	if w == nil {
		for _, shape := range p.Shapes {
			for _, c := range orAllReduce(p.Collectives) {
				all = append(all, target{Placement: shape, collective: c, first: sizes.Min, last: sizes.Max, factor: uint64(p.Factor)})
			}
		}
		return all, nil
	}
	// The longest comes first, so each target's sizes run through its most important one
	// where the smallest lets them.
	for _, hot := range w.Dominant(workload.DominantShare) {
		if len(p.Collectives) > 0 && !slices.Contains(p.Collectives, hot.Collective) || hot.Bytes == 0 {
			continue
		}
		shapes := p.placements(hot.Key)
		if warning := (diag.Problem{Cause: "the workload's " + hot.Key.String() + " is not tuned", Cure: "add its shape to the plan"}); len(shapes) == 0 && !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
		for _, shape := range shapes {
			i := slices.IndexFunc(all, func(t target) bool { return t.Placement == shape && t.collective == hot.Collective })
			if i < 0 {
				i, all = len(all), append(all, target{Placement: shape, collective: hot.Collective, first: hot.Bytes, last: hot.Bytes, factor: uint64(p.Factor)})
			}
			if all[i].include(hot.Bytes); p.Sizes != (rules.Range{}) {
				all[i].first, all[i].last = sizes.Min, sizes.Max
			}
		}
	}
	return all, warnings
}

func orAllReduce(collectives []nccl.Collective) []nccl.Collective {
	if len(collectives) == 0 {
		return []nccl.Collective{nccl.AllReduce}
	}
	return collectives
}

// placements are the launches that stand for a workload's communicator. With
// a split, their shapes are not the communicator's, and the user's word counts.
func (p *Plan) placements(k workload.Key) []Placement {
	if len(p.Shapes) == 0 && k.Nodes > 0 && k.Ranks > 1 && k.Ranks%k.Nodes == 0 {
		return []Placement{{k.Nodes, k.Ranks / k.Nodes}}
	}
	return slices.DeleteFunc(slices.Clone(p.Shapes), func(s Placement) bool {
		return p.Split == "" && (k.Nodes > 0 && k.Nodes != s.Nodes || k.Ranks > 0 && k.Ranks != s.Nodes*s.PerNode)
	})
}

// include widens the sizes until there is one at or on each side of size.
func (t *target) include(size uint64) {
	top := max(t.last, size)
	for t.first > size && t.first >= t.factor {
		if t.first /= t.factor; t.first > 8 {
			t.first &^= 7 // whole elements of any type, which may move all the sizes
		}
	}
	for t.last = t.first; t.last < top; {
		t.last *= t.factor
	}
}
