package measure

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// checkPooled keeps runs of different settings from being averaged as the default. Names that differ
// in a word are enough to refuse a folder. Files that were named one by one, and names that differ only
// in a number, may well be repeats, so they are refused only if their times differ too.
func (set *Set) checkPooled(variants []variant, indexes runSamples) error {
	first := variants[0]
	if i := slices.IndexFunc(variants[1:], first.sharesSizes); i >= 0 {
		if d, found := set.findGap(variants, indexes); found {
			return set.raise(d, true)
		}
		return set.raise(doubt{one: first.runs[0], other: variants[1+i].runs[0]}, first.runs[0].isLoose)
	}
	for _, v := range variants {
		for _, series := range numberedSeries(v.runs) {
			if d, found := set.findGap(series, indexes); found {
				return set.raise(d, true)
			}
		}
		set.warnOfUnlikeRepeats(v.runs, indexes)
	}
	return nil
}

// A doubt is two runs that are about to be read as repeats, and may not be.
type doubt struct {
	one, other unlistedRun
	// ratio is that of their times, if they differ more than repeats do.
	ratio float64
}

func (d doubt) gap() string { return fmt.Sprintf("their times differ by %.0f%%", 100*(d.ratio-1)) }

// findGap compares the times of the first variant with those of each other one.
// Runs that are named for different hosts test those, and are expected to differ.
func (set *Set) findGap(variants []variant, indexes runSamples) (d doubt, found bool) {
	first := set.bandOf(variants[0].runs, indexes)
	hosts := variants[0].runs[0].namedHosts
	for _, v := range variants[1:] {
		if theirs := v.runs[0].namedHosts; hosts != "" && theirs != "" && theirs != hosts {
			continue
		}
		if ratio := set.bandOf(v.runs, indexes).gapTo(first); ratio > 0 {
			return doubt{one: variants[0].runs[0], other: v.runs[0], ratio: ratio}, true
		}
	}
	return d, false
}

// raise refuses a strong doubt about the default, against which every gain is measured. Of any other it warns.
func (set *Set) raise(d doubt, isStrong bool) error {
	cause := fmt.Sprintf("the names %s and %s suggest different settings", d.one.file, d.other.file)
	if d.ratio > 0 {
		cause += ", and " + d.gap()
	}
	cause += ", but neither they nor the logs tell which"
	setting := d.one.like.Setting
	if isStrong && !set.IsForComparison && setting == nccl.DefaultSetting {
		return diag.Problem{Cause: cause, Cure: manifestCure + "; name repeats alike, as run1.log and run2.log"}
	}
	set.warnOnce("", fmt.Sprintf("%s, so they are read as repeats of %s", cause, setting), manifestCure)
	return nil
}

// numberedSeries gives the ways in which a number in their names parts runs into several series of
// repeats, as the first does in exp1_1, exp1_2, exp2_1 and exp2_2.
func numberedSeries(runs []unlistedRun) (ways [][]variant) {
	for place := range runs[0].Numbers() {
		words := make([]string, len(runs))
		for i, run := range runs {
			if numbers := run.Numbers(); place < len(numbers) {
				words[i] = fmt.Sprint(numbers[place])
			}
		}
		series := slices.DeleteFunc(groupRuns(runs, words), variant.isOneFile)
		if len(series) > 1 {
			ways = append(ways, series)
		}
	}
	return ways
}

func (v variant) isOneFile() bool { return v.runs[0].file == v.runs[len(v.runs)-1].file }

// warnOfUnlikeRepeats is for runs such as slurm-4711.out, of whose setting nothing tells.
func (set *Set) warnOfUnlikeRepeats(runs []unlistedRun, indexes runSamples) {
	isNamed := func(r unlistedRun) bool { return r.evidence == fromName }
	if set.IsForComparison || slices.ContainsFunc(runs, isNamed) {
		return
	}
	singles := make([]variant, len(runs))
	for i := range runs {
		singles[i].runs = runs[i : i+1]
	}
	if d, found := set.findGap(singles, indexes); found {
		cause := fmt.Sprintf("%s and %s are read as repeats of the default, since nothing tells their settings, but %s",
			d.one.like.Run, d.other.like.Run, d.gap())
		set.warnOnce("", cause, "if they are of different settings, "+manifestCure)
	}
}
