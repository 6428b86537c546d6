// Package view shows a workload: on a terminal, as JSON, as a workbook
// and as a page. All four are made of the same tables and findings.
package view

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A View is a workload, and the share of its time that is worth tuning.
type View struct {
	*workload.Workload
	Share float64
}

// A line is some traffic, as a part of a whole.
type line struct {
	workload.Key
	workload.Size
	whole workload.Traffic
}

var (
	keyColumns = []column[line]{
		text("collective", "collective", func(l line) string { return l.Name() }),
		{"nodes", "nodes", nil, 0, func(l line) table.Cell { return optional(l.Nodes) }},
		{"ranks", "ranks", nil, 0, func(l line) table.Cell { return optional(l.Ranks) }},
	}
	sizeColumns = []column[line]{
		count("bytes", "", func(l line) uint64 { return l.Bytes }),
		size("", "size", func(l line) float64 { return float64(l.Bytes) }),
	}
	speedColumns = []column[line]{
		micros("mean_time_us", "", func(l line) float64 { return share(l.Micros, float64(l.Calls)) }),
		{"bus_gbps", "bus GB/s", nil, 2, func(l line) table.Cell { return optional(l.BusGBps) }},
		text("setting", "setting", func(l line) string { return settings(l.Settings) }),
	}
)

func (v View) trafficColumns() []column[line] {
	return []column[line]{
		count("calls", "calls", func(l line) uint64 { return l.Calls }),
		size("total_bytes", "bytes", func(l line) float64 { return l.TotalBytes }),
		micros("time_us", "time", func(l line) float64 { return l.Micros }),
		fraction("time_share", "share", func(l line) float64 { return share(l.Micros, l.whole.Micros) }),
		text("time_basis", "kind of time", func(l line) string { return v.basisName(l.Basis) }),
	}
}

// basisName calls nothing measured that was simulated.
func (v View) basisName(b workload.Basis) string {
	if v.Simulated && b == workload.Measured {
		return "simulated"
	}
	return b.String()
}

func settings(uses []workload.Use) string {
	var texts []string
	for _, u := range lists.First(uses, 3) {
		text := u.String()
		if len(uses) > 1 {
			text += " (" + diag.Percent(u.Share) + ")"
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "; ")
}

// speedOf leaves out for people the columns that no line has anything in.
func speedOf(lines []line) []column[line] {
	columns := slices.Clone(speedColumns)
	for i, c := range columns {
		if !slices.ContainsFunc(lines, func(l line) bool { return c.cell(l).String() != "" }) {
			columns[i].shown = ""
		}
	}
	return columns
}

func hotspots(all []workload.Hotspot, whole workload.Traffic) []line {
	return table.Map(all, func(h workload.Hotspot) line { return line{h.Key, h.Size, whole} })
}

func (v View) dominantTable(to audience) table.Table {
	lines := hotspots(v.Dominant(v.Share), workload.Traffic{Micros: v.Total.Micros - v.Untunable.Micros})
	return build("worth_tuning", to, lines, keyColumns, sizeColumns, v.trafficColumns(), speedOf(lines))
}

func (v View) groupDominantTable(g workload.Group) table.Table {
	lines := hotspots(g.Dominant(v.Share), g.Traffic)
	return build("", forPeople, lines, sizeColumns, v.trafficColumns(), speedOf(lines))
}

func (v View) groupsTable(to audience) table.Table {
	lines := table.Map(v.Groups, func(g workload.Group) line {
		return line{g.Key, workload.Size{Traffic: g.Traffic}, v.Total}
	})
	return build("collectives", to, lines, keyColumns, v.trafficColumns(), []column[line]{
		text("tunable", "tunable", func(l line) string { return table.YesNo(l.Tunable()) }),
	})
}

func (v View) sizesTable() table.Table {
	type place struct {
		workload.Key
		bytes uint64
	}
	var lines []line
	dominant := map[place]bool{}
	for _, g := range v.Groups {
		for _, s := range g.Sizes {
			lines = append(lines, line{g.Key, s, g.Traffic})
		}
		for _, h := range g.Dominant(v.Share) {
			dominant[place{g.Key, h.Bytes}] = true
		}
	}
	return build("sizes", forSheets, lines, keyColumns, sizeColumns, v.trafficColumns(), speedColumns, []column[line]{
		text("dominant", "", func(l line) string { return table.YesNo(dominant[place{l.Key, l.Bytes}]) }),
	})
}

func bins(g workload.Group) (lines []line) {
	for _, b := range g.Histogram() {
		lines = append(lines, line{g.Key, workload.Size{Bytes: b.From, Traffic: b.Traffic}, g.Traffic})
	}
	return lines
}

func filledBins(g workload.Group) []line {
	return slices.DeleteFunc(bins(g), func(l line) bool { return l.Calls == 0 })
}

func (v View) histogramTable() table.Table {
	var lines []line
	for _, g := range v.Groups {
		lines = append(lines, filledBins(g)...)
	}
	return build("histogram", forSheets, lines, keyColumns, []column[line]{
		count("from_bytes", "", func(l line) uint64 { return l.Bytes }),
		text("from", "", func(l line) string { return nccl.FormatSize(l.Bytes) }),
	}, v.trafficColumns())
}

// rulesTable puts the busiest rules first for people, who are shown only so many.
func (v View) rulesTable(to audience) table.Table {
	type use = workload.RuleUse
	uses := slices.Clone(v.Rules)
	digest := "" // people see the column only where it differs
	if slices.ContainsFunc(uses, func(u use) bool { return u.Digest != uses[0].Digest }) {
		digest = "digest"
	}
	if to == forPeople && len(uses) > terminalRows {
		slices.SortStableFunc(uses, func(a, b use) int { return cmp.Compare(b.Calls, a.Calls) })
	}
	return build("rules", to, uses, []column[use]{
		text("digest", digest, func(u use) string { return u.Digest }),
		count("line", "line", func(u use) uint64 { return uint64(u.Line) }),
		text("rule", "rule", func(u use) string { return u.Rule }),
		count("calls", "calls", func(u use) uint64 { return u.Calls }),
		text("status", "", func(u use) string { return u.Status }),
		text("why", "", func(u use) string { return u.Why }),
		text("", "status", func(u use) string { return strings.TrimSuffix(u.Status+": "+u.Why, ": ") }),
	})
}

func (v View) arrivalsTable(to audience) table.Table {
	type arrival = workload.Arrival
	return build("arrivals", to, v.Arrivals, []column[arrival]{
		{"rank", "rank", nil, 0, func(a arrival) table.Cell { return table.Int(a.Rank) }},
		text("host", "host", func(a arrival) string { return a.Host }),
		count("collectives", "collectives", func(a arrival) uint64 { return a.Collectives }),
		count("arrived_last", "", func(a arrival) uint64 { return a.Last }),
		fraction("last_share", "arrived last", lastShare),
		micros("delay_us", "others waited, mean", func(a arrival) float64 { return a.DelayMicros }),
		micros("gpu_time_us", "own GPU time", func(a arrival) float64 { return a.GPUMicros }),
	})
}

// label is a number if it is one, so that a sheet sorts and plots it.
func label(text string) table.Cell {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return table.Int(n)
	}
	return table.Text(text)
}

func meanBytes(r workload.Run) float64 { return share(r.TotalBytes, float64(r.Rows)) }

func (v View) runsTable(to audience) table.Table {
	type run = workload.Run
	return build("runs", to, v.Runs, []column[run]{
		{"batch_size", "batch", nil, 0, func(r run) table.Cell { return label(r.BatchSize) }},
		{"sequence_length", "length", nil, 0, func(r run) table.Cell { return label(r.SequenceLength) }},
		text("algorithm", "algorithm", func(r run) string { return r.Algorithm }),
		count("rows", "rows", func(r run) uint64 { return r.Rows }),
		size("total_bytes", "bytes", func(r run) float64 { return r.TotalBytes }),
		size("mean_bytes", "mean size", meanBytes),
		size("min_bytes", "least", func(r run) float64 { return float64(r.MinBytes) }),
		size("usual_bytes", "usual", func(r run) float64 { return float64(r.UsualBytes) }),
		size("max_bytes", "largest", func(r run) float64 { return float64(r.MaxBytes) }),
	})
}

func (v View) disagreementsTable(to audience) table.Table {
	type side struct {
		workload.Disagreement
		workload.Side
	}
	var sides []side
	for _, d := range v.Disagreements {
		for _, s := range d.Sides {
			sides = append(sides, side{d, s})
		}
	}
	return build("disagreements", to, sides, []column[side]{
		text("kind", "differs in", func(s side) string { return s.Kind }),
		text("subject", "about", func(s side) string { return s.Subject }),
		text("what", "what", func(s side) string { return s.What }),
		text("ranks", "", func(s side) string { return strings.Join(s.Ranks, ", ") }),
		text("", "who", func(s side) string { return some(s.Ranks) }),
	})
}

// some names four, or three and how many more.
func some(names []string) string {
	if len(names) == 4 {
		return diag.Some(names, 4)
	}
	return diag.Some(names, 3)
}

func (v View) inputsTable(to audience) table.Table {
	type input = workload.Input
	return build("inputs", to, v.Inputs, []column[input]{
		text("path", "file", func(in input) string { return in.Path }),
		text("kind", "kind", func(in input) string { return in.Kind }),
		count("rows", "rows", func(in input) uint64 { return in.Rows }),
		count("dropped_rows", "dropped", func(in input) uint64 { return in.Dropped }),
	})
}
