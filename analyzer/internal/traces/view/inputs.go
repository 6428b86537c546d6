package view

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/internal/diag"
)

func (r *Report) groups() table.Table {
	type group = *collectives.Group
	return tableOf(slices.Values(r.job.Groups), list(
		text("Process Group Name", func(g group) string { return g.Name }),
		text("description", func(g group) string { return g.Description }),
		whole("Group size", func(g group) int { return g.Size }),
		whole("nodes", func(g group) int { return g.Nodes }),
		text("node_span", func(g group) string { return string(g.Span) }),
		text("inferred", func(g group) string { return table.YesNo(g.Inferred) }),
		text("Process Group Ranks", func(g group) string {
			if g.Ranks == nil {
				return g.RanksText
			}
			return kineto.FormatList(g.Ranks, len(g.Ranks))
		})))
}

func (r *Report) traces() table.Table {
	type rank = *collectives.Rank
	return tableOf(slices.Values(r.job.Ranks),
		list(whole("rank", func(t rank) int { return t.Rank })), r.nodeID(), list(
			text("host", func(t rank) string { return t.Host }),
			text("GPU", func(t rank) string { return t.GPU }),
			whole("kernels", func(t rank) int { return len(t.Kernels) }),
			whole("steps", func(t rank) int { return len(t.Steps) }),
			number("clock offset (us)", 1, func(t rank) float64 { return micros(t.Correction().Offset) }),
			number("clock drift (ppm)", 1, func(t rank) float64 { return t.Correction().Drift * 1e6 }),
			text("file", func(t rank) string { return t.Source })))
}

func (r *Report) bandwidthUnit() string {
	if r.Binary {
		return "GB/s is 2^30 bytes a second, as in TraceLens."
	}
	return "GB/s is 10^9 bytes a second, as in nccl-tests."
}

// notes travel with the figures, since a workbook outlives its terminal.
func (r *Report) notes() table.Table {
	var rows [][]table.Cell
	add := func(kind string, notes ...string) {
		for _, note := range notes {
			rows = append(rows, []table.Cell{table.Text(kind), table.Text(note)})
		}
	}
	add("answer", r.answers()...)
	add("caveat", r.job.Caveats...)
	add("warning", r.warnings()...)
	add("units", r.bandwidthUnit(), "MB is 2^20 bytes. Times are microseconds unless a header says otherwise.",
		"ts is as in the trace. Skews and waits are on one clock, after the corrections in the sheet traces.")
	return table.New("", []table.Column{{Name: "kind"}, {Name: "note"}}, rows)
}

func (r *Report) warnings() []string { return table.Map(r.problems, diag.Problem.Error) }
