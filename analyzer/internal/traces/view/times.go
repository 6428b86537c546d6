package view

import (
	"cmp"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
)

type (
	collectiveTime = collectives.CollectiveTime
	bypassTime     = collectives.BypassTime
	rankTime       = collectives.RankTime
	sizeTime       = collectives.SizeTime
)

const (
	transferMS = "transfer (ms)"
	waitingMS  = "waiting (ms)"
	unsplitMS  = "not split (ms)"
)

func millis[T any](name string, nanoseconds func(T) float64) column[T] {
	return number(name, 3, func(row T) float64 { return nanoseconds(row) / 1e6 })
}

var (
	kernelCount  = whole("kernels", func(t collectives.Time) int { return t.Kernels })
	splitColumns = list(
		kernelCount,
		millis("total (ms)", collectives.Time.Total),
		millis(transferMS, func(t collectives.Time) float64 { return t.Transfer }),
		millis(waitingMS, func(t collectives.Time) float64 { return t.Waiting }),
		millis(unsplitMS, func(t collectives.Time) float64 { return t.Unsplit }),
	)
	overlapColumns = list(
		kernelCount,
		number("communication (us)", 3, func(t collectives.Time) float64 { return t.Busy / 1e3 }),
		number("overlapped (us)", 3, func(t collectives.Time) float64 { return t.Hidden / 1e3 }),
		number("exposed (us)", 3, func(t collectives.Time) float64 { return t.Exposed() / 1e3 }),
		number("overlap (%)", 2, func(t collectives.Time) float64 { return 100 * t.Hidden / t.Busy }),
	)
	classColumns = list(
		whole("bytes", func(s collectives.Class) int64 { return s.Bytes }),
		whole("ranks", func(s collectives.Class) int { return cmp.Or(s.Ranks, collectives.Unknown) }),
		whole("nodes", func(s collectives.Class) int { return cmp.Or(s.Nodes, collectives.Unknown) }),
	)
	rankNumber = whole("rank", func(t *rankTime) int { return t.Trace.Rank })
)

func timeOfRank(t *rankTime) collectives.Time { return t.Time }

func (r *Report) timeByCollective() table.Table {
	return tableOf(slices.Values(r.summary.Collectives),
		list(text("collective", func(t collectiveTime) string { return t.Name }),
			whole("operations", func(t collectiveTime) int { return t.Operations })),
		via(func(t collectiveTime) collectives.Time { return t.Time }, splitColumns...),
		list(millis("exposed (ms)", collectiveTime.Exposed),
			number("share (%)", 1, func(t collectiveTime) float64 { return 100 * t.Total() / r.summary.Total() })))
}

func (r *Report) timeBySize() table.Table {
	return tableOf(pointers(r.summary.Sizes),
		list(text("collective", func(t *sizeTime) string { return t.Kind.String() })),
		via(func(t *sizeTime) collectives.Class { return t.Class }, classColumns...),
		list(whole("operations", func(t *sizeTime) int { return t.Operations }),
			number("median latency (us)", 1, func(t *sizeTime) float64 { return t.Latency / 1e3 }),
			number(busBandwidth, 2, func(t *sizeTime) float64 { return r.gigabytes(t.BusBandwidth) }),
			text("lower bound", func(t *sizeTime) string { return table.YesNo(t.LowerBound) }),
			millis(transferMS, func(t *sizeTime) float64 { return t.Moving }),
			number("share (%)", 1, func(t *sizeTime) float64 { return 100 * t.Moving / r.summary.Total() }),
			number("exposed (%)", 1, func(t *sizeTime) float64 { return 100 * t.Exposed() / t.Busy }),
			text("tunable", func(t *sizeTime) string { return table.YesNo(t.Tunable()) }),
			text("call", func(t *sizeTime) string { return t.Kind.String() + " " + showSize(float64(t.Bytes)) })))
}

func (r *Report) timeByRank() table.Table {
	return tableOf(pointers(r.summary.Ranks), list(rankNumber), via(timeOfRank, splitColumns...), list(
		whole("shared collectives", func(t *rankTime) int { return t.Shared }),
		whole("arrived last", func(t *rankTime) int { return t.Last }),
		millis("waiting caused (ms)", func(t *rankTime) float64 { return t.Caused })))
}

func (r *Report) overlapByRank() table.Table {
	return tableOf(pointers(r.summary.Ranks), list(rankNumber), via(timeOfRank, overlapColumns...))
}

// A stepTime has the index len(Steps) for the kernels outside every step.
type stepTime struct {
	*rankTime
	index int
}

func (s stepTime) duration() float64 {
	if steps := s.Trace.Steps; s.index < len(steps) {
		return float64(steps[s.index].Duration)
	}
	return math.NaN()
}

func (s stepTime) number() int64 {
	if steps := s.Trace.Steps; s.index < len(steps) {
		return steps[s.index].Number
	}
	return collectives.Unknown
}

func (s stepTime) micros() float64 { return s.duration() / 1e3 }

func (s stepTime) exposedPercent() float64 { return 100 * s.Steps[s.index].Exposed() / s.duration() }

func (r *Report) overlapBySteps() table.Table {
	steps := func(yield func(stepTime) bool) {
		for rank := range pointers(r.summary.Ranks) {
			for i, t := range rank.Steps {
				if (i < len(rank.Trace.Steps) || t.Kernels > 0) && !yield(stepTime{rank, i}) {
					return
				}
			}
		}
	}
	return tableOf(steps,
		via(func(s stepTime) *rankTime { return s.rankTime }, rankNumber),
		list(whole("step", stepTime.number), number("step (us)", 3, stepTime.micros)),
		via(func(s stepTime) collectives.Time { return s.Steps[s.index] }, overlapColumns...),
		list(number("exposed (% of step)", 2, stepTime.exposedPercent)))
}
