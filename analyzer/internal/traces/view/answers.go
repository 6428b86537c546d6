package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// The terminal and the page say the same, in the sentences and short tables
// that are made here. Times are the mean of the ranks.

func showTime(nanoseconds float64) string { return table.Micros(nanoseconds / 1e3) }

func showSize(bytes float64) string { return nccl.FormatSize(uint64(bytes)) }

func (r *Report) perRank(nanoseconds float64) float64 { return nanoseconds / float64(len(r.job.Ranks)) }

func (r *Report) share(nanoseconds float64) string {
	return diag.Percent(nanoseconds / max(r.summary.Total(), 1))
}

func (r *Report) scope() string {
	s := fmt.Sprintf("%d of %s, %s in %s", len(r.job.Ranks), diag.Count(r.job.WorldSize, "rank"),
		diag.Count(r.summary.Kernels, r.kernelNoun()), diag.Count(len(r.job.Operations), "operation"))
	if r.job.Simulated() {
		s += " (simulated)"
	}
	return s
}

// kernelNoun calls no other library's kernels NCCL's.
func (r *Report) kernelNoun() string {
	if slices.ContainsFunc(r.summary.Bypasses, func(t bypassTime) bool { return t.Bypass == kineto.OtherLibrary }) {
		return "communication kernel"
	}
	return "NCCL kernel"
}

func (r *Report) answers() []string {
	var answers []string
	if r.summary.Kernels > 0 {
		answers = []string{
			r.stepAnswer(), r.timeAnswer(), r.waitAnswer(), r.stragglerAnswer(), r.latenessAnswer(),
			r.bypassAnswer(), r.tuningAnswer(),
		}
	} else if len(r.summary.Steps) > 0 {
		answers = []string{r.stepAnswer()}
	}
	return slices.DeleteFunc(answers, func(answer string) bool { return answer == "" })
}

func (r *Report) timeAnswer() string {
	s := r.summary
	where := "A rank"
	if len(s.Steps) > 1 {
		where = "In all, a rank"
	}
	return fmt.Sprintf("%s spends %s in %ss, %s of it in %s; %s is exposed, with no compute beside it.",
		where, showTime(r.perRank(s.Total())), r.kernelNoun(), r.share(s.Collectives[0].Total()), s.Collectives[0].Name,
		showTime(r.perRank(s.Exposed())))
}

func (r *Report) canSplit() bool { return r.summary.Waiting+r.summary.Transfer > 0 }

func (r *Report) waitAnswer() string {
	s := r.summary
	if !r.canSplit() {
		return "Waiting cannot be told from transfer: no operation was matched across two traces."
	}
	answer := fmt.Sprintf("Of those kernels' time, %s is waiting for other ranks and %s is transfer",
		r.share(s.Waiting), r.share(s.Transfer))
	if s.Unsplit > 0 {
		answer += fmt.Sprintf("; %s has no partner to compare with", r.share(s.Unsplit))
	}
	return answer + "."
}

func (r *Report) sharesCollectives() bool {
	return slices.ContainsFunc(r.summary.Ranks, func(t rankTime) bool { return t.Shared > 0 })
}

func (r *Report) stragglerAnswer() string {
	s := r.summary
	switch {
	case !r.sharesCollectives():
		return "A straggler cannot be named without a collective that two traces share."
	case s.Latest == nil:
		return "There is no straggler: the ranks arrive together."
	case s.LateNode != nil:
		return fmt.Sprintf("No one rank is the straggler, but %s is: its %s cause %s of the waiting.",
			nameNode(s.LateNode), s.LateNode.Ranks, diag.Percent(s.LateNode.Caused/s.Caused))
	}
	who := fmt.Sprintf("rank %d", s.Latest.Trace.Rank)
	if s.Latest.Host != "" {
		who += " on " + s.Latest.Host
	}
	record := fmt.Sprintf("arrives last in %d of its %s and causes %s of the waiting",
		s.Latest.Last, diag.Count(s.Latest.Shared, "collective"), diag.Percent(s.Latest.Caused/s.Caused))
	if s.Straggler {
		return fmt.Sprintf("The straggler is %s: it %s.%s", who, record, r.nearlyAsLate())
	}
	if !s.LatenessMatters {
		return fmt.Sprintf("There is no straggler: no rank delays the others much. The latest is %s, by %s in all.",
			who, showTime(s.Latest.Delay))
	}
	return fmt.Sprintf("No rank stands out as a straggler. The latest, %s, %s.%s", who, record, r.nearlyAsLate())
}

func (r *Report) nearlyAsLate() string {
	if len(r.summary.NearlyAsLate) == 0 {
		return ""
	}
	return fmt.Sprintf(" Mending it alone gains little, with %s nearly as late.", r.summary.NearlyAsLate)
}

func nameNode(n *collectives.NodeTime) string { return cmp.Or(n.Host, fmt.Sprintf("node %d", n.Node)) }

// tunable lists the sizes that a tuner can act on, the most time first.
func (r *Report) tunable() (sizes []*sizeTime) {
	for t := range pointers(r.summary.Sizes) {
		if t.Tunable() {
			sizes = append(sizes, t)
		}
	}
	return sizes
}

func (r *Report) bypassAnswer() string {
	if len(r.summary.Bypasses) == 0 {
		return ""
	}
	parts := table.Map(r.summary.Bypasses, func(t bypassTime) string {
		how := map[kineto.Bypass]string{
			kineto.Symmetric:    "runs in symmetric-memory kernels, which NCCL picks without a tuner",
			kineto.CopyEngine:   "runs on copy engines, for which NCCL asks no tuner",
			kineto.OtherLibrary: "runs in kernels that bypass NCCL, such as " + nameWork(t.Kernel, ""),
		}
		return r.share(t.Total()) + " " + how[t.Bypass]
	})
	return "Of the communication time, " + strings.Join(parts, "; ") + ": no rule can help there."
}

func (r *Report) allBypasses() bool {
	bypassing := sum(r.summary.Bypasses, func(t bypassTime) float64 { return float64(t.Kernels) })
	return int(bypassing) == r.summary.Kernels
}

func (r *Report) tuningAnswer() string {
	if r.allBypasses() {
		return "There is nothing to tune."
	}
	sizes := r.tunable()
	if len(sizes) == 0 {
		return "No size to tune is known: a tuner acts on all-reduce, all-gather, reduce-scatter, broadcast and reduce."
	}
	top := sizes[0]
	moving := sum(sizes, func(t *sizeTime) float64 { return t.Moving })
	bound := ""
	if slices.ContainsFunc(sizes, func(t *sizeTime) bool { return t.LowerBound }) {
		bound = "at most "
	}
	answer := fmt.Sprintf("Tuning can act on %s%s of the communication time, first on %s of %s (%s).",
		bound, r.share(moving), top.Kind, showSize(float64(top.Bytes)), r.share(top.Moving))
	if r.summary.Waiting > 2*moving {
		answer += " Waiting costs far more: mend that first."
	}
	return answer
}

func (r *Report) timeBrief() table.Table {
	perRank := func(name string, value func(collectiveTime) float64) column[collectiveTime] {
		return shown(name, showTime, func(t collectiveTime) float64 { return r.perRank(value(t)) })
	}
	columns := list(
		text("collective", func(t collectiveTime) string { return t.Name }),
		whole("operations", func(t collectiveTime) int { return t.Operations }),
		perRank("per rank", collectiveTime.Total),
		shown("share", diag.Percent, func(t collectiveTime) float64 { return t.Total() / r.summary.Total() }))
	if r.canSplit() {
		columns = append(columns, perRank("transfer", func(t collectiveTime) float64 { return t.Transfer }),
			perRank("waiting", func(t collectiveTime) float64 { return t.Waiting }))
		if r.summary.Unsplit > 0 {
			columns = append(columns, perRank("not split", func(t collectiveTime) float64 { return t.Unsplit }))
		}
	}
	return tableOf(slices.Values(r.summary.Collectives), columns, list(perRank("exposed", collectiveTime.Exposed)))
}

func (r *Report) tuningBrief(sizes []*sizeTime) table.Table {
	bandwidth := "bus GB/s"
	if slices.ContainsFunc(sizes, func(t *sizeTime) bool { return t.LowerBound }) {
		bandwidth += ", at least"
	}
	return tableOf(slices.Values(sizes), list(
		text("collective", func(t *sizeTime) string { return t.Kind.String() }),
		shown("size", showSize, func(t *sizeTime) float64 { return float64(t.Bytes) })),
		via(func(t *sizeTime) collectives.Class { return t.Class }, classColumns[1:]...), list(
			whole("operations", func(t *sizeTime) int { return t.Operations }),
			shown("median", showTime, func(t *sizeTime) float64 { return t.Latency }),
			number(bandwidth, 2, func(t *sizeTime) float64 { return r.gigabytes(t.BusBandwidth) }),
			shown("share", diag.Percent, func(t *sizeTime) float64 { return t.Moving / r.summary.Total() }),
			shown("exposed", diag.Percent, func(t *sizeTime) float64 { return t.Exposed() / t.Busy })))
}

func (r *Report) latestRanks() []*rankTime {
	ranks := slices.Collect(pointers(r.summary.Ranks))
	slices.SortStableFunc(ranks, func(a, b *rankTime) int { return cmp.Compare(b.Caused, a.Caused) })
	return ranks
}

func (r *Report) rankBrief(ranks []*rankTime) table.Table {
	columns := list(rankNumber)
	if slices.ContainsFunc(ranks, func(t *rankTime) bool { return t.Host != "" }) {
		columns = append(columns, text("host", func(t *rankTime) string { return t.Host }))
	}
	return tableOf(slices.Values(ranks), columns, list(
		whole("arrived last", func(t *rankTime) int { return t.Last }),
		whole("of", func(t *rankTime) int { return t.Shared }),
		shown("others waited, summed", showTime, func(t *rankTime) float64 { return t.Caused }),
		shown("waited", showTime, func(t *rankTime) float64 { return t.Waiting }),
		shown("exposed", showTime, (*rankTime).Exposed)))
}
