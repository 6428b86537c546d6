package view

import (
	"fmt"
	"io"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/lists"
)

// WriteSummary writes the answers, their caveats and the top of the evidence.
func (r *Report) WriteSummary(w io.Writer) error {
	const rows = 5
	var b table.Screen
	fmt.Fprintf(&b, "%s\n", r.scope())
	paragraph := func(prefix string, lines []string) {
		for i, line := range lines {
			if i == 0 {
				b.Lines("")
			}
			b.Lines(prefix + line)
		}
	}
	section := func(title string, all int, t table.Table) {
		if all > rows {
			title += fmt.Sprintf(" (%d of %d)", rows, all)
		}
		b.Heading(title)
		b.Table(t)
	}
	paragraph("", r.answers())
	paragraph("Caveat: ", r.job.Caveats)
	if len(r.summary.Steps) > 0 {
		section("Where a step goes", 0, r.stepBrief())
	}
	if r.summary.Kernels > 0 {
		section("Where the time goes", 0, r.timeBrief())
	}
	if ranks := r.latestRanks(); r.summary.Latest != nil {
		section("Who is late", len(ranks), r.rankBrief(lists.First(ranks, rows)))
	}
	if r.summary.Lateness != nil {
		section("Why it is late", 0, r.latenessBrief(rows))
	}
	if sizes := r.tunable(); len(sizes) > 0 {
		section("Sizes worth tuning", len(sizes), r.tuningBrief(lists.First(sizes, rows)))
	}
	_, err := io.WriteString(w, b.String())
	return err
}
