package measure

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// leastToTell is how many values of one setting do not come again by chance.
const leastToTell = 4

// A reading is what a sample has in common with its copy, which may have
// another name for its run, fewer columns or fewer digits.
type reading struct {
	Shape
	setting  nccl.Setting
	bytes    uint64
	datatype string
	value    float64
	wrong    bool
}

// A pass is the first time that a run goes through its rows, or a later one, as when they were pasted twice.
type pass struct {
	source int
	run    string
	repeat int
}

// A series is the samples of one setting in one pass, by their index.
type series struct {
	pass
	samples []int
}

// DropCopies keeps a copy from passing for a repeat, which would show no noise
// and so prove any difference. A setting's run is a copy if other runs have every
// one of its values. A few values prove that only if the rest of the run is copied too.
func (set *Set) DropCopies(metric Metric) {
	all := set.allSeries(metric)
	slices.SortStableFunc(all, func(a, b *series) int { return cmp.Compare(len(b.samples), len(a.samples)) })
	sources := map[reading]int{}
	originals := map[*series]int{}
	hasNews := map[pass]bool{}
	for _, s := range all {
		isNew := func(i int) bool {
			_, known := sources[set.Samples[i].reading(metric)]
			return !known
		}
		if !slices.ContainsFunc(s.samples, isNew) {
			originals[s] = sources[set.Samples[s.samples[0]].reading(metric)]
			continue
		}
		hasNews[s.pass] = true
		for _, i := range s.samples {
			if isNew(i) {
				sources[set.Samples[i].reading(metric)] = s.source
			}
		}
	}
	copiedFrom := map[int]int{}
	for s, original := range originals {
		if len(s.samples) < leastToTell && hasNews[s.pass] {
			continue
		}
		for _, i := range s.samples {
			copiedFrom[i] = original
		}
	}
	set.drop(copiedFrom)
}

func (s *Sample) reading(metric Metric) reading {
	return reading{s.Shape, s.Setting, s.Bytes, s.Datatype, roundTo(6, s.Values[metric]), s.Wrong > 0}
}

func (set *Set) allSeries(metric Metric) (all []*series) {
	type seriesKey struct {
		pass
		Shape
		setting nccl.Setting
	}
	type rowKey struct {
		reading
		run, placement string
	}
	found := map[seriesKey]*series{}
	first := 0
	for k, source := range set.sources {
		repeats := map[rowKey]int{}
		for i := first; i < first+source.samples; i++ {
			s := &set.Samples[i]
			if s.Values[metric] == 0 {
				continue
			}
			row := rowKey{s.reading(metric), s.Run, s.Placement}
			key := seriesKey{pass{k, s.Run, repeats[row]}, s.Shape, s.Setting}
			repeats[row]++
			if found[key] == nil {
				found[key] = &series{pass: key.pass}
				all = append(all, found[key])
			}
			found[key].samples = append(found[key].samples, i)
		}
		first += source.samples
	}
	return all
}

// drop removes some samples, and says for each file which other it copies.
func (set *Set) drop(copiedFrom map[int]int) {
	kept := set.Samples[:0]
	first := 0
	for k := range set.sources {
		source := &set.sources[k]
		copies := 0
		original := 0
		for i := first; i < first+source.samples; i++ {
			if from, isCopy := copiedFrom[i]; isCopy {
				copies++
				original = from
			} else {
				kept = append(kept, set.Samples[i])
			}
		}
		first += source.samples
		source.samples -= copies
		if copies == 0 {
			continue
		}
		where := "those in " + set.sources[original].name
		if original == k {
			where = "others in this file"
		}
		cause := fmt.Sprintf("skipped %s: a copy of %s", diag.Count(copies, "measurement"), where)
		set.warn(source.name, 0, cause, "a copy is no repeat, so run the benchmark again for one")
	}
	set.Samples = kept
}
