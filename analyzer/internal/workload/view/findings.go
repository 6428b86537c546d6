package view

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

func (v View) percent() string { return strconv.FormatFloat(100*v.Share, 'g', 4, 64) + "%" }

func (v View) headline() string {
	return fmt.Sprintf("%s, %s, %s (%s), from %s", diag.Count(int(v.Total.Calls), "call"), showBytes(v.Total.TotalBytes),
		table.Micros(v.Total.Micros), v.basis(), diag.Count(len(v.Inputs), "file"))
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

func (v View) dominantTitle(n int, of string) string {
	if n == 1 {
		return fmt.Sprintf("1 size makes up %s of %s", v.percent(), of)
	}
	return fmt.Sprintf("%d sizes make up %s of %s", n, v.percent(), of)
}

func (v View) untunable() string {
	if v.Untunable.Calls == 0 {
		return "none in these inputs"
	}
	return fmt.Sprintf("%s of the calls, %s of the bytes, %s of the time", table.Percent(share(float64(v.Untunable.Calls), float64(v.Total.Calls))),
		table.Percent(share(v.Untunable.TotalBytes, v.Total.TotalBytes)), table.Percent(share(v.Untunable.Micros, v.Total.Micros)))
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
		add(page.Bad, "Ranks disagree", fmt.Sprintf("On %s, %s had %s, against %s elsewhere. That can hang a job: start it with `nccltune run`, and give every rank the same NCCL variables.",
			d.Subject, some(d.Sides[0].Ranks), d.Sides[0].What, d.Sides[len(d.Sides)-1].What))
	}
	if v.Dropped > 0 {
		add(page.Warning, "Rows were dropped", fmt.Sprintf("The recordings lost %s to a size cap, or a full or slow disk, so the counts are too low.", diag.Count(int(v.Dropped), "row")))
	}
	idle := 0
	for _, u := range v.Rules {
		if u.Idle() {
			idle++
		}
	}
	if idle > 0 {
		add(page.Warning, "Idle rules", fmt.Sprintf("%d of %s decided no call.", idle, diag.Count(len(v.Rules), "rule")))
	}
	if a, ok := v.straggler(); ok {
		add(page.Warning, fmt.Sprintf("Rank %d arrives last", a.Rank), fmt.Sprintf("It entered %s of its collectives last, and kept the others waiting for %s. No tuner can win that time back.",
			table.Percent(share(float64(a.Last), float64(a.Collectives))), table.Micros(a.DelayMicros)))
	}
	for _, g := range v.Groups {
		if len(g.Merged) > 0 {
			var sizes []string
			for _, s := range g.Merged {
				sizes = append(sizes, nccl.FormatSize(s.Bytes))
			}
			add(page.Info, "Merged groups", fmt.Sprintf("For %s, the tuner was shown sizes that never ran (%s), as when NCCL adds up the calls of a group. Rules must match those.", g.Key, some(sizes)))
		}
	}
	return all
}

// straggler is the rank that delays the others twice as much as the usual rank
// does, and by a twentieth of its own time. Someone is always last.
func (v View) straggler() (workload.Arrival, bool) {
	if len(v.Arrivals) < 2 {
		return workload.Arrival{}, false
	}
	worst, usual := v.Arrivals[0], v.Arrivals[len(v.Arrivals)/2]
	return worst, worst.DelayMicros > 2*usual.DelayMicros && worst.DelayMicros > worst.GPUMicros/20
}

// HasFindings reports ranks that disagree, dropped rows, idle rules or a straggler.
func (v View) HasFindings() bool {
	for _, f := range v.findings() {
		if f.Tone != page.Info {
			return true
		}
	}
	return false
}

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
	if v.Total.Basis != workload.Measured && !kinds["timings"] {
		says = append(says, "CUDA graph replays are not counted; `nccltune run --record` measures times and sees them.")
	}
	return strings.Join(says, " ")
}
