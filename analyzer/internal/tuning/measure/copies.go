package measure

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
)

// leastToTell is how many values of one setting do not come again by chance.
const leastToTell = 4

// A reading is what a sample has in common with its copy, beside its shape and setting.
// The copy may have another name for its run, fewer columns or fewer digits.
type reading struct {
	bytes    uint64
	value    float64
	wrong    bool
	datatype string
}

// A pass is the first time that a run goes through its rows, or a later one, as when they were pasted twice.
type pass struct {
	source int
	run    string
	repeat int
}

// A series is the samples of one shape and setting in one pass.
type series struct {
	pass
	samples  []int // by their index
	readings []reading
}

// A suspect is a series of which every reading came before, first in the source original.
type suspect struct {
	pass
	samples  []int
	original int
}

// DropCopies keeps a copy from passing for a repeat, which would show no noise
// and so prove any difference. A setting's run is a copy if other runs have every
// one of its values. A few values prove that only if the rest of the run is copied too.
func (set *Set) DropCopies(metric Metric) {
	var suspects []suspect
	hasNews := map[pass]bool{}
	for _, alike := range set.bySetting(metric) {
		sources := make(map[reading]int, len(alike))
		for _, s := range set.seriesOf(alike, metric) {
			if s.addTo(sources) {
				hasNews[s.pass] = true
			} else {
				suspects = append(suspects, suspect{s.pass, s.samples, sources[s.readings[0]]})
			}
		}
	}
	copiedFrom := map[int]int{}
	for _, s := range suspects {
		if len(s.samples) < leastToTell && hasNews[s.pass] {
			continue
		}
		for _, i := range s.samples {
			copiedFrom[i] = s.original
		}
	}
	if len(copiedFrom) > 0 {
		set.drop(copiedFrom)
	}
}

// addTo notes the source of each new reading, and reports whether there was one.
func (s *series) addTo(sources map[reading]int) bool {
	known := len(sources)
	for _, r := range s.readings {
		if _, found := sources[r]; !found {
			sources[r] = s.source
		}
	}
	return len(sources) > known
}

// bySetting groups the samples that could be copies of each other. Small maps are much quicker than one for all.
func (set *Set) bySetting(metric Metric) [][]place {
	type key struct {
		Shape
		setting nccl.Setting
	}
	places := make([]place, 0, len(set.Samples))
	for at := range set.places() {
		if set.Samples[at.sample].Values[metric] != 0 {
			places = append(places, at)
		}
	}
	return lists.GroupBy(places, func(at place) key {
		s := &set.Samples[at.sample]
		return key{s.Shape, s.Setting}
	})
}

// seriesOf splits the samples of one shape and setting. The longest series is first.
func (set *Set) seriesOf(alike []place, metric Metric) (all []*series) {
	type row struct {
		reading
		source         int
		run, placement string
	}
	found := map[pass]*series{}
	repeats := make(map[row]int, len(alike))
	for _, at := range alike {
		s := &set.Samples[at.sample]
		r := row{reading{s.Bytes, roundTo(6, s.Values[metric]), s.Wrong > 0, s.Datatype}, at.source, s.Run, s.Placement}
		key := pass{at.source, s.Run, repeats[r]}
		repeats[r] = key.repeat + 1
		own := found[key]
		if own == nil {
			own = &series{pass: key}
			found[key] = own
			all = append(all, own)
		}
		own.samples = append(own.samples, at.sample)
		own.readings = append(own.readings, r.reading)
	}
	slices.SortStableFunc(all, func(a, b *series) int { return cmp.Compare(len(b.samples), len(a.samples)) })
	return all
}

// drop removes some samples, and says for each file which other it copies.
func (set *Set) drop(copiedFrom map[int]int) {
	copies := make([]int, len(set.sources))
	originals := make([]int, len(set.sources))
	for at := range set.places() {
		if from, isCopy := copiedFrom[at.sample]; isCopy {
			copies[at.source]++
			originals[at.source] = from
		}
	}
	for k, source := range set.sources {
		if copies[k] == 0 {
			continue
		}
		where := "those in " + set.sources[originals[k]].name
		if originals[k] == k {
			where = "others in this file"
		}
		cause := fmt.Sprintf("skipped %s: a copy of %s", diag.Count(copies[k], "measurement"), where)
		set.warn(source.name, 0, cause, "a copy is no repeat, so run the benchmark again for one")
	}
	set.remove(func(i int) bool {
		_, isCopy := copiedFrom[i]
		return isCopy
	})
}
