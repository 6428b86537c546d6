package measure

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/logname"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
)

const manifestCure = "say what each measures in a " + ManifestName +
	" with the columns file,algorithm,protocol,channels, and leave out those that changed something else"

// A variant is the runs of one shape and setting whose names are those of repeats.
type variant struct {
	// words set its names apart from the other variants'.
	words string
	runs  []unlistedRun
}

// separateVariants keeps runs such as baseline.log and p2p_off.log from passing for repeats of each other.
func (set *Set) separateVariants() error {
	pools := set.sweep.pools()
	if len(pools) == 0 {
		return nil
	}
	skipped := map[string]bool{}
	indexes := set.samplesByRun()
	for _, runs := range pools {
		variants := variantsOf(runs)
		if runs[0].like.Setting == nccl.DefaultSetting {
			variants = set.keepBaseline(variants, skipped)
		}
		if err := set.checkPooled(variants, indexes); err != nil {
			return err
		}
	}
	if len(skipped) > 0 {
		set.sweep.runs = slices.DeleteFunc(set.sweep.runs, func(r unlistedRun) bool { return skipped[r.like.Run] })
		set.remove(func(i int) bool { return skipped[set.Samples[i].Run] })
	}
	return nil
}

// pools groups the runs that would be repeats of each other on the word of their names alone.
func (s *sweep) pools() [][]unlistedRun {
	isTold := func(r unlistedRun) bool { return r.evidence != fromName && r.evidence != fromNoSource }
	return lists.GroupBy(slices.DeleteFunc(slices.Clone(s.runs), isTold), func(r unlistedRun) Sample {
		r.like.Run = ""
		return r.like
	})
}

func variantsOf(runs []unlistedRun) []variant {
	names := make([]logname.Name, len(runs))
	for i, run := range runs {
		names[i] = run.Name
	}
	return groupRuns(runs, logname.Variants(names))
}

// groupRuns makes a variant of the runs that have the same words.
func groupRuns(runs []unlistedRun, wordsOfRun []string) (variants []variant) {
	index := map[string]int{}
	for i, words := range wordsOfRun {
		if _, found := index[words]; !found {
			index[words] = len(variants)
			variants = append(variants, variant{words: words})
		}
		v := &variants[index[words]]
		v.runs = append(v.runs, runs[i])
	}
	return variants
}

func (v variant) saysDefault() bool {
	return slices.ContainsFunc(v.runs, func(r unlistedRun) bool { return r.SaysDefault })
}

func (v variant) sharesSizes(w variant) bool {
	return v.runs[0].smallest < w.runs[0].largest && w.runs[0].smallest < v.runs[0].largest ||
		v.runs[0].largest == w.runs[0].largest
}

// keepBaseline skips the variants that would be mixed into one that is plainly named the default.
func (set *Set) keepBaseline(variants []variant, skipped map[string]bool) []variant {
	baselines := slices.DeleteFunc(slices.Clone(variants), func(v variant) bool { return !v.saysDefault() })
	if len(baselines) == 0 {
		return variants
	}
	length := func(v variant) int { return len(strings.Fields(v.words)) }
	plainest := slices.MinFunc(baselines, func(a, b variant) int { return length(a) - length(b) })
	var others []unlistedRun
	variants = slices.DeleteFunc(variants, func(v variant) bool {
		isOther := v.sharesSizes(plainest) && (!v.saysDefault() || length(v) > length(plainest))
		if isOther {
			others = append(others, v.runs...)
		}
		return isOther
	})
	for _, run := range others {
		skipped[run.like.Run] = true
	}
	if len(others) > 0 {
		set.warn("", 0, fmt.Sprintf("skipped %s named for no setting, and unlike the default (%s): %s",
			diag.Count(len(others), "run"), plainest.runs[0].file, listFiles(others)), manifestCure)
	}
	return variants
}
