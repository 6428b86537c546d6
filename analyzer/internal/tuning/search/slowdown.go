package search

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Slowdown is a size that takes clearly longer without the rules than it did when they were made.
type Slowdown struct {
	Shape measure.Shape
	Bytes uint64
	// Then is the time in a rule's evidence, and Now that of the fresh runs, in microseconds.
	Then, Now float64
}

// Ratio is how many times as long it takes.
func (s Slowdown) Ratio() float64 { return s.Now / s.Then }

var (
	// leastSlowdown allows for the noise in the evidence, which has no interval.
	leastSlowdown = math.Log(1.15)
	// widestMargin stands in for Student's t where there are too few fresh runs for that.
	widestMargin = math.Log(1.3)
	// otherSizeMargin allows for a step in NCCL's curve between two sizes.
	otherSizeMargin = math.Log(1.25)
)

// FindSlowdowns compares the fresh times of the baseline with the rules' evidence, and puts the worst
// first. The rules are those of a file with these variables.
func FindSlowdowns(all []rules.Rule, variables nccl.Variables, fresh []measure.Sample) (found []Slowdown) {
	alpha := stats.Bonferroni(stats.Tail95, len(all))
	for _, rule := range all {
		then := rule.Evidence.BaselineTime
		shape := measure.ShapeOf(rule.Conditions)
		if !then.HasBaselineTime() {
			continue
		}
		logs, isExact := baselineLogs(fresh, shape, then, variables.String())
		if len(logs) == 0 {
			logs, isExact = baselineLogs(fresh, shape, then, "") // not every verification labels its samples
		}
		if len(logs) == 0 {
			continue
		}
		margin := widestMargin
		if len(logs) > 1 {
			margin = min(logs.Margin(alpha), margin)
		}
		if !isExact {
			margin += otherSizeMargin
		}
		s := Slowdown{shape, then.BaselineBytes, then.BaselineMicros, math.Exp(logs.Mean())}
		if math.Log(s.Ratio())-margin > leastSlowdown && !slices.Contains(found, s) {
			found = append(found, s)
		}
	}
	slices.SortStableFunc(found, func(a, b Slowdown) int { return cmp.Compare(b.Ratio(), a.Ratio()) })
	return found
}

// baselineLogs has the logarithm of each fresh run's time at the evidence's size. If that size did
// not run, it has the least that it could take, going by the nearest one that did.
func baselineLogs(
	fresh []measure.Sample, shape measure.Shape, then rules.BaselineTime, variables string,
) (logs stats.Paired, isExact bool) {
	fresh = slices.DeleteFunc(slices.Clone(fresh), func(s measure.Sample) bool {
		sameShape := s.Collective == shape.Collective && s.Ranks == shape.Ranks &&
			(s.Nodes == shape.Nodes || shape.Nodes == rules.Any)
		// A job's time is never held against a benchmark's, which has no compute beside it.
		sameWay := s.Variables == variables && (s.Placement == measure.InJob) == then.BaselineInJob
		return !sameShape || !sameWay || s.Setting != nccl.DefaultSetting || s.Cost(measure.Latency) <= 0
	})
	if len(fresh) == 0 {
		return nil, false
	}
	beyond := func(s measure.Sample) float64 { return math.Log(float64(s.Bytes) / float64(then.BaselineBytes)) }
	nearest := slices.MinFunc(fresh, func(a, b measure.Sample) int {
		return cmp.Compare(math.Abs(beyond(a)), math.Abs(beyond(b)))
	})
	byRun := map[string][]float64{}
	for _, s := range fresh {
		if s.Bytes == nearest.Bytes {
			// A smaller call takes no longer, and a larger one at most in proportion.
			byRun[s.Run] = append(byRun[s.Run], math.Log(s.Cost(measure.Latency))-max(beyond(s), 0))
		}
	}
	for _, run := range slices.Sorted(maps.Keys(byRun)) {
		logs = append(logs, stats.Mean(byRun[run]))
	}
	return logs, nearest.Bytes == then.BaselineBytes
}
