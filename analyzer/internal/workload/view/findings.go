package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

func (v View) percent() string { return strconv.FormatFloat(100*v.Share, 'g', 4, 64) + "%" }

func (v View) headline() string {
	return fmt.Sprintf("%s, %s, %s (%s), from %s", diag.Count(int(v.Total.Calls), "call"),
		showBytes(v.Total.TotalBytes), table.Micros(v.Total.Micros), v.basis(), diag.Count(len(v.Inputs), "file"))
}

// basis says how much of the time was measured.
func (v View) basis() string {
	if v.Simulated {
		return "simulated"
	}
	measured := 0.0
	for _, g := range v.Groups {
		for _, s := range g.Sizes {
			if s.Basis == workload.Measured {
				measured += s.Micros
			}
		}
	}
	if measured > 0 && v.Total.Basis != workload.Measured {
		return "partly predicted"
	}
	return v.Total.Basis.String()
}

func (v View) worthTuning() string {
	return v.dominantTitle(len(v.Dominant(v.Share)), "the tunable time")
}

func (v View) dominantTitle(n int, of string) string {
	if n == 1 {
		return fmt.Sprintf("1 size makes up %s of %s", v.percent(), of)
	}
	return fmt.Sprintf("%d sizes make up %s of %s", n, v.percent(), of)
}

const untunableLabel = "Out of a tuner's reach"

func (v View) untunable() string {
	if v.Untunable.Calls == 0 {
		return "none in these inputs"
	}
	return fmt.Sprintf("%s of the calls, %s of the bytes, %s of the time",
		diag.Percent(share(float64(v.Untunable.Calls), float64(v.Total.Calls))),
		diag.Percent(share(v.Untunable.TotalBytes, v.Total.TotalBytes)),
		diag.Percent(share(v.Untunable.Micros, v.Total.Micros)))
}

// findings are what a reader must not miss, the gravest first.
func (v View) findings() (all []page.Callout) {
	add := func(tone page.Tone, title, text string) {
		all = append(all, page.Callout{Tone: tone, Title: title, Text: text})
	}
	if v.Simulated {
		add(page.Info, "Simulated", "These inputs come from a simulator. No time in them was measured on a GPU.")
	}
	if len(v.Disagreements) > 0 {
		d := v.Disagreements[0]
		add(page.Bad, "Ranks disagree", fmt.Sprintf("On %s, %s had %s, against %s elsewhere. That can hang a job: "+
			"start it with `nccltune run`, and give every rank the same NCCL variables.",
			d.Subject, some(d.Sides[0].Ranks), d.Sides[0].What, d.Sides[len(d.Sides)-1].What))
	}
	if dropped := int(v.Dropped()); dropped > 0 {
		add(page.Warning, "Rows were dropped", "The recordings lost "+diag.Count(dropped, "row")+
			" to a size cap, a full buffer or disk, or Ray's folding of a log, so the counts are too low.")
	}
	if idle := v.IdleRules(); idle > 0 {
		rules := diag.Count(len(v.Rules), "rule")
		add(page.Warning, "Idle rules", fmt.Sprintf("%d of %s decided no call.", idle, rules))
	}
	const noCure = "No tuner can win that time back."
	if a := v.Straggler; a != nil {
		add(page.Warning, fmt.Sprintf("Rank %d arrives last", a.Rank),
			fmt.Sprintf("It entered %s of its collectives last, and kept the others waiting for %s. %s",
				diag.Percent(lastShare(*a)), table.Micros(a.DelayMicros), noCure))
	}
	if v.LateHost != nil {
		ranks := rankset.Set(table.Map(v.LateHost, func(a workload.Arrival) int { return a.Rank }))
		add(page.Warning, cmp.Or(v.LateHost[0].Host, "One host")+" arrives last",
			fmt.Sprintf("No one rank stands out, but together its %s do. %s", ranks, noCure))
	}
	if len(v.Arrivals) > 0 {
		mean := stats.Mean(table.Map(v.Arrivals, func(a workload.Arrival) float64 { return a.GPUMicros }))
		add(page.Info, "Waiting is left out", "A collective's time is counted from when its last rank enters it. "+
			"With the waiting before that, a rank spends "+table.Micros(mean)+" in their kernels.")
	}
	for _, g := range v.Groups {
		if len(g.Merged) > 0 {
			sizes := table.Map(g.Merged, func(s workload.Size) string { return nccl.FormatSize(s.Bytes) })
			add(page.Info, "Merged groups", fmt.Sprintf("For %s, the tuner was shown sizes that never ran (%s), "+
				"as when NCCL adds up the calls of a group. Rules must match those.", g.Key, some(sizes)))
		}
	}
	return all
}

func lastShare(a workload.Arrival) float64 { return share(float64(a.Last), float64(a.Collectives)) }

// caveat says what the inputs cannot show.
func (v View) caveat() string {
	kinds := map[string]bool{}
	for _, in := range v.Inputs {
		kinds[in.Kind] = true
	}
	var says []string
	if v.Total.Basis == workload.Predicted {
		says = append(says, "A predicted time is NCCL's own estimate for its own choice.")
	}
	if v.Total.Basis == workload.Rough {
		says = append(says, "A time predicted roughly assumes a nominal machine: it ranks sizes, and no more.")
	}
	if kinds["inspector"] {
		says = append(says, "The Inspector leaves out small operations, and may sample the rest.")
	}
	if kinds["communication"] && !slices.ContainsFunc(v.Groups, func(g workload.Group) bool { return g.Nodes > 1 }) {
		says = append(says, "On one node, a communication CSV can have two rows for a call on NCCL 2.29, "+
			"and three on 2.32 if release 0.1.0 wrote it.")
	}
	if v.Total.Basis != workload.Measured && !kinds["timings"] {
		says = append(says, "CUDA graph replays are not counted; `nccltune run --record` measures times and sees them.")
	}
	return strings.Join(says, " ")
}
