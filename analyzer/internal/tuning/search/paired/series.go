package paired

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/format/benchfile"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// How much a size counts in the choice of a setting.
const (
	betweenWeight  = 0.25
	ladderWeight   = 1
	workloadWeight = 4
)

// A series is the sizes of one collective.
type series struct {
	collective nccl.Collective
	datatype   string
	// Every size is a multiple of element, and those of the search's own choice
	// of grain, which keeps each rank's share aligned as a job's usually is.
	element, grain uint64
	places         []*place // ascending
	// picks has what the baseline runs at each size where that was seen.
	picks map[uint64]nccl.Setting
	// wholeSamples are from the launches that switch nothing.
	wholeSamples []measure.Sample
}

func newSeries(t runner.Target, p *plan.Plan, workload []optimize.Use) *series {
	shares := t.Collective.TunerBytes(1, t.Hosts.Ranks())
	s := &series{collective: t.Collective, datatype: t.Datatype, picks: map[uint64]nccl.Setting{}}
	datatype, _ := benchfile.ParseDatatype(s.datatypeIn(p)) // the runner refuses one that it does not know
	s.element = shares * nccltests.TypeSize(datatype.String())
	s.grain = shares * 16
	for _, bytes := range t.Sizes() {
		if shares > 1 && bytes%s.element != 0 && bytes >= s.grain {
			bytes -= bytes % s.grain
		}
		s.add(bytes, ladderWeight)
	}
	for _, bytes := range costliestSizes(t, p, workload) {
		s.add(bytes, workloadWeight)
	}
	return s
}

func (s *series) datatypeIn(p *plan.Plan) string { return cmp.Or(s.datatype, p.Datatype) }

// costliestSizes are those of a workload that lie within a target's.
func costliestSizes(t runner.Target, p *plan.Plan, workload []optimize.Use) (sizes []uint64) {
	const most = 12
	workload = slices.Clone(workload)
	slices.SortStableFunc(workload, func(a, b optimize.Use) int { return cmp.Compare(b.Micros, a.Micros) })
	for _, u := range workload {
		fits := u.Ranks == t.Hosts.Ranks() || u.Ranks == rules.Any || p.Split != ""
		if fits && u.Collective == t.Collective && t.First <= u.Bytes && u.Bytes <= t.Last && len(sizes) < most {
			sizes = append(sizes, u.Bytes)
		}
	}
	return sizes
}

// add makes a place for a size, rounded down to whole elements, unless there is one.
func (s *series) add(bytes uint64, weight float64) {
	bytes -= bytes % s.element
	if bytes == 0 {
		return
	}
	i, found := slices.BinarySearchFunc(s.places, bytes, func(p *place, bytes uint64) int {
		return cmp.Compare(p.bytes, bytes)
	})
	if !found {
		s.places = slices.Insert(s.places, i, newPlace(s, bytes))
	}
	s.places[i].weight = max(s.places[i].weight, weight)
}

// where lists the places that fit the GPU's memory and pass a test.
func (s *series) where(test func(*place) bool) []*place {
	return slices.DeleteFunc(slices.Clone(s.places), func(p *place) bool { return p.tooLarge || !test(p) })
}

func (s *series) within(r rules.Range) []*place {
	return s.where(func(p *place) bool { return r.Contains(p.bytes) })
}

// span runs from the least size to the greatest that fits. It is empty if none does.
func (s *series) span() rules.Range {
	all := s.within(rules.All)
	if len(all) == 0 {
		return rules.Range{Min: 1}
	}
	return rules.Range{Min: all[0].bytes, Max: all[len(all)-1].bytes}
}

// lattice has five sizes for each doubling within a range. NCCL's thresholds are
// powers of two, and it takes a third channel halfway between two. Times may jump
// there, so one size lies just below each.
func (s *series) lattice(r rules.Range) (sizes []uint64) {
	for power := uint64(16); power <= r.Max; power *= 2 {
		halfway := power + power/2
		for _, bytes := range []uint64{power, power + power/4, halfway - 1, halfway, 2*power - 1} {
			bytes -= bytes % s.grain
			if r.Contains(bytes) && bytes > 0 {
				sizes = append(sizes, bytes)
			}
		}
	}
	return slices.Compact(sizes)
}

// switches lists the narrowest ranges that are known to have another choice of
// the baseline at each end. Its time jumps somewhere inside.
func (s *series) switches() (all []rules.Range) {
	sizes := slices.Sorted(maps.Keys(s.picks))
	for i := 1; i < len(sizes); i++ {
		if differMuch(s.picks[sizes[i-1]], s.picks[sizes[i]]) {
			all = append(all, rules.Range{Min: sizes[i-1], Max: sizes[i]})
		}
	}
	return all
}

// differMuch holds for another pair, or for a sixth more channels.
func differMuch(a, b nccl.Setting) bool {
	fewer := min(a.Channels, b.Channels)
	more := max(a.Channels, b.Channels)
	return a.Pair != b.Pair || more > fewer && 6*more >= 7*fewer
}

// sizesToProbe narrows each switch down, with calls that are not timed.
func (s *series) sizesToProbe() (sizes []uint64) {
	const parts = 8
	const narrowEnough = 128
	for _, r := range s.switches() {
		width := r.Max - r.Min
		for part := uint64(1); part < parts && width > r.Min/narrowEnough; part++ {
			bytes := r.Min + width*part/parts
			bytes -= bytes % s.grain
			if bytes > r.Min {
				sizes = append(sizes, bytes)
			}
		}
	}
	return slices.Compact(sizes)
}

// fill adds the sizes at which a rule for a range is most likely to lose.
func (s *series) fill(r rules.Range) {
	sizes := s.lattice(r)
	for _, jump := range s.switches() {
		sizes = append(sizes, jump.Min, jump.Max)
	}
	for _, bytes := range sizes {
		if r.Contains(bytes) {
			s.add(bytes, betweenWeight)
		}
	}
}
