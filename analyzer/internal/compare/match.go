package compare

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A matching is the sizes of two sides, paired where they can be.
type matching struct {
	series           [][]*pair // each in order of size
	onlyOld, onlyNew []Unpaired
	// differences are the traits in which paired sizes differ.
	differences []Difference
}

// A group is one side's timings of one collective on one shape.
type group []Timing

func match(before, after *Side) (m matching) {
	old := groupTimings(before.Timings)
	now := groupTimings(after.Timings)
	completeShapes(old, now)
	completeShapes(now, old)
	keys := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(now))
	slices.SortFunc(keys, Series.compare)
	for _, key := range slices.Compact(keys) {
		m.addGroup(key, old[key], now[key], before.Kind != Benchmarks)
	}
	return m
}

func groupTimings(timings []Timing) map[Series]group {
	groups := map[Series]group{}
	for _, t := range timings {
		key := Series{Collective: t.Collective, Shape: t.Shape}
		groups[key] = append(groups[key], t)
	}
	return groups
}

// completeShapes gives a group that does not know its shape the one of the other side that fits,
// as for a table that was pasted without its rank lines.
func completeShapes(groups, others map[Series]group) {
	for _, key := range slices.SortedFunc(maps.Keys(groups), Series.compare) {
		if key.Known() || others[key] != nil {
			continue
		}
		fitting := slices.DeleteFunc(slices.Collect(maps.Keys(others)), func(other Series) bool {
			return other.Collective != key.Collective || key.Or(other.Shape) != other.Shape || groups[other] != nil
		})
		if len(fitting) == 1 {
			groups[fitting[0]] = groups[key]
			delete(groups, key)
		}
	}
}

func (m *matching) addGroup(key Series, old, now group, ofJob bool) {
	separates := m.separatingTraits(old, now)
	var exact map[uint64]bool
	if ofJob {
		exact = mostCalledSizes(slices.Concat(old, now))
	}
	sizeOf := func(t Timing) Size {
		size := Size{Series: key, Bytes: t.Bytes}
		for _, trait := range separates {
			size.Variant[trait] = t.Variant[trait]
		}
		if exact != nil && !exact[t.Bytes] && t.Bytes > 0 {
			size.Bytes = sizeClass(t.Bytes)
			size.Class = true
		}
		return size
	}
	bySize := map[Size][2][]Timing{}
	for side, timings := range []group{old, now} {
		for _, t := range timings {
			size := sizeOf(t)
			both := bySize[size]
			both[side] = append(both[side], t)
			bySize[size] = both
		}
	}
	for _, size := range slices.SortedFunc(maps.Keys(bySize), Size.compare) {
		m.addSize(size, bySize[size][0], bySize[size][1])
	}
}

func (s Size) compare(t Size) int {
	if order := cmp.Or(s.Series.compare(t.Series), cmp.Compare(s.Bytes, t.Bytes)); order != 0 || s.Class == t.Class {
		return order
	}
	if s.Class {
		return 1
	}
	return -1
}

func (m *matching) addSize(size Size, old, now []Timing) {
	switch {
	case len(now) == 0:
		m.onlyOld = append(m.onlyOld, Unpaired{size, observe(old).Measurement})
	case len(old) == 0:
		m.onlyNew = append(m.onlyNew, Unpaired{size, observe(now).Measurement})
	default:
		last := len(m.series) - 1
		if last < 0 || m.series[last][0].Series != size.Series {
			m.series = append(m.series, nil)
			last++
		}
		p := &pair{Size: size, old: observe(inPlacementsOf(old, now)), new: observe(inPlacementsOf(now, old))}
		m.series[last] = append(m.series[last], p)
	}
}

// inPlacementsOf keeps the timings whose placement the other side has too, if there are any.
func inPlacementsOf(timings, others []Timing) []Timing {
	placements := map[string]bool{}
	for _, t := range others {
		placements[t.Placement] = true
	}
	common := slices.DeleteFunc(slices.Clone(timings), func(t Timing) bool { return !placements[t.Placement] })
	if len(common) == 0 {
		return timings
	}
	return common
}

// separatingTraits lists those of which a side has several values, so that rows must be kept
// apart by them. A trait with one value on each side may be the very change that is in question.
func (m *matching) separatingTraits(old, now group) (traits []Trait) {
	for trait := range numTraits {
		before := old.values(trait)
		after := now.values(trait)
		if len(before) > 1 || len(after) > 1 {
			traits = append(traits, trait)
			continue
		}
		d := Difference{What: trait.String(), Old: strings.Join(before, ""), New: strings.Join(after, "")}
		if d.Old != "" && d.New != "" && d.Old != d.New && !slices.Contains(m.differences, d) {
			m.differences = append(m.differences, d)
		}
	}
	return traits
}

func (g group) values(trait Trait) []string {
	seen := map[string]bool{}
	for _, t := range g {
		seen[t.Variant[trait]] = true
	}
	return slices.Collect(maps.Keys(seen))
}

// mostExactSizes is how many sizes of a job's collective are told apart. A job with more has dynamic
// shapes, and two runs of it would have few sizes in common.
const mostExactSizes = 64

// mostCalledSizes is nil if every size can stay exact.
func mostCalledSizes(timings []Timing) map[uint64]bool {
	calls := map[uint64]int{}
	for _, t := range timings {
		calls[t.Bytes] += len(t.Micros)
	}
	if len(calls) <= mostExactSizes {
		return nil
	}
	counts := slices.Sorted(maps.Values(calls))
	usual := counts[len(counts)-1-mostExactSizes]
	exact := map[uint64]bool{}
	for bytes, n := range calls {
		exact[bytes] = n > 2*usual // not those that merely came up a few times more by chance
	}
	return exact
}

// sizeClass rounds to an eighth of an octave, which moves a size by 4.4% at most.
func sizeClass(bytes uint64) uint64 {
	const perOctave = 8
	class := math.Exp2(math.Round(perOctave*math.Log2(float64(bytes))) / perOctave)
	return uint64(math.Round(min(class, math.MaxInt64)))
}

func isKnown(ran nccl.Setting) bool { return ran != nccl.DefaultSetting }
